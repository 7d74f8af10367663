"""Detects one key press on the terminal, without waiting for Enter."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
lazy import termios
lazy import tty


@contextmanager
def listen_for_key(key: str, callback: Callable[[], None]) -> Iterator[bool]:
    """Call `callback` from a background thread at each press of `key`. Yields whether stdin is usable."""
    if sys.platform == "win32" or not _is_foreground_process():
        yield False
        return

    def read_keys() -> None:
        with suppress(OSError):
            while input_bytes := os.read(0, 64):
                if (
                    input_bytes.lower() == key.encode()
                ):  # exact match: the up arrow's escape sequence ends in A
                    callback()

    saved_attributes = termios.tcgetattr(0)
    tty.setcbreak(0)
    threading.Thread(target=read_keys, daemon=True).start()
    try:
        yield True
    finally:
        with suppress(termios.error):  # the terminal has hung up
            termios.tcsetattr(0, termios.TCSANOW, saved_attributes)


def _is_foreground_process() -> bool:
    """A background job would be stopped by SIGTTIN or SIGTTOU if it accessed the terminal."""
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False
