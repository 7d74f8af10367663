"""A client that streams steps to a board from a thread, and recovers from resets and link faults."""

import threading
import time
from array import array
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from navwatch.models.errors import ModelError
from navwatch.models.modelfile import read_checksum

from .errors import BoardError
from .link import TIMEOUT_S, Link, compute_steps_per_request
from .ports import Port

MAX_REPLAY_STEP_COUNT = 1 << 19
"""Over an hour at 100 Hz. A run that is not `continuous` gets no outputs after this many steps."""
MAX_CONTINUOUS_BYTES = 1 << 19
"""A `continuous` run buffers between half and all of this. Replaying it takes up to 50 s at 115,200 baud."""
HEARTBEAT_INTERVAL_S = 1.0
RETRY_INTERVAL_S = 0.25
_MAX_CONSECUTIVE_FAULT_COUNT = 2
"""After this many consecutive faults the port is reopened, and callers stop waiting for the board."""


@dataclass
class _ReplayBuffer:
    """The rows of one run, indexed from its start, buffered for replay after a board reset."""

    start_row: bytes
    continuous: bool
    rows: bytearray = field(default_factory=bytearray)
    row_offsets: array[int] = field(default_factory=lambda: array("Q", [0]))
    """The start of each buffered row and the end of the last, counted from the run's first byte."""
    first_buffered_index: int = 0
    step_count: int = 0
    board_start_index: int = 0
    """Index of the first step that the board processed."""
    next_index: int | None = None
    """Index of the next step to send; `None` until the board has started this run."""
    pending_outputs: dict[int, list[float] | None] = field(default_factory=dict)
    """The outputs that the caller is waiting for, by step index."""

    @property
    def backlog_count(self) -> int:
        return self.step_count - (self.first_buffered_index if self.next_index is None else self.next_index)

    def append_row(self, row: bytes) -> None:
        offsets = self.row_offsets
        if self.continuous and len(self.rows) >= MAX_CONTINUOUS_BYTES:
            evicted_count = bisect_left(offsets, offsets[0] + MAX_CONTINUOUS_BYTES // 2)
            del self.rows[: offsets[evicted_count] - offsets[0]], offsets[:evicted_count]
            self.first_buffered_index += evicted_count
        if self.step_count - self.first_buffered_index < MAX_REPLAY_STEP_COUNT:
            self.rows += row
            offsets.append(offsets[-1] + len(row))
            self.step_count += 1

    def get_request_rows(self, first_index: int) -> list[bytes]:
        """Return the rows from `first_index` that fit in one request, which takes rows of one width."""
        offsets, rows = self.row_offsets, list[bytes]()
        for index in range(first_index - self.first_buffered_index, len(offsets) - 1):
            row = bytes(self.rows[offsets[index] - offsets[0] : offsets[index + 1] - offsets[0]])
            if rows and (len(row) != len(rows[0]) or len(rows) == compute_steps_per_request(len(row))):
                break
            rows.append(row)
        return rows


class BoardClient:
    """Uses `port` first, and calls `open_port` if it is `None` or after repeated faults.

    `build_model` is called in the worker thread, so it may be slow.
    """

    def __init__(
        self,
        port: Port | None,
        open_port: Callable[[], Port],
        build_model: Callable[[], bytes],
        timeout_s: float = TIMEOUT_S,
    ) -> None:
        self._link = Link(port, timeout_s) if port else None
        self._open_port, self._build_model, self._timeout_s = open_port, build_model, timeout_s
        self._condition = threading.Condition()
        self._buffer = _ReplayBuffer(b"", continuous=False)
        self._status_events: deque[str | None] = deque(maxlen=64)
        self._fault_count = self._consecutive_fault_count = 0
        self._is_responsive = True
        self._is_closed = False
        self._thread = threading.Thread(target=self._run_worker, name="board", daemon=True)
        self._thread.start()

    def start_run(self, start_row: bytes, continuous: bool = False) -> None:
        """Start a new run, and discard the unsent steps of the previous one.

        After a board reset the whole run is replayed, or only its most recent steps if `continuous`.
        """
        with self._condition:
            self._buffer = _ReplayBuffer(start_row, continuous)

    def request_outputs(self, steps: Sequence[bytes], timeout_s: float | None) -> list[list[float] | None]:
        """Queue `steps` and return the board's outputs for each, or `None` if it gave none in `timeout_s`.

        `timeout_s=None` blocks until the board replies or fails twice. After a timeout, calls with a finite
        `timeout_s` do not wait until the backlog is down to one request. No call waits for a board that has
        failed twice in a row.
        """
        with self._condition:
            buffer, initial_fault_count = self._buffer, self._fault_count
            pending_outputs: dict[int, list[float] | None] = dict.fromkeys(
                range(buffer.step_count, buffer.step_count + len(steps))
            )
            for step in steps:
                buffer.append_row(step)
            self._condition.notify_all()
            should_wait = timeout_s is None or (timeout_s > 0 and self._is_responsive)
            if should_wait and self._consecutive_fault_count < _MAX_CONSECUTIVE_FAULT_COUNT:
                buffer.pending_outputs = pending_outputs
                self._condition.wait_for(
                    lambda: (
                        not buffer.backlog_count
                        or self._fault_count - initial_fault_count >= _MAX_CONSECUTIVE_FAULT_COUNT
                    ),
                    timeout_s,
                )
                self._is_responsive = not buffer.backlog_count
                buffer.pending_outputs = {}
            return list(pending_outputs.values())

    def pop_status_events(self) -> list[str | None]:
        """Return the events since the last call: the reason for each loss, and `None` for each recovery."""
        return [self._status_events.popleft() for _ in range(len(self._status_events))]

    def close(self) -> None:
        with self._condition:
            self._is_closed = True
            self._condition.notify_all()
        self._thread.join(RETRY_INTERVAL_S)  # a worker blocked on a hung board closes the port later

    def _run_worker(self) -> None:
        try:
            self._maintain_connection(self._build_model())
        except ModelError as error:  # no retry would help
            self._record_fault(str(error), _MAX_CONSECUTIVE_FAULT_COUNT)
        except Exception as error:  # A caller without a timeout would otherwise wait forever.
            self._record_fault(f"the client failed with {error!r}", _MAX_CONSECUTIVE_FAULT_COUNT)
            raise
        finally:
            self._close_port()

    def _maintain_connection(self, model: bytes) -> None:
        while not self._is_closed:
            try:
                self._link = self._link or Link(self._open_port(), self._timeout_s)
                self._resynchronize(self._link, model)
                while not self._is_closed:
                    self._exchange_steps(self._link, model)
            except BoardError as error:
                self._record_fault(str(error))

    def _resynchronize(self, link: Link, model: bytes) -> None:
        """Resume from the board's step count after a lost frame. After a reset, reload and replay."""
        buffer, state = self._buffer, link.query_state()
        if state.model_checksum != read_checksum(model):
            buffer.next_index = None
            if not link.load_model(model):
                raise BoardError("it fails the model's test vectors")
        elif buffer.next_index is not None:
            board_index = buffer.board_start_index + state.step_count
            buffer.next_index = board_index if buffer.next_index <= board_index <= buffer.step_count else None

    def _exchange_steps(self, link: Link, model: bytes) -> None:
        with self._condition:
            idle_timeout_s = 0 if self._consecutive_fault_count else HEARTBEAT_INTERVAL_S
            self._condition.wait_for(lambda: self._is_closed or self._buffer.backlog_count, idle_timeout_s)
            buffer = self._buffer
            if buffer.next_index is not None and buffer.next_index < buffer.first_buffered_index:
                buffer.next_index = None  # that step was evicted
            first_index = buffer.step_count - buffer.backlog_count
            steps = buffer.get_request_rows(first_index)
            indices = range(first_index, first_index + len(steps))
        if steps and buffer.next_index is None:
            link.start_run(buffer.start_row)
            buffer.board_start_index = buffer.next_index = first_index
        if not steps and link.query_state().model_checksum != read_checksum(model):
            raise BoardError("it has reset")
        outputs = link.run_steps(steps)
        with self._condition:
            if steps:
                buffer.next_index = indices.stop
            for index, step_outputs in zip(indices, outputs, strict=True):
                if index in buffer.pending_outputs:
                    buffer.pending_outputs[index] = step_outputs
            if self._consecutive_fault_count:
                self._status_events.append(None)
            self._consecutive_fault_count = 0
            self._is_responsive |= buffer.backlog_count <= len(steps)
            self._condition.notify_all()

    def _record_fault(self, reason: str, fault_count: int = 1) -> None:
        with self._condition:
            if not self._consecutive_fault_count:
                self._status_events.append(reason)
            self._fault_count += fault_count
            self._consecutive_fault_count += fault_count
            self._is_responsive = False
            self._condition.notify_all()
        if self._consecutive_fault_count >= _MAX_CONSECUTIVE_FAULT_COUNT:
            self._close_port()
            time.sleep(RETRY_INTERVAL_S)

    def _close_port(self) -> None:
        if self._link:
            self._link.port.close()
            self._link = None
