"""The `Fault` type and the parser of `--fault`. The module `changes` defines each fault's effect."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import nan
from typing import Final, Literal, NamedTuple, get_args

from navwatch.config.errors import InputError

from .jamming import ALL_BANDS, JAM_LOSS_DB, parse_bands
from .outage import parse_span

type FaultKind = Literal[
    "meacon", "freeze", "circle", "jump_to", "jump", "drag", "slide", "altitude", "clock", "clock_drift",
    "jam", "delay", "corrupt",
]  # fmt: skip
FAULT_KINDS: Final[tuple[FaultKind, ...]] = get_args(FaultKind.__value__)
"""Overlapping faults are applied in this order, so that a jump displaces a frozen position."""
DEFAULT_BEARING_DEG: Final = 45.0
"""North-east, so that both coordinates change."""
DEFAULT_JAM_RAMP_S: Final = 20.0
"""The ramp of a `jam` that has no value. Capped at half the fault's duration."""


class _ValueSpec(NamedTuple):
    minimum: float
    maximum: float
    description: str
    example: str


_SPEED_SPEC: Final = _ValueSpec(-1000, 1000, "a speed in metres a second, up to 1,000", "1")
_VALUE_SPECS: Final[dict[FaultKind, _ValueSpec]] = {
    "jump": _ValueSpec(-2e7, 2e7, "a distance in metres, up to 20,000 km", "2000"),
    "drag": _SPEED_SPEC,
    "slide": _SPEED_SPEC,
    "freeze": _ValueSpec(0, 1000, "the speed to report in metres a second, from 0 to 1,000", "0"),
    "altitude": _ValueSpec(-5e4, 5e4, "a height in metres, up to 50 km either way", "500"),
    "clock": _ValueSpec(-7e8, 7e8, "a step in seconds, up to 22 years either way", "-3600"),
    "clock_drift": _ValueSpec(-1, 1, "the seconds that the clock gains each second, from -1 to 1", "0.05"),
    "meacon": _ValueSpec(0, 3600, "a delay in seconds, up to an hour", "30"),
    "jam": _ValueSpec(0, 100, "a C/N0 loss in dB, above 0 and up to 100", "20"),
    "delay": _ValueSpec(0, 3600, "a delay in seconds, up to an hour", "20"),
    "corrupt": _ValueSpec(0, 1, "the fraction of messages to corrupt, above 0 and up to 1", "0.2"),
}
_KINDS_WITH_OPTIONAL_VALUE: Final = ("freeze", "jam")
_MODIFIER_SPECS: Final = {
    "bearing": _ValueSpec(-360, 360, "an angle in degrees from true north, up to 360", "120"),
    "ramp": _ValueSpec(0, 1e7, "a duration in seconds, from 0 to 10,000,000", "20"),
}
_KINDS_BY_MODIFIER: Final[dict[str, tuple[FaultKind, ...]]] = {
    "bearing": ("jump", "drag", "slide"),
    "ramp": tuple(kind for kind in _VALUE_SPECS if kind != "freeze"),
    "band": ("jam",),
}


@dataclass(frozen=True)
class Fault:
    start_s: float
    duration_s: float
    kind: FaultKind
    value: float | None = None
    bearing_deg: float = DEFAULT_BEARING_DEG
    """The direction in which a jump, drag or slide displaces the position."""
    ramp_s: float = 0.0
    """The time in which the value rises linearly from 0."""
    bands: frozenset[str] = ALL_BANDS
    """The bands that a jam covers."""
    destination_deg: tuple[float, float] | None = None
    """The latitude and longitude of a jump_to."""

    @cached_property
    def end_s(self) -> float:
        return round(self.start_s + self.duration_s, 6)

    def compute_value(self, t_s: float) -> float:
        """Return the value at `t_s`, scaled by the ramp."""
        elapsed_s, value = t_s - self.start_s, self.value or 0.0
        return value * elapsed_s / self.ramp_s if elapsed_s < self.ramp_s else value

    def integrate_value(self, t_s: float) -> float:
        """Return the integral of `compute_value` from `start_s` to `t_s`, for a value that is a rate."""
        elapsed_s = t_s - self.start_s
        return self.compute_value(t_s) * (elapsed_s - min(elapsed_s, self.ramp_s) / 2)


def parse_fault(text: str) -> Fault:
    span_text, _, effect_text = text.partition(":")
    span = parse_span(span_text)
    if not span or not effect_text.strip():
        raise InputError(
            f"{text!r} is not a fault. Write START+SECONDS:KIND[=VALUE] with SECONDS above 0 or `end`, "
            "such as 600+120:jump=2000."
        )
    kind_text, *modifier_texts = effect_text.split(",")
    name, has_value, _ = kind_text.partition("=")
    kind = name.strip().lower().replace("-", "_")
    if kind not in FAULT_KINDS:
        raise InputError(f"{name!r} is not a kind of fault. Use one of {', '.join(sorted(FAULT_KINDS))}.")
    prefix, value_spec, value = f"{span_text.strip()}:{kind}", _VALUE_SPECS.get(kind), None
    if kind == "jump_to":
        return Fault(*span, kind, destination_deg=_parse_destination_deg(effect_text, prefix))
    if has_value and value_spec is None:
        raise InputError(f"The fault {kind} takes no value. Write {prefix}.")
    if value_spec and (has_value or kind not in _KINDS_WITH_OPTIONAL_VALUE):
        value = _parse_value(kind_text, value_spec, prefix, allows_zero=kind == "freeze")
    fault = Fault(*span, kind, value)
    if kind == "jam" and value is None:
        fault = replace(fault, value=JAM_LOSS_DB, ramp_s=min(DEFAULT_JAM_RAMP_S, fault.duration_s / 2))
    return _apply_modifiers(fault, modifier_texts, f"{span_text.strip()}:{kind_text.strip()}")


def _apply_modifiers(fault: Fault, texts: list[str], prefix: str) -> Fault:
    """Apply each NAME=VALUE of `texts`. `prefix` is the fault's text before them, for the error message."""
    names: set[str] = set()
    for text in texts:
        name = text.partition("=")[0].strip().lower()
        if name not in _KINDS_BY_MODIFIER:
            raise InputError(
                f"{text!r} is not a modifier of a fault. Write bearing=DEG, ramp=SECONDS or band=NAME after "
                "a comma, and numbers with a decimal point, as in 600+end:jump=300.5,bearing=120,ramp=20."
            )
        if fault.kind not in (kinds := _KINDS_BY_MODIFIER[name]):
            raise InputError(
                f"The fault {fault.kind} takes no {name}. Use {name} only with {', '.join(kinds)}."
            )
        if name in names:
            raise InputError(f"The fault {prefix} has {name} twice. Write it once.")
        names.add(name)
        if name == "band":
            fault = replace(fault, bands=parse_bands(text.partition("=")[2]))
        else:
            value = _parse_value(text, _MODIFIER_SPECS[name], f"{prefix},{name}", allows_zero=True)
            fault = replace(fault, ramp_s=value) if name == "ramp" else replace(fault, bearing_deg=value)
    return fault


def _parse_destination_deg(text: str, prefix: str) -> tuple[float, float]:
    """Parse jump_to=LAT,LON."""
    try:
        lat_deg, lon_deg = map(float, text.partition("=")[2].split(","))
    except ValueError:
        lat_deg = lon_deg = nan
    if not (abs(lat_deg) <= 90 and abs(lon_deg) <= 180):
        raise InputError(
            f"{text!r} needs a latitude and a longitude in signed degrees. "
            f"Write it as in {prefix}=69.28,-15.97."
        )
    return lat_deg, lon_deg


def _parse_value(text: str, spec: _ValueSpec, prefix: str, allows_zero: bool) -> float:
    """Parse the value of NAME=VALUE. `prefix` is the fault's text up to NAME, for the error message."""
    try:
        value = float(text.partition("=")[2])
    except ValueError:
        value = nan
    if not spec.minimum <= value <= spec.maximum or (value == 0 and not allows_zero):
        raise InputError(f"{text!r} needs {spec.description}. Write it as in {prefix}={spec.example}.")
    return value
