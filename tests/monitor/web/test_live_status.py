"""The live page's status, from a real session."""

from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest

from navwatch.config.settings import Settings
from navwatch.monitor.engine.integrity.state_machine import Evidence
from navwatch.monitor.links.arrival import Arrival
from navwatch.monitor.run import live_page
from navwatch.monitor.run import session as session_module
from navwatch.monitor.run.session import Session
from navwatch.monitor.web.doubts import EVIDENCE_TEXTS
from tests.monitor.web.support import MIDNIGHT, make_northbound_fix, make_northbound_log
from tests.support import encode_sentence

MAIN, SECOND = "tcp://127.0.0.1:1", "tcp://127.0.0.1:2"


@pytest.fixture(autouse=True)
def _return_state_instead_of_server(monkeypatch):
    monkeypatch.setattr(live_page, "LivePageServer", lambda address, state, *options: state)


@contextmanager
def open_live_state(settings):
    with Session(settings) as session:
        yield session, live_page.start_live_page(session, settings)


def get_status_after_failure(main_data, second_data=None, lost_role=None, duration_s=6):
    """Both receivers work for 30 s. Then each sends its data once a second; `True` stands for its fixes."""
    settings = Settings(MAIN, second=None if second_data is None else SECOND, limit_m=9000)
    with open_live_state(settings) as (session, state):  # no link is opened: the arrivals are made here
        for t_s in range(30 + duration_s):
            for role, data in {"main": main_data, "second": second_data}.items():
                now_s = MIDNIGHT.timestamp() + t_s
                if data is None:
                    continue
                data = make_northbound_fix(t_s) if t_s < 30 or data is True else data
                arrival = Arrival("data" if data else "idle", now_s, role, data)
                if t_s == 30 and role == lost_role:
                    arrival = Arrival(
                        "lost", now_s, role, b"", MAIN if role == "main" else SECOND, "Connection refused"
                    )
                for batch in session.process_arrival(arrival):
                    state.write(*batch)
        return state.build_status()


@pytest.mark.parametrize(
    ("failure", "title", "level", "detail"),
    [
        ((b"",), "No data for", "caution", "The receiver is silent."),
        (
            (b"", None, "main"),
            "No data for",
            "caution",
            "The link to the receiver is down (Connection refused).",
        ),
        ((b"\x80\x00" * 99,), "No data for", "caution", "The bytes from the receiver cannot be read: check"),
        (
            (encode_sentence("HEHDT,10.0,T"),),
            "No data for",
            "caution",
            "The receiver sends data, but no fix.",
        ),
        ((True, b"", "second"), "Position trusted", "good", "The link to the second receiver is down, so"),
        ((True, b""), "Position trusted", "good", "The second receiver gives no fix, so"),
        ((True, True), "Position trusted", "good", "Nothing speaks against"),
        ((b"", True, "main"), "On the second receiver", "caution", "The link to the main receiver is down"),
        ((b"", True), "On the second receiver", "caution", "The main receiver is silent."),
    ],
)
def test_headline_names_cause_and_receiver(failure, title, level, detail):
    headline = get_status_after_failure(*failure, duration_s=9)["headline"]
    assert (headline["title"][: len(title)], headline["level"], headline["detail"][: len(detail)]) == (
        title,
        level,
        detail,
    )


def test_gap_in_paced_log_shows_growing_radius_and_changes_no_record(tmp_path, monkeypatch):
    (path := tmp_path / "log.nmea").write_bytes(make_northbound_log([*range(60), *range(90, 95)]))
    clock, statuses, records = SimpleNamespace(now_s=0.0), [], []
    monkeypatch.setattr(session_module, "time", SimpleNamespace(monotonic=lambda: clock.now_s))

    def advance_clock(timeout_s):
        statuses.append(state.build_status())
        clock.now_s += timeout_s

    with open_live_state(Settings(str(path), speed=1, limit_m=100)) as (session, state):
        session.wait_until_stopped = advance_clock
        for batch in session.iter_batches():
            state.write(*batch)
            records += batch.records
    with closing(Session(Settings(str(path), limit_m=100))) as session:
        assert records == [record for batch in session.iter_batches() for record in batch.records]
    shown = [status["record"] for status in statuses if status["record"] and status["record"].drift]
    assert [record.t_s for record in shown] == [61.5 + 0.5 * index for index in range(57)]
    radii_m = [record.trust.radius95_m for record in shown]
    [end] = [record for record in records if getattr(record, "event", None) == "outage_end"]
    assert radii_m == sorted(set(radii_m))
    assert radii_m[-1] == pytest.approx(end.radius95_m, rel=0.05)
    assert shown[2].drift.seconds_to_limit == pytest.approx(shown[0].drift.seconds_to_limit - 1, abs=0.2)
    assert "o data for 30 s" in str([status["headline"] for status in statuses])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"faults": ("400+end:jump=5000",)}, "the fix returns to the trusted track"),
        ({"faults": ("400+end:clock=-3600",)}, "the test passes again near the trusted track"),
        (
            {"faults": ("400+end:jump=5000",), "second": True},
            "the second receiver confirms the fix, or when the fix returns to the trusted track",
        ),
    ],
)
def test_clearing_conditions_follow_transition_table_and_sensors(tmp_path, options, expected):
    (path := tmp_path / "log.nmea").write_bytes(make_northbound_log(range(410)))
    settings = Settings(
        str(path), diagnostics=True, **options | {"second": options.get("second") and str(path)}
    )
    with open_live_state(settings) as (session, state):
        for batch in session.iter_batches():
            state.write(*batch)
    assert (
        state.build_status()["clearing_conditions"][0][1]
        == f"Clears when {expected}, or when you accept the fix."
    )


def test_every_kind_of_evidence_has_a_text():
    assert EVIDENCE_TEXTS.keys() == set(Evidence.__value__.__args__)
