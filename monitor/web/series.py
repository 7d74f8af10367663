"""Chart data: any duration in a bounded number of points, each the worst value of its time bin."""

from collections.abc import Iterable
from enum import IntEnum
from itertools import chain
from math import ceil, nan
from typing import Final

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from ..epoch import Epoch
from ..records import EpochRecord, Mode, OutageEnd, Trust
from .integrity_tests import TEST_LABELS
from .signal_levels import LevelKey, Quantity, collect_signal_levels

KEEP_MAX, KEEP_MIN = 1.0, -1.0
# For each column: the extreme that a bin keeps, and the decimals. In the order of `Series.add_epoch`.
_COLUMNS = {
    "t_s": (KEEP_MIN, 3),
    "trusted_s": (KEEP_MIN, 3),  # cumulative time in `State.TRUSTED`; gives a bin's trusted fraction
    "state": (KEEP_MAX, 0),
    "radius95_m": (KEEP_MAX, 1),
    "true_error_m": (KEEP_MAX, 1),
    "ins_radius95_m": (KEEP_MAX, 1),  # only while the position is not the inertial unit's
    "gdop": (KEEP_MAX, 2),
    "pdop": (KEEP_MAX, 2),
    "hdop": (KEEP_MAX, 2),
    "reported_hdop": (KEEP_MAX, 2),  # only for a fix with no exact DOP
    "forecast": (KEEP_MAX, 2),
    "forecast_low": (KEEP_MIN, 2),
    "forecast_high": (KEEP_MAX, 2),
    "tracked": (KEEP_MIN, 0),
    "used": (KEEP_MIN, 0),
    "min_cn0_dbhz": (KEEP_MIN, 0),
    "mean_cn0_dbhz": (KEEP_MIN, 1),
    "max_cn0_dbhz": (KEEP_MAX, 0),
}
# A row has these columns, the ratio of each test in `TEST_LABELS`, and each signal level seen so far.
_FIXED_SIGNS = np.array([sign for sign, _ in _COLUMNS.values()] + [KEEP_MAX] * len(TEST_LABELS))
MIN_RATIO: Final = 0.01
"""The bottom of the logarithmic axis, as in `static/ratios.js`. A smaller ratio is raised to it."""
MAX_RATIO_COUNT: Final = 140_000
"""Over all tests. About 0.8 MB of JSON."""
MAX_LEVEL_COUNT: Final = 80_000
"""Over all signal levels. About 0.4 MB of JSON."""
_RATIO_SIGNIFICANT_DIGITS: Final = 2
_INITIAL_BIN_WIDTH_S: Final = 1 / 512
_ROWS_PER_MERGE: Final = 128
_UNKNOWN: Final = nan, nan, nan
_UNKNOWN_RATIOS: Final = dict.fromkeys(TEST_LABELS, nan)


class State(IntEnum):
    """From best to worst. `static/common.js` has the same order."""

    UNRECORDED = 0
    TRUSTED = 1
    ACQUIRING = 2
    NO_FIX = 3
    JAMMED = 4
    SUSPECT = 5
    PAST_LIMIT = 6
    REJECTED = 7


def classify_state(trust: Trust, mode: Mode) -> State:
    if trust.verdict == "rejected":
        return State.REJECTED
    if trust.verdict == "suspect":
        return State.SUSPECT
    if trust.limit == "passed":
        return State.PAST_LIMIT
    if trust.jamming:
        return State.JAMMED
    if trust.verdict == "trusted":
        return State.TRUSTED
    return State.ACQUIRING if mode == "acquiring" else State.NO_FIX


def round_up_m(distance_m: float | None) -> float | None:
    """Round up to 0.1 m, so that a radius or error is never understated. Shared by tables and charts."""
    return None if distance_m is None else ceil(distance_m * 10 - 1e-9) / 10


def _round_up_ratios(ratios: NDArray[np.float64]) -> list[float]:
    """Round up, so that a ratio above 1 stays above 1."""
    ratios = np.maximum(ratios, MIN_RATIO)
    scales = 10 ** (_RATIO_SIGNIFICANT_DIGITS - 1 - np.floor(np.log10(ratios)))
    rounded: list[float] = (np.ceil(ratios * scales - 1e-9) / scales).round(3).tolist()
    return rounded


class RatioSeries(Struct):
    test: str
    label: str
    ratios: list[float] | None
    """`None` if no ratio exceeds `MIN_RATIO`."""
    stride: int
    """Each ratio is the maximum over this many consecutive points of `SeriesView.columns`."""


class LevelSeries(Struct):
    quantity: Quantity
    name: str
    """A band, or an RF path."""
    values: list[float]
    stride: int
    """Each value is the worst of this many consecutive points of `SeriesView.columns`."""


def _compute_peaks(
    columns: NDArray[np.float64], plotted_count: int, max_value_count: int
) -> tuple[NDArray[np.float64], int]:
    """Return the maxima over groups of points, and the group size that meets `max_value_count`."""
    point_count = columns.shape[1]
    stride = max(1, ceil(plotted_count * point_count / max_value_count))
    return np.fmax.reduceat(columns, np.arange(0, point_count, stride), axis=1), stride


def _get_level_sign(quantity: Quantity) -> float:
    return KEEP_MAX if quantity == "noise_level" else KEEP_MIN


def _build_level_series(columns: NDArray[np.float64], keys: list[LevelKey]) -> list[LevelSeries]:
    peaks, stride = _compute_peaks(columns, len(keys), MAX_LEVEL_COUNT)
    return [
        LevelSeries(quantity, name, (values * _get_level_sign(quantity)).round(1).tolist(), stride)
        for (quantity, name), values in zip(keys, peaks, strict=True)
        if not np.isnan(values).all()
    ]


def _build_ratio_series(columns: NDArray[np.float64]) -> list[RatioSeries]:
    """`columns` has one row for each test of `TEST_LABELS`, and one column for each point."""
    plotted_mask = (columns > MIN_RATIO).any(axis=1)
    peaks, stride = _compute_peaks(columns, int(plotted_mask.sum()), MAX_RATIO_COUNT)
    return [
        RatioSeries(test, label, _round_up_ratios(ratios) if is_plotted else None, stride)
        for (test, label), ratios, is_plotted in zip(TEST_LABELS.items(), peaks, plotted_mask, strict=True)
        if not np.isnan(ratios).all()
    ]


class SeriesView(Struct):
    bin_width_s: float | None
    """The duration that one point represents; `None` while each epoch has its own point."""
    columns: dict[str, list[float]]
    """NaN, encoded in JSON as null, means unknown."""
    tests: list[RatioSeries]
    """The integrity tests that were made at least once."""
    levels: list[LevelSeries]


class Series:
    def __init__(self, limit_m: float, max_points: int, window_s: float = np.inf) -> None:
        self._limit_m, self._max_points, self._window_s = limit_m, max_points, window_s
        self._bin_width_s = _INITIAL_BIN_WIDTH_S
        self._is_downsampled = False
        # Each column is multiplied by its sign, so that the worst value is always the maximum.
        self._signs, self._points = _FIXED_SIGNS, np.empty((0, len(_FIXED_SIGNS)))
        self._unknown_levels: dict[LevelKey, float] = {}
        """NaN for each level, in the order of their columns."""
        self._is_ins_position = False
        self._pending_rows: list[tuple[float | None, ...]] = []
        self._outage_start_s: float | None = None
        self._t_s = self.trusted_s = 0.0
        self._state = State.UNRECORDED
        self._has_segment_ended = False

    def add_epoch(self, record: EpochRecord, epoch: Epoch, state: State) -> None:
        dop, forecast, counts = record.dop, record.gdop_forecast, record.satellites
        if self._has_segment_ended:
            self._has_segment_ended = False
            self._fill_interval(self._t_s, record.t_s, State.UNRECORDED)
        if self._outage_start_s is not None:
            self._fill_outage_gap(
                record.t_s, State.PAST_LIMIT if record.trust.limit == "passed" else State.NO_FIX
            )
        cn0_dbhz, ratios = epoch.get_cn0_dbhz().values(), record.trust.test_ratios or {}
        trust, drift, levels = record.trust, record.drift, collect_signal_levels(record, epoch)
        if not levels.keys() <= self._unknown_levels.keys():
            self._add_level_columns(levels)
        self._is_ins_position = trust.position_from == "unit"
        has_ins_radius = drift is not None and drift.basis != "coast" and not self._is_ins_position
        self._append_row(
            record.t_s,
            state,
            round_up_m(trust.radius95_m),
            None,
            round_up_m(drift.radius95_m) if drift and has_ins_radius else None,
            *((dop.gdop, dop.pdop, dop.hdop) if dop else _UNKNOWN),
            record.receiver_dop.hdop if record.receiver_dop and record.fix == "gnss" and not dop else None,
            *((forecast.value, forecast.low, forecast.high) if forecast else _UNKNOWN),
            counts.tracked,
            counts.used,
            *((min(cn0_dbhz), sum(cn0_dbhz) / len(cn0_dbhz), max(cn0_dbhz)) if cn0_dbhz else _UNKNOWN),
            *(_UNKNOWN_RATIOS | ratios).values(),
            *(self._unknown_levels | levels).values(),
        )
        if len(self._pending_rows) >= max(_ROWS_PER_MERGE, self._max_points // 4):
            self._merge_pending_rows()

    def start_outage(self, t_s: float) -> None:
        self._outage_start_s = t_s

    def end_outage(self, end: OutageEnd) -> None:
        within_limit = end.radius95_m is not None and end.radius95_m <= self._limit_m
        self._fill_outage_gap(end.t_s, State.NO_FIX if within_limit else State.PAST_LIMIT)
        radius_m, error_m = round_up_m(end.radius95_m), round_up_m(end.true_error_m)
        is_own_radius = end.basis == "coast" or self._is_ins_position
        values = (radius_m, error_m) if is_own_radius else (None, error_m, radius_m)
        self._append_partial_row(end.t_s, State.UNRECORDED, *values)

    def end_segment(self) -> None:
        """Mark the interval from here to the next record as `State.UNRECORDED`."""
        self._has_segment_ended = True

    def _add_level_columns(self, keys: Iterable[LevelKey]) -> None:
        self._merge_pending_rows()
        self._unknown_levels |= dict.fromkeys(keys, nan)
        self._signs = np.append(
            _FIXED_SIGNS, [_get_level_sign(quantity) for quantity, _ in self._unknown_levels]
        )
        added_count = len(self._signs) - self._points.shape[1]
        self._points = np.pad(self._points, [(0, 0), (0, added_count)], constant_values=nan)

    def _fill_outage_gap(self, end_s: float, state: State) -> None:
        """Add points from the outage's start to `end_s` if that interval has no epochs, as in a log gap."""
        start_s, self._outage_start_s = self._outage_start_s, None
        if start_s is not None and start_s < end_s:
            self._fill_interval(start_s, end_s, state)

    def _fill_interval(self, start_s: float, end_s: float, state: State) -> None:
        """Add points at doubling offsets from `start_s`, since the first may share the last epoch's bin."""
        elapsed_s = 0.0
        while start_s + elapsed_s < end_s:
            self._append_partial_row(start_s + elapsed_s, state)
            elapsed_s = max(2 * elapsed_s, self._bin_width_s, min(1.0, (end_s - start_s) / 2))

    def _append_partial_row(self, t_s: float, state: State, *values: float | None) -> None:
        self._append_row(t_s, state, *values, *[None] * (len(self._signs) - 3 - len(values)))

    def _append_row(self, t_s: float, state: State, *values: float | None) -> None:
        if self._state is State.TRUSTED:
            self.trusted_s += t_s - self._t_s
        self._t_s, self._state = t_s, state
        self._pending_rows.append((t_s, self.trusted_s, state, *values))

    def build_view(self) -> SeriesView:
        self._merge_pending_rows()
        value_columns, ratio_columns, level_columns = np.split(
            self._points.T, [len(_COLUMNS), len(_FIXED_SIGNS)]
        )
        columns = {
            name: (column * sign).round(decimals).tolist()
            for (name, (sign, decimals)), column in zip(_COLUMNS.items(), value_columns, strict=True)
        }
        bin_width_s = self._bin_width_s if self._is_downsampled else None
        levels = _build_level_series(level_columns, list(self._unknown_levels))
        return SeriesView(bin_width_s, columns, _build_ratio_series(ratio_columns), levels)

    def _merge_pending_rows(self) -> None:
        if not self._pending_rows:
            return
        rows = np.fromiter(chain.from_iterable(self._pending_rows), float).reshape(
            len(self._pending_rows), -1
        )
        points = np.concatenate([self._points, rows * self._signs])
        self._pending_rows = []
        points = points[points[:, 0] <= points[-1, 0] + self._window_s]
        while True:
            bin_start_indices = np.flatnonzero(np.diff(-points[:, 0] // self._bin_width_s, prepend=-np.inf))
            if len(bin_start_indices) <= self._max_points:
                break
            self._bin_width_s *= 2
            self._is_downsampled = True
        self._points = np.fmax.reduceat(points, bin_start_indices)
