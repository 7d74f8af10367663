"""The tests against accelerometers and barometer, on the real flight logs.

    python -m benchmarks.flight_sensors DATA

The faults are simulated, and put into the decoded epochs. So the autopilot's attitude does not react to them.
"""

from collections.abc import Iterator
from copy import replace
from random import Random
from statistics import median

from navwatch.config.settings import Settings
from navwatch.models.earth import compute_distance_m
from navwatch.monitor.epoch import Epoch
from navwatch.monitor.injection import inject_incidents, parse_fault
from navwatch.monitor.records import EpochRecord, Trust
from navwatch.monitor.run.factory import build_monitor
from navwatch.monitor.run.pipeline import read_epochs

from .support import get_data_directory, print_table

FLIGHTS = ("nominal/aerobatic.bin.gz", "flights/copter.bin", "flights/px4.ulg", "flights/copter.tlog")
OTHER_LOGS = ("nominal/parked-airspeed-fault.bin.gz",)
FAULTS = {
    "Velocity step, 5 m/s": ("drag=5,bearing={bearing_deg}", "inertial"),
    "The same over 1 s": ("drag=5,bearing={bearing_deg},ramp=1", "inertial"),
    "Height step, 50 m": ("altitude={sign}50", "altitude"),
}
DEADLINE_S = 3.0
DETECTION_TRIAL_COUNT, DETECTION_WARM_UP_S = 200, 30.0
BOUND_TRIAL_COUNT, BOUND_WARM_UP_S = 20, 150.0
FAULT_DURATION_S, RECOVERY_DURATION_S = 40.0, 20.0
MIN_START_S = 10.0
"""After the first fix."""


def monitor_epochs(epochs: list[Epoch], *faults: str) -> Iterator[tuple[Epoch, Trust]]:
    """Yield each true epoch that has a fix, with the verdict on its modified copy."""
    monitor = build_monitor(Settings(diagnostics=True))
    for truth, observed in inject_incidents(epochs, faults=map(parse_fault, faults)):
        for record in monitor.process_epoch(replace(observed)):
            if isinstance(record, EpochRecord) and truth.fix == "gnss":
                yield truth, record.trust


def run_trials(
    epochs: list[Epoch], fault: str, trial_count: int, warm_up_s: float, duration_s: float, after_s: float
) -> Iterator[list[tuple[float, Epoch, Trust]]]:
    """Start `fault` at evenly spaced times. Yield each trial's fixes, with their time since that start."""
    fixes, random = [epoch for epoch in epochs if epoch.fix == "gnss"], Random(0)
    starts_s = [
        fix.t_s
        for fix in fixes
        if fixes[0].t_s + MIN_START_S <= fix.t_s <= fixes[-1].t_s - duration_s - after_s
    ]
    for index in range(trial_count):
        start_s = starts_s[index * len(starts_s) // trial_count]
        kind = fault.format(bearing_deg=random.randrange(360), sign=random.choice(["", "-"]))
        segment = [epoch for epoch in epochs if -warm_up_s <= epoch.t_s - start_s < duration_s + after_s]
        results = monitor_epochs(segment, f"{start_s}+{duration_s}:{kind}")
        yield [(truth.t_s - start_s, truth, trust) for truth, trust in results if truth.t_s >= start_s]


def measure_margins(epochs: list[Epoch]) -> list[str]:
    trusts = [trust for _, trust in monitor_epochs(epochs)]
    cells = [f"{sum(trust.verdict != 'trusted' for trust in trusts)} of {len(trusts)}"]
    for test in ("inertial", "barometer"):
        ratios = [
            trust.test_ratios[test] for trust in trusts if trust.test_ratios and test in trust.test_ratios
        ]
        cells.append(f"{max(ratios):.2f} on {len(ratios) / len(trusts):.0%}")
    return cells


def measure_detection(epochs: list[Epoch], fault: str, reason: str) -> list[str]:
    delays_s, missed_s = [], []
    for trial in run_trials(epochs, fault, DETECTION_TRIAL_COUNT, DETECTION_WARM_UP_S, DEADLINE_S, 0.0):
        delay_s = next((age_s for age_s, _, trust in trial if reason in trust.reasons), None)
        if delay_s is None:
            missed_s.append(f"{trial[0][1].t_s:.0f}")
        else:
            delays_s.append(delay_s)
    median_delay = f"{median(delays_s):.1f} s" if delays_s else ""
    return [f"{len(delays_s) / DETECTION_TRIAL_COUNT:.1%}", median_delay, " ".join(missed_s[:8])]


def is_outside_radius(truth: Epoch, trust: Trust) -> bool:
    assert truth.lat_deg is not None and truth.lon_deg is not None
    if trust.lat_deg is None or trust.lon_deg is None or trust.radius95_m is None:
        return True
    return compute_distance_m(truth.lat_deg, truth.lon_deg, trust.lat_deg, trust.lon_deg) > trust.radius95_m


def measure_bound(epochs: list[Epoch], fault: str) -> list[str]:
    outside, recovered_count = [], 0
    for trial in run_trials(
        epochs, fault, BOUND_TRIAL_COUNT, BOUND_WARM_UP_S, FAULT_DURATION_S, RECOVERY_DURATION_S
    ):
        outside += [is_outside_radius(truth, trust) for age_s, truth, trust in trial if age_s >= DEADLINE_S]
        recovered_count += trial[-1][2].verdict == "trusted"
    return [f"{sum(outside) / len(outside):.1%}", f"{recovered_count} of {BOUND_TRIAL_COUNT}"]


def main() -> None:
    data_directory = get_data_directory()
    logs = {name: list(read_epochs(data_directory / name)) for name in (*FLIGHTS, *OTHER_LOGS)}
    print_table(
        ["Log", "Fixes flagged", "Largest `inertial` ratio", "Largest `barometer` ratio"],
        [[name, *measure_margins(epochs)] for name, epochs in logs.items()],
    )
    print_table(
        [
            "Fault",
            "Log",
            "Flagged in 3 s",
            "Median delay",
            "First misses, t_s",
            "Outside the radius",
            "Trusted again",
        ],
        [
            [label, name, *measure_detection(logs[name], fault, reason), *measure_bound(logs[name], fault)]
            for label, (fault, reason) in FAULTS.items()
            for name in FLIGHTS
        ],
    )


if __name__ == "__main__":
    main()
