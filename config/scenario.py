"""A simulated trajectory and receiver, as written in a scenario file. docs/testing.md describes each key."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from .errors import InputError
from .tomlfile import load_toml

DEFAULT_SCENARIO = "flight"
MAX_DURATION_S = 400 * 86_400
_SCENARIO_DIRECTORY = Path(__file__).with_name("scenarios")

type Time = Annotated[float, Meta(ge=0, le=MAX_DURATION_S)]
type Duration = Annotated[float, Meta(ge=0.01, le=MAX_DURATION_S)]
type Angle = Annotated[float, Meta(ge=-360, le=360)]
type Elevation = Annotated[float, Meta(ge=0, le=90)]
type Speed = Annotated[float, Meta(ge=0, le=2000)]
type Altitude = Annotated[float, Meta(ge=-500, le=100_000)]
type Sentence = Literal["HDT", "ROT", "VHW", "VBW", "PASHR"]


class Leg(Struct, frozen=True):
    """Turn, speed and altitude change at a constant rate over `duration_s`."""

    duration_s: Duration
    turn_deg: Annotated[float, Meta(ge=-1e6, le=1e6)] = 0.0
    to_speed_mps: Speed | None = None
    to_altitude_m: Altitude | None = None


class Vehicle(Struct, frozen=True):
    lat_deg: Annotated[float, Meta(ge=-90, le=90)]
    lon_deg: Annotated[float, Meta(ge=-180, le=180)]
    altitude_m: Altitude = 0.0
    heading_deg: Angle = 0.0
    speed_mps: Speed = 0.0
    """Relative to the water or the air."""
    current_mps: Speed = 0.0
    current_to_deg: Angle = 0.0
    legs: tuple[Leg, ...] = ()


class Obstacle(Struct, frozen=True):
    """Blocks the satellites from azimuth `from_deg` clockwise to `to_deg`, below elevation `height_deg`."""

    from_deg: Angle = 0.0
    to_deg: Angle = 360.0
    height_deg: Elevation = 90.0
    turns_with_vehicle: bool = False
    start_s: Time = 0.0
    duration_s: Duration = MAX_DURATION_S


class SkySettings(Struct, frozen=True):
    orbits: Annotated[tuple[str, ...], Meta(min_length=1, max_length=8)] = ("gps",)
    """Nominal constellations by name, or orbit files."""
    mask_deg: Elevation = 5.0
    obstacles: Annotated[tuple[Obstacle, ...], Meta(max_length=1000)] = ()


class ReceiverSettings(Struct, frozen=True):
    range_sigma_m: Annotated[float, Meta(ge=0, le=1000)] = 2.0
    use_above_dbhz: Annotated[float, Meta(ge=0, le=60)] = 0.0
    second_band: Literal["L2", "L5"] | None = None
    """Tracked in addition to L1."""


class TelemetrySettings(Struct, frozen=True):
    sentences: tuple[Sentence, ...] = ()
    compass_offset_deg: Angle = 0.0
    compass_sigma_deg: Elevation = 0.0
    log_scale: Annotated[float, Meta(ge=0.1, le=10)] = 1.0
    log_sigma_mps: Speed = 0.0


class Scenario(Struct, frozen=True):
    vehicle: Vehicle
    duration_s: Duration
    start: datetime = datetime(2025, 6, 1, 12, tzinfo=UTC)
    period_s: Annotated[float, Meta(ge=0.01, le=3600)] = 1.0
    repeat_s: Duration | None = None
    """The period with which legs, obstacles, outages and faults repeat."""
    seed: Annotated[int, Meta(ge=0)] = 0
    unit: str | None = None
    limit_m: Annotated[float, Meta(gt=0)] | None = None
    outages: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    sky: SkySettings = field(default_factory=SkySettings)
    receiver: ReceiverSettings = field(default_factory=ReceiverSettings)
    telemetry: TelemetrySettings = field(default_factory=TelemetrySettings)

    def __post_init__(self) -> None:
        if not 1980 <= self.start.year <= 2078:
            raise ValueError("`start` must lie in the years 1980 to 2078, which NMEA's dates can express")
        if abs(self.period_s * 100 - round(self.period_s * 100)) > 1e-6:
            raise ValueError("`period_s` must be whole hundredths of a second, as NMEA's times are")
        if self.repeat_s and sum(leg.duration_s for leg in self.vehicle.legs) > self.repeat_s + 1e-6:
            raise ValueError("`repeat_s` must not be shorter than the legs together")

    @property
    def start_unix_s(self) -> float:
        """A `start` without a time zone is UTC."""
        return self.start.replace(tzinfo=self.start.tzinfo or UTC).timestamp()


def list_built_in_scenarios() -> list[str]:
    return sorted(path.stem for path in _SCENARIO_DIRECTORY.glob("*.toml"))


def resolve_scenario_path(name_or_path: str | None) -> Path:
    name = name_or_path or DEFAULT_SCENARIO
    if name in list_built_in_scenarios():
        return _SCENARIO_DIRECTORY / f"{name}.toml"
    if not Path(name).exists():
        raise InputError(
            f"There is no scenario {name}. Give a TOML file, or one of "
            f"{', '.join(list_built_in_scenarios())}."
        )
    return Path(name)


def load_scenario(name_or_path: str | None) -> Scenario:
    return load_toml(resolve_scenario_path(name_or_path), Scenario)


def override_scenario(
    scenario: Scenario,
    duration_s: float | None,
    seed: int | None,
    lat_deg: float | None,
    lon_deg: float | None,
) -> Scenario:
    """Return a copy with each argument that is not `None` applied, validated like a scenario file."""
    table = msgspec.to_builtins(scenario)
    table |= {key: value for key, value in (("duration_s", duration_s), ("seed", seed)) if value is not None}
    table["vehicle"] |= {
        key: value for key, value in (("lat_deg", lat_deg), ("lon_deg", lon_deg)) if value is not None
    }
    try:
        return msgspec.convert(table, Scenario)
    except msgspec.ValidationError as error:
        raise InputError(f"{str(error).replace('`$.', '`')}. Correct that option.") from None
