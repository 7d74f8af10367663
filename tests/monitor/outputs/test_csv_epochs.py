import csv
from contextlib import closing

import pytest

from navwatch.config.errors import InputError
from navwatch.monitor.outputs.csv_epochs import CsvSink
from tests.record_builders import make_coasting, make_outage_start, make_trusted, write_batches
from tests.support import parse_json_lines


def parse_rows(text):
    return list(csv.DictReader(text.splitlines(), strict=True))


def test_rows_are_written_immediately_with_empty_cells_for_unknown(tmp_path):
    with closing(CsvSink(str(path := tmp_path / "out.csv"))) as sink:
        write_batches(sink, make_trusted(0), make_outage_start(1), make_coasting(1, 7.5))
        with_fix, without_fix = parse_rows(path.read_text())
    assert (with_fix["dop_gdop"], with_fix["drift_radius95_m"], with_fix["lat_deg"]) == ("2.0", "", "-16.5")
    assert (without_fix["dop_gdop"], without_fix["drift_radius95_m"], without_fix["lat_deg"]) == (
        "",
        "7.5",
        "",
    )
    assert without_fix["satellites_used"] == "0"
    assert None not in {
        *with_fix,
        *with_fix.values(),
        *without_fix,
        *without_fix.values(),
    }  # every row matches the header


def test_existing_file_is_reused_only_if_empty(tmp_path):
    path = tmp_path / "out.csv"
    CsvSink(str(path)).close()
    with closing(CsvSink(str(path))) as sink:
        write_batches(sink, make_trusted(0))
    before = path.read_bytes()
    with pytest.raises(InputError, match="already exists"):
        CsvSink(str(path))
    assert path.read_bytes() == before


def test_rejects_network_target():
    with pytest.raises(InputError, match="file's name"):
        CsvSink("tcp://:0")


def test_csv_values_match_json_values(watch_in_process, data):
    log = data / "trips" / "weak-signal-start.nmea"
    table = parse_rows(watch_in_process(log, "--csv", "-").stdout)
    records = [r for r in parse_json_lines(watch_in_process(log, "--json").stdout) if r["type"] == "epoch"]
    assert {row["mode"] for row in table} == {"acquiring", "training", "prediction"}
    for row, record in zip(table, records, strict=True):
        flat = record | {
            f"{group}_{name}": value
            for group, fields in record.items()
            if isinstance(fields, dict)
            for name, value in fields.items()
        }
        flat["trust_reasons"] = " ".join(flat["trust_reasons"])
        for name in row.keys() - {"altitude_m", "speed_mps", "course_deg"}:
            assert row[name] == ("" if flat.get(name) is None else str(flat[name])), name


def test_diagnostics_append_one_column_for_each_test(watch_in_process):
    [plain_row, *_] = parse_rows(watch_in_process("sim", "--csv", "-").stdout)
    table = parse_rows(watch_in_process("sim", "--csv", "-", "--diagnostics").stdout)
    records = parse_json_lines(watch_in_process("sim", "--json", "--diagnostics").stdout)
    assert list(table[0].items())[: len(plain_row)] == list(plain_row.items())
    prefix = "trust_test_ratios_"
    assert [
        {name.removeprefix(prefix): float(cell) for name, cell in row.items() if prefix in name and cell}
        for row in table
    ] == [record["trust"]["test_ratios"] for record in records if record["type"] == "epoch"]
