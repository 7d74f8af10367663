"""Formats the screening result as JSON, CSV or a table."""

import csv
import io
from typing import Literal

import numpy as np
from msgspec import Struct

from navwatch.models.drift.ranking import Predictions
from navwatch.models.inertial.budget import SOURCES, Mount

from ..outputs.console import escape_unprintable
from ..outputs.formula import escape_formula

RESULT_SIGNATURE = rb'rank,unit,error_m,at_s,result,basis,dominant\n|\{"mission":'
"""Matches the start of a result file, in CSV or JSON."""

_MIN_DOMINANT_FRACTION = 0.1


class RankedUnit(Struct, gc=False):
    rank: int
    unit: str
    error_m: float | None
    """`None` if the unit's tilt exceeds the range of the linear model. The unit then fails."""
    at_s: float | None
    passed: bool
    basis: Literal["lssvm", "direct"]
    dominant: dict[str, float]
    """Up to three error sources that each contribute at least `_MIN_DOMINANT_FRACTION`, with their fractions.
    """


class ScreeningResult(Struct):
    mission: str
    duration_s: float
    mount: Mount
    limit_m: float
    screened: int
    passed: int
    answered_by_lssvm: int
    units: list[RankedUnit]
    """Sorted by increasing error."""


def rank_units(names: list[str], predictions: Predictions, limit_m: float) -> list[RankedUnit]:
    order = np.lexsort((predictions.error_m, ~predictions.bounded))
    source_names = np.array([source.name for source in SOURCES], dtype=object)[predictions.sources]
    dominant_counts = (predictions.fractions >= _MIN_DOMINANT_FRACTION).sum(axis=1)
    error_m = np.ceil(predictions.error_m * 1000) / 1000  # Rounded up, so that rounding never passes a unit.
    columns = (
        error_m,
        predictions.peak_t_s.round(1),
        predictions.bounded,
        predictions.by_lssvm,
        source_names,
        predictions.fractions.round(2),
        dominant_counts,
    )
    rows = zip(order.tolist(), *(column[order].tolist() for column in columns), strict=True)
    return [
        RankedUnit(
            rank,
            names[index],
            error_m if bounded else None,
            at_s if bounded else None,
            bounded and error_m <= limit_m,
            "lssvm" if by_lssvm else "direct",
            dict(zip(sources[:dominant_count], fractions, strict=False)),
        )
        for rank, (index, error_m, at_s, bounded, by_lssvm, sources, fractions, dominant_count) in enumerate(
            rows, 1
        )
    ]


def format_csv(result: ScreeningResult) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["rank", "unit", "error_m", "at_s", "result", "basis", "dominant"])
    writer.writerows(
        (
            row.rank,
            escape_formula(_escape_unprintable(row.unit)),
            row.error_m,
            row.at_s,
            _format_verdict(row),
            row.basis,
            _format_dominant_sources(row),
        )
        for row in result.units
    )
    return text.getvalue()


def format_table(result: ScreeningResult) -> str:
    names = [_escape_unprintable(row.unit) for row in result.units]
    width = min(max(4, *map(len, names)), 40)
    mission = f"{result.mission} ({result.duration_s / 60:.1f} min)"
    row_format = f"%6s  %-{width}s  %11s  %-6s  %-6s  %s"
    lines = [
        f"Largest position error on mission {mission}, {result.mount} mount\n",
        row_format % ("rank", "unit", "error, m", "result", "basis", "dominant sources"),
    ]
    for row, name in zip(result.units, names, strict=True):
        error = "unbounded" if row.error_m is None else f"{row.error_m:.1f}"
        lines.append(
            row_format
            % (row.rank, name, error, _format_verdict(row), row.basis, _format_dominant_sources(row))
        )
    return "\n".join([*lines, "", format_summary(result), ""])


def format_summary(result: ScreeningResult) -> str:
    return (
        f"{result.passed:,} of {result.screened:,} units stay within {result.limit_m:,.10g} m. "
        f"The LSSVM answered for {result.answered_by_lssvm:,}, "
        f"direct propagation for {result.screened - result.answered_by_lssvm:,}."
    )


def _format_verdict(row: RankedUnit) -> str:
    return "pass" if row.passed else "fail"


def _format_dominant_sources(row: RankedUnit) -> str:
    return ", ".join([f"{name} {round(fraction * 100)}%" for name, fraction in row.dominant.items()])


def _escape_unprintable(name: str) -> str:
    return name if name.isprintable() else escape_unprintable(name)
