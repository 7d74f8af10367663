"""`export`, `inspect` and `verify`, as a firmware engineer uses them."""

import json
import os
import re
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from navwatch.firmware_sim.link import Link
from navwatch.firmware_sim.ports import SerialPort
from navwatch.models import modelfile
from navwatch.models.errors import ModelError
from navwatch.monitor.onboard.export import build_onboard_file, prune_model
from navwatch.monitor.onboard.summary import format_summary_lines, summarize_model
from navwatch.monitor.onboard.verify import compare_with_host
from navwatch.monitor.run.inertial import build_inertial_estimator
from navwatch.monitor.unit_models import SHIPPED_DIRECTORY
from tests.onboard_support import (
    build_gaussian_fields,
    create_board,
    export_model,
    open_native_link,
    replace_model_fields,
    run_program,
    start_qemu_board,
)
from tests.support import ROOT, find_program


@pytest.mark.parametrize(
    "arguments", ["coast", "drift --unit navigation", "screen --unit navigation", "gdop"]
)
def test_exported_model_passes_inspect_and_verify(navwatch, tmp_path, arguments):
    kind = arguments.split()[0]
    navwatch("export", *arguments.split(), "-o", "m.msgpack")
    assert (tmp_path / "m.msgpack").read_bytes() == export_model(kind)  # the same bytes in every process
    description = json.loads(navwatch("inspect", "m.msgpack", "--json").stdout)
    assert (description["kind"], description["host_state"]) == (kind, False)
    assert description["test_vectors"] > 0
    assert description["neurons" if kind == "gdop" else "support_vectors"] > 1
    assert f"checksum {description['checksum']}" in [
        " ".join(line.split()) for line in format_summary_lines(description)
    ]
    result = json.loads(navwatch("verify", "m.msgpack", "--json", "--samples", 10).stdout)
    assert 0 < result["max_relative_error"] < 1e-3
    assert min(result["instructions"], result["flash_bytes"], result["ram_bytes"]) > 500
    assert (result["countdown_instructions"] is None) == (kind in ("screen", "gdop"))


def test_trained_file_export_matches_unit_export_and_preserves_input(navwatch, tmp_path):
    trained = (SHIPPED_DIRECTORY / "drift-navigation.msgpack").read_bytes()
    (tmp_path / "trained").write_bytes(trained)
    navwatch("export", "drift", "--model", "trained", "-o", "m.msgpack")
    assert (tmp_path / "m.msgpack").read_bytes() == export_model("drift")
    navwatch("export", "drift", "--model", "trained", "-o", "trained", status=2)
    assert (tmp_path / "trained").read_bytes() == trained


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("export drift -o out", "--unit"),
        ("export gdop --model drift.msgpack -o out", "holds a drift model"),
        ("export gdop --max-bytes 100 -o out --c-dir c", "cannot be pruned"),
        ("export drift --unit navigation --max-bytes 100 -o out", "Even with one support vector"),
        ("inspect cut.msgpack", "cut.msgpack: The model file is damaged"),
        ("verify drift.msgpack --log cut.msgpack", "which a drift model does not give"),
        ("verify drift.msgpack --fault 1+1:freeze", "Give --log LOG too"),
        ("verify nothing.msgpack", "Cannot read nothing.msgpack"),
        ("verify drift.msgpack --board no-such-port", "The board at no-such-port cannot be used"),
    ],
)
def test_invalid_input_prints_error_and_writes_no_output(navwatch, tmp_path, command, message):
    (tmp_path / "drift.msgpack").write_bytes(export_model("drift"))
    (tmp_path / "cut.msgpack").write_bytes(export_model("drift")[:-9])
    result = navwatch(*command.split(), status=2)
    assert message in result.stderr
    assert not result.stdout
    assert sorted(os.listdir(tmp_path)) == ["cut.msgpack", "drift.msgpack"]


@pytest.mark.parametrize(
    ("section", "values"),
    [("pca", {"projection": [[1], 2]}), ("lssvm", {"bias": 1e20}), ("envelope", {"max_elapsed_s": 1e30})],
)
def test_invalid_field_with_valid_checksum_raises_model_error(section, values):
    with pytest.raises(ModelError):
        compare_with_host(
            Link(create_board()),
            replace_model_fields(export_model("drift"), section, **values),
            min_step_count=5,
            seed=1,
        )


def test_summary_escapes_terminal_control_characters():
    description = summarize_model(replace_model_fields(export_model("drift"), "unit", name="\x1b[2Jx"))
    assert "\\x1b[2Jx" in "".join(format_summary_lines(description))


def test_rejects_model_with_excessive_float32_error():
    with pytest.raises(ModelError, match="Single precision moves"):
        build_onboard_file("screen", build_gaussian_fields(weight=1e6, scale=1e8))


def test_pruning_meets_max_bytes_and_reports_accuracy_loss(navwatch, tmp_path):
    stdout = navwatch(
        "export", "drift", "--unit", "navigation", "--max-bytes", 2200, "-o", "m.msgpack"
    ).stdout
    model = (tmp_path / "m.msgpack").read_bytes()
    assert 2200 - 100 < len(model) <= 2200
    pruned_error, unpruned_error = map(
        float, re.search(r" p95_error_percent: (\S+), was (\S+)", stdout).groups()
    )
    assert unpruned_error < pruned_error < 5
    assert compare_with_host(Link(create_board()), model, min_step_count=5, seed=1).passed


def test_pruned_screening_model_reports_increased_rmse():
    unpruned = export_model("screen")
    pruned = summarize_model(prune_model(unpruned, len(unpruned) - 80))
    assert pruned["bytes"] <= len(unpruned) - 80
    assert pruned["accuracy"]["rmse_m"] > 100 * summarize_model(unpruned)["accuracy"]["rmse_m"]
    assert pruned["accuracy"]["spread_m"] == pytest.approx(
        summarize_model(unpruned)["accuracy"]["spread_m"], rel=1e-3
    )


@pytest.mark.parametrize("command", ["export gdop", "export firmware", "train drift --unit navigation"])
def test_output_does_not_overwrite_log(navwatch, tmp_path, command):
    (tmp_path / "trip.nmea").write_bytes(b"$GPRMC,the only copy")
    assert "--force" in navwatch(*command.split(), "-o", "trip.nmea", status=2).stderr
    assert (tmp_path / "trip.nmea").read_bytes() == b"$GPRMC,the only copy"


def test_export_applies_learned_scale_to_board_radius(navwatch, tmp_path):
    estimator = build_inertial_estimator("navigation", 100.0, live=False)
    learned = {"scores": {estimator.ins.key: np.full(30, 4.0)}}
    estimator.restore_state(modelfile.Fields(learned))
    (tmp_path / "state").write_bytes(modelfile.pack_model("state", {"inertial": learned}))
    navwatch("export", "drift", "--unit", "navigation", "--state", "state", "-o", "m.msgpack")
    radii_m = []
    for model in (export_model("drift"), (tmp_path / "m.msgpack").read_bytes()):
        link = open_native_link(model)
        link.start_run(np.float32([45, 0]).tobytes())
        radii_m.append(link.run_steps([np.float32([60, 0, 20]).tobytes()])[0][0])
    assert radii_m[1] / radii_m[0] == pytest.approx(estimator.scale, rel=1e-5)
    assert estimator.scale > 3
    assert "without --state" in navwatch("export", "gdop", "--state", "state", "-o", "g", status=2).stderr
    assert json.loads(navwatch("inspect", "state", "--json").stdout)["sections"] == ["inertial"]


def test_opens_format_1_gdop_file(navwatch):
    stored = ROOT / "tests" / "stored" / "0.1.0" / "gdop.msgpack"
    assert json.loads(navwatch("inspect", stored, "--json").stdout)["format"] == 1
    navwatch("export", "gdop", "--model", stored, "-o", "m.msgpack")
    assert "cannot run" in navwatch("verify", stored, "--samples", 1).stderr


def test_verify_fails_when_model_does_not_match_its_test_vectors(navwatch, tmp_path):
    bias = modelfile.unpack_model(export_model("drift"))[1]["lssvm"]["bias"]
    (tmp_path / "m.msgpack").write_bytes(
        replace_model_fields(export_model("drift"), "lssvm", bias=bias + 0.02)
    )
    stdout = navwatch("verify", "m.msgpack", "--samples", 1, status=1).stdout
    assert "MISMATCH" in stdout
    assert "FAILED on the board" in stdout


def test_verify_fails_when_board_outputs_differ_from_host():
    class SkewedLink(Link):
        def load_model(self, model):
            return super().load_model(
                replace_model_fields(model, "lssvm", scale=2 * fields["lssvm"]["scale"])
            )

    fields = modelfile.unpack_model(export_model("drift"))[1]
    model_without_tests = modelfile.pack_model(
        "drift", {name: fields[name] for name in fields if name != "tests"}
    )
    agreement = compare_with_host(SkewedLink(create_board()), model_without_tests, min_step_count=200, seed=1)
    assert agreement.test_vectors_passed
    assert not agreement.passed


def test_without_board_extra_export_succeeds_and_verify_prints_install_command(tmp_path):
    block_imports = "import sys; sys.modules.update(unicorn=None, elftools=None, ziglang=None)"
    command = [sys.executable, "-c", f"{block_imports}; from navwatch.monitor.cli.main import run; run()"]
    run_program(*command, "export", "gdop", "-o", "m.msgpack", "--c-dir", "c", cwd=tmp_path)
    result = subprocess.run([*command, "verify", "m.msgpack"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 2
    assert "pip install '.[board]'" in result.stderr


def test_firmware_under_qemu_matches_emulator_over_pty(navwatch, tmp_path):
    qemu = find_program("qemu-system-arm")
    navwatch("export", "firmware", "-o", "firmware.elf")
    with start_qemu_board(qemu, tmp_path / "firmware.elf") as pty:
        (tmp_path / "drift").write_bytes(export_model("drift"))
        assert json.loads(navwatch("verify", "drift", "--board", pty, "--samples", 1, "--json").stdout)[
            "passed"
        ]
        with closing(SerialPort(pty)) as port:
            for kind in ("coast", "drift", "screen", "gdop"):
                actual, expected = (
                    compare_with_host(Link(each), export_model(kind), min_step_count=10, seed=1)
                    for each in (port, create_board())
                )
                assert actual == expected
