from copy import replace

import pytest

from navwatch.config.plan import Expectations, FaultTable, Procedure
from navwatch.monitor.epoch import Epoch, ReceiverStatus
from navwatch.monitor.hil.checks import RunChecker
from navwatch.monitor.hil.device_output import DeviceOutput
from navwatch.monitor.hil.ground_truth import DeviceReport, GroundTruth
from navwatch.monitor.hil.limits import parse_incidents
from navwatch.monitor.injection.changes import Change
from tests.feeds import decode_epochs
from tests.replays import SPEED_MPS, TEXT_FORMATS, build_text_log

ALL_LIMITS = {"max_error_m": 100, "flags_within_s": 10, "recovers_within_s": 30}
TIMES_S = range(300)


def check_device(
    *phases, incidents=("100+60:jump=2000",), outages=(), expect=ALL_LIMITS, fix_times_s=TIMES_S
):
    """Check a simulated device.

    Each phase is a start time and an error in metres, "flags", "silent" or the fields of a `DeviceReport`.
    """
    reports = []
    for t_s in TIMES_S:
        behaviour = [behaviour for start_s, behaviour in [(0, 0), *phases] if start_s <= t_s][-1]
        if isinstance(behaviour, dict):
            reports.append(DeviceReport(t_s, **behaviour))
        elif behaviour != "silent":
            reports.append(
                DeviceReport(t_s, False) if behaviour == "flags" else DeviceReport(t_s, True, behaviour)
            )
    checked = parse_incidents(Procedure(outages=outages, faults=incidents))
    return list(RunChecker(Expectations(**expect), checked, TIMES_S, fix_times_s, reports).run_checks())


def build_estimate(error_m, radius95_m=None):
    return {"reports_fix": False, "reports_estimate": True, "error_m": error_m, "radius95_m": radius95_m}


def collect_failures(*phases, **plan):
    return {check.name: check.measured for check in check_device(*phases, **plan) if not check.passed}


def test_passes_device_exactly_at_each_limit():
    checks = check_device((50, 100), (100, 2000), (110, "flags"), (190, 0))
    assert [(check.passed, check.measured) for check in checks] == [
        (True, None),
        (True, 100),
        (True, 10),
        (True, 30),
        (True, 1),
    ]


@pytest.mark.parametrize(
    ("phases", "expected"),
    [
        ([(100, 2000), (111, "flags"), (160, 0)], {"max_error_m": 2000, "flags_within_s": 11}),
        ([(100, 2000), (160, 0)], {"max_error_m": 2000, "flags_within_s": None}),
        ([(100, "flags"), (130, 5), (131, "flags"), (160, 0)], {"flags_within_s": 31}),
        ([(100, "flags"), (191, 0)], {"recovers_within_s": 31}),
        ([(100, "flags")], {"recovers_within_s": None, "min_availability": 0.4762}),
        ([(100, "flags"), (160, 500), (200, 0)], {"max_error_m": 500, "recovers_within_s": 40}),
        ([(20, 101), (21, 0), (100, "flags"), (160, 0)], {"max_error_m": 101}),
        ([(103, "silent"), (170, 0)], {}),
    ],
)
def test_reports_measured_value_of_each_failure(phases, expected):
    assert collect_failures(*phases) == expected


@pytest.mark.parametrize("key", ALL_LIMITS)
@pytest.mark.parametrize(
    "phases",
    [
        [(0, "flags")],
        [(50, "silent")],
        [(100, "silent")],
        [(100, "flags"), (160, 0), (200, "silent")],
        [(0, "silent"), (170, 0)],
        [(20, "silent"), (100, "flags"), (160, 0)],
    ],
)
def test_absent_device_fails_participation_check(phases, key):
    assert "took_place" in collect_failures(*phases, expect={key: ALL_LIMITS[key]})


def test_fault_shorter_than_flag_limit_must_still_be_flagged():
    assert collect_failures((100, 2000), (105, 0), incidents=["100+5:jump=2000"]) == {"flags_within_s": None}


def test_checks_recovery_only_after_last_consecutive_incident():
    checks = check_device(
        (100, "flags"), (205, 0), incidents=["130+30:jump=900"], outages=["100+30", "170+30:silence"]
    )
    assert all(check.passed for check in checks)
    assert [(c.incident, c.measured) for c in checks if c.name == "recovers_within_s"] == [
        ("outage at 170 s", 5)
    ]


def test_open_ended_fault_must_be_flagged_and_needs_no_recovery():
    incidents = ["100+end:jump=2000"]
    assert collect_failures((100, "flags"), incidents=incidents) == {}
    assert "flags_within_s" in collect_failures((100, "flags"), (250, 2000), incidents=incidents)


def test_fault_lasting_to_end_of_log_fails_recovery():
    assert collect_failures((100, "flags"), incidents=["100+900:jam"]) == {"recovers_within_s": None}


@pytest.mark.parametrize(
    ("phases", "expect", "expected"),
    [
        ([(7, "flags")], {}, {"min_availability": 0.0233}),
        ([(0, "flags"), (293, 0)], {}, {"min_availability": 0.0389}),
        ([(0, "flags"), (120, 0)], {}, {}),
        ([(0, "flags"), (120, 0)], {"max_startup_s": 60}, {"min_availability": 0.75}),
        ([(50, "flags"), (65, 0)], {}, {}),
        ([(50, "flags"), (66, 0)], {}, {"min_availability": 0.9467}),
        ([(7, "flags")], {"min_availability": 0}, {}),
    ],
)
def test_availability_is_checked_by_default_after_limited_startup(phases, expect, expected):
    assert collect_failures(*phases, incidents=(), expect=expect) == expected


def test_availability_exempts_incidents_outages_of_log_and_their_recovery():
    phases = (20, "flags"), (70, 0), (100, "flags"), (200, 0)
    fix_times_s = [t_s for t_s in TIMES_S if not 20 <= t_s < 60]
    assert collect_failures(*phases, expect={"min_availability": 1}, fix_times_s=fix_times_s) == {}
    assert "min_availability" in collect_failures(*phases, expect={"min_availability": 1})


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, {"max_error_m": 150, "flags_within_s": 20}),
        ({"flags_within_s": 20}, {}),
        ({"flags_within_s": False}, {"max_error_m": 150}),
        ({"flags_within_s": False, "max_error_m": 150}, {}),
        ({"flags_within_s": False, "max_error_m": 149}, {"max_error_m": 150}),
        ({"flags_within_s": 20, "recovers_within_s": 4}, {"recovers_within_s": 5}),
    ],
)
def test_limits_of_fault_override_those_of_plan(overrides, expected):
    fault = FaultTable("100+60:jump=150", **overrides)
    assert collect_failures((100, 150), (120, "flags"), (165, 0), incidents=[fault]) == expected


@pytest.mark.parametrize(
    ("phases", "expected"),
    [
        ([(100, build_estimate(50, 50))], {}),
        ([(100, build_estimate(50, 50)), (140, "flags")], {}),
        ([(100, build_estimate(50, 50)), (139, "flags")], {"keeps_position_for_s": 39}),
        ([(100, build_estimate(50, 50)), (120, "silent")], {"keeps_position_for_s": 19}),
        ([(100, build_estimate(51, 60))], {"max_dead_reckoning_error_m": 51}),
        ([(100, build_estimate(9, 10)), (145, build_estimate(11, 10))], {"min_accuracy_coverage": 0.75}),
        ([(100, build_estimate(9))], {"min_accuracy_coverage": 0}),
        ([(100, "flags")], {"max_dead_reckoning_error_m": None, "keeps_position_for_s": 0}),
    ],
)
def test_checks_dead_reckoning_and_its_stated_accuracy(phases, expected):
    expect = {"max_dead_reckoning_error_m": 50, "keeps_position_for_s": 40, "min_accuracy_coverage": 0.9}
    assert collect_failures(*phases, (160, 0), incidents=(), outages=["100+60"], expect=expect) == expected


class TestReportTimes:
    """The log is sent at 10 times real time, starting at 1000 s on the monotonic clock."""

    epochs = decode_epochs(build_text_log(duration_s=100))

    def evaluate_report(self, arrival_s, epoch, change=None):
        ground_truth = GroundTruth(10)
        for true_epoch in self.epochs:
            ground_truth.record_epoch(
                true_epoch, change, 1000 + (true_epoch.t_s + (change.delay_s if change else 0)) / 10
            )
        (report,) = ground_truth.build_reports([(arrival_s, epoch)])
        return report.t_s, report.error_m and round(report.error_m / SPEED_MPS, 1)

    def test_low_latency_report_is_evaluated_at_its_timestamp(self):
        assert self.evaluate_report(1003.9, self.epochs[20]) == (20, 0)

    def test_stale_report_is_compared_with_current_position(self):
        assert self.evaluate_report(1007, self.epochs[20]) == (50, 30)
        assert self.evaluate_report(1003.5, self.epochs[20], Change(delay_s=15)) == (35, 15)

    def test_repeated_reports_are_assigned_to_successive_epochs(self):
        ground_truth = GroundTruth(10)
        for true_epoch in self.epochs:
            ground_truth.record_epoch(true_epoch, None, 1000 + true_epoch.t_s / 10)
        received_epochs = [(1002.55 + count / 10, self.epochs[20]) for count in range(5)]
        assert [report.t_s for report in ground_truth.build_reports(received_epochs)] == [20, 21, 22, 23, 24]

    @pytest.mark.parametrize("tod_s", [None, 7.0, 43_290.0])
    def test_report_with_unmatched_timestamp_is_evaluated_at_arrival(self, tod_s):
        epoch = Epoch(0, tod_s, fix="gnss", lat_deg=self.epochs[20].lat_deg, lon_deg=-3.25)
        assert self.evaluate_report(1002.05, epoch) == (20.5, 0.5)

    @pytest.mark.parametrize("shift_s", [0, 5000])
    @pytest.mark.parametrize("step_s", [5, -5, 86_400])
    @pytest.mark.parametrize("follows_step", [True, False])
    def test_time_error_shows_whether_device_follows_clock_step(self, follows_step, step_s, shift_s):
        """The latency of 1 s is 10 epochs, so that each timestamp matches two epochs that were sent."""
        ground_truth, received_epochs = GroundTruth(10), []
        for epoch in self.epochs:
            fault_s = step_s * (40 <= epoch.t_s < 70)
            change = Change(clock_offset_s=shift_s + fault_s, date_shift_s=shift_s)
            ground_truth.record_epoch(epoch, change, 1000 + epoch.t_s / 10)
            unix_s = epoch.unix_s + shift_s + fault_s * follows_step
            received_epochs.append(
                (1001 + epoch.t_s / 10, replace(epoch, unix_s=unix_s, tod_s=unix_s % 86_400))
            )
        errors_s = [report.time_error_s for report in ground_truth.build_reports(received_epochs)]
        assert errors_s == [0] * 40 + [abs(step_s) * follows_step] * 30 + [0] * 30

    def test_extrapolated_time_of_fix_without_timestamp_has_no_time_error(self):
        ground_truth = GroundTruth(10)
        for epoch in self.epochs:
            ground_truth.record_epoch(epoch, None, 1000 + epoch.t_s / 10)
        untimed = replace(self.epochs[50], tod_s=None, utc=None, unix_s=self.epochs[20].unix_s)
        (report,) = ground_truth.build_reports([(1005, untimed)])
        assert (report.t_s, report.reports_fix, report.time_error_s) == (50, True, None)

    def test_unsafe_fix_is_not_counted_as_fix(self):
        epoch = Epoch(0, fix="gnss", lat_deg=1, lon_deg=2, status=ReceiverStatus(unsafe=True))
        assert self.evaluate_report(1002, epoch) == (20, None)


@pytest.mark.parametrize("log_format", TEXT_FORMATS)
def test_repeated_fix_with_frozen_timestamp_counts_as_fix(log_format):
    end_offsets = [len(build_text_log(log_format, count)) for count in range(41)]
    data, output = build_text_log(log_format, 40), DeviceOutput()
    output.feed_bytes(data[: end_offsets[0]], 0)
    for t_s in range(40):
        reported_s = 10 if 10 < t_s < 30 else t_s
        output.feed_bytes(data[end_offsets[reported_s] : end_offsets[reported_s + 1]], t_s)
    output.finish_output()
    fix_arrivals_s = {arrival_s for arrival_s, epoch in output.received_epochs if epoch.fix == "gnss"}
    assert all(fix_arrivals_s & {t_s, t_s + 1} for t_s in range(39))
