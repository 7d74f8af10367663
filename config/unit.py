"""The `--unit` file: the datasheet of an inertial navigation system (INS) as TOML. See docs/inertial.md."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from .errors import InputError
from .tomlfile import load_toml

GRADES = ("navigation", "tactical", "industrial", "consumer")
"""In order of decreasing accuracy."""
PRESETS = (*GRADES, "gimballed")
UNIT_HELP = f"the inertial unit: a TOML file, or a preset ({', '.join(PRESETS)})"

# The upper limits lie well beyond any real sensor, and catch a value given in the wrong unit.
type _DegreesPerHour = Annotated[float, Meta(ge=0, le=100_000)]
type _Millionths = Annotated[float, Meta(ge=0, le=500_000)]
type _Arcminutes = Annotated[float, Meta(ge=0, le=600)]
type _ZeroToHundred = Annotated[float, Meta(ge=0, le=100)]


class Gyro(Struct):
    bias_deg_h: _DegreesPerHour
    scale_ppm: _Millionths | None = None
    misalignment_arcmin: _Arcminutes | None = None
    g_sensitivity_deg_h_g: _DegreesPerHour | None = None
    g2_sensitivity_deg_h_g2: _DegreesPerHour | None = None
    random_walk_deg_sqrt_h: _ZeroToHundred | None = None


class Accel(Struct):
    bias_ug: _Millionths
    scale_ppm: _Millionths | None = None
    misalignment_arcmin: _Arcminutes | None = None
    random_walk_mps_sqrt_h: _ZeroToHundred | None = None


class Initial(Struct):
    position_m: Annotated[float, Meta(ge=0, le=100_000)] | None = None
    velocity_mps: _ZeroToHundred | None = None
    tilt_arcmin: _Arcminutes | None = None
    heading_arcmin: Annotated[float, Meta(ge=0, le=1800)] | None = None


class OutageTable(Struct):
    """The one-sigma position error on each horizontal axis, after outages of `duration_s`."""

    duration_s: Annotated[list[Annotated[float, Meta(ge=0, le=3600)]], Meta(min_length=1, max_length=50)]
    position_m: list[Annotated[float, Meta(ge=0.001, le=100_000)]]


class Unit(Struct):
    """Either a budget, which has `mount`, `gyro` and `accel`, or an outage table."""

    mount: Literal["strapdown", "platform"] | None = None
    gyro: Gyro | None = None
    accel: Accel | None = None
    initial: Initial = field(default_factory=Initial)
    outage: OutageTable | None = None


def load_unit(name_or_path: str) -> Unit:
    if name_or_path in PRESETS:
        return load_toml(Path(__file__).with_name("presets") / f"{name_or_path}.toml", Unit)
    if not Path(name_or_path).exists():
        raise InputError(
            f"There is no unit `{name_or_path}`. Give a TOML file, or a preset: {', '.join(PRESETS)}."
        )
    unit = load_toml(Path(name_or_path), Unit)
    if message := _find_table_error(unit, unit.outage) if unit.outage else _find_budget_error(unit):
        raise InputError(f"{name_or_path}: {message}")
    return unit


def _find_budget_error(unit: Unit) -> str | None:
    required = {"mount": unit.mount, "gyro.bias_deg_h": unit.gyro, "accel.bias_ug": unit.accel}
    missing = ", ".join(f"`{key}`" for key, value in required.items() if value is None)
    return f"it lacks {missing}. Add that, or give an [outage] table instead." if missing else None


def _find_table_error(unit: Unit, table: OutageTable) -> str | None:
    if unit.gyro or unit.accel or unit.initial != Initial():
        return "an [outage] table replaces [gyro], [accel] and [initial]. Keep one or the other."
    if len(table.duration_s) != len(table.position_m):
        return (
            "`outage.duration_s` and `outage.position_m` differ in length. Give one error for each duration."
        )
    if any(later <= earlier for earlier, later in pairwise(table.duration_s)):
        return "`outage.duration_s` does not rise. List each duration once, the shortest first."
    if table.duration_s[-1] < 1 or any(0 < duration_s < 1 for duration_s in table.duration_s):
        return "`outage.duration_s` needs outages of 1 s or more. Give the durations in seconds."
    errors_m = table.position_m
    if errors_m != sorted(errors_m) or (table.duration_s[0] == 0 and errors_m[-1] == errors_m[0]):
        return "`outage.position_m` does not grow with the duration. Check it against the datasheet."
    return None
