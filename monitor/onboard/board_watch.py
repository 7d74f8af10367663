"""`watch --board`: a board runs the model that the host is using, and its results go into the records."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from math import isfinite, nan
from pathlib import Path

import numpy as np

from navwatch.config.settings import Settings
from navwatch.firmware_sim.client import BoardClient
from navwatch.firmware_sim.errors import BoardError
from navwatch.firmware_sim.kinds import coast
from navwatch.firmware_sim.link import Link
from navwatch.firmware_sim.ports import EMULATED, add_remedy, open_port
from navwatch.firmware_sim.protocol import BAUD_RATE
from navwatch.models import modelfile

from ..engine.monitor import Monitor
from ..epoch import Epoch
from ..records import EpochRecord, Event, Record, Summary
from ..store.coast import load_coast_model
from ..unit_models import get_cache_directory, load_or_train_drift_model
from .coast_reference import build_onboard_fields
from .coast_rows import EpochEncoder
from .export import build_onboard_file

REPLY_TIMEOUT_S = 0.04
"""How long a live record waits for a responsive board, after the time that its row takes to send.

The rest of an exchange takes about 5 ms at 115,200 baud, and a USB adapter may delay the reply by 16 ms more.
"""
_BYTE_DURATION_S = 10 / BAUD_RATE
_MAX_QUEUED_STEP_COUNT = 128
"""Even rows with the most signals then stay within the half of its buffer that `BoardClient` keeps."""
_FIX_TIME_TOLERANCE_S = 1e-6


class BoardWatch:
    """On a file, blocks for each reply, and raises `BoardError` if the board fails at the start.

    On a live feed, a device that is missing at the start gives a `board_lost` event, like one that is lost
    later.
    """

    def __init__(
        self, board: str, settings: Settings, unit: str | None, live: bool, monitor: Monitor
    ) -> None:
        self._board, self._live, self._monitor = board, live, monitor
        self._steps: list[bytes] = []
        self._step_records: list[EpochRecord] = []
        """For each queued step, the record that receives the board's results."""
        self._has_verdict = not unit
        self._encoder, self._action = EpochEncoder(), coast.Action.NONE
        self._lat_deg = 0.0
        self._fix_s: float | None = None
        self._last_s = 0.0
        open_board_port = partial(open_port, board, get_cache_directory())
        build_model = (
            partial(_build_drift_file, unit) if unit else _make_coast_file_builder(settings, monitor)
        )
        port = None if live and board != EMULATED else open_board_port()
        if port and not live:
            try:
                Link(port).query_state()
            except BoardError as reason:
                port.close()
                raise add_remedy(board, reason) from None
        self._client = BoardClient(port, open_board_port, cache(build_model))
        self._queue_step = self._queue_drift_step if unit else self._queue_coast_step
        if not unit:
            self._client.start_run(_encode_row(coast.build_start_row(settings.vehicle)), continuous=True)

    def annotate_records(self, records: list[Record], epochs: Sequence[Epoch]) -> list[Record]:
        """Fills in the board's radius and verdict, and adds the board's events, before any summary."""
        remaining_epochs = iter(epochs)
        for record in records:
            if isinstance(record, EpochRecord):
                self._queue_step(record, next(remaining_epochs))
            elif isinstance(record, Event) and record.event == "fix_accepted":
                self._action = coast.Action.ACCEPT
            if len(self._steps) == _MAX_QUEUED_STEP_COUNT:
                self._flush_steps()
        self._flush_steps()
        events = [
            self._monitor.create_link_event("board_lost" if reason else "board_restored", self._board, reason)
            for reason in self._client.pop_status_events()
        ]
        insert_index = len(records) - bool(records and isinstance(records[-1], Summary))
        return [*records[:insert_index], *events, *records[insert_index:]] if events else records

    def close(self) -> None:
        self._client.close()

    def _queue_coast_step(self, record: EpochRecord, epoch: Epoch) -> None:
        """Queue the fix as the receiver reported it, regardless of the host's verdict."""
        self._steps.append(self._encoder.encode_epoch(epoch, self._action))
        self._step_records.append(record)
        self._action = coast.Action.NONE

    def _queue_drift_step(self, record: EpochRecord, epoch: Epoch) -> None:
        """Each outage is a run. No step is queued for a rejected fix, because the host then coasts."""
        drift = record.drift
        if record.trust.verdict == "trusted" and record.lat_deg is not None:
            self._lat_deg = record.lat_deg
        if drift is None or drift.basis == "coast":
            return
        fix_s = record.t_s - drift.elapsed_s
        if self._fix_s is None or abs(fix_s - self._fix_s) > _FIX_TIME_TOLERANCE_S:
            self._flush_steps()
            self._client.start_run(_encode_row([self._lat_deg, drift.fix_radius95_m]))
            self._fix_s = self._last_s = fix_s
        heading_deg = nan if drift.heading_deg is None else drift.heading_deg
        self._steps.append(_encode_row([record.t_s - self._last_s, heading_deg, drift.speed_mps or 0.0]))
        self._step_records.append(record)
        self._last_s = record.t_s

    def _flush_steps(self) -> None:
        if not self._steps:
            return
        timeout_s = REPLY_TIMEOUT_S + _BYTE_DURATION_S * len(self._steps[-1]) if self._live else None
        replies = self._client.request_outputs(self._steps, timeout_s)
        for record, outputs in zip(self._step_records, replies, strict=True):
            if record.drift is not None and outputs and isfinite(outputs[0]):
                record.drift.board_radius95_m = outputs[0]
            if self._has_verdict:
                result = coast.decode_outputs(outputs) if outputs else None
                record.trust.board_verdict = None if result is None else result.verdict
        self._steps, self._step_records = [], []


def _build_drift_file(unit: str) -> bytes:
    """Omits the learned scale, so that the board's radius is comparable with `lssvm_radius95_m`."""
    return build_onboard_file("drift", load_or_train_drift_model(unit, show_progress=False).to_fields())


def _make_coast_file_builder(settings: Settings, monitor: Monitor) -> Callable[[], bytes]:
    """The board's initial state is a snapshot of the host's at this call, including any `--state`."""
    model = load_coast_model(Path(settings.coast_model) if settings.coast_model else None)
    learned_state = modelfile.unpack_model(modelfile.pack_model("state", monitor.export_state()["coast"]))[1]
    return lambda: build_onboard_file("coast", build_onboard_fields(model.to_fields(), learned_state))


def _encode_row(values: Sequence[float]) -> bytes:
    with np.errstate(over="ignore"):  # The board rejects an infinite value.
        return np.array(values, "<f4").tobytes()
