"""The settings of `watch`: defaults, overridden by a TOML file, overridden by command-line flags."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

lazy from .tomlfile import load_toml  # its imports would slow down every start

Positive = Annotated[float, Meta(gt=0)]
Baud = Annotated[int, Meta(gt=0, lt=2**31)]
type Vehicle = Literal["fixed", "boat", "ship", "car", "drone", "aircraft"]

DEFAULT_LIMIT_M = 100.0
DEFAULT_WARN_S = 60.0
DEFAULT_OUTPUT_BAUD = 4800
DEFAULT_MAVLINK_BAUD = 57600
DEFAULT_RECORD_BUDGET_MB = 2000.0


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """Each is the flag of the same name, with its unit added. See docs/watch.md."""

    source: str = "sim"
    name: str | None = None
    baud: Baud | None = None
    telemetry: str | None = None
    telemetry_baud: Baud | None = None
    second: str | None = None
    second_baud: Baud | None = None
    vehicle: Vehicle | None = None
    reference_position: str | tuple[float, ...] | None = None
    restart_on_rewind: bool = False
    diagnostics: bool = False
    unit: str | None = None
    limit_m: Positive | None = None
    """No default here, because a scenario may supply the limit."""
    warn_s: Positive = DEFAULT_WARN_S
    almanac: str | None = None
    gdop_model: str | None = None
    coast_model: str | None = None
    state: str | None = None
    outages: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    speed: Positive | None = None
    record: str | None = None
    record_budget_mb: Positive = DEFAULT_RECORD_BUDGET_MB
    json: bool = False
    events: bool = False
    csv: str | None = None
    nmea_out: str | None = None
    nmea_out_baud: Baud | None = None
    signalk_out: str | None = None
    signalk_token_file: str | None = None
    mavlink_out: str | None = None
    mavlink_out_baud: Baud = DEFAULT_MAVLINK_BAUD
    mavlink_system_id: Annotated[int, Meta(ge=1, le=255)] = 1
    serve: str | int | None = None
    operator_token_file: str | None = None
    allow_hosts: tuple[str, ...] = ()
    on_alarm: str | None = None
    board: str | None = None


def load_settings(path: Path | None, flags: Mapping[str, object]) -> Settings:
    """Flags that were not given are `None`."""
    settings = Settings()
    if path:
        settings = load_toml(path, Settings)
    overrides = {name: flags[name] for name in Settings.__struct_fields__ if flags.get(name) is not None}
    return replace(settings, **overrides)
