"""Framing of binary messages interleaved with text, and of datagrams."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from navwatch.monitor.decode.adapter import MAX_MESSAGE_BYTES
from navwatch.monitor.decode.framing import Framer, Message, contains_message, create_adapters
from navwatch.monitor.decode.lines import DecodeStatistics
from navwatch.monitor.links.arrival import Arrival
from navwatch.monitor.run.feed import Feed
from tests.feeds import NOON_S, build_gga, build_nmea_cycles, build_rmc, decode_log

START_S = NOON_S
# The example of message 1005 in the RTCM 3 standard.
RTCM = bytes.fromhex("d300133ed7d30202980edeef34b4bd62ac0941986f33360b98")


def build_ubx(payload):
    body = b"\x0a\x04" + len(payload).to_bytes(2, "little") + payload
    sums = [sum(body[: end + 1]) for end in range(len(body))]
    return b"\xb5b" + body + bytes([sums[-1] % 256, sum(sums) % 256])


def split_frames(*chunks):
    framer = Framer(statistics := DecodeStatistics(), create_adapters())
    frames = [frame for chunk in chunks for frame in framer.feed_bytes(chunk)] + framer.flush()
    flat = [item for frame in frames for item in ([frame.data] if isinstance(frame, Message) else frame)]
    return flat, dict(statistics.rejected_counts)


def test_accepts_binary_messages_between_sentences():
    message, line = build_ubx(b"$GP\r\n*\xd3\xb5" * 5), build_gga(START_S)
    assert split_frames(line + message + RTCM + line) == (
        [line[:-5], message, RTCM, line[:-5]],
        {},
    )


@pytest.mark.parametrize("length", [0, 3, 4, 13, 252, 253, 600, 1500])
def test_verifies_ubx_checksum_at_any_length_and_offset(length):
    rng = random.Random(length)
    for offset in (0, 1, 254, 255):
        message = build_ubx(rng.choice([rng.randbytes(length), b"\xff" * length]))
        corrupt = bytearray(message)
        corrupt[rng.randrange(6, len(message))] ^= 1
        frames = split_frames(b"\n" * offset + corrupt + message)[0]
        assert message in frames and corrupt not in frames


def test_counts_corrupt_binary_message_as_noise():
    assert split_frames(RTCM[:-1] + b"\0" + build_gga(START_S)) == (
        [build_gga(START_S)[:-5]],
        {"noise": 1},
    )


@pytest.mark.parametrize("noise", [b"x", b"abc, 12", b"\xe9\xe8", b"\0"])
def test_counts_printable_bytes_between_binary_messages_as_noise(noise):
    assert (
        split_frames(RTCM + noise + RTCM) == split_frames(RTCM, noise, RTCM) == ([RTCM, RTCM], {"noise": 1})
    )


def test_accepts_line_terminator_or_unterminated_sentence_before_binary_message():
    line = build_gga(START_S)
    assert split_frames(RTCM + b"\r\n" + RTCM + line.strip() + RTCM) == (
        [RTCM, RTCM, line[:-5], RTCM],
        {},
    )


@pytest.mark.parametrize("following", [build_gga(START_S), build_ubx(b"1234")])
def test_invalid_length_does_not_delay_next_message(following):
    framer = Framer(DecodeStatistics(), create_adapters())
    assert not any(framer.feed_bytes(b"\xb5b\x02\x15\x10\x08"))
    assert any(framer.feed_bytes(following))


def test_buffer_is_bounded_with_repeated_invalid_lengths():
    framer = Framer(DecodeStatistics(), create_adapters())
    for _ in range(20):
        framer.feed_bytes(b"\xd3\x03\xff\n" * 20 + b"\xb5b\x02\x15\x10\x1e" + bytes(900))
        assert len(framer._pending) <= MAX_MESSAGE_BYTES


@given(
    st.lists(
        st.sampled_from(
            [build_gga(START_S), RTCM, build_ubx(b"\n$*"), b"\xb5", b"\r\n", build_gga(START_S)[:20]]
        )
    ),
    st.data(),
)
def test_frames_are_independent_of_chunk_boundaries(fragments, data):
    stream = b"".join(fragments)
    boundaries = sorted(data.draw(st.lists(st.integers(0, len(stream)))))
    chunks = [stream[start:stop] for start, stop in zip([0, *boundaries], [*boundaries, None], strict=True)]
    assert split_frames(*chunks) == split_frames(stream)


@pytest.mark.parametrize(
    "message", [build_gga(START_S), b"$HCHDG,101.0,,,2.0,E\r\n", build_ubx(b"1234"), RTCM, b'{"a":1}\n']
)
def test_detects_message_after_noise(message):
    assert contains_message(b"\x80\x07\xfe" + message)


def test_detects_no_message_in_random_bytes():
    rng = random.Random(0)
    assert not any(contains_message(rng.randbytes(2048)) for _ in range(200))


def count_fixes_and_rejections(datagrams):
    feed = Feed()
    arrivals = [
        Arrival("data", 1000.0 + arrival_s, data=data, sender=sender) for arrival_s, sender, data in datagrams
    ]
    epochs = [epoch for arrival in arrivals for epoch in feed.process_arrival(arrival)] + feed.finish()
    return sum(epoch.fix == "gnss" for epoch in epochs), feed.rejected_counts.total()


def test_frames_each_sender_separately():
    parts = [
        (
            n,
            [
                ("a", build_rmc(START_S + n)[:30]),
                ("b", b"$HCHDT,1.0,T\r\n"),
                ("a", build_rmc(START_S + n)[30:]),
            ],
        )
        for n in range(6)
    ]
    assert count_fixes_and_rejections(
        [(n, *datagram) for n, datagrams in parts for datagram in datagrams]
    ) == (6, 0)


def build_json_row(n):
    return json.dumps({"utc": f"2026-06-15T12:00:0{n}Z", "lat_deg": 1, "lon_deg": 2, "more": {}}).encode()


@pytest.mark.parametrize(
    "line", [build_json_row, lambda n: build_rmc(START_S + n)[:-2], lambda n: build_rmc(START_S + n)[:-5]]
)
def test_accepts_datagram_without_line_terminator(line):
    assert count_fixes_and_rejections([(n, "a", line(n)) for n in range(6)]) == (6, 0)


def test_accepts_json_object_split_across_datagrams():
    assert count_fixes_and_rejections(
        [(n, "a", part) for n in range(6) for part in (build_json_row(n)[:-1], b"}")]
    ) == (6, 0)


def test_accepts_new_source_port_for_each_datagram():
    assert count_fixes_and_rejections([(n, f"a:{n}", build_rmc(START_S + n)[:-2]) for n in range(100)]) == (
        100,
        0,
    )


def test_utf16_error_recommends_utf8():
    epochs, feed = decode_log(b"".join(build_nmea_cycles(6)).decode().encode("utf-16"))
    assert not epochs and "UTF-8" in feed.explain_missing_epochs()
