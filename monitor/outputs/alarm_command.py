"""`watch --on-alarm`: a user's command, run for each alarm that is raised or cleared."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import IO

import msgspec

from navwatch.config.errors import InputError

from ..epoch import Epoch
from ..links.spool import OutputHealth
from ..records import AlarmEvent, Record
from .console import write_to_stderr

COMMAND_TIMEOUT_S = 10.0
MAX_CONCURRENT_RUNS = 16
_LIVE_ORDERING_TIMEOUT_S = 0.6
"""Maximum wait for the previous run to finish, so that fast commands receive their events in order."""
_OFFLINE_ORDERING_TIMEOUT_S = 1.8
_OUTPUT_DRAIN_TIMEOUT_S = 0.25
"""A background child of the command may keep the output pipe open indefinitely."""
_OUTPUT_NAME = "--on-alarm"


class AlarmCommandSink:
    """Runs `command` in worker threads. Without `real_time`, event order has priority over latency."""

    def __init__(self, command: str, real_time: bool, health: OutputHealth) -> None:
        try:
            self._arguments = shlex.split(command, posix=sys.platform != "win32")
        except ValueError as error:
            raise InputError(f"--on-alarm cannot be split into words ({error}). Check its quotes.") from None
        if not self._arguments or not shutil.which(self._arguments[0]):
            raise InputError(
                f"--on-alarm {command!r} does not begin with a program that can be run. Give its full path, "
                "and check that it is executable. For a pipe or a redirection, use sh -c '...'."
            )
        self._real_time, self._health = real_time, health
        self._event_queue: SimpleQueue[tuple[float, AlarmEvent] | None] = SimpleQueue()
        self._dispatcher = threading.Thread(target=self._dispatch_events, name=_OUTPUT_NAME, daemon=True)
        self._dispatcher.start()

    def write(self, records: Sequence[Record], epochs: Sequence[Epoch]) -> None:
        if len(records) > len(epochs):
            for record in records:
                if isinstance(record, AlarmEvent):
                    self._event_queue.put((time.monotonic(), record))

    def close(self) -> None:
        """Wait for the runs that are due. It may be called more than once."""
        self._event_queue.put(None)
        self._dispatcher.join()

    def _dispatch_events(self) -> None:
        workers: list[threading.Thread] = []
        while item := self._event_queue.get():
            enqueued_s, event = item
            if workers:
                workers[-1].join(
                    max(0.0, enqueued_s + _LIVE_ORDERING_TIMEOUT_S - time.monotonic())
                    if self._real_time
                    else _OFFLINE_ORDERING_TIMEOUT_S
                )
            workers = [worker for worker in workers if worker.is_alive()]
            if len(workers) >= MAX_CONCURRENT_RUNS:
                workers.pop(0).join()
            workers.append(threading.Thread(target=self._handle_event, args=(event,), daemon=True))
            workers[-1].start()
        for worker in workers:
            worker.join()

    def _handle_event(self, event: AlarmEvent) -> None:
        try:
            self._run_command(msgspec.json.encode(event) + b"\n")
        except OSError as error:
            self._health.report_lost(_OUTPUT_NAME, f"the command could not start: {error.strerror}")
        except subprocess.TimeoutExpired:
            self._health.report_lost(_OUTPUT_NAME, f"the command was stopped after {COMMAND_TIMEOUT_S:g} s")
        except subprocess.CalledProcessError as error:
            self._health.report_lost(_OUTPUT_NAME, f"the command failed with status {error.returncode}")
        else:
            self._health.report_working(_OUTPUT_NAME)

    def _run_command(self, line: bytes) -> None:
        """The output goes through a pipe, so that a stopped terminal cannot block the command."""
        process = subprocess.Popen(
            self._arguments,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # shields it from Ctrl-C
        )
        assert process.stdin and process.stdout
        forwarder = threading.Thread(target=_forward_output, args=(process.stdout,), daemon=True)
        forwarder.start()
        with suppress(BrokenPipeError), process.stdin:  # the command need not read its input
            process.stdin.write(line)
        try:
            if status := process.wait(COMMAND_TIMEOUT_S):
                raise subprocess.CalledProcessError(status, self._arguments)
        except subprocess.TimeoutExpired:
            if sys.platform != "win32":
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.wait()
            raise
        finally:
            forwarder.join(_OUTPUT_DRAIN_TIMEOUT_S)


def _forward_output(pipe: IO[bytes]) -> None:
    """Copy `pipe` to standard error, since standard output may carry JSON."""
    with pipe:
        while data := pipe.read(1 << 16):
            write_to_stderr(data)
