"""The C runtime: on the emulated board, and built for this machine."""

import ctypes
import re
from pathlib import Path

import numpy as np
import pytest
import unicorn

from navwatch.config.unit import PRESETS
from navwatch.firmware_sim.build import (
    FIRMWARE_DIRECTORY,
    PORTABLE_SOURCES,
    RUNTIME_DIRECTORY,
    build_single_kind_image,
)
from navwatch.firmware_sim.emulator import Image
from navwatch.firmware_sim.errors import BoardError
from navwatch.firmware_sim.kinds.base import Trial, to_float32
from navwatch.firmware_sim.kinds.coast import OPTIONAL_CALLS, REASONS
from navwatch.firmware_sim.link import Link
from navwatch.firmware_sim.protocol import Status
from navwatch.models.modelfile import pack_model, unpack_model
from navwatch.monitor.onboard.export import build_onboard_file
from navwatch.monitor.onboard.references import create_reference
from navwatch.monitor.onboard.verify import compare_with_host, measure_combined_footprint, measure_costs
from navwatch.monitor.unit_models import get_cache_directory
from tests.onboard_support import (
    build_gaussian_fields,
    create_board,
    export_model,
    load_native_library,
    replace_model_fields,
    run_program,
)
from tests.support import ROOT, find_program

KINDS = ("coast", "drift", "gdop", "screen")
KIB = 1024


@pytest.fixture(scope="module")
def board():
    return create_board()


@pytest.fixture(scope="module")
def native():
    return load_native_library()


def to_float_pointer(values):
    return np.ascontiguousarray(values, np.float32).ctypes


def open_model(native, data, offset=0, function_name="nw_open"):
    """Return the status, and the `nw_model`, which holds a reference to its file buffer."""
    model = (ctypes.c_uint64 * 64)()
    model.file = np.frombuffer(bytes(offset) + data, np.uint8).copy()[offset:]
    return getattr(native, function_name)(model, model.file.ctypes, ctypes.c_size_t(len(data))), model


@pytest.mark.parametrize(
    ("kind", "unit"),
    [
        ("drift", "navigation"),
        ("drift", "gimballed"),
        ("drift", "consumer"),
        ("screen", "tactical"),
        ("gdop", ""),
        ("coast", ""),
    ],
)
def test_board_and_host_agree(board, kind, unit):
    agreement = compare_with_host(Link(board), export_model(kind, unit), min_step_count=300, seed=2)
    assert agreement.passed
    assert agreement.max_relative_error < (1e-4 if unit else 1e-3)
    assert agreement.outside_envelope < agreement.predictions / 2


@pytest.mark.parametrize("kind", ["drift", "screen"])
def test_format_1_files_reproduce_their_test_vectors(board, kind):
    """These files are never exported again: a change that breaks them needs a new format version."""
    model = (ROOT / "tests" / "stored" / "0.1.0" / f"{kind}.msgpack").read_bytes()
    assert compare_with_host(Link(board), model, min_step_count=100, seed=1).passed
    fields = unpack_model(model)[1]
    modified = {**fields, "lssvm": {**fields["lssvm"], "bias": fields["lssvm"]["bias"] + 10}}
    assert not Link(board).load_model(pack_model(kind, modified, version=1))


def test_coast_file_of_release_0_2_0_runs_with_default_thresholds(board):
    model = (ROOT / "tests" / "stored" / "0.2.0" / "coast.msgpack").read_bytes()
    assert compare_with_host(Link(board), model, min_step_count=100, seed=1).passed
    weights = unpack_model(model)[1]["lssvm"]["weights"]
    assert not Link(board).load_model(replace_model_fields(model, "lssvm", weights=1.02 * weights))


def test_only_step_at_envelope_boundary_is_near_threshold():
    reference = create_reference(*unpack_model(export_model("drift")))
    max_elapsed_s = reference.model.envelope.max_elapsed_s
    trials = [
        Trial(to_float32([45, 2]), to_float32([[0.5, 0, 9], [fraction * max_elapsed_s - 0.5, 0, 9]]))
        for fraction in (0.999, 1, 1.001)
    ]
    assert [reference.find_threshold_steps(trial)[-1] for trial in trials] == [False, True, False]


def test_screen_returns_north_and_east_errors(native):
    model = create_reference(*unpack_model(export_model("screen"))).model
    errors, (north, east) = model.budget.get_source_sigmas(), np.zeros((2, 1), np.float32)
    assert (
        native.nw_screen(
            open_model(native, export_model("screen"))[1], to_float_pointer(errors), north.ctypes, east.ctypes
        )
        == 0
    )
    assert [north[0], east[0]] == pytest.approx(model.predict_north_east_m(errors[None])[0], rel=1e-4)


@pytest.mark.parametrize(
    ("kind", "unit", "file_kib", "max_instruction_count"),
    [("gdop", "", 16, 250_000), *[("drift", unit, 4, 6_000) for unit in PRESETS]],
)
def test_each_kind_fits_its_budget(board, kind, unit, file_kib, max_instruction_count):
    costs = measure_costs(board, export_model(kind, unit), get_cache_directory())
    assert len(export_model(kind, unit)) <= file_kib * KIB
    assert 1000 < costs.instructions <= max_instruction_count
    if kind != "gdop":
        assert 1000 < costs.countdown_instructions <= 40_000
        assert costs.flash_bytes <= 10 * KIB
        assert costs.ram_bytes <= 2 * KIB


def test_coast_fits_its_budget(board):
    costs = measure_costs(board, export_model("coast"), get_cache_directory())
    assert len(export_model("coast")) <= 6 * KIB
    assert 10_000 < costs.instructions <= 15_000 and 40_000 < costs.full_instructions <= 60_000
    assert costs.ram_bytes <= 3 * KIB and costs.full_ram_bytes <= 6 * KIB
    assert costs.constant_model_flash_bytes <= 16 * KIB
    # These three miss their targets of 16, 28 and 28 KiB. The limits catch growth.
    assert costs.flash_bytes <= 19_500 and costs.full_flash_bytes <= 32_900
    assert costs.full_constant_model_flash_bytes <= 29_850


@pytest.mark.parametrize("kind", KINDS)
def test_single_kind_image_links_all_its_functions_and_no_other_kind(kind):
    linked = Image(build_single_kind_image(get_cache_directory(), kind)).symbols
    calls = set(
        re.findall(r"^\w[\w ]* \*?(nw_\w+)\(", (RUNTIME_DIRECTORY / f"nw_{kind}.h").read_text(), re.MULTILINE)
    )
    assert calls - set(linked) == (set(OPTIONAL_CALLS) if kind == "coast" else set())
    assert [other_kind for other_kind in KINDS if f"nw_open_{other_kind}" in linked] == [kind]


def test_all_kinds_together_fit_their_budget(board):
    costs = measure_combined_footprint(board, [export_model(kind) for kind in KINDS])
    assert costs.flash_bytes <= 50 * KIB
    assert costs.ram_bytes <= 12 * KIB


def test_gaussian_model_of_published_size_fits_its_budget(board):
    model = build_onboard_file("screen", build_gaussian_fields())
    assert len(model) <= 54_000
    assert compare_with_host(Link(board), model, min_step_count=5, seed=1).passed
    assert 480 * 26 * 2 < measure_costs(board, model, get_cache_directory()).instructions <= 100_000


def test_block_hook_count_matches_instruction_hook_count():
    board, executed = create_board(), []
    link = Link(board)
    link.load_model(export_model("drift"))
    link.start_run(to_float32([45, 2]).tobytes())
    runtime = board.image.sections[".runtime"]
    board._cpu.hook_add(
        unicorn.UC_HOOK_CODE, lambda *call: executed.append(call[1]), None, runtime[0], runtime[-1]
    )
    with board.count_instructions(runtime) as counter:
        link.run_steps([to_float32([1, 30, 200]).tobytes()])
    # The instruction hook leaves out those whose IT condition fails, which still take a cycle.
    assert len(executed) <= counter.instruction_count <= 1.02 * len(executed)


def test_loader_returns_specific_status_for_each_error(native):
    model = export_model("drift")
    assert open_model(native, model)[0] == Status.OK
    assert open_model(native, model, function_name="nw_open_coast")[0] == Status.WRONG_KIND
    assert open_model(native, pack_model("drift", unpack_model(model)[1], version=3))[0] == Status.UNSUPPORTED
    assert open_model(native, pack_model("state", {}))[0] == Status.UNSUPPORTED
    assert open_model(native, model, offset=2)[0] == Status.MISALIGNED
    assert open_model(native, model + b"\xff")[0] == Status.DAMAGED
    assert (
        open_model(native, replace_model_fields(model, "lssvm", weights=np.ones(3)))[0] == Status.UNSUPPORTED
    )
    assert open_model(native, replace_model_fields(model, "lssvm", kernel="sigmoid"))[0] == Status.UNSUPPORTED
    assert (
        open_model(native, replace_model_fields(model, "lssvm", unknown_field=[1, {"a": -2.0}, None]))[0]
        == Status.OK
    )


def test_board_rejects_truncated_model(board):
    with pytest.raises(BoardError, match="DAMAGED"):
        Link(board).load_model(export_model("drift")[:-1])


def test_fuzzer_triggers_no_sanitiser_error(tmp_path):
    files = [tmp_path / kind for kind in KINDS]
    for file in files:
        file.write_bytes(export_model(file.name))
    sources = *PORTABLE_SOURCES, Path(__file__).with_name("fuzz.c")
    sanitizer_flags = "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"
    run_program(
        find_program("gcc"),
        "-Og",
        *sanitizer_flags,
        "-I",
        RUNTIME_DIRECTORY,
        "-I",
        FIRMWARE_DIRECTORY,
        *sources,
        "-o",
        tmp_path / "fuzz",
        "-lm",
    )
    rejected_count, opened_count, output_count, reply_bytes, restored_count, reason_bits = map(
        int, run_program(tmp_path / "fuzz", 1500, *files).split()
    )
    assert rejected_count == 2 * sum(file.stat().st_size for file in files)
    assert min(opened_count, output_count, reply_bytes) > 1000  # mutated inputs pass validation
    assert restored_count > 10 and reason_bits == 2 ** len(REASONS) - 1
