"""Seeded corruption of feeds, and the invariants that must hold for any input."""

import math
import random
import re
import struct

import msgspec

from navwatch.config.settings import Settings
from navwatch.monitor.decode.autopilot import frames
from navwatch.monitor.decode.ubx.frames import SYNC, build_frame
from navwatch.monitor.injection import parse_fault, parse_outage
from navwatch.monitor.links.arrival import Arrival
from navwatch.monitor.outputs.text import format_record as text_line
from navwatch.monitor.records import EpochRecord
from navwatch.monitor.run.factory import build_monitor
from navwatch.monitor.run.feed import Feed
from navwatch.monitor.run.pipeline import Pipeline
from tests.support import encode_sentence

EDGE_CASE_FIELDS = [
    "", "0", "00", "-1", "1", "6", "90", "99", "360", "999", "1e308", "-1e308", "1e-320", "nan", "inf",
    "9" * 400, "9" * 5000, "²", "\x00", " ", ".", "A", "V", "E", "N", "S", "W", "235960", "000000",
    "9000.000", "18000.000", "311299", "010180", "null", "[]", '"', ",", ",,,,",
    "9999-12-31T23:59:59Z", "0001-01-01T00:00:00+10:00",
]  # fmt: skip
EDGE_CASE_BYTES = [
    b"\0", b"\xff", bytes(4), bytes(8), b"\xff" * 4, b"\xff" * 8, b"\0\0\0\x80", b"\xff\xff\xff\x7f",
    *(struct.pack(code, value) for code in ("<f", "<d") for value in (math.nan, math.inf, -3e38, 1e-40)),
]  # fmt: skip


def corrupt_lines(lines: list[bytes], rng: random.Random) -> bytes:
    """Mutate fields and recompute the checksums, so that the corrupt values pass the framer."""
    lines, rate = list(lines), rng.choice([0.01, 0.05, 0.3])
    for index in rng.sample(range(len(lines)), max(1, round(rate * len(lines)))):
        text, action = lines[index].decode("latin-1").rstrip(), rng.random()
        if action < 0.7:
            fields = re.split(r"([,:])", text.partition("*")[0])
            field_index = rng.randrange(0, len(fields), 2)
            fields[field_index:] = (
                [] if action < 0.1 else [rng.choice(EDGE_CASE_FIELDS), *fields[field_index + 1 :]]
            )
            text = "".join(fields)
            lines[index] = encode_sentence(text[1:]) if re.match(r"\$.", text) else text.encode() + b"\n"
        elif action < 0.8:
            lines[index] = rng.choice(lines) * rng.randrange(5)
        elif action < 0.9:
            lines[index] = lines[index][: rng.randrange(len(lines[index]) + 1)] + rng.randbytes(
                rng.randrange(9)
            )
        else:
            lines[index : index + 30] = [b""] * len(lines[index : index + 30])
    return b"".join(lines)


def corrupt_messages(messages: list[bytes], rng: random.Random) -> bytes:
    """Corrupt UBX, MAVLink or a flight log. The first message identifies the format and is unchanged."""
    messages, rate = list(messages), rng.choice([0.01, 0.05, 0.3])
    for index in rng.sample(range(1, len(messages)), max(1, round(rate * len(messages)))):
        message, action = messages[index], rng.random()
        if action < 0.7:
            messages[index] = mutate_field(message, rng)
        elif action < 0.8:
            messages[index] = rng.choice(messages) * rng.randrange(5)
        elif action < 0.9:
            messages[index] = message[: rng.randrange(len(message) + 1)] + rng.randbytes(rng.randrange(9))
        else:
            messages[index : index + 10] = [b""] * len(messages[index : index + 10])
    return b"".join(messages)


def mutate_field(message: bytes, rng: random.Random) -> bytes:
    def mutate_bytes(data):
        index, value = rng.randrange(len(data) + 1), rng.choice([*EDGE_CASE_BYTES, rng.randbytes(4)])
        return (
            data[:index]
            if rng.random() < 0.1
            else (data[:index] + value + data[index + len(value) :])[: len(data)]
        )

    if message.startswith(SYNC):
        return build_frame(int.from_bytes(message[2:4]), mutate_bytes(message[6:-2]))
    for timestamp, frame in ((b"", message), (message[:8], message[8:])):
        if (
            frames.check_frame(frame, 0)[0] == len(frame)
            and frames.get_message_id(frame) in frames.load_definitions()
        ):
            payload = frames.get_payload(frame)
            timestamp = (
                mutate_bytes(timestamp).ljust(len(timestamp), b"\0") if rng.random() < 0.1 else timestamp
            )
            definition = frames.load_definitions()[frames.get_message_id(frame)]
            return timestamp + definition.build_frame(frame, mutate_bytes(payload).ljust(len(payload), b"\0"))
    return mutate_bytes(message)


def assert_invariants(stream: bytes, rng: random.Random, may_be_live: bool = True) -> int:
    """Run `stream` through a random monitor configuration, assert invariants, and return the epoch count."""
    kind = rng.choice(["no_fix", "no_signal", "blocked", "dead_reckoning", "silence"])
    fault = rng.choice(["jump=300", "drag=3", "freeze", "circle", "jam", "clock=-3600"])
    outages = [parse_outage(f"3+5:{kind}")] if rng.random() < 0.3 else []
    feed = Feed(outages, [parse_fault(f"6+5:{fault}")] if rng.random() < 0.3 else [])
    monitor = build_monitor(Settings(), "tactical" if rng.random() < 0.3 else None)
    pipeline, is_live, epochs, arrival_s = (
        Pipeline(feed, monitor),
        may_be_live and rng.random() < 0.5,
        [],
        0.0,
    )
    chunk_bytes = rng.choice([200 if is_live else 512, 3000, len(stream) + 1])
    for offset in range(0, len(stream), chunk_bytes):
        arrival_s += rng.choice([0.001, 0.001, 0.4, 1, 4])
        epochs += feed.process_arrival(
            Arrival("data" if is_live else "read", arrival_s, "main", stream[offset : offset + chunk_bytes])
        )
    epochs += feed.process_arrival(Arrival("data", arrival_s, "telemetry", stream[:2000]))
    records = (
        pipeline.process_epochs([*epochs, *feed.finish()]).records + pipeline.build_summary_batch().records
    )
    times_s = [record.t_s for record in records[:-1]]
    assert times_s == sorted(times_s)
    for record in records:
        assert_finite(record)
        assert text_line(record).isprintable()
        if isinstance(record, EpochRecord):
            assert (record.fix == "none") == (record.lat_deg is None)
            assert (record.mode == "prediction") == (record.drift is not None)
    return records[-1].epochs


def assert_finite(value: object) -> None:
    if isinstance(value, msgspec.Struct):
        for member in msgspec.structs.astuple(value):
            assert_finite(member)
    else:
        assert not isinstance(value, float) or math.isfinite(value)
