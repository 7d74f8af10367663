"""Periodic saving of `--state`, without blocking a live feed."""

import logging
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Final

from navwatch.config.errors import InputError
from navwatch.models.errors import ModelError
from navwatch.models.modelfile import Fields

from ..engine.monitor import Monitor
from ..links.locks import hold_lock_file
from ..links.recording import LogFile
from ..links.spool import SHUTDOWN_TIMEOUT_S, OutputHealth, translate_open_errors
from ..store.files import write_atomically
from ..store.state import NewerStateError, load_state, quarantine_state, serialize_state
from .pipeline import read_epochs

SAVE_INTERVAL_S = 300.0
RETRY_INTERVAL_S = 5.0
_FINAL_SAVE_TIMEOUT_S: Final = 20.0
_LOG: Final = logging.getLogger(__name__)


@contextmanager
def lock_state(name: str, is_live: bool) -> Iterator[None]:
    """Refuse a state that another run uses. Each save replaces the file, so the lock is on a sibling."""
    path = Path(name).resolve()
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"Cannot write {name}. Give --state a file in a writable directory.")
    with ExitStack() as stack:
        with translate_open_errors(name, is_live):
            if not stack.enter_context(hold_lock_file(path.parent / f".{path.name}.lock")):
                raise InputError(f"Another navwatch is using --state {name}. Give each monitor its own file.")
        yield


class StateSaver:
    """Restores a monitor from the file and saves it there. `health` is given for a live feed."""

    def __init__(self, name: str, create_monitor: Callable[[], Monitor], health: OutputHealth | None) -> None:
        self._name, self._path, self._health = name, Path(name), health
        self.monitor = create_monitor()
        self._loaded_state = Fields({})
        self._is_writable = True
        self._save_thread: threading.Thread | None = None
        self._next_save_s, self._saved_revision = 0.0, 0
        try:
            loaded_state = load_state(self._path)
            self.monitor.restore_state(loaded_state)
            self._loaded_state = loaded_state
        except NewerStateError:
            self._is_writable = False
            _LOG.warning(
                f"A later navwatch wrote {name}, so it is left as it is, and this run keeps nothing. "
                "Upgrade navwatch, or give --state another file."
            )
        except ModelError as error:
            if _is_log(self._path):
                raise InputError(f"{name} is a log, not a state. Give --state a file of its own.") from None
            self._is_writable = quarantine_state(self._path, error)
            self.monitor = create_monitor()  # sections before the corrupt one may have been restored
        self.save_if_due()

    def save_if_due(self) -> None:
        """Save every `SAVE_INTERVAL_S`, and at once when a hypothesis or an alarm has changed."""
        is_due = time.monotonic() >= self._next_save_s or self.monitor.state_revision != self._saved_revision
        if is_due and not (self._save_thread and self._save_thread.is_alive()):
            self._save_state()

    def close(self) -> None:
        if self._health and self._save_thread:
            self._health.join_thread(self._save_thread)
            if self._save_thread.is_alive():
                _LOG.warning(
                    f"Cannot save --state {self._name}: "
                    f"the previous write was still blocked after {SHUTDOWN_TIMEOUT_S} s."
                )
                return
        self._save_state()
        if self._save_thread:
            self._save_thread.join(_FINAL_SAVE_TIMEOUT_S)

    def _save_state(self) -> None:
        self._next_save_s = time.monotonic() + SAVE_INTERVAL_S
        self._saved_revision = self.monitor.state_revision
        if not self._is_writable:
            return
        data = serialize_state(self.monitor.export_state(), self._loaded_state)
        if self._health:
            self._save_thread = threading.Thread(
                target=self._write_in_background, args=(data, self._health), daemon=True
            )
            self._save_thread.start()
        else:
            write_atomically(self._path, data)

    def _write_in_background(self, data: bytes, health: OutputHealth) -> None:
        try:
            write_atomically(self._path, data)
        except InputError as error:
            self._next_save_s = time.monotonic() + RETRY_INTERVAL_S
            health.report_lost(self._name, getattr(error.__cause__, "strerror", None) or str(error))
        else:
            health.report_working(self._name)


def _is_log(path: Path) -> bool:
    with suppress(InputError), LogFile(path) as log:
        if re.search(rb"(?m)^[$!][A-Z]{4,6},", next(log.read_chunks(), b"")):  # telemetry gives no epoch
            return True
        return any(True for _ in read_epochs(path))
    return False
