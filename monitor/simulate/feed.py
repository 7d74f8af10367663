"""Generates a scenario's stream of epochs."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import ceil
from pathlib import Path

import numpy as np

from navwatch.config.errors import InputError
from navwatch.config.scenario import Scenario, load_scenario, resolve_scenario_path

from ..injection import Fault, Outage, parse_fault, parse_outage
from ..injection.burst import Burst
from ..injection.changes import ChangeGenerator, lasts_until_end
from ..injection.editor import FeedEditor
from ..unit_models import load_budget
from .antenna import Antenna
from .ins import SimulatedIns
from .instruments import SimulatedInstruments
from .receiver import ReceiverOutput, SimulatedReceiver
from .route import Route

MAX_INCIDENT_COUNT = 200_000
_EPOCHS_PER_BLOCK = 300


class ScenarioFeed:
    """Iterates over (send time, bytes) for each epoch, deterministically and in constant memory.

    File names in the scenario are resolved relative to `base_directory`.
    """

    def __init__(
        self,
        scenario: Scenario,
        base_directory: Path,
        outages: Iterable[Outage] = (),
        faults: Iterable[Fault] = (),
    ) -> None:
        self.limit_m = scenario.limit_m
        self.duration_s = scenario.duration_s
        self.unit = scenario.unit
        if self.unit and (base_directory / self.unit).is_file():
            self.unit = str(base_directory / self.unit)
        self._budget = load_budget(self.unit, quiet=True) if self.unit else None
        self._scenario = scenario
        self.outages = [
            *_repeat_incidents(list(map(parse_outage, scenario.outages)), scenario, "outages"),
            *outages,
        ]
        self.faults = [
            *_repeat_incidents(list(map(parse_fault, scenario.faults)), scenario, "faults"),
            *faults,
        ]
        self._antenna = Antenna(scenario, base_directory, np.random.default_rng([scenario.seed, 0]))

    def __iter__(self) -> Iterator[tuple[float, bytes]]:
        return ((burst.due_s, burst.data) for burst in self.generate_bursts())

    def generate_bursts(self) -> Iterator[Burst]:
        scenario, route = self._scenario, Route(self._scenario)
        ins = SimulatedIns(self._budget, route, self._create_rng(1)) if self._budget else None
        editor = FeedEditor(ChangeGenerator(self.outages, self.faults, ins.get_estimate if ins else None))
        schedule = editor.change_generator.schedule
        for true_position_deg, telemetry, (sentences, epoch, fix_error_m) in self._generate_true_epochs(
            route
        ):
            t_s, lines, outage = epoch.t_s, telemetry + sentences, schedule.get_outage_at(epoch.t_s)
            if ins and outage and outage.kind == "dead_reckoning":
                ins.propagate_to(
                    t_s, true_position_deg, min(schedule.find_outage_end_s(t_s), scenario.duration_s)
                )
            editor.begin_epoch(epoch)
            if change := editor.change:
                lines = [editor.edit_lines([(line, line.partition(b"*")[0].decode()) for line in lines])]
            if ins and fix_error_m and not (change and change.hides_true_fix):
                ins.record_fix(t_s, true_position_deg, fix_error_m)
            yield Burst(t_s + (change.delay_s if change else 0.0), b"".join(lines), epoch, change)

    def _create_rng(self, stream_id: int) -> np.random.Generator:
        """Each component has its own random stream, so that changing one does not alter the others' noise."""
        return np.random.default_rng([self._scenario.seed, stream_id])

    def _generate_true_epochs(
        self, route: Route
    ) -> Iterator[tuple[tuple[float, float], list[bytes], ReceiverOutput]]:
        """Yield the true position, instrument sentences and receiver output, before outages and faults."""
        scenario = self._scenario
        receiver = SimulatedReceiver(scenario, self._antenna, self._create_rng(2))
        instruments = SimulatedInstruments(scenario, self._create_rng(3))
        epoch_count = ceil(round(scenario.duration_s / scenario.period_s, 6))
        next_position_deg = scenario.vehicle.lat_deg, scenario.vehicle.lon_deg
        for first_index in range(0, epoch_count, _EPOCHS_PER_BLOCK):
            boundaries_s = np.arange(
                first_index, min(epoch_count, first_index + _EPOCHS_PER_BLOCK) + 1, dtype=np.float64
            )
            boundaries_s = (boundaries_s * scenario.period_s).round(2)
            lat_deg, lon_deg = route.integrate_track_deg(*next_position_deg, boundaries_s)
            *positions_deg, next_position_deg = zip(lat_deg.tolist(), lon_deg.tolist(), strict=True)
            t_s = boundaries_s[:-1]
            movement = route.compute_movement(t_s)
            receiver_outputs = receiver.generate_epochs(t_s, lat_deg[:-1], lon_deg[:-1], movement)
            yield from zip(
                positions_deg, instruments.generate_sentences(t_s, movement), receiver_outputs, strict=True
            )


def load_scenario_feed(
    name_or_path: str | None, outages: Iterable[Outage] = (), faults: Iterable[Fault] = ()
) -> ScenarioFeed:
    """Load a built-in scenario or a file, and add `outages` and `faults`. `None` selects the short flight."""
    return ScenarioFeed(
        load_scenario(name_or_path), resolve_scenario_path(name_or_path).parent, outages, faults
    )


def _repeat_incidents[IncidentT: (Outage, Fault)](
    first_cycle: list[IncidentT], scenario: Scenario, name: str
) -> list[IncidentT]:
    if not (scenario.repeat_s and first_cycle):
        return first_cycle
    cycle_count = ceil(scenario.duration_s / scenario.repeat_s)
    if cycle_count * len(first_cycle) > MAX_INCIDENT_COUNT:
        raise InputError(
            f"The scenario has over {MAX_INCIDENT_COUNT:,} {name}. Shorten it, or lengthen `repeat_s`."
        )
    return [
        replace(incident, start_s=round(incident.start_s + cycle_index * scenario.repeat_s, 6))
        for cycle_index in range(cycle_count)
        for incident in first_cycle
        if not (cycle_index and lasts_until_end(incident))
    ]
