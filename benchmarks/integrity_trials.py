"""Fault trials for `benchmarks.integrity`: a log's bytes pass through `replay`'s editor and a new decode.

Each log is played once. A trial forks the process at the start of its fault, so it inherits the decoder and
the monitor, and edits only its own part of the log. Its restart variant forks again in mid-fault.
"""

import gc
import os
import pickle
import traceback
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from math import inf
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple

from navwatch.config.settings import Settings
from navwatch.models.modelfile import Fields, unpack_model
from navwatch.monitor.decode.autopilot.tlog import build_tlog_record
from navwatch.monitor.engine.parameters import Parameters
from navwatch.monitor.evaluate.verdicts import (
    FAULT_DURATION_S,
    RECOVERY_WINDOW_S,
    format_fault_options,
    is_misleading,
    is_observable,
)
from navwatch.monitor.injection import parse_fault
from navwatch.monitor.injection.changes import ChangeGenerator
from navwatch.monitor.injection.editor import FeedEditor
from navwatch.monitor.links.arrival import Arrival
from navwatch.monitor.links.recording import LogFile
from navwatch.monitor.records import EpochRecord
from navwatch.monitor.replay.pacing import PacedLog
from navwatch.monitor.replay.playback import Playback, generate_log_bursts
from navwatch.monitor.run.factory import build_monitor
from navwatch.monitor.run.feed import Feed
from navwatch.monitor.store.state import serialize_state

RESTART_GAP_S = 5.0
WARM_UP_S = 150.0
"""No fault starts sooner after the first fix. In a short log, the limit is a quarter of the span of fixes."""
MIN_OPEN_ENDED_DURATION_S = 30.0
MAX_DRAW_COUNT = 20
"""Attempts to draw a start time at which the log has the data that a drag or a slide is tested against."""


class Log(NamedTuple):
    path: Path
    telemetry: Path | None = None


class Trial(NamedTuple):
    case: str
    duration_s: float
    """`inf` lasts to the end of the log."""
    earliest_start_s: float
    bearing_deg: float


@dataclass
class TrialResult:
    log: Log
    trial: Trial
    fault_options: list[str]
    start_s: float
    end_s: float
    trusted_duration_s: float
    """Of the uninterrupted trusted track before the fault."""
    counts: Counter[str]
    """Epochs `during`, `after`, in `recovery` and `unmatched`, and the subsets named in `_score_records`."""
    first_verdict: str | None = None
    restart_s: float | None = None
    """If set, `counts` covers only the epochs after this restart."""


class FramedLog:
    """A log's frames, grouped by true epoch. A format with no editor is first converted to NMEA."""

    def __init__(self, log: Log) -> None:
        with LogFile(log.path) as file:
            self.is_converted = not PacedLog(file, "main").has_messages
        with TemporaryDirectory() as directory:
            path = Path(directory, "converted.nmea") if self.is_converted else log.path
            if self.is_converted:
                bursts = generate_log_bursts(partial(LogFile, log.path), Playback())
                path.write_bytes(b"".join(burst.data for burst in bursts))
            with LogFile(path) as file:
                paced = PacedLog(file, "main")
                timed_frames, get_time_s = paced.schedule_frames()
                frames = (
                    (get_time_s(frame), each) for frame in timed_frames for each in frame.split_sentences()
                )
                self.groups = [list(group) for _, group in groupby(frames, lambda item: id(item[1].epoch))]
        if self.groups[0][0][1].epoch is None:  # The bytes before the first epoch.
            self.groups[:2] = [self.groups[0] + self.groups[1]]
        self.log, self._is_tlog = log, paced.is_tlog
        self.epochs = [group[-1][1].epoch for group in self.groups]
        self.times_s = [epoch.t_s for epoch in self.epochs]
        self.fix_times_s = [epoch.t_s for epoch in self.epochs if epoch.fix == "gnss"]
        self.epochs_by_tod = {epoch.tod_s: epoch for epoch in self.epochs if epoch.tod_s is not None}
        self.epochs_by_time = dict(zip(self.times_s, self.epochs, strict=True))
        self.telemetry = log.telemetry and log.telemetry.read_bytes()

    def encode_epoch(self, index: int, editor: FeedEditor | None = None) -> bytes:
        """Return the bytes of epoch `index`, edited by `editor` as `replay` does for a file target."""
        if editor:
            editor.begin_epoch(*self.epochs[index : index + 2])
        chunks = []
        for clock_s, frame in self.groups[index]:
            data = frame.data
            if editor:
                data = editor.edit_message(data, frame.text, frame.protocol, frame.other_receiver)
            chunks.append(build_tlog_record(clock_s, data) if data and self._is_tlog else data)
        return b"".join(chunks)

    def draw_trial(self, case: str, duration_s: float, random: Random) -> Trial | None:
        """Return a trial with a random start and bearing, or `None` if the log cannot hold one."""
        first_s, last_s = self.fix_times_s[0], self.fix_times_s[-1]
        from_s = first_s + min(WARM_UP_S, (last_s - first_s) / 4)
        to_s = last_s - (
            MIN_OPEN_ENDED_DURATION_S if duration_s == inf else duration_s + RECOVERY_WINDOW_S[0]
        )
        starts_s = self.fix_times_s[
            bisect_left(self.fix_times_s, from_s) : bisect_left(self.fix_times_s, to_s)
        ]
        for start_s in random.choices(starts_s, k=MAX_DRAW_COUNT) if starts_s else ():
            first, last = (bisect_left(self.times_s, t_s) for t_s in (start_s, start_s + FAULT_DURATION_S))
            if is_observable(case, self.epochs[first:last]):
                return Trial(case, duration_s, start_s, random.randrange(360))
        return None


class MonitoredFeed:
    """The decoder and the monitor of one `watch` process."""

    def __init__(self, framed: FramedLog, settings: Settings, parameters: Parameters) -> None:
        self.feed, self.monitor = Feed(), build_monitor(settings, parameters=parameters)
        if framed.telemetry:
            self.feed.align_telemetry(framed.telemetry.splitlines(keepends=True), "telemetry")

    def process_bytes(self, data: bytes | None) -> Iterator[EpochRecord]:
        """`None` ends the feed."""
        feed = self.feed
        for epoch in (
            feed.finish() if data is None else feed.process_arrival(Arrival("read", 0, "main", data))
        ):
            yield from (each for each in self.monitor.process_epoch(epoch) if isinstance(each, EpochRecord))


class TrialRunner:
    def __init__(self, framed: FramedLog, settings: Settings, parameters: Parameters) -> None:
        self._framed, self._limit_m = framed, settings.limit_m
        self._create_process = partial(MonitoredFeed, framed, settings, parameters)
        self._process = self._create_process()
        self._process_start_s = 0.0

    def run_trials(self, trials: Iterable[Trial]) -> list[TrialResult]:
        """Start each trial at the first fix from its `earliest_start_s` that follows a trusted fix."""
        framed, results, trusted_since_s = self._framed, [], None
        pending = deque(sorted(trials, key=lambda trial: trial.earliest_start_s))
        gc.freeze()  # A collection in a child would copy every page.
        for index, (epoch, next_epoch) in enumerate(zip(framed.epochs, framed.epochs[1:], strict=False)):
            if not pending:
                break
            can_start = epoch.fix == next_epoch.fix == "gnss" and not (
                epoch.after_gap or next_epoch.after_gap
            )
            while can_start and trusted_since_s is not None and pending:
                if pending[0].earliest_start_s > next_epoch.t_s:
                    break
                run_trial = partial(self._run_trial, pending.popleft(), index, epoch.t_s - trusted_since_s)
                results += call_in_fork(run_trial)
            for record in self._process.process_bytes(framed.encode_epoch(index)):
                if record.trust.verdict != "trusted":
                    trusted_since_s = None
                elif trusted_since_s is None or framed.epochs[max(0, index - 1)].after_gap:
                    trusted_since_s = record.t_s
        gc.unfreeze()
        return results

    def _run_trial(self, trial: Trial, index: int, trusted_duration_s: float) -> list[TrialResult]:
        """The fault starts at epoch `index + 1`, some of whose messages can be sent in epoch `index`."""
        framed = self._framed
        start_s = framed.times_s[index + 1]
        duration_s = round(min(trial.duration_s, framed.times_s[-1] + 1 - start_s), 3)
        options = format_fault_options(trial.case, start_s, duration_s, trial.bearing_deg)
        editor = FeedEditor(ChangeGenerator(faults=map(parse_fault, options)))
        framed.encode_epoch(0, editor)  # The editor needs a CSV header.
        end_s = round(start_s + duration_s, 3)
        create_result = partial(TrialResult, framed.log, trial, options, start_s, end_s, trusted_duration_s)
        middle_s = start_s + duration_s / 2
        middle, resume, stop = (
            bisect_left(framed.times_s, t_s)
            for t_s in (middle_s, middle_s + RESTART_GAP_S, end_s + RECOVERY_WINDOW_S[1])
        )

        def play_epochs(indices: range, result: TrialResult) -> TrialResult:
            for each in indices:
                self._score_records(self._process.process_bytes(framed.encode_epoch(each, editor)), result)
            if indices.stop == len(framed.epochs):
                self._score_records(self._process.process_bytes(None), result)
            return result

        def play_after_restart() -> TrialResult:
            state = serialize_state(self._process.monitor.export_state(), Fields({}))
            self._process, self._process_start_s = (
                self._create_process(),
                framed.times_s[min(resume, stop - 1)],
            )
            self._process.monitor.restore_state(unpack_model(state)[1])
            deque(self._process.process_bytes(editor.csv_header), maxlen=0)
            for lost in range(middle, resume):
                framed.encode_epoch(lost, editor)
            return play_epochs(range(resume, stop), create_result(Counter(), restart_s=middle_s))

        result = play_epochs(range(index, middle), create_result(Counter()))
        restarted = call_in_fork(play_after_restart)
        return [play_epochs(range(middle, stop), result), restarted]

    def _score_records(self, records: Iterable[EpochRecord], result: TrialResult) -> None:
        """Match each record to a true epoch by its time of day or, if it has none, by `t_s`."""
        framed, counts = self._framed, result.counts
        for record in records:
            true_epoch, trust = framed.epochs_by_tod.get(record.tod_s), record.trust
            if record.tod_s is None:
                true_epoch = framed.epochs_by_time.get(round(self._process_start_s + record.t_s, 3))
            if true_epoch is None:
                counts["unmatched"] += record.fix == "gnss"
            elif true_epoch.fix == "gnss" and true_epoch.t_s >= result.start_s:
                phase = "during" if true_epoch.t_s < result.end_s else "after"
                counts[phase] += 1
                counts[f"{phase}_misleading"] += is_misleading(trust, true_epoch, self._limit_m)
                counts[f"{phase}_rejected"] += trust.verdict == "rejected"
                result.first_verdict = result.first_verdict or trust.verdict
                if true_epoch.t_s >= result.end_s + RECOVERY_WINDOW_S[0]:
                    counts["recovery"] += 1
                    counts["recovery_trusted"] += trust.verdict == "trusted"


def call_in_fork[T](function: Callable[[], T]) -> T:
    """Return `function()`, called in a child process so that it cannot change this one's state."""
    read_descriptor, write_descriptor = os.pipe()
    if not (child_id := os.fork()):
        try:
            with open(write_descriptor, "wb") as pipe:
                pickle.dump(function(), pipe)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(write_descriptor)
    with open(read_descriptor, "rb") as pipe:
        data = pipe.read()
    os.waitpid(child_id, 0)
    if not data:
        raise RuntimeError(f"The trial in process {child_id} ended without a result.")
    return pickle.loads(data)
