"""Assignment of byte ranges to epochs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from navwatch.monitor.decode.timeline import Timeline
from tests.feeds import (
    NOON_S,
    build_gga,
    build_gsa,
    build_gsv,
    build_nmea_cycle,
    build_nmea_cycles,
    build_rmc,
    decode_epochs,
)
from tests.support import encode_sentence

START_S = NOON_S
AIS = b"!AIVDM,1,1,,A,13aFgJ?P00PHf8l,0*74\r\n"


def split_frames(*chunks):
    timeline = Timeline()
    return [frame for chunk in chunks for frame in timeline.feed_bytes(chunk)] + timeline.flush()


PARTS = [
    *build_nmea_cycles(4),
    build_nmea_cycle(START_S + 900),
    build_nmea_cycle(None, False),
    AIS,
    b"\xb5b\x01",
    b"\n",
    b"12:00 ",
    build_gga(START_S)[:25],
]


@given(st.lists(st.sampled_from(PARTS)))
def test_frames_concatenate_to_stream_and_have_decoder_times(chunks):
    frames = split_frames(*chunks)
    assert b"".join(frame.data for frame in frames) == b"".join(chunks)
    times_s = [frame.t_s for frame in frames]
    assert times_s == sorted(times_s)
    assert {frame.t_s for frame in frames if frame.epoch} == {epoch.t_s for epoch in decode_epochs(*chunks)}


@given(st.lists(st.sampled_from([*PARTS, build_gsa(), build_gga(START_S).strip(), b"note\n"])))
def test_merged_frames_split_into_frames_of_single_sentences(chunks):
    timeline, stream = Timeline(merges_sentences=True), b"".join(chunks)
    merged = timeline.feed_bytes(stream) + timeline.flush()
    frames = [frame for each in merged for frame in each.split_sentences()]
    assert b"".join(frame.data for frame in frames) == stream
    assert all(frame.text.encode() in frame.data for frame in frames if frame.text)
    assert [(frame.t_s, frame.text) for frame in frames if frame.text] == [
        (frame.t_s, frame.text) for frame in split_frames(*chunks) if frame.text
    ]


def test_cycle_of_sentences_is_one_merged_frame():
    timeline, cycles = Timeline(merges_sentences=True), build_nmea_cycles(4)
    frames = timeline.feed_bytes(b"".join(cycles)) + timeline.flush()
    assert [(frame.t_s, frame.data) for frame in frames] == list(enumerate(cycles))


def test_outlier_timestamp_keeps_stream_order():
    lines = [build_gga(START_S + n) for n in range(5)] + [build_gga(START_S + 5000), build_gga(START_S + 5)]
    assert [frame.t_s for frame in split_frames(*lines)] == [0, 1, 2, 3, 4, 4, 5]


def test_leading_satellite_sentences_belong_to_next_fix():
    frames = split_frames(*[build_gsa() + build_gsv() + build_gga(START_S + n) for n in range(3)])
    assert [frame.t_s for frame in frames] == [0] * 4 + [1] * 4 + [2] * 4


def test_marks_frames_of_secondary_receiver():
    frames = split_frames(
        *[build_rmc(START_S + n) + build_rmc(START_S + n + 0.3, talker="GN", lat_deg=48.6) for n in range(12)]
    )
    assert {(frame.text[1:3], frame.other_receiver) for frame in frames[8:-1]} == {
        ("GP", False),
        ("GN", True),
    }


def test_buffer_is_bounded_without_fix():
    timeline = Timeline()
    for chunk in (encode_sentence("HEHDT,90.0,T") * 3000, b"x" * 60_000):
        emitted_byte_count = sum(len(frame.data) for _ in range(10) for frame in timeline.feed_bytes(chunk))
        assert emitted_byte_count > 3 * len(chunk)


@pytest.mark.parametrize("removed_byte_count", [1, 3])
def test_skips_truncated_copy_before_valid_sentence(removed_byte_count):
    valid_line = build_gga(START_S + 1)
    frames = split_frames(build_gga(START_S) + valid_line[: -2 - removed_byte_count] + b"\r\n" + valid_line)
    assert [frame.data for frame in frames if frame.text] == [build_gga(START_S), valid_line]
