"""Notices and progress bars on standard error."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

lazy from rich.console import Console
lazy from rich.markup import escape
lazy from rich.progress import Progress

from ..links.spool import OutputHealth, Spool, Writer


def escape_unprintable(text: str) -> str:
    """Escape the control characters in untrusted `text`, so that a terminal does not interpret them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class _StderrWriter:
    def write(self, data: bytes) -> None:
        if sys.stderr is sys.__stderr__:
            # Bypass Python's buffer: a blocked thread would still hold its lock at interpreter exit.
            with suppress(OSError):
                os.write(2, data)
        else:  # redirected by a progress bar or the terminal view, which prints the text above itself
            sys.stderr.write(data.decode(errors="replace"))

    def close(self) -> None:
        pass


_notice_writers: list[Writer] = [_StderrWriter()]


def print_notice(message: str) -> None:
    write_to_stderr(f"navwatch: {escape_unprintable(message)}\n".encode())


def write_to_stderr(data: bytes) -> None:
    """Does not block inside `write_notices_in_background`."""
    if sys.stderr:
        _notice_writers[-1].write(data)


@contextmanager
def write_notices_in_background() -> Iterator[None]:
    """Queue notices to a thread, so that a blocked reader of stderr cannot stall a live feed."""
    health = OutputHealth()
    with closing(Spool("standard error", _StderrWriter(), health)) as spool:
        _notice_writers.append(spool)
        try:
            yield
        finally:
            _notice_writers.pop()
            health.set_shutdown_deadline()


class NoticeHandler(logging.Handler):
    """Prints the package's log records. Only the CLI installs it, so the Python API prints nothing."""

    def emit(self, record: logging.LogRecord) -> None:
        print_notice(record.getMessage())


@contextmanager
def show_progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yields a callback for the fraction completed. Shows nothing unless standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda _fraction: None
        return
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(escape(escape_unprintable(label)), total=1.0)
        yield lambda fraction: bar.update(task, completed=fraction)
