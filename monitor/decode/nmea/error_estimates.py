"""The receiver's own estimates of its error, from GST and GBS."""

from math import hypot
from typing import Final

from navwatch.models.dop import CIRCLE_95_SIGMAS

from . import fields as field_index

MAX_SIGMA_M: Final = 1e6
_ROUNDING_FACTOR: Final = 1.2
_AGREEMENT_FACTOR: Final = 3.0
_UNSAFE_ERROR_M: Final = 30.0
"""A satellite that GBS names is usually excluded from a valid fix, whose error is a few metres."""

type _Pair = tuple[float | None, float | None]


def parse_gst_sigma_m(gst: str) -> float | None:
    fields = gst.split(",")
    return compute_circle_sigma_m(
        _parse_pair(fields, field_index.GST_MAJOR), _parse_pair(fields, field_index.GST_LAT_SIGMA)
    )


def compute_circle_sigma_m(ellipse_m: _Pair, north_and_east_m: _Pair) -> float | None:
    """Return the sigma of a circle with the 95% radius of `ellipse_m`, else max(`north_and_east_m`)."""
    ellipse, axis_sigmas = _sort_valid_pair(ellipse_m), _sort_valid_pair(north_and_east_m)
    if ellipse is not None and (axis_sigmas is None or _are_consistent(hypot(*ellipse), hypot(*axis_sigmas))):
        return _compute_ellipse_sigma_m(*ellipse)
    return None if axis_sigmas is None else axis_sigmas[0]


def _are_consistent(ellipse_m: float, axis_sigmas_m: float) -> bool:
    """Both pairs should have the same root sum of squares, but SkyTraq's ellipse is 30 times too large."""
    return axis_sigmas_m / _ROUNDING_FACTOR <= ellipse_m <= axis_sigmas_m * _AGREEMENT_FACTOR


def parse_gbs_failure_m(gbs: str) -> float | None:
    """Return the expected error if GBS names a failed satellite and the error exceeds `_UNSAFE_ERROR_M`."""
    fields = gbs.split(",")
    if len(fields) <= field_index.GBS_FAILED_SATELLITE or not fields[field_index.GBS_FAILED_SATELLITE].strip(
        "0"
    ):
        return None
    errors_m = _sort_valid_pair(_parse_pair(fields, field_index.GBS_LAT_ERROR))
    return errors_m[0] if errors_m and errors_m[0] > _UNSAFE_ERROR_M else None


def _parse_pair(fields: list[str], first_index: int) -> _Pair:
    try:
        return float(fields[first_index]), float(fields[first_index + 1])
    except ValueError, IndexError:
        return None, None


def _sort_valid_pair(errors_m: _Pair) -> tuple[float, float] | None:
    first_m, second_m = errors_m
    if (
        first_m is None
        or second_m is None
        or not (0 <= first_m < MAX_SIGMA_M and 0 <= second_m < MAX_SIGMA_M)
    ):
        return None
    return (max(first_m, second_m), min(first_m, second_m)) if first_m or second_m else None


def _compute_ellipse_sigma_m(major_m: float, minor_m: float) -> float:
    """Use a cubic in the axis ratio, which is within 1% of the ellipse's exact 95% radius."""
    ratio = minor_m / major_m
    radius95_m = major_m * (1.96 + ratio * ratio * (0.12 + (CIRCLE_95_SIGMAS - 2.08) * ratio))
    return radius95_m / CIRCLE_95_SIGMAS
