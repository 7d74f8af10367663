"""`navwatch report`, as a command and in a real browser."""

import gzip
import re
import subprocess
from xml.etree import ElementTree

import msgspec
import pytest
from playwright.sync_api import expect
lazy from PIL import Image

from navwatch.config.settings import Settings
from navwatch.monitor.cli.main import main
from navwatch.monitor.run.session import Session
from navwatch.monitor.web.report import Report
from tests.monitor.web.support import make_northbound_log, parse_report_data
from tests.record_builders import (
    make_coasting,
    make_outage_end,
    make_outage_start,
    make_summary,
    make_trusted,
    write_batches,
)
from tests.support import encode_sentence, find_program

GPX = "{http://www.topografix.com/GPX/1/1}"


def make_rmc(second, status="A"):
    return encode_sentence(f"GPRMC,1200{second:02d},{status},4807.038,N,01131.000,E,0.0,0.0,150624,,")


LOG = b"".join(make_rmc(second, "V" if 10 <= second < 15 else "A") for second in range(41))


@pytest.fixture
def run_report(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, which saves its start-up. Returns its standard error."""

    def run_command(*arguments, status=0):
        assert main(["report", *map(str, arguments)]) == status
        return capsys.readouterr().err

    monkeypatch.chdir(tmp_path)
    return run_command


@pytest.fixture
def open_report(page, run_report, tmp_path):
    def build_and_open(*arguments):
        run_report(*arguments, "-o", "report.html")
        page.goto((tmp_path / "report.html").as_uri())

    return build_and_open


def list_records(source, **settings):
    """Return what `watch --json` prints."""
    with Session(Settings(str(source), **settings)) as session:
        return [msgspec.to_builtins(record) for batch in session.iter_batches() for record in batch.records]


def get_column_cells(page, table, heading):
    return page.locator(f'#{table} td[data-label="{heading}"]')


def count_pixels(page, chart, colour):
    """Count the pixels of `chart` that exactly match the theme's `colour`."""
    return page.locator(f"#{chart} canvas").evaluate(
        """(canvas, name) => {
            const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            const probe = new OffscreenCanvas(1, 1).getContext("2d");
            probe.fillStyle = getColour(name);
            probe.fillRect(0, 0, 1, 1);
            const [expected] = new Uint32Array(probe.getImageData(0, 0, 1, 1).data.buffer);
            return new Uint32Array(data.buffer).filter((pixel) => pixel === expected).length;
        }""",
        colour,
    )


def test_report_outages_match_watch_on_real_log(page, run_report, data, tmp_path):
    options = data / "trips" / "weak-signal-2.nmea", "--limit", 25, "--outage", "600+120"
    run_report(*options, "-o", "report.html")
    records = list_records(options[0], limit_m=25, outages=("600+120",))
    ends = [record for record in records if record.get("event") == "outage_end"]
    assert str(data) not in (tmp_path / "report.html").read_text()

    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#metadata")).to_contain_text("Limit 25 m")
    expect(page.locator("#metadata")).to_contain_text("Cut in: --outage 600+120")
    expect(page.locator("#outage-count")).to_have_text("8")
    errors_m = [
        float(text.split()[0]) for text in get_column_cells(page, "outages", "True error").all_inner_texts()
    ]
    assert errors_m == pytest.approx([end["true_error_m"] for end in ends], abs=1)
    trusts = [record["trust"] for record in records if record["type"] == "epoch"]
    is_trusted = [t["verdict"] == "trusted" and t["limit"] != "passed" and not t["jamming"] for t in trusts]
    assert float(page.inner_text("#availability")[:-1]) == pytest.approx(
        100 * sum(is_trusted) / len(is_trusted), abs=0.1
    )
    assert count_pixels(page, "signal-chart", "text") > 100
    assert page.locator("#sky .cell.blocked").count() > 5
    assert count_pixels(page, "gdop-chart", "text") > 100

    full_range_pixel_count = count_pixels(page, "state-chart", "good")
    (row := page.locator("#outages tbody tr", has_text="Cut in")).click()
    expect(row).to_have_attribute("aria-current", "true")
    assert count_pixels(page, "state-chart", "good") < 0.8 * full_range_pixel_count
    assert count_pixels(page, "state-chart", "accent") > 100  # the outline of the selected outage
    page.click("#reset")
    assert count_pixels(page, "state-chart", "good") == full_range_pixel_count


def test_shows_limit_time_of_injected_outage_and_flags_injection_past_log_end(page, open_report, tmp_path):
    (tmp_path / "log.nmea").write_bytes(make_northbound_log(range(240)))
    open_report("log.nmea", "--limit", 20, "--outage", "100+100", "--outage", "90000+5")
    events = list_records("log.nmea", limit_m=20, outages=("100+100",))
    limit_event = next(event for event in events if event.get("event") == "limit_exceeded")
    row = page.locator("#outages tbody tr", has_text="Cut in")
    expect(row.locator('[data-label="Limit passed"]')).to_contain_text(limit_event["utc"][11:19])
    expect(page.locator("#metadata")).to_contain_text(
        "Not cut in, since nothing is recorded then: --outage 90000+5"
    )


def test_track_and_state_strip_show_correct_time_fractions(page, open_report, tmp_path):
    (tmp_path / "log.nmea").write_bytes(
        make_northbound_log(t_s for t_s in range(-900, 2681) if t_s % 20 < 16)
    )
    open_report("log.nmea")
    trusted, dead_reckoning = (
        page.locator(f"#track path.{kind}").evaluate("path => path.getTotalLength()")
        for kind in ("measured", "estimated")
    )
    assert dead_reckoning / (trusted + dead_reckoning) == pytest.approx(0.2, abs=0.01)
    green, yellow = count_pixels(page, "state-chart", "good"), count_pixels(page, "state-chart", "caution")
    assert yellow / (green + yellow) == pytest.approx(0.2, abs=0.02)
    expect(page.locator("#incident-count")).to_have_text("0")


def test_limit_exceeded_in_gap_is_shown_as_upper_bound(page, open_report, tmp_path):
    (tmp_path / "log.nmea").write_bytes(make_northbound_log([*range(60), *range(660, 670)]))
    open_report("log.nmea", "--limit", 20)
    expect(get_column_cells(page, "outages", "Limit passed")).to_have_text("by 00:11:00within 10 min")
    expect(get_column_cells(page, "incidents", "Evidence")).to_contain_text(
        "The limit had been passed before this."
    )


def test_unordered_daily_logs_are_joined_and_incident_spans_midnight(page, open_report, tmp_path):
    spoofed_s = range(-60, 60)
    (tmp_path / "c.nmea").write_bytes(make_northbound_log(range(-600, 0), spoofed_s))
    (tmp_path / "b.nmea.gz").write_bytes(gzip.compress(make_northbound_log(range(300), spoofed_s)))
    (tmp_path / "a.nmea").write_bytes(make_northbound_log(range(172_800, 173_400)))
    (tmp_path / "dead.nmea").write_bytes(b"")
    logs = "a.nmea", "b.nmea.gz", "dead.nmea", "c.nmea", "./a.nmea"
    open_report(*logs, "--fault", f"{600 + 172_800 + 300}+30:jump=3000", "--gpx", "track.gpx")
    expect(page.locator("#source")).to_have_text("3 logs, c.nmea to a.nmea")
    expect(page.locator("#metadata")).to_contain_text("2024-06-15 23:50:00 to 2024-06-18 00:09:59 UTC")
    expect(page.locator("#metadata")).to_contain_text("24 min 58 s recorded, in 2 parts · 1,500 epochs")
    expect(page.locator("#metadata")).to_contain_text("Left out: dead.nmea")
    expect(get_column_cells(page, "incidents", "Start, UTC")).to_have_text(
        ["2024-06-15 23:59:00", "2024-06-18 00:05:00"]
    )
    expect(get_column_cells(page, "incidents", "Lasted")).to_have_text(["2 min", "30 s"])
    expect(get_column_cells(page, "incidents", "No.")).to_have_text(["1", "2 Cut in"])
    expect(get_column_cells(page, "incidents", "Last trusted position").first).to_contain_text("11.50000")
    expect(get_column_cells(page, "incidents", "Evidence").first).to_contain_text(
        re.compile("jumped 12.3 km.*11.66667")
    )
    expect(page.locator("#outage-count")).to_have_text("2")  # time between logs is not an outage

    with page.expect_download() as download:
        page.click("#gpx")
    assert download.value.path().read_bytes() == (tmp_path / "track.gpx").read_bytes()
    root = ElementTree.parse(tmp_path / "track.gpx").getroot()
    assert [child.tag.removeprefix(GPX) for child in root] == ["metadata", "wpt", "wpt", "trk", "trk"]
    trusted, estimated = root.findall(f"{GPX}trk")
    assert [len(segment) for segment in trusted.findall(f"{GPX}trkseg")] == [540, 240, 300, 270]
    assert [len(segment) for segment in estimated.findall(f"{GPX}trkseg")] == [120, 30]
    assert all(float(point.get("lon")) == pytest.approx(11.5, abs=1e-4) for point in root.iter(f"{GPX}trkpt"))
    assert next(trusted.iter(f"{GPX}time")).text == "2024-06-15T23:50:00.000Z"


def test_overlapping_logs_are_each_reported_with_their_own_times(page, open_report, tmp_path):
    (tmp_path / "a.nmea").write_bytes(make_northbound_log(range(400), spoofed_s=range(300, 320)))
    (tmp_path / "b.nmea").write_bytes(make_northbound_log(range(50, 350), spoofed_s=range(250, 280)))
    open_report("a.nmea", "b.nmea", "--outage", "60+5", "--outage", "460+5")
    expect(page.locator("#metadata")).to_contain_text("2024-06-16 00:00:00 to 2024-06-16 00:06:39 UTC")
    expect(page.locator("#metadata")).to_contain_text("b.nmea overlaps an earlier log in time")
    expect(page.locator("#metadata")).not_to_contain_text("clock takes")
    expect(get_column_cells(page, "incidents", "Start, UTC")).to_contain_text(["00:04:10", "00:05:00"])
    expect(get_column_cells(page, "incidents", "End, UTC")).to_contain_text(["00:04:40", "00:05:20"])
    expect(get_column_cells(page, "incidents", "What")).to_contain_text(["in b.nmea", "in a.nmea"])
    expect(page.locator("#outages tr", has_text="Cut in")).to_contain_text(["00:01:00", "00:01:50"])


def test_gpx_omits_suspect_fixes(run_report, tmp_path):
    (tmp_path / "log.nmea").write_bytes(make_northbound_log(range(60), spoofed_s=range(20, 40)))
    assert "20 suspect" in run_report("log.nmea", "-o", "report.html", "--gpx", "track.gpx")
    points = list(ElementTree.parse(tmp_path / "track.gpx").iter(f"{GPX}trkpt"))
    assert [point.get("lon") for point in points] == ["11.500000"] * 40


def test_touch_input_zooms_and_shows_values_in_narrow_viewport(page, open_report):
    page.set_viewport_size({"width": 320, "height": 568})
    open_report("sim")
    expect(page.locator("html")).to_have_js_property("scrollWidth", 320)
    expect(page.locator("#outages td:visible")).to_have_count(11)
    expect(page.locator("#metadata")).to_contain_text("This data is simulated.")
    expect(get_column_cells(page, "incidents", "What")).to_contain_text(
        "Cleared by the return to the trusted track"
    )
    page.locator("#sky .cell").first.tap()
    expect(page.locator("#sky-cell")).to_contain_text("dB-Hz, heard")
    (plot := page.locator("#radius-chart .u-over")).tap()
    expect(page.locator("#radius-chart .timestamp")).to_contain_text("2025-06-01 12:0")
    box, device = plot.bounding_box(), page.context.new_cdp_session(page)
    for kind, fractions in [("Start", [0.22]), ("Move", [0.4]), ("Move", [0.65]), ("End", [])]:
        points = [{"x": box["x"] + fraction * box["width"], "y": box["y"] + 20} for fraction in fractions]
        device.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    expect(page.locator("#range")).to_contain_text(re.compile(r"12:02:\d\d to 2025-06-01 12:06:"))


def test_print_layout_has_all_rows_columns_and_full_time_range_on_white(page, open_report, tmp_path):
    (tmp_path / "log.nmea").write_bytes(
        make_northbound_log(t_s for t_s in range(-900, 1801) if t_s % 90 < 78)
    )
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 1600, "height": 900})
    open_report("log.nmea")
    page.click("#zoom-in")
    page.pdf(path=(pdf := tmp_path / "report.pdf"), format="A4", print_background=True)
    text = subprocess.check_output([find_program("pdftotext"), "-layout", pdf, "-"], text=True)
    incidents, _, outages = text.partition("Cause")
    assert len(re.findall(r"12 s +48\.\d+°\sN.* No data", incidents)) == 30
    assert re.findall(r"^\W*(\d+) .* No\b.* m +Inside +– +– *$", outages, re.MULTILINE) == [
        str(n + 1) for n in range(30)
    ]
    assert len(re.findall(r"23:45 .* 00:30 *$", text, re.MULTILINE)) == 2  # under the strip and the radius

    subprocess.run(
        [find_program("pdftoppm"), "-r", "40", "-png", "-gray", pdf, tmp_path / "page"], check=True
    )
    for image in map(Image.open, tmp_path.glob("page-*.png")):
        assert sum(image.convert("L").histogram()[200:]) > 0.85 * image.width * image.height
    expect(page.locator("html")).to_have_attribute("data-theme", "night")


@pytest.mark.parametrize(
    ("sky", "expected_message"),
    [
        ("GPGSV,1,1,00", "The receiver heard no satellite. Check the antenna."),
        ("GPGSV,1,1,02,03,40,100,,07,20,200,", "heard no satellite, though it listed 2"),
        ("GPGSV,1,1,02,03,,,31,07,,,28", "heard up to 2 satellites, but gave no direction"),
    ],
)
def test_log_without_fix_shows_specific_cause(page, open_report, tmp_path, sky, expected_message):
    (tmp_path / "log.nmea").write_bytes(
        b"".join(make_rmc(second, "V") + encode_sentence(sky) for second in range(20))
    )
    open_report("log.nmea")
    expect(page.locator("#sky")).to_contain_text(expected_message)
    expect(page.locator("#dop-chart")).to_contain_text("never had a fix")
    expect(page.locator("#satellite-chart canvas")).to_be_visible()  # a count of 0 is data


def test_untrusted_text_is_escaped_and_unbounded_outage_is_red(page, tmp_path):
    name = "</script><img src=x onerror=alert(1)><!--{{data}}{{licence}}"
    report = Report(name, 100, [name])
    write_batches(
        report,
        *map(make_trusted, range(9)),
        make_outage_start(9),
        make_coasting(9, 5.0),
        make_outage_end(10, 1),
        make_trusted(10),
    )
    write_batches(
        report, make_outage_start(11), make_coasting(11, None, 0), make_summary(11, 1, checksum=3, cut=12)
    )
    (report_path := tmp_path / "report.html").write_bytes(report.to_html())
    page.goto(report_path.as_uri())
    expect(page.locator("#source")).to_have_text(name)
    expect(page.locator("img")).to_have_count(0)
    expect(page.locator("#outages tbody tr").last).to_contain_text("Cannot be bounded")
    assert count_pixels(page, "state-chart", "danger") > 0
    assert ElementTree.fromstring(report.to_gpx()).findtext(f"{GPX}metadata/{GPX}name") == name
    expect(page.locator("#corrupt-lines td")).to_have_text(["Cut short", "12", "Wrong checksum", "3"])


def test_reads_log_without_satellites_from_stdin(page, navwatch, tmp_path):
    (report_path := tmp_path / "report.html").write_text(navwatch("report", "-", "-o", "-", stdin=LOG).stdout)
    page.goto(report_path.as_uri())
    expect(page.locator("#availability")).to_have_text("87.5%")
    expect(page.locator("#gdop-chart")).to_have_text("This log lists no satellites.")


def test_config_sets_limit_but_state_and_record_are_not_written(run_report, tmp_path):
    (tmp_path / "log.nmea").write_bytes(LOG)
    (tmp_path / "boat.toml").write_text('limit_m = 42\nstate = "state"\nrecord = "record"\nspeed = 0.001\n')
    (tmp_path / "report.html").write_text("<title>navwatch report</title>")
    run_report("log.nmea", "--config", "boat.toml", "-o", "report.html")
    assert '"limit_m":42' in (tmp_path / "report.html").read_text()
    assert {path.name for path in tmp_path.iterdir()} == {"log.nmea", "boat.toml", "report.html"}


@pytest.mark.parametrize(
    ("log", "output", "message"),
    [
        ("log.html", "log.html", "is an input"),
        ("log.html", "notes.txt", "--force"),
        ("log.html", "nowhere/report.html", "directory that exists"),
        ("notes.txt", "report.html", "no usable position"),
        ("udp://127.0.0.1:0", "report.html", "--record"),
    ],
)
def test_rejected_command_modifies_no_file(run_report, tmp_path, log, output, message):
    files = {"log.html": LOG, "notes.txt": b"no sentences here\n"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert message in run_report(log, "-o", output, status=2)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_plots_failed_test_first_on_log_axis_and_incident_lasts_to_log_end(page, open_report, cases):
    page.set_viewport_size({"width": 390, "height": 800})
    open_report(cases / "0.2.0" / "velocity-mismatch.nmea.gz", "--diagnostics")
    expect(page.locator("html")).to_have_js_property("scrollWidth", 390)
    expect(get_column_cells(page, "incidents", "Lasted")).to_contain_text("to the end of the log")
    velocity, jump = (page.locator(f'.panel[data-key="{test}"]') for test in ("velocity", "jump"))
    expect(velocity.locator("h3, .summary")).to_contain_text(["Position against velocity", "Failed, peak"])
    assert velocity.bounding_box()["y"] < jump.bounding_box()["y"]
    expect(page.locator("#ratio-charts")).not_to_contain_text("compass")
    # The axis spans 0.01 to 10, so the line at 1 is a third of the way down.
    threshold_y_px = jump.locator("canvas").evaluate(
        """(canvas) => {
            const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            const isRed = (value, i) => i % 4 === 0 && value > 2 * data[i + 1] && data[i + 3] > 100;
            const index = data.findIndex(isRed);
            return canvas.getBoundingClientRect().top + Math.floor(index / 4 / canvas.width);
        }"""
    )
    plot_box = jump.locator(".u-over").bounding_box()
    assert (threshold_y_px - plot_box["y"]) / plot_box["height"] == pytest.approx(1 / 3, abs=0.03)
    page.evaluate("setTimeRange(0, 200)")
    expect(page.locator(".panel.failed")).to_have_count(0)


@pytest.mark.parametrize("log_count", [1, 2])
def test_reference_position_applies_to_every_log(run_report, tmp_path, log_count):
    for index in range(log_count):
        (tmp_path / f"{index}.nmea").write_bytes(b"".join(make_rmc(20 * index + s) for s in range(20)))
    logs = sorted(tmp_path.glob("*.nmea"))
    run_report(*logs, "--reference-position", "-33.9,151.2", "-o", "report.html")
    data = parse_report_data((tmp_path / "report.html").read_bytes())
    assert "Reference position -33.900000 151.200000" in data["annotations"]
    assert data["summary"]["fixes_rejected"] == 20 * log_count


@pytest.mark.parametrize("later_logs", [[], ["later.nmea"]])
def test_restart_on_rewind_trusts_looped_log_and_keeps_later_log(run_report, tmp_path, later_logs):
    (tmp_path / "looped.nmea").write_bytes(2 * make_northbound_log(range(200)))
    (tmp_path / "later.nmea").write_bytes(make_northbound_log(range(200, 300)))
    arguments = "looped.nmea", *later_logs, "-o", "report.html"
    assert "fixes:" in run_report(*arguments)
    stderr = run_report(*arguments, "--restart-on-rewind")
    assert f"{400 + 100 * len(later_logs)} epochs" in stderr
    assert "fixes:" not in stderr and "0 outages" in stderr


def test_prints_one_incident_by_itself(page, open_report, tmp_path):
    (tmp_path / "log.nmea").write_bytes(make_northbound_log(range(900), {*range(300, 330), *range(700, 740)}))
    open_report("log.nmea")
    page.evaluate("() => { window.print = () => {}; }")  # page.pdf() then stands for the print dialog

    def print_text():
        page.pdf(path=(pdf := tmp_path / "report.pdf"), format="A4")
        return subprocess.check_output([find_program("pdftotext"), pdf, "-"], text=True)

    page.get_by_role("button", name="Print this incident").last.click()
    text = print_text()
    assert "Incident 2 of 2" in text and "Limit 100 m" in text and "at 00:11:39" in text
    assert "2024-06-16 00:11:10 to 2024-06-16 00:12:50 UTC" in text  # the charts' range
    assert "00:05:00" not in text and "DAMAGED" not in text
    assert "00:05:00" in print_text()


def test_inertial_unit_and_own_position_have_separate_labelled_radii(page, open_report, tmp_path):
    (tmp_path / "log.nmea").write_bytes(make_northbound_log(range(400)))
    open_report("log.nmea", "--unit", "navigation", "--outage", "200+120", "--limit", 100)
    expect(get_column_cells(page, "outages", "Limit passed").locator(".bound")).to_have_text(
        [re.compile(r"Our position00:0\d:\d\dafter"), "Inertial unitNo"]
    )
    expect(page.locator("#incidents")).to_contain_text("Our position passed the limit before the inertial")
    radii = get_column_cells(page, "outages", "95% radius").locator(".nowrap").all_inner_texts()
    own_m, ins_m = (float(text.split()[0].replace(",", "")) for text in radii)
    assert own_m > 100 > ins_m
    peaks_m = [
        page.evaluate(f"Math.max(...view.series.columns.{name})") for name in ("radius95_m", "ins_radius95_m")
    ]
    assert peaks_m == pytest.approx([own_m, ins_m], abs=1)
    expect(page.locator("#radius-chart .key:visible")).to_contain_text(["Our position", "Inertial unit"])
    expect(page.locator("#metadata")).to_contain_text(
        "The accuracy of 280 of the 280 trusted fixes is assumed"
    )


def test_flight_log_shows_satellite_count_reported_hdop_and_noise(page, open_report, data):
    open_report(data / "interference" / "px4-jamming.ulg")
    expect(page.locator("#signal-chart")).to_contain_text("This log counts its satellites")
    expect(page.locator("#dop-chart .key:visible")).to_have_text(["HDOP, as the receiver reports it"])
    assert count_pixels(page, "dop-chart", "text") > 100
    noise_levels = page.inner_text('.panel[data-key="Noise level, L1"] .summary').split(" to ")
    assert int(noise_levels[1]) > 1.5 * int(noise_levels[0])
