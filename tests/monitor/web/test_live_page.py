"""The live page in a real browser."""

import itertools
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from copy import replace
from threading import Event

import pytest
from playwright.sync_api import expect

from navwatch.models.sky import NO_SKY, Sky
from navwatch.monitor.records import BandLevel, LinkEvent, SatelliteCounts
from navwatch.monitor.web import live as live_module
from tests.monitor.web.support import make_live_state, make_northbound_log, start_server
from tests.record_builders import (
    make_alarm,
    make_coasting,
    make_epoch,
    make_outage_end,
    make_outage_start,
    make_reference_position,
    make_rejected,
    make_sensor_event,
    make_summary,
    make_suspect,
    make_trusted,
    write_batches,
)
from tests.support import encode_sentence

expect.set_options(timeout=20_000)
MARKUP = "<img src=x onerror=alert(1)></script>"


@pytest.fixture(autouse=True)
def _disable_stale_timeout(monkeypatch):
    monkeypatch.setattr(live_module, "MIN_STALE_TIMEOUT_S", 3600.0)


@pytest.fixture
def server(server, page):
    """Polls every 50 ms instead of 500 ms. The tests that start `watch` keep the default interval."""

    def shorten_poll_interval(route):
        response = route.fetch()
        route.fulfill(response=response, body=response.text().replace("500", "50"))

    page.route("**/tick.js", shorten_poll_interval)
    return server


NARROW_VIEWPORT = {"width": 320, "height": 568}
FIND_OVERFLOWING_TEXT = """() =>
    [...document.querySelectorAll(".headline *, .reading *, header *, td, .notices li")]
    .filter((n) => n.getBoundingClientRect().right > innerWidth || n.scrollWidth > n.clientWidth + 1)
    .map((node) => node.textContent)"""
COUNT_LOOPING_SOUNDS = """
    window.activeSoundCount = 0;
    for (const [method, change] of [["start", 1], ["stop", -1]]) {
        const original = AudioBufferSourceNode.prototype[method];
        AudioBufferSourceNode.prototype[method] = function (...args) {
            if (this.loop && this.buffer.getChannelData(0).some((sample) => sample > 0.5))
                activeSoundCount += change;
            original.apply(this, args);
        };
    }"""


def expect_headline(page, headline, *readings):
    expect(page.locator("#headline")).to_have_text(headline)
    if readings:
        expect(page.locator("#radius, #countdown")).to_have_text(list(readings))


def replace_fields(batch, counts=None, **epoch_fields):
    [record], [epoch] = batch
    return [replace(record, satellites=counts or record.satellites)], [replace(epoch, **epoch_fields)]


@contextmanager
def start_watch(*arguments):
    command = [sys.executable, "-m", "navwatch", "watch", "--serve", "0", *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, bufsize=0, **pipes) as watch:
        try:
            yield watch, next(line for line in watch.stderr if b"live page" in line).decode().split()[-1]
        finally:
            watch.terminate()
        assert watch.wait(30) == 0


def test_each_state_is_visible_without_overflow_in_narrow_viewport(page, server):
    link_lost = [LinkEvent(2, "source_lost", source="/dev/ttyUSB0", reason="unplugged")], []
    link_restored = [LinkEvent(2, "source_restored", source="/dev/ttyUSB0")], []
    silence = [make_outage_start(8, "silence"), replace_fields(make_coasting(19, 30.0), is_silent=True)]
    low_accuracy_fix = make_trusted(4, radius95_m=509, limit="passed")
    states = [
        ([make_epoch(0, "none", mode="acquiring")],
         "Waiting for a first fix", "waiting", "working", "–", "–"),
        ([make_trusted(1)], "Position trusted", "good", "Nothing speaks against", "5.2 m", "1 min 35 s"),
        ([link_lost], "Link lost", "caution", "last fix", "5.2 m", "1 min 35 s"),
        ([link_restored, make_trusted(3, jamming=True)],
         "Jamming", "warning", "expect to lose", "5.2 m", "1 min 35 s"),
        ([low_accuracy_fix], "Past your limit", "danger", "accurate", "509 m", "Passed"),
        ([make_suspect(7)], "Fix in doubt", "caution", "disagrees with the instruments", "60 m", "–"),
        (silence, "No data for 12 s", "caution", "silent", "30 m", "1 min 23 s"),
        ([make_coasting(30, 41.2, None)], "No fix", "caution", "dead reckoning", "42 m", "Over 1 h"),
        ([make_coasting(31, 80, 9.9, limit="near")],
         "Nearing your limit", "warning", "No fix", "80 m", "9 s"),
        ([make_coasting(32, None, 0)], "Past your limit", "danger", "No fix", "Cannot be bounded", "Passed"),
        ([make_rejected(33), make_alarm(33)],
         "False fix refused", "danger", "position jumped", "20 m", "1 min 23 s"),
        ([make_summary(33)], "The feed has ended", "waiting", "false fix refused", "–", "–"),
    ]  # fmt: skip
    page.set_viewport_size(NARROW_VIEWPORT)
    page.goto(server.url)
    expect(page.locator("#headline")).to_contain_text("No data for")
    colours = {}
    for batches, headline, level, detail, *readings in states:
        page.evaluate("scrollTo(0, document.body.scrollHeight)")
        write_batches(server, *batches)
        expect_headline(page, headline, *readings)
        expect(page.locator("#headline-detail")).to_contain_text(detail)
        expect(page.locator(".headline")).to_be_in_viewport(ratio=1)
        assert page.title().startswith(headline)
        assert (
            page.evaluate(FIND_OVERFLOWING_TEXT),
            page.evaluate("document.documentElement.scrollWidth"),
        ) == (
            [],
            320,
        )
        colour = page.locator(".headline").evaluate("node => getComputedStyle(node).backgroundColor")
        assert colours.setdefault(level, colour) == colour
    assert len(set(colours.values())) == 5
    boxes = [button.bounding_box() for button in page.locator("button:visible").all()]
    assert min(min(box["width"], box["height"]) for box in boxes) >= 44


def test_draws_rejected_and_estimated_tracks_and_lists_evidence(page, server):
    write_batches(
        server,
        *map(make_trusted, range(300)),
        make_outage_start(300, "rejected"),
        *map(make_rejected, range(300, 600)),
    )
    page.goto(server.url)
    expect(page.locator("#track .mark text")).to_have_text(["Our position", "False fix, 20.1 km north"])
    estimated_y, rejected_y = (
        page.locator(f"#track path.{kind}").evaluate("path => path.getBBox().y")
        for kind in ("estimated", "rejected")
    )
    length = page.locator("#track path.rejected").evaluate("path => path.getTotalLength()")
    assert (estimated_y - rejected_y) / length == pytest.approx(20_000 / (5 * 299), rel=0.02)
    expect(page.locator("#position")).to_contain_text("16.50000")
    write_batches(server, make_outage_end(600, 300, 120, 150), make_trusted(600))
    expect(page.locator("#outages td")).to_have_text(
        ["1", "2024-06-15 12:05:00", "5 min", "No position", "Fix refused", "No",
         "120 m", "150 m", "Outside", "2.101.80–2.60", "2.72"]
    )  # fmt: skip
    expect(page.locator("#incidents")).to_contain_text("The false fix was up to 20.")


def test_alarm_sounds_when_enabled_until_silenced_and_again_for_new_alarm(page, server):
    def expect_sound_count(count):
        expect(page.locator("#silence")).to_be_visible(visible=bool(count))
        assert page.evaluate("activeSoundCount") == count

    methods = set()
    page.on("request", lambda request: methods.add(request.method))
    page.add_init_script(COUNT_LOOPING_SOUNDS)
    write_batches(server, make_suspect(0), make_alarm(0))
    page.goto(server.url)
    expect(page.locator("#notices")).to_have_text("Alarm at 12:00:00: The position jumped 20 km.")
    expect_sound_count(0)
    page.get_by_role("button", name="Sound is off. Turn it on").click()
    expect_sound_count(1)
    expect(page.locator("#sound-off")).to_be_hidden()
    write_batches(server, make_trusted(0))  # the alarm stays raised for its clear delay
    expect_sound_count(0)
    expect(page.locator("#notices")).to_contain_text("12:00:00, now over")
    write_batches(server, make_suspect(0))
    expect_sound_count(1)
    page.click("#silence")
    expect_sound_count(0)
    page.reload()
    expect(page.locator("#notices li")).to_have_count(1)
    page.click("#sound")
    expect(page.locator("#sound")).to_have_text("Sound is on")
    expect_sound_count(0)
    write_batches(server, make_alarm(1, "alarm_cleared"), make_alarm(2))
    expect_sound_count(1)
    write_batches(server, make_alarm(3, "alarm_cleared"))
    expect_sound_count(0)
    server.close()
    expect_headline(page, "No answer from navwatch", "–", "–")
    page.evaluate("{ const now = Date.now; Date.now = () => now() + 10_000; }")
    expect_sound_count(1)
    assert methods == {"GET"}


def test_missing_feed_data_is_shown_as_unknown(page, server):
    unknown_counts = SatelliteCounts(None, None, None)
    write_batches(
        server,
        replace_fields(
            make_trusted(0, accuracy_from="assumed"),
            unknown_counts,
            sky=NO_SKY,
            used=frozenset(),
            get_cn0_dbhz=dict,
        ),
    )
    page.goto(server.url)
    expect(page.locator("#radius-note")).to_contain_text("Assumed")
    expect(page.locator("#track svg")).to_be_visible()
    expect(page.locator("#sky-card, #signal-card, #level-card").filter(visible=True)).to_have_count(0)
    write_batches(
        server,
        make_outage_start(5, "silence"),
        replace_fields(make_coasting(5, 150.0, 0), unknown_counts, is_silent=True, get_cn0_dbhz=dict),
    )
    expect(page.locator("#headline-detail")).to_have_text("No data for 5 s: the receiver is silent.")
    expect(page.locator("#satellite-counts")).to_have_text("Predicted directions")
    expect(page.locator("#sky .predicted")).to_have_count(5)
    [end], _ = make_outage_end(6, 1)
    write_batches(server, ([replace(end, true_error_m=None, outside_radius=None)], []), make_suspect(6))
    expect(page.locator("#outages")).to_contain_text("Not scoredthe returning fix was in doubt")


def test_satellite_markers_do_not_overlap(page, server):
    directions_deg = {1001 + n % 19 + 1000 * (n // 19): (n // 3 * 47 % 360, n // 3 * 7) for n in range(38)}
    write_batches(server, replace_fields(make_trusted(0), sky=Sky(frozenset(directions_deg), directions_deg)))
    page.set_viewport_size(NARROW_VIEWPORT)
    page.goto(server.url)
    expect(page.locator("#sky .satellite")).to_have_count(38)
    boxes = page.locator("#sky .satellite circle").evaluate_all(
        "all => all.map(c => c.getBoundingClientRect())"
    )
    for a, b in itertools.combinations(boxes, 2):
        assert abs(complex(a["x"] - b["x"], a["y"] - b["y"])) > 0.97 * a["width"]


def test_sky_plot_and_track_are_to_scale_in_narrow_viewport_with_dark_theme(page, server):
    write_batches(server, *map(make_trusted, range(30)), make_outage_start(30), make_coasting(30, 40.0))
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    page.goto(server.url)
    expect(page.locator("#signals b")).to_have_text(["47", "38", "42", "31"])
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    rim = page.locator("#sky .grid circle").first.bounding_box()
    east = page.locator("#sky .satellite", has_text="G07").bounding_box()  # azimuth 90°, elevation 30°
    assert (east["x"] + east["width"] / 2 - rim["x"]) / rim["width"] == pytest.approx(5 / 6, abs=0.01)
    assert (east["y"] + east["height"] / 2 - rim["y"]) / rim["height"] == pytest.approx(1 / 2, abs=0.01)

    page.click("#wide")
    error_px, limit_px = (float(page.get_attribute(f"#track .{kind}", "r")) for kind in ("error", "limit"))
    size = page.locator("#track path.measured").evaluate(
        "path => [path.getBBox().width, path.getBBox().height]"
    )
    assert error_px / limit_px == pytest.approx(0.4)
    assert size == pytest.approx([limit_px * 145 / 100, 0], abs=1)  # 145 m due east, over the date line

    expect(page.locator("html")).to_have_attribute("data-theme", "night")
    page.click("#theme")
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "day")


def test_stale_data_is_not_shown_as_current(page, server, monkeypatch):
    write_batches(server, make_trusted(0))
    page.goto(server.url)
    expect_headline(page, "Position trusted", "5.2 m", "1 min 35 s")
    with monkeypatch.context() as patch:
        patch.setattr(live_module, "MIN_STALE_TIMEOUT_S", 0.0)
        expect_headline(page, "Nothing here is current", "–", "–")
        expect(page.locator("body")).to_have_attribute("data-level", "danger")
    expect_headline(page, "Position trusted", "5.2 m", "1 min 35 s")


def test_untrusted_text_is_not_parsed_as_markup(page):
    with closing(start_server(state=make_live_state(f"{MARKUP}\x1b\udcff", MARKUP))) as server:
        write_batches(server, ([LinkEvent(0, "source_lost", source="gpsd://", reason=MARKUP)], []))
        page.goto(server.url)
        expect(page.locator("#source")).to_have_text(rf"{MARKUP}\x1b\udcff")
        expect(page.locator("#name")).to_have_text(MARKUP)
        expect(page.locator("#notices")).to_have_text(f"Lost gpsd://: {MARKUP}")
        expect(page.locator("#incidents")).to_contain_text(MARKUP)
        expect(page.locator("img")).to_have_count(0)
        write_batches(server, ([LinkEvent(1, "source_restored", source="gpsd://")], []))
        expect(page.locator("#notices")).to_be_hidden()


def test_page_is_served_after_simulation_ends(page):
    with start_watch("--speed", "1000") as (watch, url):
        page.goto(url)
        expect_headline(page, "The feed has ended")
        expect(page.locator("#simulated")).to_be_visible()
        expect(page.locator("#incidents .tag")).to_contain_text(["Jamming", "False fix refused"])
        expect(page.locator('.panel.failed[data-key="reacquisition"]')).to_be_visible()
        expect(page.locator('.panel[data-key="GPS L1"] .summary')).to_contain_text("baseline")
        assert json.loads(page.evaluate("fetch('latest.json').then(r => r.text())"))["mode"] == "training"
        assert watch.poll() is None


def test_slowly_draining_backlog_is_not_shown_as_current(page):
    """The link stalls for over 6 s, and then delivers its fixes only 2% faster than real time."""
    stall, resume, stop = Event(), Event(), Event()

    def send_sentences():
        due_s, period_s = time.monotonic(), 0.2
        for n in itertools.count():
            if stall.is_set() and n >= 20 and period_s == 0.2:
                time.sleep(6)
                resume.wait()
                due_s, period_s = time.monotonic(), 0.196
            if stop.wait(max(0.0, due_s - time.monotonic())):
                return
            fields = f"12{n // 300:02d}{n % 300 / 5:05.2f},A,{4807 + n * 0.00054:.5f},N,01131.000,E,9.72,0.0"
            watch.stdin.write(encode_sentence(f"GPRMC,{fields},150624,,"))
            due_s += period_s

    with start_watch("-", "--limit", "9000", "--warn", "1") as (watch, url), ThreadPoolExecutor() as pool:
        page.goto(url)
        pool.submit(send_sentences)
        try:
            expect_headline(page, "Position trusted")
            stall.set()
            expect(page.locator("#headline")).to_contain_text("No data for")
            resume.set()
            expect_headline(page, "Fix in doubt")
            expect(page.locator("#headline-detail")).to_contain_text("arriving late")
            assert float(page.inner_text("#radius").removesuffix(" m").replace(",", "")) > 5 * 5.5
        finally:
            resume.set()
            stop.set()


def test_ratio_charts_follow_the_tests_in_the_window(page, server):
    page.set_viewport_size(NARROW_VIEWPORT)
    page.goto(server.url)
    expect(page.locator("#ratio-charts")).to_contain_text("No test was made")
    write_batches(server, make_trusted(0, test_ratios={"jump": 0.2, "clock": 0.0}))
    expect(page.locator(".panel :is(h3, .summary)")).to_have_text(["Position jump", "Peak 0.2"])
    expect(page.locator("#ratio-charts > .note")).to_have_text("Never above 0.01: Clock step or drift")
    write_batches(server, make_trusted(1, test_ratios={"instruments": 2.5e7}))
    expect(page.locator(".panel.failed .summary")).to_have_text("Failed, peak 25,000,000")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    write_batches(server, make_trusted(4000, test_ratios={"jump": 0.3}))
    expect(page.locator(".panel:visible .summary")).to_have_text(["Peak 0.3"])


def test_shows_excluded_sensor_and_reference_position(page, server):
    write_batches(server, make_trusted(0), make_sensor_event(0, "sensor_excluded", reason="it is frozen"))
    page.goto(server.url)
    expect(page.locator("#notices")).to_contain_text("not checked against the compass and log (it is frozen)")
    write_batches(server, make_sensor_event(1, "sensor_restored"), make_reference_position(1))
    expect_headline(page, "False fix refused", "2.0 m", "–")
    expect(page.locator("#position-note")).to_have_text("The antenna's reference position")
    expect(page.locator("#notices")).to_be_hidden()


def test_second_alarm_of_same_kind_sounds_after_first_was_silenced(page, server):
    write_batches(server, make_suspect(0), make_alarm(0))
    page.goto(server.url)
    page.click("#sound")
    page.click("#silence")
    expect(page.locator("#silence")).to_be_hidden()
    write_batches(server, make_alarm(9, message="The altitude jumped."))
    expect(page.locator("#silence")).to_be_visible()
    expect(page.locator("#notices")).to_have_text("Alarm at 12:00:09: The altitude jumped.")


def test_operator_accepts_fix_only_with_secret_and_confirmation(page, tmp_path):
    (token_path := tmp_path / "token").write_text("correct horse\r\n", encoding="utf-8-sig")
    (log_path := tmp_path / "log.nmea").write_bytes(make_northbound_log(range(2600), range(200, 2600)))
    page.set_viewport_size(NARROW_VIEWPORT)
    options = "--speed", "50", "--name", "Bridge", "--operator-token-file", token_path
    with start_watch(log_path, *options) as (_, url):
        page.goto(url)
        expect_headline(page, "False fix refused")
        assert page.title().endswith("Bridge")
        expect(page.locator("#clearing-conditions")).to_contain_text(
            "Clears when the fix returns to the trusted track, or when you accept the fix."
        )
        page.click("#accept")
        expect(page.locator("#accept-fix")).to_contain_text("E, 12.3 km east of our position")
        page.fill("#token", "correct horse")
        page.click("#accept-cancel")
        page.click("#accept")
        expect(page.locator("#token")).to_be_empty()
        page.fill("#token", "wrong horse")
        page.click("#accept-confirm")
        expect(page.locator("#accept-error")).to_have_text("That is not the operator's secret.")
        expect_headline(page, "False fix refused")
        page.fill("#token", "correct horse")
        page.click("#accept-confirm")
        expect_headline(page, "Position trusted")
        expect(page.locator("#incidents")).to_contain_text("Cleared by the operator")
        expect(page.locator("#doubts, #accept-dialog").filter(visible=True)).to_have_count(0)


def test_page_without_secret_offers_no_acceptance_and_names_the_option(page, server):
    clearable_by = {"band_imbalance": (("operator",), ("within_bound", "signals_nominal"))}
    write_batches(server, make_trusted(0, verdict="suspect", clearable_by=clearable_by))
    page.goto(server.url)
    expect(page.locator("#clearing-conditions")).to_have_text(
        "Imbalance between bands. Clears when the fix lies within the dead-reckoning radius and the test has "
        "passed for 10 s, or when you accept the fix."
    )
    expect(page.locator("#accept-note")).to_contain_text("--operator-token-file")
    expect(page.locator("#accept")).to_be_hidden()


def test_updates_keep_selected_text_and_long_outages_and_show_bands(page, server):
    def write_outage(t_s, duration_s, cn0_dbhz):
        [record], epochs = make_trusted(t_s + duration_s)
        record.signals = {"GPS L1": BandLevel(cn0_dbhz, 45.0), "Galileo E1": BandLevel(None, 41.0)}
        write_batches(
            server, make_outage_start(t_s), make_outage_end(t_s + duration_s, duration_s), ([record], epochs)
        )

    write_outage(0, 300, 45.0)
    page.goto(server.url)
    page.locator('#outages [data-label="Lasted"]').select_text()
    for t_s in range(400, 700, 10):
        write_outage(t_s, 4, 22.0)
    expect(page.locator("#outages-note")).to_contain_text("Listed: 20 of 31")
    expect(page.locator('#outages [data-label="Lasted"]').last).to_have_text("5 min")
    assert page.evaluate("getSelection().toString().trim()") == "5 min"
    expect(page.locator("#level-charts :is(h3, .summary)")).to_have_text(
        ["GPS L1", "23 dB below baseline", "Galileo E1", "Not received"]
    )
    page.locator("#position").select_text()
    write_batches(server, make_trusted(1000))
    expect(page.locator("#clock")).to_have_text("12:16:40 UTC")
    assert page.evaluate("getSelection().toString()") == page.text_content("#position")


def test_headline_stays_current_while_history_does_not_arrive(page, server):
    stalled_requests = []
    page.route("**/history.json", lambda route: stalled_requests.append(route))
    write_batches(server, *map(make_trusted, range(600)))
    with page.expect_response("**/status.json") as response:
        page.goto(server.url)
    assert int(response.value.headers["content-length"]) < 1500  # 50 ms at 256 kbit/s
    expect_headline(page, "Position trusted")
    write_batches(server, make_suspect(600))
    expect_headline(page, "Fix in doubt")
    [route] = stalled_requests
    route.abort()


def test_track_labels_do_not_overlap_when_false_fix_is_near(page, server):
    [record], epochs = make_rejected(2000)
    record.lat_deg = record.trust.lat_deg + 0.0005
    write_batches(server, *map(make_trusted, range(0, 2000, 100)), ([record], epochs))
    page.set_viewport_size(NARROW_VIEWPORT)
    page.goto(server.url)
    expect(labels := page.locator("#track .mark text")).to_have_count(2)
    first, second = labels.evaluate_all("all => all.map(label => label.getBoundingClientRect())")
    assert first["bottom"] <= second["top"] or second["bottom"] <= first["top"]
