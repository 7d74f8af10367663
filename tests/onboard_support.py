"""Models and boards for the tests of the onboard side."""

import ctypes
import hashlib
import subprocess
import tempfile
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np

from navwatch.firmware_sim.build import FIRMWARE_DIRECTORY, PORTABLE_SOURCES, RUNTIME_DIRECTORY
from navwatch.firmware_sim.link import Link
from navwatch.firmware_sim.ports import create_emulated_board
from navwatch.models import modelfile
from navwatch.monitor.onboard.export import build_onboard_file, load_shipped_fields, select_board_fields
from navwatch.monitor.unit_models import (
    get_cache_directory,
    load_or_train_drift_model,
    load_or_train_screen_model,
)

WARNING_FLAGS = ("-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow", "-Wconversion", "-Wdouble-promotion")


@cache
def export_model(kind, unit="navigation"):
    if kind in ("coast", "gdop"):
        return build_onboard_file(kind, select_board_fields(kind, load_shipped_fields(kind)))
    return build_onboard_file(
        kind,
        {"drift": load_or_train_drift_model, "screen": load_or_train_screen_model}[kind](unit).to_fields(),
    )


def replace_model_fields(model, section, **values):
    """Return `model` with `values` replaced in `section`, and a valid checksum."""
    kind, fields = modelfile.unpack_model(model)
    return modelfile.pack_model(kind, {**fields, section: {**fields[section], **values}})


def build_gaussian_fields(weight=1.0, scale=52.0):
    """Return a screening model of the published size, with an identity PCA."""
    rng = np.random.default_rng(0)
    vectors, weights = rng.normal(size=(480, 26)), weight * rng.normal(size=480)
    lssvm = {"kernel": "gaussian", "scale": scale, "vectors": vectors, "weights": weights - weights.mean()}
    identity_pca = {"mean": np.zeros(26), "projection": np.ones(26)}
    return {"pca": identity_pca, "lssvm": lssvm | {"bias": 1.0}, "accuracy": {}}


def create_board():
    return create_emulated_board(get_cache_directory())


def run_program(*command, cwd=None):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=cwd, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout


_NATIVE_UART = """
#include "firmware.h"
static uint8_t *sent;
void board_send(uint8_t byte) { *sent++ = byte; }
long exchange(const uint8_t *request, long size, uint8_t *reply)
{
    for (sent = reply; size--;) firmware_receive(*request++);
    return sent - reply;
}
"""


@cache
def load_native_library():
    """The runtime and the firmware, built for this machine. Its public calls can be made through ctypes."""
    sources = (
        *PORTABLE_SOURCES,
        *sorted(RUNTIME_DIRECTORY.glob("*.h")),
        *sorted(FIRMWARE_DIRECTORY.glob("*.h")),
    )
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sources)) + _NATIVE_UART.encode()).hexdigest()
    library = get_cache_directory() / f"native-{digest[:16]}.so"  # shared by the test workers
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent) as directory:
            uart, output = Path(directory, "uart.c"), Path(directory, library.name)
            uart.write_text(_NATIVE_UART)
            flags = "-O1", "-shared", "-fPIC", "-I", RUNTIME_DIRECTORY, "-I", FIRMWARE_DIRECTORY
            run_program("cc", *flags, *PORTABLE_SOURCES, uart, "-o", output, "-lm")
            output.replace(library)
    return ctypes.CDLL(str(library))


class NativeBoard:
    """A port to the firmware built for this machine. It is fast, but all instances share its globals."""

    def __init__(self):
        self._reply, self._size = ctypes.create_string_buffer(8192), 0

    def write(self, data):
        self._size = load_native_library().exchange(data, ctypes.c_long(len(data)), self._reply)

    def read(self, timeout_s):
        size, self._size = self._size, 0
        return ctypes.string_at(self._reply, size)

    def close(self):
        pass


def open_native_link(model):
    link = Link(NativeBoard())
    assert link.load_model(model), "the model fails its own test vectors"
    return link


class FaultyBoard:
    """A port to an emulated board that injects `fault`: "hang" until it is cleared, the others once."""

    def __init__(self):
        self.board = create_board()
        self.fault = None
        self.bytes_written = 0

    def write(self, data):
        self.bytes_written += len(data)
        if self.fault == "reset":
            self.board.reset()
        if self.fault == "corrupt request":
            data = data[:-3] + data[-2:]
        if self.fault != "hang":
            self.board.write(data)

    def read(self, timeout_s):
        data = self.board.read(timeout_s)
        if self.fault == "hang":
            time.sleep(timeout_s)
        if self.fault == "corrupt reply":
            data = data[:-3] + data[-2:]
        if self.fault != "hang":
            self.fault = None
        return data

    def close(self):
        pass


@contextmanager
def start_qemu_board(qemu, image: Path):
    """Yields the pty of QEMU's UART."""
    machine = ["-M", "mps2-an386", "-display", "none", "-monitor", "none", "-nic", "none", "-serial", "pty"]
    command = [qemu, *machine, "-kernel", str(image)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            announcement = next(line for line in process.stdout if "redirected to" in line)
            yield announcement.split("redirected to ")[1].split()[0]
        finally:
            process.kill()
