import copy
from itertools import pairwise
from math import atan2, degrees, hypot

import pytest

from navwatch.config.errors import InputError
from navwatch.models.earth import KNOT_MPS, compute_distance_m, compute_offset_m
from navwatch.monitor.epoch import Epoch
from navwatch.monitor.injection import EpochInjector, Fault, inject_incidents, parse_fault
from navwatch.monitor.injection.outage import OUTAGE_KINDS, UNTIL_END_S
from navwatch.monitor.links.arrival import Arrival
from navwatch.monitor.run.feed import Feed
from tests.feeds import NOON_S, build_nmea_cycle, build_rmc, decode_epochs
from tests.replays import SPEED_MPS, build_text_log, parse_injections, replay_chunks

FAULTS = [
    "jump=300", "drag=1", "slide=4", "freeze", "circle", "altitude=90", "jam", "clock=-3600", "delay=5",
    "corrupt=0.5", "jump_to=69.3,16", "jam=9,band=GPS",
]  # fmt: skip


@pytest.fixture(scope="module")
def true_epochs():
    return decode_epochs(build_text_log())


def apply_incidents(true_epochs, *incidents):
    return [modified for _, modified in inject_incidents(true_epochs, *parse_injections(*incidents))]


def compute_separation_m(first, second):
    return compute_distance_m(first.lat_deg, first.lon_deg, second.lat_deg, second.lon_deg)


def test_parse_fault_accepts_whitespace_case_and_exponents():
    assert parse_fault(" 600 + 1.5 : Jump = -2e3 ") == Fault(600, 1.5, "jump", -2000)
    assert parse_fault("0+9:freeze=0") == Fault(0, 9, "freeze", 0)


def test_parse_fault_reads_modifiers_in_any_order_and_open_ended_span():
    expected = Fault(600, UNTIL_END_S, "jump", 300, bearing_deg=120, ramp_s=20)
    assert parse_fault("600+end:jump=300,bearing=120,ramp=20") == expected
    assert parse_fault("600 + END : jump=300, Ramp=20 , bearing = 120") == expected
    assert parse_fault("0+9:clock-drift=-0.1") == Fault(0, 9, "clock_drift", -0.1)


@pytest.mark.parametrize(
    ("fault", "expected_offsets_m"),
    [
        ("jump=300,bearing=120", [0, 300, 300, 300, 300]),
        ("jump=300,bearing=120,ramp=20", [0, 0, 150, 300, 300]),
        ("slide=4,bearing=120", [0, 0, 40, 80, 796]),
        ("slide=4,bearing=120,ramp=20", [0, 0, 10, 40, 756]),
    ],
)
def test_offset_follows_bearing_and_ramp_to_end_of_log_with_true_velocity(
    true_epochs, fault, expected_offsets_m
):
    modified = apply_incidents(true_epochs, f"100+end:{fault}")
    for index, offset_m in zip((99, 100, 110, 120, 299), expected_offsets_m, strict=True):
        true, false = true_epochs[index], modified[index]
        assert compute_offset_m(true.lat_deg, true.lon_deg, false.lat_deg, false.lon_deg) == pytest.approx(
            (-offset_m / 2, offset_m * 3**0.5 / 2), abs=0.01
        )
        assert (false.speed_mps, false.course_deg) == (true.speed_mps, true.course_deg)


def test_jump_to_moves_true_track_to_destination(true_epochs):
    modified = apply_incidents(true_epochs, "100+60:jump_to=-33.9, 151.2")
    assert (modified[100].lat_deg, modified[100].lon_deg) == pytest.approx((-33.9, 151.2))
    assert compute_offset_m(-33.9, 151.2, modified[150].lat_deg, modified[150].lon_deg) == pytest.approx(
        (50 * SPEED_MPS, 0), abs=0.05
    )


@pytest.mark.parametrize(("delay_s", "distance_s"), [(30, 30), (0.5, 0.5), (500, 120)])
def test_meacon_reports_earlier_time_and_position(true_epochs, delay_s, distance_s):
    true, false = true_epochs[120], apply_incidents(true_epochs, f"100+60:meacon={delay_s}")[120]
    assert true.unix_s - false.unix_s == delay_s
    assert compute_offset_m(false.lat_deg, false.lon_deg, true.lat_deg, true.lon_deg) == pytest.approx(
        (distance_s * SPEED_MPS, 0), abs=0.05
    )


def test_altitude_fault_changes_only_altitude(true_epochs):
    true, false = true_epochs[110], apply_incidents(true_epochs, "100+60:altitude=-500,ramp=20")[110]
    assert false == copy.replace(true, altitude_m=true.altitude_m - 250)


def test_clock_drift_accumulates_offset(true_epochs):
    modified = apply_incidents(true_epochs, "100+end:clock_drift=0.05")
    offsets_s = [modified[index].unix_s - true_epochs[index].unix_s for index in (100, 101, 299)]
    assert offsets_s == pytest.approx([0, 0.05, 9.95], abs=1e-4)


def test_open_ended_outage_hides_every_later_fix(true_epochs):
    assert [epoch.fix for epoch in apply_incidents(true_epochs, "100+end")] == ["gnss"] * 100 + ["none"] * 200


@pytest.mark.parametrize(
    "text",
    ["", "1+2", "1+0:jam", "1+2:fog", "1+2:jump", "1+2:jump=0", "1+2:jump=2km", "1+2:drag=nan", "1+2:jam=0",
     "1+2:corrupt=20", "1+2:delay=-1", "1+2:clock=1e99", "end+2:jam", "1+ending:jam", "1+2:slide",
     "1+2:altitude=1e9", "1+2:clock_drift=2", "1+2:jump=1,5", "1+2:jump=5,", "1+2:jump=5,bearing",
     "1+2:jump=5,bearing=361", "1+2:jump=5,ramp=-1", "1+2:jump=5,ramp=nan", "1+2:jump=5,ramp=1,ramp=2",
     "1+2:clock=5,bearing=9", "1+2:freeze=0,ramp=9", "1+2:jump,ramp=9", "1+2:jam,band=L9",
     "1+2:jam,band=", "1+2:jump=5,band=L1", "1+2:jump_to=5", "1+2:jump_to=91,0", "1+2:jump_to=1,2,ramp=3",
     "1+2:jump_to=nan,0", "1+2:circle=3", "1+2:meacon=-1"],
)  # fmt: skip
def test_parse_fault_rejects_invalid_text_with_usage_hint(text):
    with pytest.raises(InputError, match=r"Write|Use"):
        parse_fault(text)


@pytest.mark.parametrize("incident", [*FAULTS, *OUTAGE_KINDS])
def test_injection_preserves_input_epochs_and_telemetry(true_epochs, incident):
    before = [copy.copy(epoch) for epoch in true_epochs]
    pairs = list(inject_incidents(true_epochs, *parse_injections(f"100+60:{incident}")))
    assert true_epochs == before
    assert all(
        modified.t_s == true_epoch.t_s and modified.motion is true_epoch.motion
        for true_epoch, modified in pairs
    )
    assert all(modified is true_epoch for true_epoch, modified in pairs if not 100 <= true_epoch.t_s <= 165)
    assert [modified for _, modified in pairs] != true_epochs


def test_drag_keeps_true_speed_of_fix_without_course(true_epochs):
    courseless = [copy.copy(epoch) for epoch in true_epochs]
    for epoch in courseless:
        epoch.speed_mps, epoch.course_deg = 12.0, None
    dragged = apply_incidents(courseless, "100+60:drag=5")
    assert (dragged[130].speed_mps, dragged[130].course_deg) == (pytest.approx(13.0), None)


def test_jump_keeps_velocity_and_drag_offset_resets_at_end(true_epochs):
    jumped, dragged = (
        apply_incidents(true_epochs, "100+60:jump=20000"),
        apply_incidents(true_epochs, "100+60:drag=3"),
    )
    assert [round(compute_separation_m(true_epochs[t], jumped[t])) for t in (99, 100, 159, 160)] == [
        0,
        20_000,
        20_000,
        0,
    ]
    assert (jumped[130].speed_mps, jumped[130].course_deg) == (
        true_epochs[130].speed_mps,
        true_epochs[130].course_deg,
    )
    assert [round(compute_separation_m(true_epochs[t], dragged[t])) for t in (100, 101, 159, 160)] == [
        0,
        3,
        177,
        0,
    ]


@pytest.mark.parametrize("fault", ["drag=3", "drag=-9", "drag=3,bearing=200,ramp=100", "circle"])
def test_falsified_velocity_matches_position_increments(true_epochs, fault):
    for earlier, later in pairwise(apply_incidents(true_epochs, f"100+150:{fault}")[100:250]):
        north_m, east_m = compute_offset_m(earlier.lat_deg, earlier.lon_deg, later.lat_deg, later.lon_deg)
        assert hypot(north_m, east_m) == pytest.approx(later.speed_mps, abs=0.03)
        assert abs((degrees(atan2(east_m, north_m)) - later.course_deg + 180) % 360 - 180) < 2


def test_circle_starts_on_track_and_closes(true_epochs):
    modified = apply_incidents(true_epochs, "100+150:circle")
    assert modified[100].speed_mps == pytest.approx(58 * KNOT_MPS)
    assert compute_separation_m(true_epochs[100], modified[100]) < 0.01
    assert max(compute_separation_m(true_epochs[100], epoch) for epoch in modified[100:250]) == pytest.approx(
        1000, abs=1
    )
    assert compute_separation_m(true_epochs[100], modified[205]) < 10  # a lap takes 105.3 s


def test_freeze_holds_position_and_overlapping_jump_displaces_it(true_epochs):
    modified = apply_incidents(true_epochs, "130+10:jump=50", "100+60:freeze")
    assert [round(compute_separation_m(true_epochs[100], modified[t])) for t in (100, 129, 130, 159)] == [
        0,
        0,
        50,
        0,
    ]
    assert modified[159].speed_mps == pytest.approx(SPEED_MPS)
    assert apply_incidents(true_epochs, "100+60:freeze=0")[159].speed_mps == 0


def test_jamming_attenuates_all_signals_equally_before_fix_loss(true_epochs):
    modified = apply_incidents(true_epochs, "100+60:jam")
    assert {
        true_epochs[108].get_cn0_dbhz()[sat] - snr for sat, snr in modified[108].get_cn0_dbhz().items()
    } == {10}
    assert [modified[t].fix for t in (119, 120, 159, 160)] == ["gnss", "none", "none", "gnss"]
    assert modified[119].tracked == true_epochs[119].tracked > modified[120].tracked


def test_clock_fault_steps_at_both_ends(true_epochs):
    modified = apply_incidents(true_epochs, "100+60:clock=-86000")
    steps_s = {epoch.t_s: epoch.clock_step_s for epoch in modified if epoch.after_clock_step}
    assert steps_s == {100: -86_000, 160: 86_000}
    assert modified[100].utc == "2026-06-14T12:08:20.000Z"


def test_delay_is_measured_as_latency_until_backlog_drains(true_epochs):
    modified = apply_incidents(true_epochs, "200+10:delay=20")
    latencies_s = [modified[index].late_s for index in (199, 200, 209, 219, 229)]
    assert latencies_s == pytest.approx([0, 20, 20, 10, 0], abs=0.25)
    assert not any(epoch.late_s for epoch in apply_incidents(true_epochs, "200+10:delay=0.5"))


@pytest.mark.parametrize("incident", ["clock=99", "clock=-3600", "clock_drift=-0.5", "silence"])
def test_live_injection_gives_time_fields_of_edited_bytes(incident):
    def receive_cycles(feed, bursts):
        data_by_tick = {round(burst.due_s * 10): burst.data for burst in bursts}
        return [
            (epoch.t_s, epoch.utc, epoch.is_silent, epoch.after_gap, epoch.clock_step_s, epoch.late_s)
            for tick in range(600)
            for data in [data_by_tick.get(tick, b"")]
            for epoch in feed.process_arrival(
                Arrival("data" if data else "idle", 1.8e9 + tick / 10, "main", data)
            )
        ]

    log, option = [b"".join(build_rmc(NOON_S + t_s, knots=0) for t_s in range(60))], f"20+20:{incident}"
    expected = receive_cycles(Feed(), replay_chunks(log, option))
    if incident == "silence":  # The injector runs only on an arrival, and the next one ends the silence.
        assert expected.pop(38)[:3] == (39.5, "2026-06-15T12:00:39.500Z", True)
    assert receive_cycles(Feed(*parse_injections(option)), replay_chunks(log)) == expected
    assert expected != receive_cycles(Feed(), replay_chunks(log))


def test_secondary_receiver_is_affected_by_outages_but_not_faults():
    epoch = Epoch(5, fix="gnss", lat_deg=1, lon_deg=2, secondary=Epoch(5, fix="gnss", lat_deg=1, lon_deg=2))
    for incident, second in {"jump=900": epoch.secondary, "jam": epoch.secondary, "no_fix": None}.items():
        assert apply_incidents([epoch], f"0+6:{incident}")[0].secondary is second


def test_live_silence_emits_one_epoch_per_second_after_timeout():
    injector = EpochInjector(*parse_injections("2+8:silence"))
    modified = [
        injector.process_epoch(Epoch(tenths / 10, fix="gnss", lat_deg=1, lon_deg=2), live=True)
        for tenths in range(120)
    ]
    assert [epoch.t_s for epoch in modified if epoch and epoch.is_silent] == [4.4, 5.4, 6.4, 7.4, 8.4, 9.4]
    assert not any(epoch.after_gap for epoch in modified if epoch)


def test_live_silence_that_times_out_just_before_next_arrival_is_a_gap():
    injector = EpochInjector(*parse_injections("20+4:silence"))
    epochs = [
        injector.process_epoch(Epoch(t_s, NOON_S + t_s, fix="gnss", arrival_s=1.8e9 + t_s), live=True)
        for t_s in range(0, 26, 2)
    ]
    assert epochs[-3:-1] == [None, None]
    assert (epochs[-1].t_s, epochs[-1].after_gap, epochs[-1].after_clock_step) == (24, True, False)


def test_watch_command_applies_fault_option(navwatch, tmp_path):
    (tmp_path / "log").write_bytes(build_text_log(duration_s=9))
    result = navwatch("watch", "log", "--json", "--fault=3+2:freeze=0", "--fault=50+2:jam")
    assert (
        result.stdout.count(
            f'"lat_deg":{decode_epochs(build_text_log(duration_s=9))[3].lat_deg},"lon_deg":-3.25,"sat'
        )
        == 2
    )
    assert "before the jam fault at 50 s" in result.stderr


@pytest.mark.parametrize(("step_s", "pause_s"), [(18, 0), (-18, 0), (10, 10), (0, 10)])
def test_live_outage_interval_is_correct_after_clock_step_or_pause(step_s, pause_s):
    feed, epochs = Feed(*parse_injections("30+5")), []
    for tenths in range(500):
        epoch_index, is_after_step = tenths // 10 - pause_s * (tenths >= 100), tenths >= 100
        is_due = tenths % 10 == 0 and not 100 <= tenths < 100 + 10 * pause_s
        data = build_nmea_cycle(NOON_S + epoch_index + step_s * is_after_step) if is_due else b""
        epochs += feed.process_arrival(Arrival("data" if data else "idle", 1.8e9 + tenths / 10, "main", data))
    hidden_s = [epoch.t_s for epoch in epochs if epoch.fix == "none" and not epoch.is_silent]
    assert hidden_s == pytest.approx([30, 31, 32, 33, 34], abs=0.6)
    assert all(30 <= t_s < 35 for t_s in hidden_s)
