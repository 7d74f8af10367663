"""The runtime in the builds that firmware teams use."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from navwatch import __version__
from navwatch.firmware_sim.build import LIBRARY_DIRECTORY, RUNTIME_SOURCES
from navwatch.firmware_sim.kinds.base import Trial, to_float32
from navwatch.models.modelfile import unpack_model
from navwatch.monitor.onboard.c_files import generate_c_sources
from navwatch.monitor.onboard.references import create_reference
from tests.onboard_support import WARNING_FLAGS, export_model, run_program
from tests.support import ROOT, find_program

EXAMPLE_KINDS = ("coast", "drift", "gdop")


def compile_and_check_symbols(compiler, sources, directory):
    """Assert that there is no warning, and no use of the heap, I/O, doubles or global state."""
    name, *flags = compiler.split()
    run_program(
        find_program(name),
        *flags,
        *WARNING_FLAGS,
        "-fno-stack-protector",
        "-fno-pic",
        "-c",
        *sources,
        cwd=directory,
    )
    listing = run_program(find_program("nm"), *sorted(directory.glob("*.o")))
    symbols = [line.split()[-2:] for line in listing.splitlines() if len(line.split()) > 1]
    undefined = {name for kind, name in symbols if kind == "U" and "nw_" not in name}
    compiler_helpers = {name for name in undefined if name.startswith("__")}
    assert undefined - compiler_helpers <= {"sqrtf", "memcpy", "memset", "memmove"}
    assert not [name for name in compiler_helpers if "df" in name or name.startswith("__aeabi_d")]
    assert not [name for kind, name in symbols if kind in "bBdDCsS"]
    assert ["T", "nw_open"] in symbols


@pytest.mark.parametrize(
    "compiler",
    [
        "g++ -x c++ -std=c++11",
        "clang -std=c99 -Os -ffreestanding --target=thumbv6m-none-eabi -mcpu=cortex-m0",
        "clang -std=c99 -Os -DNW_RECEIVER_ONLY -ffreestanding --target=riscv32-none-elf -march=rv32imac",
    ],
)
def test_runtime_compiles_without_warnings_heap_io_doubles_or_global_state(compiler, tmp_path):
    compile_and_check_symbols(compiler, RUNTIME_SOURCES, tmp_path)


def test_cmake_examples_build_run_and_link_only_their_own_kind(navwatch, tmp_path):
    cmake = find_program("cmake")
    navwatch("export", "runtime", "-o", "library")
    for kind in EXAMPLE_KINDS:
        header = f"navwatch_{kind}_model.h"
        (tmp_path / header).write_bytes(generate_c_sources(export_model(kind))[header])
    options = (
        f"-DMODELS={tmp_path}",
        "-DCMAKE_RULE_MESSAGES=OFF",
        f"-DCMAKE_C_FLAGS={' '.join(WARNING_FLAGS)}",
    )
    run_program(cmake, "-S", "library/examples/cmake", "-B", "build", *options, cwd=tmp_path)
    run_program(cmake, "--build", "build", cwd=tmp_path)
    outputs = {kind: run_program(tmp_path / "build" / kind) for kind in EXAMPLE_KINDS}
    for kind in EXAMPLE_KINDS:
        symbols = run_program(find_program("nm"), tmp_path / "build" / kind)
        assert [other_kind for other_kind in EXAMPLE_KINDS if f"nw_open_{other_kind}" in symbols] == [kind]
        assert outputs[kind] and "nan" not in outputs[kind]

    navwatch("simulate", "--fault", "150+20:jump=5000", "-o", "log")
    replay = run_program(tmp_path / "build" / "coast", tmp_path / "log")
    assert re.search(r"^150 s: refusing.*; jump\n170 s: tracking", replay, re.MULTILINE)

    sentences = [line for line in (tmp_path / "log").read_text().splitlines(True) if "RMC" in line][:140]
    sentences[100], sentences[101] = sentences[101], sentences[100]
    (tmp_path / "reordered").write_text("".join(sentences))
    assert set(
        re.findall(r"s: (\w+)", run_program(tmp_path / "build" / "coast", tmp_path / "reordered"))
    ) == {"tracking"}

    for compiler in "gcc -std=c99", "g++ -x c++ -std=c++11":
        name, *flags = compiler.split()
        source, library = Path(__file__).with_name("constant_model.c"), "build/navwatch/libnavwatch.a"
        flags += [*WARNING_FLAGS, "-I", ".", "-I", "library/src", source, "-x", "none", library, "-lm"]
        run_program(find_program(name), *flags, cwd=tmp_path)
        run_program(tmp_path / "a.out")

    steps = [(1, np.clip(1.5 * (second - 240), 0, 90), 235) for second in range(1, 601)]
    reference = create_reference(*unpack_model(export_model("drift")))
    radius_m, seconds = reference.compute_outputs(Trial(to_float32([45, 5]), to_float32(steps), 500), 600)[-1]
    assert outputs["drift"].splitlines()[-1] == f"600 s: within {radius_m:.1f} m, {seconds:.0f} s to 500 m"


def test_c_dir_output_builds_and_links_with_cpp(navwatch, tmp_path):
    navwatch("export", "drift", "--unit", "navigation", "-o", "m.msgpack", "--c-dir", "c", "--example")
    directory = tmp_path / "c"
    example = (directory / "navwatch_example.c").rename(directory / "example.cpp")
    compile_and_check_symbols("gcc -std=c99 -O2", sorted(directory.glob("*.c")), directory)
    objects = sorted(directory.glob("*.o"))
    run_program(find_program("g++"), *WARNING_FLAGS, "-no-pie", example, *objects, "-lm", cwd=directory)
    assert "600 s: within" in run_program(directory / "a.out")


def test_export_runtime_rejects_directory_with_other_files(navwatch, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("project(mine)")
    assert "holds other files" in navwatch("export", "runtime", "-o", ".", status=2).stderr
    assert (tmp_path / "CMakeLists.txt").read_text() == "project(mine)"


def test_manifests_match_package_version_and_reference_existing_files():
    arduino = dict(
        line.split("=", 1) for line in (LIBRARY_DIRECTORY / "library.properties").read_text().splitlines()
    )
    platformio = json.loads((LIBRARY_DIRECTORY / "library.json").read_text())
    assert arduino["version"] == platformio["version"] == __version__
    assert (LIBRARY_DIRECTORY / platformio["build"]["includeDir"] / arduino["includes"]).is_file()
    for root in (ROOT, LIBRARY_DIRECTORY):
        lines = (root / "zephyr" / "module.yml").read_text().splitlines()
        module = dict(line.strip().split(": ") for line in lines if ": " in line)
        assert (root / module["cmake"] / "CMakeLists.txt").is_file() and (root / module["kconfig"]).is_file()
