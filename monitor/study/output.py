"""Output of study results: a table or one JSON object, and plots."""

import argparse
import importlib.util
import io
import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
lazy from matplotlib.figure import Figure
lazy from rich import box
lazy from rich.console import Console
lazy from rich.table import Table

from navwatch.config.errors import InputError

from ..store.files import write_atomically

type Row = Mapping[str, Any]
type PlotFunction = Callable[[Figure], None]

_LOG = logging.getLogger(__name__)
DEFAULT_PLOT_DIRECTORY = Path("navwatch-study")
_PLOTS_REMEDY = "Install it from the navwatch checkout: pip install '.[plots]'"


class Column(NamedTuple):
    key: str
    heading: str
    number_format: str = ""
    """Empty for a column of text."""


def prepare_plot_directory(args: argparse.Namespace) -> Path | None:
    """Create and return the plot directory, or `None` for no plots. Call before the study, to fail early."""
    if args.plots is None and args.json:
        return None
    if importlib.util.find_spec("matplotlib") is None:
        if args.plots is not None:
            raise InputError(f"Plots need matplotlib. {_PLOTS_REMEDY}")
        _LOG.warning(f"No plots, since matplotlib is missing. {_PLOTS_REMEDY}")
        return None
    output_directory: Path = args.plots or DEFAULT_PLOT_DIRECTORY
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot create {output_directory}: {error.strerror}. Give --plots another directory."
        ) from None
    return output_directory


def write_plots(output_directory: Path | None, plot_functions: Mapping[str, PlotFunction]) -> None:
    """Call each of `plot_functions` with an empty figure, and save it as NAME.png in `output_directory`."""
    if output_directory is None:
        return
    for name, draw_plot in plot_functions.items():
        figure, image = Figure(figsize=(10, 6), layout="constrained"), io.BytesIO()
        draw_plot(figure)
        figure.savefig(image, format="png", dpi=110)
        write_atomically(output_directory / f"{name}.png", image.getvalue())
    _LOG.warning(f"Plots are in {output_directory}: {', '.join(f'{name}.png' for name in plot_functions)}")


def print_json(result: Mapping[str, Any]) -> None:
    """Print one strict JSON object. Numpy scalars and arrays are converted; NaN becomes null."""
    print(msgspec.json.encode(result, enc_hook=lambda value: value.tolist()).decode())


def print_table(title: str, columns: Sequence[Column], rows: Sequence[Row], caption: str = "") -> None:
    """A missing or `None` value is printed as a dash."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for column in columns:
        table.add_column(column.heading, justify="right" if column.number_format else "left", overflow="fold")
    for row in rows:
        table.add_row(*("-" if row.get(key) is None else format(row[key], spec) for key, _, spec in columns))
    console = Console(markup=False, highlight=False, width=None if sys.stdout.isatty() else 200)
    console.print(title, style="bold")
    console.print(table)
    if caption:
        console.print(caption, width=min(console.width, 100))
