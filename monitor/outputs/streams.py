"""The files, links and standard output that `watch` writes to."""

import logging
import os
import select
import stat
from contextlib import suppress
from pathlib import Path

from navwatch.config.errors import InputError

from ..links.address import parse_address
from ..links.spool import (
    NOT_READ_REASON,
    STANDARD_OUTPUT,
    FileWriter,
    OutputHealth,
    Spool,
    Writer,
    translate_open_errors,
)
from ..links.stale_data import STANDARD_OUTPUT_PATH, FlushingPipeWriter, is_pipe
lazy from ..links.targets import Target, open_target


class OutputStream:
    """A new file, or standard output for "-". With `health` (a live feed), `write` never blocks."""

    def __init__(self, name: str = "-", health: OutputHealth | None = None) -> None:
        if name != "-" and Path(name).is_file() and Path(name).stat().st_size:
            raise InputError(f"{name} already exists, and is left as it is. Give a new name, or remove it.")
        self._writer = (
            FileWriter(STANDARD_OUTPUT, 1) if name == "-" else FileWriter(name, is_live=bool(health))
        )
        with translate_open_errors(name, live=health is not None):
            if not Path(name).is_fifo():  # opening a FIFO would block until it has a reader
                self._writer.write(b"")
        self._spool = self._pipe = None
        if health:
            if name == "-" and is_pipe(name):
                with suppress(OSError):  # the pipe has no reader, or belongs to another user
                    self._pipe = os.open(STANDARD_OUTPUT_PATH, os.O_WRONLY | os.O_NONBLOCK)
            is_regular_file = stat.S_ISREG(os.fstat(1).st_mode) if name == "-" else not Path(name).is_fifo()
            self._spool = Spool(
                STANDARD_OUTPUT if name == "-" else name,
                self._writer,
                health,
                drop_stale=not is_regular_file,
                try_write=self._try_write,
            )

    def write(self, data: bytes, keep: bool = False) -> None:
        if self._spool:
            self._spool.write(data, keep)
        else:
            self._writer.write(data)

    def close(self) -> None:
        (self._spool or self._writer).close()
        if self._pipe is not None:
            os.close(self._pipe)

    def _try_write(self, data: bytes) -> bool:
        """Saves the wait for the spool's thread. A pipe takes up to `PIPE_BUF` bytes whole or not at all."""
        if self._pipe is not None and len(data) <= select.PIPE_BUF:
            with suppress(OSError):
                os.write(self._pipe, data)
                os.sched_yield()  # a reader on this core would otherwise wait for the other outputs
                return True
        return False


class NavigationOutput:
    """Any TARGET, for data that must be current. What a paused reader leaves unread is discarded."""

    def __init__(self, target: str, baud: int | None, health: OutputHealth | None, protocol: str) -> None:
        self._health = health
        self._link: Target | None = None
        self._writer: Writer
        if health and is_pipe(target):
            self._writer = FlushingPipeWriter(target, health)
        elif parse_address(target).kind in ("file", "stdio"):
            self._writer = OutputStream(target, health)
        else:
            self._writer = self._link = open_target(target, baud, flush_stale=True)
            logging.getLogger(__name__).warning(f"{protocol} goes out on {self._link.name}")
        self.baud = self._link.baud if self._link else None
        """Set for a serial port."""

    def write(self, data: bytes) -> None:
        self._writer.write(data)
        if (link := self._link) and link.flusher and self._health:
            if link.flusher.stalled:
                self._health.report_lost(link.name, NOT_READ_REASON)
            else:
                self._health.report_working(link.name)

    def close(self) -> None:
        self._writer.close()
