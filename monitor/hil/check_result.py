"""The result of one check of a device's output."""

from typing import Final

from msgspec import Struct

PARTICIPATION_CHECK: Final = "took_place"


class CheckResult(Struct):
    name: str
    """A key of the plan's `[expect]`, or "took_place"."""
    passed: bool
    detail: str
    incident: str | None = None
    limit: float | None = None
    measured: float | None = None
    t_s: float | None = None
    """The time of the measured value or of the failure."""


def build_participation_failure(detail: str, t_s: float | None = None) -> CheckResult:
    return CheckResult(PARTICIPATION_CHECK, False, detail, t_s=t_s)
