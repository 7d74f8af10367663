"""The logs that tests send: files, and scenarios that are simulated into temporary files."""

from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from navwatch.config.errors import InputError
from navwatch.config.scenario import DEFAULT_SCENARIO, list_built_in_scenarios, load_scenario

from ..injection.changes import Incident
from ..injection.jamming import list_received_bands
from ..links.address import parse_address
from ..links.recording import LogFile
from ..replay.playback import Playback, generate_log_bursts
from ..simulate import ScenarioFeed


class ScannedLog(NamedTuple):
    name: str
    path: Path
    duration_s: float
    """From the first epoch to the last."""
    period_s: float
    start_unix_s: float | None
    fix_times_s: list[float]
    bands: set[str]
    scenario_incidents: list[Incident]
    """A scenario's own outages and faults. The file is written without them, to serve as ground truth."""


class LogCache:
    """Simulates and scans each log once, however many tests use it."""

    def __init__(self, temporary_directory: Path) -> None:
        self._temporary_directory = temporary_directory
        self._logs: dict[tuple[str, Path], ScannedLog] = {}

    def load_log(self, name: str, base_directory: Path) -> ScannedLog:
        """`name` is a file or sim:SCENARIO, relative to `base_directory`."""
        if (key := (name, base_directory)) not in self._logs:
            path, incidents = base_directory / name, list[Incident]()
            if (address := parse_address(name)).kind == "sim":
                path = self._temporary_directory / f"{len(self._logs)}.nmea"
                incidents = _simulate_scenario(address.name or DEFAULT_SCENARIO, base_directory, path)
            self._logs[key] = _scan_log(name, path, incidents)
        return self._logs[key]


def _simulate_scenario(name: str, base_directory: Path, output_path: Path) -> list[Incident]:
    """Write the scenario without its outages and faults, and return those that start before its end."""
    path = base_directory / name
    scenario = load_scenario(name if name in list_built_in_scenarios() else str(path))
    with output_path.open("wb") as output:
        nominal_feed = ScenarioFeed(replace(scenario, outages=(), faults=()), path.parent)
        output.writelines(data for _, data in nominal_feed)
    feed = ScenarioFeed(scenario, path.parent)
    incidents: list[Incident] = [*feed.outages, *feed.faults]
    return [incident for incident in incidents if incident.start_s < scenario.duration_s]


def _scan_log(name: str, path: Path, scenario_incidents: list[Incident]) -> ScannedLog:
    fix_times_s, bands, start_unix_s, epoch = [], set(), None, None
    for burst in generate_log_bursts(lambda: LogFile(path), Playback()):
        if burst.true_epoch is None or burst.true_epoch is epoch:
            continue
        epoch = burst.true_epoch
        if epoch.fix == "gnss":
            fix_times_s.append(epoch.t_s)
            bands.update(list_received_bands(epoch.get_signals()))
            if start_unix_s is None and epoch.unix_s is not None:
                start_unix_s = epoch.unix_s - epoch.t_s
    if epoch is None or not fix_times_s:
        raise InputError(f"{name} has no GNSS fix to use as ground truth. Give another log.")
    return ScannedLog(
        name, path, epoch.t_s, epoch.period_s, start_unix_s, fix_times_s, bands, scenario_incidents
    )
