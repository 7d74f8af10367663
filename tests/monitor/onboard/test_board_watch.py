import os
import threading
from contextlib import closing, suppress

import numpy as np
import pytest

from navwatch.config.settings import Settings
from navwatch.monitor.injection import inject_incidents, parse_fault
from navwatch.monitor.onboard.board_watch import BoardWatch
from navwatch.monitor.records import EpochRecord
from navwatch.monitor.run.factory import build_monitor
from navwatch.monitor.run.pipeline import read_epochs
from tests.onboard_support import create_board
from tests.support import encode_sentence, parse_json_lines, wait_until


def parse_drift_records(result):
    return [record["drift"] for record in parse_json_lines(result.stdout) if record.get("drift")]


def write_drive(path, fix_duration_s, outage_duration_s, course="90.0", extra=lambda second: b""):
    with path.open("wb") as file:
        for second in range(fix_duration_s + outage_duration_s):
            east_minutes = second * 20 / 3600 / 0.7084  # 20 knots at 45° north
            fix = (
                f"A,4500.000,N,007{east_minutes:07.4f},E,20.0,{course}"
                if second < fix_duration_s
                else "V,,,,,,"
            )
            file.write(
                encode_sentence(f"GPRMC,12{second // 60:02}{second % 60:02}.00,{fix},010125,,")
                + extra(second)
            )
    return path


@pytest.fixture
def pty():
    controller, device = os.openpty()
    yield controller, os.ttyname(device)
    os.close(device)
    os.close(controller)


def test_board_matches_host_on_real_jet_log(navwatch, data):
    outages = "--outage", "60+3000", "--outage", "3100+1500"
    options = "--unit", "navigation", "--board", "emulated", "--json"
    drifts = parse_drift_records(navwatch("watch", data / "platforms" / "jet.iwg1", *outages, *options))
    board_m, host_m = ([drift[f"{side}_radius95_m"] for drift in drifts] for side in ("board", "lssvm"))
    assert len(host_m) - host_m.count(None) > 3000
    np.testing.assert_allclose(np.array(board_m, float), np.array(host_m, float), rtol=1e-4)


def test_board_radius_is_null_where_host_radius_is_null(navwatch, tmp_path):
    drifts = parse_drift_records(
        navwatch(
            "watch",
            write_drive(tmp_path / "log", 5, 200),
            "--unit",
            "consumer",
            "--board",
            "emulated",
            "--json",
        )
    )
    assert [drift["board_radius95_m"] is None for drift in drifts] == [
        drift["lssvm_radius95_m"] is None for drift in drifts
    ]
    assert drifts[0]["board_radius95_m"]
    assert drifts[-1]["board_radius95_m"] is None


def test_board_coasting_radius_matches_host_without_unit(navwatch):
    navwatch("simulate", "--outage", "150+40", "-o", "log")
    drifts = parse_drift_records(navwatch("watch", "log", "--board", "emulated", "--json"))
    ratios = [drift["board_radius95_m"] / drift["radius95_m"] for drift in drifts[:40]]
    assert {drift["basis"] for drift in drifts} == {"coast"}
    assert 0.8 < min(ratios) <= max(ratios) < 1.25


def test_records_give_board_verdict_beside_host_verdict(navwatch, tmp_path):
    log = write_drive(tmp_path / "log", 200, 5)
    result = navwatch("watch", log, "--fault", "150+30:jump=20000", "--board", "emulated", "--json")
    trusts = [record["trust"] for record in parse_json_lines(result.stdout) if "trust" in record]
    expected = ["trusted"] * 150 + ["rejected"] * 30 + ["trusted"] * 20 + ["none"] * 5
    assert [trust["board_verdict"] for trust in trusts] == [trust["verdict"] for trust in trusts] == expected
    for drift in parse_drift_records(result):
        assert drift["board_radius95_m"] == pytest.approx(drift["radius95_m"], rel=0.01)


def test_operator_acceptance_reaches_board(tmp_path):
    monitor, verdicts = build_monitor(Settings()), []
    pairs = inject_incidents(
        read_epochs(write_drive(tmp_path / "log", 160, 0)), faults=[parse_fault("150+end:jump=20000")]
    )
    with closing(BoardWatch("emulated", Settings(), None, False, monitor)) as watch:
        for _, epoch in pairs:
            records = watch.annotate_records(monitor.process_epoch(epoch), [epoch])
            verdicts += [record.trust.board_verdict for record in records if isinstance(record, EpochRecord)]
            if epoch.t_s == 154:
                watch.annotate_records(monitor.accept_fix(), [])
    assert verdicts[149:] == ["trusted", *["rejected"] * 5, *["trusted"] * 5]


def test_unresponsive_board_is_error_for_file_input(navwatch, tmp_path, pty):
    result = navwatch(
        "watch", write_drive(tmp_path / "log", 5, 5), "--unit", "navigation", "--board", pty[1], status=2
    )
    assert "it does not answer" in result.stderr


def test_live_monitor_continues_without_board_and_reconnects_during_outage(tmp_path, pty):
    controller, device = pty
    monitor = build_monitor(Settings(), "navigation")
    epochs, records = iter(read_epochs(write_drive(tmp_path / "log", 5, 3000))), []

    def serve_board(board):
        with suppress(OSError):  # until the pty closes
            while data := os.read(controller, 4096):
                board.write(data)
                os.write(controller, board.read(0))

    with closing(BoardWatch(device, Settings(), "navigation", True, monitor)) as watch:

        def process_next_epoch():
            epoch = next(epochs)
            records.extend(watch.annotate_records(monitor.process_epoch(epoch), [epoch]))
            return [record.event for record in records if getattr(record, "source", None) == device]

        assert wait_until(process_next_epoch) == ["board_lost"]
        assert len(records) > 20
        threading.Thread(target=serve_board, args=[create_board()], daemon=True).start()
        wait_until(
            lambda: (
                process_next_epoch()
                and getattr(records[-1], "drift", None)
                and records[-1].drift.board_radius95_m
            )
        )
        drift = records[-1].drift
        assert process_next_epoch() == ["board_lost", "board_restored"]
    assert drift.board_radius95_m == pytest.approx(drift.lssvm_radius95_m, rel=1e-5)
