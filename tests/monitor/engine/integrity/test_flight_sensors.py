"""The fixes of a drone against its accelerometers and its barometer."""

from cmath import phase
from copy import replace
from math import degrees, sin
from random import Random

import pytest

from navwatch.models.earth import move_position
from navwatch.monitor.epoch import Epoch, InertialVelocity
from navwatch.monitor.run.pipeline import read_epochs
from tests.tracks import MonitorRun, inject_faults, restart_monitor, run_monitor, shift_position


def simulate_flight(duration_s=260):
    """Simulate 2 Hz fixes of a weaving flight with climbs of 40 m, and a tilt error of 2°."""
    rng, lat_deg, lon_deg, last_mps, epochs = Random(1), 54.0, 10.0, 8 + 0j, []
    for index in range(2 * duration_s):
        t_s = index / 2
        velocity_mps, height_m = complex(8, 5 * sin(t_s / 4)), 100 + 20 * sin(t_s / 10)
        displacement_m, acceleration_mps2 = (last_mps + velocity_mps) / 4, 2 * (velocity_mps - last_mps)
        lat_deg, lon_deg = move_position(lat_deg, lon_deg, displacement_m.real, displacement_m.imag)
        epoch = Epoch(t_s, 36_000 + t_s, fix="gnss", lat_deg=lat_deg, lon_deg=lon_deg, position_sigma_m=1.0)
        epoch.speed_mps, epoch.course_deg = (
            abs(velocity_mps) + rng.gauss(0, 0.1),
            degrees(phase(velocity_mps)) % 360,
        )
        epoch.inertial = InertialVelocity(velocity_mps + 0.35 * t_s, acceleration_mps2, 0.01 * t_s, False)
        epoch.altitude_m, epoch.pressure_altitude_m = height_m + rng.gauss(0, 0.5), 0.95 * height_m - 60
        epoch.period_s, last_mps = 0.5, velocity_mps
        epochs.append(epoch)
    return epochs


FLIGHT = simulate_flight()


def change_epochs(epochs, start_s, change):
    return [change(epoch) if epoch.t_s >= start_s else epoch for epoch in epochs]


def change_inertial(epoch, **fields):
    return replace(epoch, inertial=replace(epoch.inertial, **fields))


def list_reasons(run, start_s, end_s):
    return {reason for trust in run.get_trusts(start_s, end_s) for reason in trust.reasons}


@pytest.mark.parametrize("bearing_deg", [0, 100, 200])
def test_drag_is_suspect_until_the_fix_jumps_back(bearing_deg):
    run = run_monitor(FLIGHT, f"150+60:drag=5,bearing={bearing_deg}")
    assert run.get_verdicts(151, 210) == {"suspect"} and list_reasons(run, 151, 210) == {"inertial"}
    assert run.get_verdicts(0, 150) == run.get_verdicts(210) == {"trusted"}
    assert run.get_cleared_by() == ["offset_reversed"]
    assert run.find_misleading_times_s(limit_m=10) == []


def test_offset_that_a_drag_leaves_stays_suspect():
    observed = inject_faults(FLIGHT, ["150+60:drag=5,bearing=0"])
    run = MonitorRun(change_epochs(observed, 210, lambda epoch: shift_position(epoch, 300)), FLIGHT)
    assert run.get_verdicts(212) == {"suspect"}
    assert run.find_misleading_times_s(limit_m=10) == []


def test_short_velocity_glitch_clears_at_once():
    run = run_monitor(FLIGHT, "150+2:drag=5")
    assert (run.get_verdicts(151, 152), run.get_verdicts(154)) == ({"suspect"}, {"trusted"})


@pytest.mark.parametrize(("fault", "reason"), [("drag=5", "inertial"), ("altitude=50", "altitude")])
def test_fault_stays_suspect_through_outage_and_restart_until_accepted(fault, reason):
    observed = inject_faults(FLIGHT, [f"100+end:{fault}"], ["120+20"])
    first = MonitorRun(observed[:320], FLIGHT)
    second = MonitorRun(observed[330:], FLIGHT, accept_at_s=200, monitor=restart_monitor(first.monitor))
    assert first.get_verdicts(140) == second.get_verdicts(0, 200) == {"suspect"}
    assert list_reasons(second, 0, 200) == {reason}
    assert second.get_verdicts(201) == {"trusted"}


@pytest.mark.parametrize(("is_at_rest", "verdict"), [(True, "trusted"), (False, "suspect")])
def test_velocity_offset_ends_when_fix_and_accelerometers_show_rest(is_at_rest, verdict):
    hover = [
        replace(FLIGHT[0], t_s=epoch.t_s, tod_s=epoch.tod_s, speed_mps=0.0, lat_deg=54 + 1e-7 * (index % 2))
        for index, epoch in enumerate(FLIGHT[:80])
    ]
    # The fixes step to 5 m/s, and then slow down too gently for the test to see it.
    observed = inject_faults(hover, ["10+2:drag=5,bearing=0"])
    observed = change_epochs(
        observed,
        12,
        lambda epoch: replace(
            shift_position(
                change_inertial(epoch, is_at_rest=is_at_rest), 22.5 - max(17 - epoch.t_s, 0) ** 2 / 2
            ),
            speed_mps=max(17.0 - epoch.t_s, 0.0),
        ),
    )
    run = MonitorRun(observed)
    assert (run.get_verdicts(11, 16), run.get_verdicts(35)) == ({"suspect"}, {verdict})


@pytest.mark.parametrize(
    "change",
    [
        lambda epoch: change_inertial(epoch, velocity_mps=epoch.inertial.velocity_mps + 20),
        lambda epoch: change_inertial(epoch, velocity_mps=-3 * epoch.inertial.velocity_mps),
        lambda epoch: change_inertial(epoch, velocity_mps=0j, acceleration_mps2=0j),
        lambda epoch: replace(epoch, speed_mps=epoch.speed_mps + 5 * (epoch.t_s == 150)),
        lambda epoch: replace(epoch, pressure_altitude_m=epoch.pressure_altitude_m + 80),
        lambda epoch: replace(epoch, pressure_altitude_m=epoch.pressure_altitude_m - 0.05 * epoch.t_s),
    ],
    ids=["impact", "wrong axes", "frozen", "one outlier", "pressure step", "weather"],
)
def test_fix_is_not_blamed_for_faulty_sensor_or_outlier(change):
    assert MonitorRun(change_epochs(FLIGHT, 100, change)).get_verdicts() == {"trusted"}


def test_barometer_that_never_followed_a_climb_is_no_evidence():
    sealed = [replace(epoch, altitude_m=3 * epoch.t_s, pressure_altitude_m=0.0) for epoch in FLIGHT[:200]]
    assert MonitorRun(sealed).get_verdicts() == {"trusted"}


@pytest.mark.parametrize(("fault", "flagged_s"), [("altitude=50", 150), ("altitude=-80,ramp=20", 165)])
def test_height_fault_is_suspect_until_it_ends(fault, flagged_s):
    run = run_monitor(FLIGHT, f"150+60:{fault}")
    assert run.get_verdicts(flagged_s, 210) == {"suspect"} and list_reasons(run, 150, 210) == {"altitude"}
    assert run.get_verdicts(0, 150) == run.get_verdicts(212) == {"trusted"}


@pytest.mark.parametrize(("name", "start_s"), [("copter.bin", 130), ("px4.ulg", 30)])
def test_flags_steps_in_real_flight_and_not_its_crash(data, name, start_s):
    epochs = list(read_epochs(data / "flights" / name))
    assert MonitorRun(epochs).get_verdicts() <= {"trusted", "none"}
    recent = [epoch for epoch in epochs if start_s - 20 < epoch.t_s < start_s + 4]
    for fault, reason in (("drag=5", "inertial"), ("altitude=50", "altitude")):
        run = run_monitor(recent, f"{start_s}+end:{fault}")
        assert run.get_verdicts(start_s + 2) == {"suspect"} and reason in list_reasons(
            run, start_s, start_s + 2
        )


@pytest.mark.parametrize("fault", ["circle", "freeze", "jump=300", "slide=5"])
def test_recovers_from_other_faults_as_without_the_sensors(fault):
    run = run_monitor(FLIGHT, f"150+60:{fault}")
    assert "trusted" not in run.get_verdicts(190, 210) and run.get_verdicts(215) == {"trusted"}
