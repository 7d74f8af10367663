"""A Gaussian kernel model of the published size, as a navwatch model and as m2cgen's C, on the emulator.

Both are made from one scikit-learn regressor, built by one compiler with the same target flags, and
checked against scikit-learn's own predictions. Needs the `bench` extra.
"""

import sys
import tempfile
from pathlib import Path

import m2cgen
import numpy as np
from sklearn.svm import SVR

from navwatch.firmware_sim import build
from navwatch.firmware_sim.emulator import EmulatedBoard, Image
from navwatch.firmware_sim.link import Link
from navwatch.monitor.onboard.export import build_onboard_file

VECTOR_COUNT, WIDTH, PROBE_COUNT = 480, 26, 5
SCALE = 52.0

# m2cgen's code includes math.h, which this bare target lacks. The compiler turns its pow(x, 2) into a
# product, and supplies exp. The harness takes 26 doubles from the UART and sends one back.
MATH_H = "double exp(double);\n#define pow __builtin_pow\n"
HARNESS = f"""
#include "firmware.h"
double score(double *input);
static union {{ double numbers[{WIDTH}]; uint8_t bytes[8 * {WIDTH}]; }} io;
static unsigned received;
void firmware_receive(uint8_t byte) {{
    io.bytes[received++] = byte;
    if (received < sizeof io) return;
    received = 0;
    io.numbers[0] = score(io.numbers);
    for (int i = 0; i < 8; i++) board_send(io.bytes[i]);
}}
"""


def measure_navwatch(regressor, probes, directory):
    lssvm = {
        "kernel": "gaussian",
        "scale": SCALE,
        "vectors": regressor.support_vectors_,
        "weights": regressor.dual_coef_[0],
        "bias": regressor.intercept_[0],
    }
    identity_pca = {"mean": np.zeros(WIDTH), "projection": np.ones(WIDTH)}
    model = build_onboard_file("screen", {"pca": identity_pca, "lssvm": lssvm, "accuracy": {}})
    board = EmulatedBoard(Image(build.build_firmware_image(directory)))
    link = Link(board)
    link.load_model(model)
    link.start_run(b"")
    with board.count_runtime_instructions() as counter:
        predictions = [
            outputs[0] for outputs in link.run_steps([probe.astype("<f4").tobytes() for probe in probes])
        ]
    return (
        len(model),
        Image(build.build_single_kind_image(directory, "screen")).flash_bytes,
        counter.instruction_count / len(probes),
        predictions,
    )


def measure_m2cgen(regressor, probes, directory):
    sys.setrecursionlimit(100_000)
    (directory / "score.c").write_text(m2cgen.export_to_c(regressor))
    (directory / "harness.c").write_text(HARNESS)
    (directory / "math.h").write_text(MATH_H)
    linker_script = build.LINKER_SCRIPT.read_text().replace("LENGTH = 64K", "LENGTH = 4M")
    sources = [directory / "score.c", directory / "harness.c", build.FIRMWARE_DIRECTORY / "board.c"]
    flags = ["-I", directory, "-fbuiltin"]
    board = EmulatedBoard(Image(build.compile_image(sources, linker_script, flags)))
    harness_bytes = sum(
        len(board.image.symbols[name]) for name in ("firmware_receive", "board_reset", "vectors")
    )
    predictions = []
    with board.count_instructions(
        board.image.sections[".text"], board.image.symbols["board_reset"]
    ) as counter:
        for probe in probes:
            board.write(probe.astype("<f8").tobytes())
            predictions.append(np.frombuffer(board.read(0), "<f8")[0])
    return board.image.flash_bytes - harness_bytes, 0, counter.instruction_count / len(probes), predictions


def main():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(VECTOR_COUNT, WIDTH))
    regressor = SVR(gamma=1 / SCALE, C=10, epsilon=0).fit(inputs, 10 + np.sin(inputs).sum(axis=1))
    assert regressor.support_vectors_.shape == (VECTOR_COUNT, WIDTH)
    probes = rng.normal(size=(PROBE_COUNT, WIDTH))
    print(f"{'':10}{'model B':>10}{'runtime B':>11}{'instructions':>14}{'error':>10}")
    costs = {}
    with tempfile.TemporaryDirectory() as directory:
        for name, measure in (("navwatch", measure_navwatch), ("m2cgen", measure_m2cgen)):
            model_bytes, runtime_bytes, instructions, predictions = measure(
                regressor, probes, Path(directory)
            )
            error = np.abs(predictions / regressor.predict(probes) - 1).max()
            print(
                f"{name:10}{model_bytes:10,}{runtime_bytes:11,}{instructions:14,.0f}{error:10.1e}", flush=True
            )
            costs[name] = np.array([model_bytes, model_bytes + runtime_bytes, instructions])
    size, flash, instructions = costs["m2cgen"] / costs["navwatch"]
    print(f"m2cgen takes {size:.1f}× the model's bytes, {flash:.1f}× the flash including the runtime,")
    print(f"and {instructions:.1f}× the instructions.")


if __name__ == "__main__":
    main()
