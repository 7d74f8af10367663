"""Writing of scheduled bursts to a target, each at its `due_s`."""

import logging
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

from ..injection.burst import Burst, batch_bursts
from ..links.targets import BITS_PER_BYTE, Target, open_target

_BAUD_RATES: Final = (4800, 9600, 19_200, 38_400, 57_600, 115_200, 230_400, 460_800, 921_600)
_BAUD_MARGIN: Final = 1.1
_LOOK_AHEAD_S: Final = 30.0
_LOOK_AHEAD_BYTES: Final = 1 << 17
_POLL_INTERVAL_S: Final = 0.02
_READER_SETTLE_DURATION_S: Final = 0.3  # programs flush a port's input just after opening it
_MAX_UNREPORTED_PAUSE_S: Final = 120.0
_MAX_SLEEP_S: Final = 3600.0
_THREAD_YIELD_DURATION_S: Final = 0.0005

_LOG = logging.getLogger(__name__)


def estimate_byte_rate(bursts: Iterable[Burst]) -> tuple[float, Iterator[Burst]]:
    """Return the initial rate in bytes per second, and all bursts. Invalid input raises before any output."""
    remaining, head, size_bytes = iter(bursts), [], 0
    for burst in remaining:
        head.append(burst)
        if burst.due_s >= _LOOK_AHEAD_S or size_bytes >= _LOOK_AHEAD_BYTES:
            break
        size_bytes += len(burst.data)
    span_s = head[-1].due_s if head else 0.0
    return sum(len(burst.data) for burst in head if burst.due_s < span_s) / (span_s or 1), chain(
        head, remaining
    )


def check_baud_capacity(bytes_per_s: float, baud: int) -> str | None:
    required_baud = bytes_per_s * BITS_PER_BYTE
    if required_baud <= baud:
        return None
    sufficient_baud = next((rate for rate in _BAUD_RATES if rate >= _BAUD_MARGIN * required_baud), None)
    remedy = f"Use --baud {sufficient_baud}, or lower" if sufficient_baud else "Lower"
    return f"{baud} baud cannot carry this feed, which needs {required_baud:.0f}. {remedy} the --speed."


def wait_for_reader(target: Target, timeout_s: float = float("inf")) -> bool:
    """Return whether a reader connected within `timeout_s`."""
    if target.has_reader():
        return True
    deadline_s = time.monotonic() + timeout_s
    while not target.has_reader():
        if time.monotonic() > deadline_s:
            return False
        time.sleep(_POLL_INTERVAL_S)
    time.sleep(_READER_SETTLE_DURATION_S)
    return True


def pace_bursts(bursts: Iterable[Burst], speed: float) -> Iterator[Burst]:
    """Yield each burst at `due_s / speed`. Deadlines are absolute, so delays do not accumulate."""
    start_s = time.monotonic()
    for burst in bursts:
        due_s = start_s + burst.due_s / speed
        is_ahead_of_schedule = (wait_s := due_s - time.monotonic()) > _THREAD_YIELD_DURATION_S
        if wait_s > _MAX_UNREPORTED_PAUSE_S:
            _LOG.warning(f"Nothing is due for the next {wait_s:.0f} s.")
        while (wait_s := due_s - time.monotonic()) > 0:
            time.sleep(min(wait_s, _MAX_SLEEP_S))
        yield burst
        if is_ahead_of_schedule:  # let the link's thread send before the next burst is decoded
            time.sleep(_THREAD_YIELD_DURATION_S)


def write_unpaced(bursts: Iterable[Burst], target_name: str) -> None:
    """Write without pacing. If the input proves corrupt partway, an existing file is left unchanged."""
    path = Path(target_name).resolve()
    is_stream = (
        target_name == "-" or target_name.startswith("/dev/") or (path.exists() and not path.is_file())
    )
    if is_stream or not os.access(path.parent, os.W_OK):
        _write_bursts(bursts, target_name)
        return
    with TemporaryDirectory(dir=path.parent, prefix=".navwatch-") as directory:
        temporary_path = Path(directory, Path(target_name).name)
        _write_bursts(bursts, str(temporary_path))
        temporary_path.replace(path)


def _write_bursts(bursts: Iterable[Burst], target_name: str) -> None:
    with closing(open_target(target_name)) as target, suppress(KeyboardInterrupt):  # keep partial output
        for data in batch_bursts((burst.due_s, burst.data) for burst in bursts):
            target.write(data)
