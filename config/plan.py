"""Device tests, as written in a plan file or a suite file. docs/testing.md describes each key."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from .errors import InputError
from .settings import Baud, Positive
from .tomlfile import load_toml

MAX_RUN_COUNT = 1000
SWEEP_PLACEHOLDER = "{}"
_SUITE_DIRECTORY = Path(__file__).with_name("suites")

type Protocol = Literal["same", "nmea", "gps-input"]
type NonNegative = Annotated[float, Meta(ge=0)]
type Fraction = Annotated[float, Meta(ge=0, le=1)]


class Device(Struct, frozen=True):
    """If `to` or `from` is omitted, the command's standard input or output is used."""

    command: tuple[str, ...] = ()
    to: str | None = None
    source: str | None = field(default=None, name="from")
    baud: Baud | None = None
    from_baud: Baud | None = None
    protocol: Protocol = "same"

    def __post_init__(self) -> None:
        if not self.command and not (self.to and self.source):
            raise ValueError("The device needs a `command`, or both `to` and `from`")
        if any("\0" in argument for argument in self.command):
            raise ValueError("`command` cannot hold a NUL character")


class IncidentExpectations(Struct, frozen=True, kw_only=True):
    """For one incident, `None` selects the limit of `[expect]`. `False` disables the check."""

    max_error_m: NonNegative | bool | None = None
    max_time_error_s: NonNegative | bool | None = None
    max_dead_reckoning_error_m: NonNegative | bool | None = None
    flags_within_s: NonNegative | bool | None = None
    recovers_within_s: NonNegative | bool | None = None
    keeps_position_for_s: NonNegative | bool | None = None
    min_accuracy_coverage: Fraction | bool | None = None

    def __post_init__(self) -> None:
        for key in IncidentExpectations.__struct_fields__:
            if getattr(self, key) is True:
                raise ValueError(f"`{key}` takes a number, or false to disable the check")


class Expectations(IncidentExpectations, frozen=True, kw_only=True):
    min_availability: Fraction | None = None
    max_startup_s: NonNegative | None = None
    max_silence_s: Positive = 10.0


class OutageTable(IncidentExpectations, frozen=True):
    outage: str


class FaultTable(IncidentExpectations, frozen=True):
    fault: str


class Sweep(FaultTable, frozen=True):
    values: Annotated[tuple[int | float, ...], Meta(min_length=1, max_length=MAX_RUN_COUNT)]

    def __post_init__(self) -> None:
        super().__post_init__()
        if SWEEP_PLACEHOLDER not in self.fault:
            raise ValueError('`fault` needs {} in place of the value, as in "200+40:jump={}"')


class Procedure(Struct, frozen=True, kw_only=True):
    """The input that a device receives."""

    log: str | None = None
    outages: tuple[str | OutageTable, ...] = ()
    faults: tuple[str | FaultTable, ...] = ()


class Plan(Procedure, frozen=True, kw_only=True):
    device: Device
    expect: Expectations = field(default_factory=Expectations)
    speed: Positive = 1.0
    now: bool = False
    sweep: Sweep | None = None


class SuiteTest(Procedure, frozen=True, kw_only=True):
    name: str


class Suite(Struct, frozen=True):
    tests: Annotated[tuple[SuiteTest, ...], Meta(min_length=1, max_length=MAX_RUN_COUNT)]
    expect: Expectations = field(default_factory=Expectations)


def load_plan(path: Path) -> Plan:
    return load_toml(path, Plan)


def resolve_suite_path(name_or_path: str) -> Path:
    if name_or_path == "standard":
        return _SUITE_DIRECTORY / "standard.toml"
    if not Path(name_or_path).exists():
        raise InputError(f"There is no suite {name_or_path}. Give standard, or a TOML file.")
    return Path(name_or_path)


def load_suite(path: Path) -> Suite:
    return load_toml(path, Suite)
