"""One run of the monitor, from its settings to its summary."""

import logging
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from queue import Empty, Queue, ShutDown, SimpleQueue
from typing import Final, Self

from navwatch.config.settings import DEFAULT_LIMIT_M, Settings

from ..epoch import Epoch
from ..links.arrival import Arrival
from ..links.spool import OutputHealth
from .factory import build_monitor
from .heap import release_free_pages
from .inputs import CallerFeed, Inputs
from .pipeline import Batch, Pipeline, build_no_epochs_error
lazy from ..links.recorder import Recorder
lazy from ..onboard.board_watch import BoardWatch
lazy from .state_saver import StateSaver, lock_state

_HEAP_TRIM_INTERVAL_EPOCHS: Final = 40_000
_MAX_QUEUED_BATCHES: Final = 10_000
_GAP_UPDATE_INTERVAL_S: Final = 0.5
_LOG: Final = logging.getLogger(__name__)


class Session:
    """A context manager. Invalid settings raise before the first record is produced.

    Iterate over `iter_batches`. With `caller_feed`, call `process_arrival` and `finish_run` instead.
    """

    def __init__(self, settings: Settings, caller_feed: CallerFeed | None = None) -> None:
        self.settings = settings
        self.stopping = False
        self._stop_signal: SimpleQueue[None] = SimpleQueue()  # unlike an Event, safe in a signal handler
        self.on_gap: Callable[[float], None] | None = None
        """Called with the present `t_s` while a log that is paced by `--speed` is in a gap."""
        self._start_s = 0.0
        self._epochs_since_trim = 0
        self._resources = ExitStack()
        self._recorder: Recorder | None = None
        self.on_feed_end: list[Callable[[], None]] = []
        """Called before the summary unless the run was stopped, so that outputs can report failures."""
        with ExitStack() as cleanup_on_error:
            cleanup_on_error.push(self._resources)
            self._inputs = inputs = Inputs(settings, self._resources, caller_feed)
            self.source, self.live, self.simulated = inputs.source, inputs.live, inputs.simulated
            self.unit, self.limit_m = inputs.unit, inputs.limit_m or DEFAULT_LIMIT_M
            self.is_real_time = self.live or bool(settings.speed)
            self.health = inputs.health
            """Set if the session reads a live link. Files are then written in the background."""
            self.peer_health = self.health or OutputHealth()
            """Collects the failures and recoveries of background outputs, which become events."""
            create_monitor = partial(
                build_monitor,
                settings,
                self.unit,
                self.limit_m,
                self.live,
                trains_in_background=bool(self.health),
            )
            self._state_saver = None
            if settings.state:
                self._resources.enter_context(lock_state(settings.state, self.live))
                self._state_saver = StateSaver(settings.state, create_monitor, self.health)
                self._resources.callback(self._state_saver.close)
            self.pipeline = Pipeline(
                inputs.feed,
                self._state_saver.monitor if self._state_saver else create_monitor(),
                self.simulated,
                self._schedule_epochs,
            )
            self._board = self._open_board(settings.board) if settings.board else None
            if caller_feed:
                self._recorder = inputs.open_recorder()
            cleanup_on_error.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *details: object) -> None:
        if error_type and self.health:
            self.health.set_shutdown_deadline()
        self.close()

    def close(self) -> None:
        self._resources.close()
        self._collect_output_events()  # logs the failures for which no event can be emitted

    def get_fraction_read(self) -> float:
        return self._inputs.get_fraction_read()

    def stop(self) -> None:
        """End the run with a summary. Safe to call from a signal handler or another thread."""
        self.stopping = True
        self._stop_signal.put(None)
        self._inputs.interrupt_reading()
        if self.health:
            self.health.set_shutdown_deadline()

    def accept_fix(self) -> None:
        """Accept the current fix for the operator. Safe to call from a signal handler or another thread."""
        self._inputs.request_fix_acceptance()

    def wait_until_stopped(self, timeout_s: float) -> None:
        if not self.stopping and timeout_s > 0:
            with suppress(Empty):
                self._stop_signal.get(timeout=min(timeout_s, 1e6))

    def iter_batches(self) -> Generator[Batch]:
        """A live feed is read only inside this generator, so the caller must not block between batches."""
        for batch in self._process_sources():
            if batch.records:
                yield Batch(self._board.annotate_records(*batch), batch.epochs) if self._board else batch

    def process_arrival(self, arrival: Arrival) -> Iterator[Batch]:
        try:
            yield from self.pipeline.process_arrival(arrival)
        finally:  # after the records, which it would delay, but also if processing fails
            if self._recorder:
                self._recorder.write(arrival)
        if self.peer_health.changes:
            yield self._collect_output_events()

    def finish_run(self) -> Iterator[Batch]:
        """Yield the remaining records, and then the summary."""
        feed = self._inputs.feed
        if self.live or not self.stopping:  # otherwise the last epoch may be incomplete
            yield from self.pipeline.finish_feed()
        if not self.stopping:
            if not feed.epoch_count:
                error = build_no_epochs_error(self.source.text, feed)
                if self.source.kind != "caller":
                    raise error
                _LOG.warning(str(error))  # the caller may be closing in a `finally` block
            for warning in feed.iter_warnings():
                _LOG.warning(warning)
            for callback in self.on_feed_end:
                callback()
        yield self._collect_output_events()
        yield self.pipeline.build_summary_batch()

    def iter_buffered_batches(self) -> Generator[Batch]:
        """Like `iter_batches`, but a live feed is monitored in its own thread, so the caller may block."""
        if not self.live:
            yield from self.iter_batches()
            return
        queue: Queue[Batch | Exception | None] = Queue(_MAX_QUEUED_BATCHES)

        def enqueue_item(item: Batch | Exception | None) -> None:
            with suppress(
                ShutDown
            ):  # the caller has stopped reading, but the final arrivals must be recorded
                queue.put(item)

        def run_monitor() -> None:
            try:
                for batch in self.iter_batches():
                    enqueue_item(batch)
                enqueue_item(None)
            except Exception as error:
                enqueue_item(error)

        thread = threading.Thread(target=run_monitor, name="navwatch", daemon=True)
        thread.start()
        try:
            while (item := queue.get()) is not None:
                if isinstance(item, Exception):
                    raise item
                yield item
        finally:
            self.stop()
            queue.shutdown(immediate=True)
            thread.join()

    def _open_board(self, board: str) -> BoardWatch:
        watch = BoardWatch(board, self.settings, self.unit, self.live, self.pipeline.monitor)
        return self._resources.enter_context(closing(watch))

    def _process_sources(self) -> Iterator[Batch]:
        self._start_s = time.monotonic()
        arrivals = self._inputs.open_arrivals()
        self._recorder = self._inputs.open_recorder()
        if self.stopping:
            self._inputs.interrupt_reading()
        for arrival in arrivals:
            yield from self.process_arrival(arrival)
            if self.stopping and not self.live:
                break
        yield from self.finish_run()

    def _collect_output_events(self) -> Batch:
        batch = Batch([])
        while self.peer_health.changes:
            event, name, reason = self.peer_health.changes.popleft()
            batch.records.append(self.pipeline.monitor.create_link_event(event, name, reason))
            if reason:  # the failed output may be the one that carries events
                _LOG.warning(f"Lost the output {name}: {reason}.")
        return batch

    def _wait_for_epoch(self, epoch: Epoch, speed: float) -> None:
        """The deadline is relative to `_start_s`, so delays do not accumulate."""
        while not self.stopping and (t_s := speed * (time.monotonic() - self._start_s)) < epoch.t_s:
            timeout_s = (epoch.t_s - t_s) / speed
            if self.on_gap and epoch.after_gap:
                timeout_s = min(timeout_s, _GAP_UPDATE_INTERVAL_S)
                self.on_gap(t_s)
            self.wait_until_stopped(timeout_s)

    def _schedule_epochs(self, epochs: list[Epoch]) -> Iterator[list[Epoch]]:
        """Pace a log at `--speed`. After the epochs are monitored, run the periodic maintenance."""
        if self.stopping and not self.live:
            return
        if self.live or not self.settings.speed:
            yield epochs
        else:
            for epoch in epochs:
                self._wait_for_epoch(epoch, self.settings.speed)
                if self.stopping:
                    return
                yield [epoch]
        if self._state_saver:
            self._state_saver.save_if_due()
        self._epochs_since_trim += len(epochs)
        if self._epochs_since_trim > _HEAP_TRIM_INTERVAL_EPOCHS:
            self._epochs_since_trim = 0
            release_free_pages()
