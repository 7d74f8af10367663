"""The mode machine: epochs in, records out. It has no I/O and no clock."""

from math import inf
from typing import Any, Final, NamedTuple

from msgspec import UNSET, to_builtins

from navwatch.models.gdop.forecaster import GdopForecaster
from navwatch.models.modelfile import Fields

from ..epoch import Epoch
from ..records import (
    Alarm,
    AlarmEvent,
    Cause,
    Drift,
    EpochRecord,
    Event,
    JammingEvent,
    LinkEvent,
    Mode,
    OutageStart,
    Record,
    Trust,
    TrustEvent,
    Verdict,
)
from . import alarms
from .estimation.coasting import CoastingEstimator
from .estimation.dead_reckoning import DeadReckoner
from .estimation.drift_estimator import DriftEstimator
from .geometry.dop_tracker import DopTracker
from .geometry.satellite_propagator import SatellitePropagator
from .integrity import messages
from .integrity.bound import PositionBound
from .integrity.detectors.reference import ReferencePosition
from .integrity.monitor import IntegrityMonitor, IntegrityResult
from .integrity.persistence.resume import Resumption, resume_integrity
from .integrity.persistence.saved_state import SavedIntegrity, capture_integrity, parse_saved_integrity
from .limit import LimitMonitor
from .outage import ActiveOutage
from .parameters import Parameters

TEST_RATIO_DECIMALS: Final = 3
JAMMING_TESTS: Final = frozenset({"jamming", "rf_power"})
"""The jamming alarm covers a doubt from these tests alone."""


class MonitorOptions(NamedTuple):
    limit_m: float
    warn_s: float
    parameters: Parameters
    reference_position: ReferencePosition | None = None
    is_live: bool = False
    restart_on_rewind: bool = False
    diagnostics: bool = False
    name: str | None = None


class Monitor:
    def __init__(
        self,
        forecaster: GdopForecaster,
        coasting: CoastingEstimator,
        ins: DriftEstimator | None,
        propagator: SatellitePropagator,
        options: MonitorOptions,
    ) -> None:
        self.mode: Mode = "acquiring"
        self.t_s = 0.0
        self.epochs = 0
        self.outages = 0
        self._options = options
        self._has_diagnostics = options.diagnostics
        self._reckoner = DeadReckoner(forecaster, coasting, ins)
        self._integrity = IntegrityMonitor(options.parameters, self._reckoner, options.reference_position)
        self._bound = PositionBound(self._integrity, options.limit_m)
        self._geometry = DopTracker(propagator)
        self._limit = LimitMonitor(options.limit_m, options.warn_s)
        self._alarms = alarms.AlarmManager()
        self._saved: SavedIntegrity | None = None
        """From `--state`, until an epoch shows whether this run continues it."""
        self._outage: ActiveOutage | None = None
        self._utc: str | None = None
        self._trust = Trust("none")
        self._result: IntegrityResult | None = None
        self._last_timed_epoch: Epoch | None = None
        self._reserve_s: float | None = None
        self._receiver: str | None = None
        self._excluded_sensors: list[str] = []
        self._is_jamming = False
        self._verdict: Verdict = "trusted"
        """Of the latest GNSS fix."""
        self._silent_epoch_count = self._suspect_fix_count = self._rejected_fix_count = 0
        self._scored_outage_count = self._radius_miss_count = 0
        self._past_outages_s = 0.0

    @property
    def forecaster(self) -> GdopForecaster:
        return self._reckoner.forecaster

    @property
    def outage_s(self) -> float:
        return self._past_outages_s + (self.t_s - self._outage.start_s if self._outage else 0.0)

    @property
    def state_revision(self) -> int:
        """Changes when a hypothesis or an alarm does, so that `--state` can be saved at once."""
        return self._integrity.hypotheses.revision + self._alarms.revision

    def process_epochs(self, epochs: list[Epoch]) -> list[Record]:
        return [record for epoch in epochs for record in self.process_epoch(epoch)]

    def process_epoch(self, epoch: Epoch) -> list[Record]:
        """The epoch's record, after the events that explain it and before any limit event or alarm."""
        self._start_track_if_due(epoch)
        self._result = result = self._integrity.process_epoch(epoch)
        is_usable = result is not None and result.verdict != "rejected"
        events: list[Event] = []
        self._report_changes(epoch, result, events)
        has_track = self.mode == "training" or self._reckoner.last_trusted_fix is not None
        is_interrupted = not is_usable or (epoch.after_gap and self.mode == "training")
        if self._outage is None and has_track and is_interrupted:
            start = self._start_outage(epoch, result)
            events.insert(0 if start.t_s < epoch.t_s else len(events), start)
        geometry = self._geometry
        is_suspect = result is not None and result.verdict == "suspect" and self._outage is None
        geometry.process_epoch(epoch, self._reckoner.forecaster, self._outage is not None, is_suspect)

        drift = remaining_s = None
        if result is not None and is_usable:
            trust = self._process_fix(result, events)
        else:
            trust, drift, remaining_s = self._bound.bound_outage(epoch, result)
            if self._outage:
                self._outage.was_silent = epoch.is_silent
        if (is_jamming := self._integrity.signals.is_jamming) is not None:
            trust.jamming = is_jamming
        record_index = len(events)
        if self.mode != "acquiring":
            self._update_limit(epoch, trust, drift, remaining_s, events)
        is_nominal = result is not None and result.verdict == "trusted" and not self._is_jamming
        if not (is_nominal and self._alarms.is_idle and self._limit.state == "clear"):
            self._update_alarms(epoch, trust, events)

        self.t_s, self._utc, self._trust = epoch.t_s, epoch.utc, trust
        self.epochs += 1
        record = EpochRecord(
            epoch.t_s,
            epoch.utc,
            epoch.tod_s,
            self.mode,
            epoch.fix,
            epoch.lat_deg,
            epoch.lon_deg,
            geometry.counts,
            geometry.dop,
            geometry.receiver_dop,
            geometry.gdop_forecast,
            geometry.dop_forecast,
            geometry.model_update_count,
            trust,
            drift,
        )
        if self._has_diagnostics:
            self._add_diagnostics(record, epoch)
        if events:
            self._locate_events(events)
            return [*events[:record_index], record, *events[record_index:]]
        return [record]

    def preview_silence(self, t_s: float) -> tuple[Trust, Drift | None]:
        """The position and its bound at `t_s` if no data arrives until then. No state changes."""
        epoch = Epoch(t_s, is_silent=True)
        trust, drift, remaining_s = self._bound.preview_outage(epoch)
        if self.mode != "acquiring":
            trust.limit = self._limit.compute_state(trust.radius95_m, remaining_s, epoch.period_s)
        return trust, drift

    def accept_fix(self) -> list[Record]:
        """The operator confirms the present fix. Without one there is nothing to accept."""
        trust, result = self._trust, self._result
        if result is None:
            return []
        message = messages.CLEARED_MESSAGES["operator"]
        events: list[Event] = [
            TrustEvent(
                self.t_s, "fix_accepted", verdict=trust.verdict, reasons=trust.reasons, message=message
            )
        ]
        if self._outage:  # The rejection ends here, with the radius that it reached.
            self._end_outage(self._outage, result.step.fix, False, events)
            self.mode = "training"
        self._integrity.accept_fix(result.step)
        if trust.verdict != "trusted" and not result.step.is_placeholder:
            self._reserve_s = self._reckoner.process_fix(result.step.fix)
            self._bound.clear_doubts()
        self._locate_events(events)
        return [*events]

    def create_link_event(self, event: str, source: str, reason: str | None = None) -> LinkEvent:
        link_event = LinkEvent(self.t_s, event, source=source, reason=reason)
        self._locate_events([link_event])
        return link_event

    def get_summary_fields(self) -> dict[str, Any]:
        """The monitor's fields of the summary."""
        return {
            "epochs": self.epochs,
            "outages": self.outages,
            "duration_s": self.t_s,
            "outage_s": round(self.outage_s, 3),
            "fixes_suspect": self._suspect_fix_count,
            "fixes_rejected": self._rejected_fix_count,
            "alarms": self._alarms.raised_count,
            "outages_scored": self._scored_outage_count,
            "radius_misses": self._radius_miss_count,
        }

    def export_state(self) -> dict[str, Any]:
        """The sections of `--state`."""
        reckoner, epoch, saved = self._reckoner, self._last_timed_epoch, self._saved
        if epoch is not None and saved is None:
            saved = capture_integrity(self._integrity, epoch, self._bound.other_track_m, self._alarms.active)
        return {
            **({"inertial": reckoner.ins.export_state()} if reckoner.ins else {}),
            "gdop": reckoner.forecaster.export_state(),
            "coast": reckoner.coasting.export_state(),
            "signals": self._integrity.signals.export_state(),
            **({"integrity": to_builtins(saved)} if saved else {}),
        }

    def restore_state(self, learned: Fields) -> None:
        """Before the first epoch. Raises `ModelError` for a corrupt section."""
        reckoner = self._reckoner
        if "gdop" in learned:
            reckoner.forecaster.restore_state(learned.get_section("gdop"))
            self._geometry.model_update_count = reckoner.forecaster.update_count
        if "coast" in learned:
            reckoner.coasting.restore_state(learned.get_section("coast"))
        if "signals" in learned:
            self._integrity.signals.restore_state(learned.get_section("signals"))
        if "inertial" in learned and reckoner.ins:
            reckoner.ins.restore_state(learned.get_section("inertial"))
        if "integrity" in learned:
            scratch = IntegrityMonitor(self._options.parameters, reckoner)
            self._saved = parse_saved_integrity(learned.get_section("integrity"), scratch)

    def _add_diagnostics(self, record: EpochRecord, epoch: Epoch) -> None:
        integrity, trust = self._integrity, record.trust
        results = integrity.get_test_results() if self._result else {}
        trust.test_ratios = {test: round(each.ratio, TEST_RATIO_DECIMALS) for test, each in results.items()}
        if integrity.hypotheses.live:
            trust.clearable_by = integrity.list_clearing_evidence()
        record.signals = integrity.signals.measure_bands(epoch)

    def _start_track_if_due(self, epoch: Epoch) -> None:
        """Resume the saved track, or begin a new one where a looped log rewinds."""
        if epoch.clock_step_s is not None and epoch.clock_step_s < 0 and self._options.restart_on_rewind:
            epoch.clock_step_s = None
            self._integrity.restart_track()
        if epoch.fix == "gnss" or (epoch.tod_s is not None and not epoch.is_silent):
            self._last_timed_epoch = epoch
        if self._saved is not None:
            self._resume_track(self._saved, epoch)

    def _resume_track(self, saved: SavedIntegrity, epoch: Epoch) -> None:
        integrity, options = self._integrity, self._options
        resumption = resume_integrity(integrity, saved, epoch, options.is_live, options.restart_on_rewind)
        if resumption != Resumption.UNDECIDED:
            self._saved = None
        if resumption == Resumption.RESUMED:
            self._alarms.resume_alarms(epoch.t_s, saved.alarms)
            self._bound.resume_doubts(saved.other_track_m)

    def _report_changes(self, epoch: Epoch, result: IntegrityResult | None, events: list[Event]) -> None:
        t_s, integrity = epoch.t_s, self._integrity
        if not epoch.is_silent and epoch.receiver != self._receiver:
            if self._receiver is not None:
                events.append(LinkEvent(t_s, "source_switched", source=epoch.receiver, reason=None))
            self._receiver = epoch.receiver
        was_jamming, self._is_jamming = self._is_jamming, integrity.signals.is_jamming is True
        if self._is_jamming and not was_jamming:
            test, message = integrity.signals.jamming_test, messages.format_jamming(integrity.signals)
            events.append(
                JammingEvent(t_s, "jamming_start", message=message, bands=test.bands if test else ())
            )
        elif was_jamming and not self._is_jamming:
            events.append(JammingEvent(t_s, "jamming_end", message="The signals are normal again."))
        if result is None:
            return
        for detector in integrity.sensor_detectors:
            name, cause = detector.name, detector.exclusion
            if cause is not None and name not in self._excluded_sensors:
                self._excluded_sensors.append(name)
                reason = messages.EXCLUSION_REASONS[cause]
                events.append(LinkEvent(t_s, "sensor_excluded", source=name, reason=reason))
            elif cause is None and name in self._excluded_sensors:
                self._excluded_sensors.remove(name)
                events.append(LinkEvent(t_s, "sensor_restored", source=name, reason=None))
        verdict, hypotheses = result.verdict, integrity.hypotheses
        if verdict != "trusted":
            self._suspect_fix_count += verdict == "suspect"
            self._rejected_fix_count += verdict == "rejected"
        if verdict != self._verdict:
            self._verdict = verdict
            cleared_by = hypotheses.cleared_by if verdict == "trusted" else None
            message = messages.CLEARED_MESSAGES[cleared_by] if cleared_by else self._format_faults()
            change = TrustEvent(
                t_s, "trust_changed", verdict=verdict, reasons=result.reasons, message=message
            )
            change.cleared_by = cleared_by or UNSET
            events.append(change)

    def _format_faults(self) -> str:
        return messages.format_faults(self._integrity.hypotheses.live.values(), self._integrity.signals)

    def _start_outage(self, epoch: Epoch, rejection: IntegrityResult | None) -> OutageStart:
        cause: Cause = "dead_reckoning" if epoch.fix == "dead_reckoning" else "no_fix"
        start_s = epoch.t_s
        if epoch.is_silent or epoch.after_gap:  # It began when the next fix was due.
            cause, start_s = "silence", min(start_s, round(self.t_s + epoch.period_s, 3))
        elif rejection:
            cause = "rejected"
        self._outage, self.mode = ActiveOutage(start_s, cause), "prediction"
        self.outages += 1
        start = OutageStart(epoch.t_s if epoch.is_silent else start_s, cause=cause)
        if start.t_s < epoch.t_s:
            self._locate_events([start])
        return start

    def _process_fix(self, result: IntegrityResult, events: list[Event]) -> Trust:
        step = result.step
        if self._outage:
            self._end_outage(self._outage, step.fix, result.is_update_allowed, events)
        self.mode = "training"
        if result.verdict != "trusted":
            return self._bound.bound_suspect_fix(result)
        if result.is_update_allowed:
            self._geometry.train_forecaster(step.fix, self._reckoner.forecaster)
            self._reserve_s = self._reckoner.process_fix(step.usable_fix)
        return self._bound.bound_trusted_fix(result, self._reserve_s)

    def _end_outage(self, outage: ActiveOutage, fix: Epoch, is_trusted: bool, events: list[Event]) -> None:
        drift, geometry = self._bound.predict_return(fix), self._geometry
        if fix.after_gap and drift.seconds_to_limit == 0:  # A gap has no epoch of its own to report this.
            events += filter(None, [self._limit.update_state(fix.t_s, drift.radius95_m, 0.0, 0.0)])
        is_scored = is_trusted and not self._reckoner.is_restarted
        end = outage.create_end_event(fix, drift, geometry.gdop_forecast, geometry.dop, is_scored)
        events.append(end)
        self._past_outages_s += end.duration_s
        self._scored_outage_count += end.outside_radius is not None
        self._radius_miss_count += end.outside_radius is True
        self._outage = None
        self._limit.end_outage()

    def _update_limit(
        self, epoch: Epoch, trust: Trust, drift: Drift | None, remaining_s: float | None, events: list[Event]
    ) -> None:
        limit, radius95_m = self._limit, trust.radius95_m
        if (state := limit.compute_state(radius95_m, remaining_s, epoch.period_s)) != "clear":
            trust.limit = state
        if drift is not None and trust.position_from in ("coast", "unit"):
            event = limit.update_state(epoch.t_s, drift.radius95_m, drift.seconds_to_limit, epoch.period_s)
        else:
            event = limit.update_state(epoch.t_s, radius95_m, None, epoch.period_s)
        if event is not None:
            events.append(event)

    def _update_alarms(self, epoch: Epoch, trust: Trust, events: list[Event]) -> None:
        t_s = epoch.t_s
        raised, cleared = self._alarms.update_alarms(t_s, self._collect_alarm_delays_s(epoch, trust))
        changes = [("alarm_raised", alarm, self._format_alarm(alarm)) for alarm in raised]
        changes += [("alarm_cleared", alarm, alarms.CLEARED_MESSAGES[alarm]) for alarm in cleared]
        for kind, alarm, message in changes:
            events.append(
                AlarmEvent(
                    t_s, kind, alarm=alarm, verdict=trust.verdict, reasons=trust.reasons, message=message
                )
            )

    def _collect_alarm_delays_s(self, epoch: Epoch, trust: Trust) -> dict[Alarm, float]:
        delays_s: dict[Alarm, float] = {}
        if self.mode == "acquiring":
            self._silent_epoch_count += epoch.is_silent  # Until a live source sends data, `t_s` stays at 0.
            if max(epoch.t_s, self._silent_epoch_count) >= alarms.FIRST_FIX_TIMEOUT_S:
                delays_s["no_first_fix"] = 0.0
        if trust.jamming and self._integrity.signals.jamming_test is not None:
            delays_s["jamming"] = alarms.JAMMING_DELAY_S
        elif trust.jamming and self._verdict == "trusted" and self.mode != "acquiring":
            # Only the receiver reports it. A doubted fix, or a missing first fix, has its own alarm.
            delays_s["jamming"] = alarms.SUSPECT_DELAY_S
        if trust.verdict == "rejected":
            delays_s["fix_doubted"] = alarms.REJECTED_DELAY_S
        elif trust.verdict == "suspect" and not (
            "jamming" in self._alarms.active and self._integrity.hypotheses.live.keys() <= JAMMING_TESTS
        ):
            delays_s["fix_doubted"] = alarms.SUSPECT_DELAY_S
        elif self._integrity.hypotheses.live:  # The loss of a doubted fix neither raises nor ends its alarm.
            delays_s["fix_doubted"] = inf
        if (
            self._limit.state == "passed"
        ):  # A suspect fix has its own alarm, so it only keeps this one active.
            delays_s["limit_passed"] = inf if trust.verdict == "suspect" else alarms.LIMIT_PASSED_DELAY_S
        elif self._limit.state == "near":
            delays_s["limit_near"] = alarms.LIMIT_NEAR_DELAY_S
        return delays_s

    def _format_alarm(self, alarm: Alarm) -> str:
        limit = messages.format_distance(self._limit.limit_m)
        if alarm == "fix_doubted":
            return f"The fix is {self._integrity.hypotheses.verdict}. {self._format_faults()}"
        if alarm == "jamming":
            signals = self._integrity.signals
            prefix = "GNSS is being jammed. " if signals.jamming_test else ""
            return prefix + messages.format_jamming(signals)
        if alarm == "limit_passed":
            return f"The position may be more than {limit} off."
        if alarm == "limit_near":
            return f"Without a fix, the position may soon be {limit} off."
        return f"There is no fix after {alarms.FIRST_FIX_TIMEOUT_S:.0f} s."

    def _locate_events(self, events: list[Event]) -> None:
        """Set the monitor's name, and the latest epoch's time and position in the events that have none."""
        for event in events:
            if self._options.name is not None:
                event.name = self._options.name
            if event.utc is None and event.lat_deg is None:
                event.utc, event.lat_deg, event.lon_deg = self._utc, self._trust.lat_deg, self._trust.lon_deg
