"""The host's end of the serial protocol, the same for the emulator and for a real port."""

import secrets
import struct
import time
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from navwatch.models.errors import ModelError

from .errors import BoardError
from .ports import Port
from .protocol import MAX_BODY_BYTES, PROTOCOL_VERSION, REPLY_FLAG, Command, Deframer, Status, encode_frame

TIMEOUT_S = 2.0
_MAX_OUTPUT_COUNT = 8  # per step, as in the runtime


class BoardState(NamedTuple):
    version: int
    capacity_bytes: int
    model_checksum: int
    """CRC-32 of the open model; 0 if there is none, or it failed its test vectors."""
    step_count: int
    """Steps processed since the last `start_run`."""


class Link:
    """One request at a time. A `BoardError` gives only the reason; `ports.add_remedy` completes it."""

    def __init__(self, port: Port, timeout_s: float = TIMEOUT_S) -> None:
        self.port = port
        self._timeout_s = timeout_s
        self._deframer = Deframer()
        # Random, so that a late reply to an earlier `Link` on this port does not match.
        self._sequence = secrets.randbits(8)

    def query_state(self) -> BoardState:
        body = self._send_request(Command.HELLO, b"")[1]
        if len(body) != 16 or (state := BoardState(*struct.unpack("<4I", body))).version != PROTOCOL_VERSION:
            raise BoardError(f"its firmware does not use protocol version {PROTOCOL_VERSION}")
        return state

    def load_model(self, model: bytes) -> bool:
        """Upload and open `model`. Return False if the board fails the file's test vectors."""
        capacity_bytes = self.query_state().capacity_bytes
        if len(model) > capacity_bytes:
            raise ModelError(
                f"The model takes {len(model):,} bytes, but the board's capacity is {capacity_bytes:,}. "
                f"Export it with --max-bytes {capacity_bytes}."
            )
        for offset in range(0, len(model), chunk_bytes := MAX_BODY_BYTES - 4):
            self._send_request(
                Command.WRITE, struct.pack("<I", offset) + model[offset : offset + chunk_bytes]
            )
        return self._send_request(Command.OPEN, struct.pack("<I", len(model)), Status.SELF_TEST_FAILED)[0]

    def start_run(self, row: bytes) -> None:
        """Start a run. `row` is little-endian float32, in the layout of the open model's kind."""
        self._send_request(Command.START, row)

    def run_steps(self, rows: Sequence[bytes]) -> list[list[float]]:
        """Run one step per row. Return each step's outputs, with NaN where the board gives none."""
        outputs: list[list[float]] = []
        for row_bytes, group in groupby(rows, len):
            same_width_rows, batch_size = list(group), compute_steps_per_request(row_bytes)
            for offset in range(0, len(same_width_rows), batch_size):
                batch = same_width_rows[offset : offset + batch_size]
                values = _decode_floats(
                    self._send_request(Command.STEP, struct.pack("<I", row_bytes // 4) + b"".join(batch))[1]
                )
                if not len(values) or len(values) % len(batch):
                    raise BoardError("its reply has the wrong length")
                outputs += values.reshape(len(batch), -1).tolist()
        return outputs

    def query_seconds_to_limit(self, limit_m: float) -> float:
        """Return the countdown to `limit_m`, or NaN if the board gives none."""
        values = _decode_floats(self._send_request(Command.COUNTDOWN, struct.pack("<f", limit_m))[1])
        if len(values) != 1:
            raise BoardError("its reply has the wrong length")
        return float(values[0])

    def _send_request(
        self, command: Command, body: bytes, allowed_status: Status = Status.OK
    ) -> tuple[bool, bytes]:
        """Return whether the status was OK rather than `allowed_status`, and the reply's body."""
        self._sequence = (self._sequence + 1) % 256
        self.port.write(encode_frame(bytes((command, self._sequence)) + body))
        reply = self._read_reply(bytes((command | REPLY_FLAG, self._sequence)), command == Command.HELLO)
        if reply[0] == Status.NOT_READY:
            raise BoardError("it has reset")
        if reply[0] not in (Status.OK, allowed_status):
            name = next((status.name for status in Status if status == reply[0]), reply[0])
            raise BoardError(f"it replied to {command.name} with status {name}")
        return reply[0] == Status.OK, reply[1:]

    def _read_reply(self, header: bytes, expect_noise: bool) -> bytes:
        deadline = time.monotonic() + self._timeout_s
        has_received = False
        while (remaining_s := deadline - time.monotonic()) > 0 and (data := self.port.read(remaining_s)):
            has_received = True
            for payload in self._deframer.decode_frames(data):
                if payload is None and not expect_noise:
                    raise BoardError("its reply was garbled")
                if payload and payload.startswith(header) and len(payload) > len(header):
                    return payload[len(header) :]
        raise BoardError("its reply was garbled" if has_received else "it does not answer")


def compute_steps_per_request(row_bytes: int) -> int:
    """Return the largest step count for which both the rows and their outputs fit in `MAX_BODY_BYTES`."""
    return (MAX_BODY_BYTES - 4) // max(row_bytes, 4 * _MAX_OUTPUT_COUNT)


def _decode_floats(body: bytes) -> NDArray[np.float32]:
    return np.frombuffer(body, "<f4", len(body) // 4)
