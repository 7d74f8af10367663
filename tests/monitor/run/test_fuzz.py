import random
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.binary_feeds import BINARY_FEEDS, compute_lat_deg, split_bytes
from tests.corruption import assert_invariants, corrupt_lines, corrupt_messages
from tests.feeds import NOON_S, build_nmea_cycle, decode_log
from tests.support import encode_sentence

INSTRUMENTS = [
    "HCHDG,10,1,E,2,W",
    "VWVHW,,T,9,M,6,N,,K",
    "TIROT,3,A",
    "VDVBW,4,0,A,3,1,A",
    "PSXN,23,1,2,90,0",
    "PRDID,1,2,90",
    "GPGST,,1,2,1,0,1,2,3",
]
FEEDS = {
    "nmea": b"".join(
        build_nmea_cycle(NOON_S + n, n % 9 < 6) + b"".join(map(encode_sentence, INSTRUMENTS))
        for n in range(25)
    ),
    "iwg1": "".join(
        f"IWG1,20260615T1200{n:02},13.5,144.7,900,,,,230,240,,,1,88,90,,2,-1{',' * 15}\n" for n in range(40)
    ).encode(),
    "gpsd": "".join(
        f'{{"class":"TPV","time":"2026-06-15T12:00:{n:02}Z","mode":3,"lat":48.5,"lon":3.1,"speed":2.0,"track":9.0}}\n'
        f'{{"class":"SKY","pdop":2.0,"satellites":[{{"PRN":{n},"az":9,"el":40,"ss":33,"used":true}}]}}\n'
        for n in range(30)
    ).encode(),
    "csv": (
        "t_s,lat_deg,lon_deg,heading_deg,speed_mps\n" + "".join(f"{n},48.5,3.1,90,2\n" for n in range(40))
    ).encode(),
}


@pytest.mark.parametrize("name", FEEDS)
def test_corrupt_text_feed_gives_only_valid_records(name):
    rng, lines = random.Random(name), FEEDS[name].splitlines(keepends=True)
    assert sum(assert_invariants(corrupt_lines(lines, rng), rng) for _ in range(60)) > 500


@cache
def build_binary_messages(name):
    return BINARY_FEEDS[name](20)


@pytest.mark.parametrize("name", BINARY_FEEDS)
def test_corrupt_binary_feed_gives_only_valid_records(name):
    rng, is_stream = random.Random(name), name in ("ubx", "mavlink")
    assert (
        sum(
            assert_invariants(corrupt_messages(build_binary_messages(name), rng), rng, is_stream)
            for _ in range(40)
        )
        > 400
    )


@pytest.mark.parametrize("name", BINARY_FEEDS)
@given(st.data())
def test_binary_decoding_is_independent_of_read_boundaries(name, data):
    log = b"".join(build_binary_messages(name))
    min_offset = 1 if name in ("ubx", "mavlink") else 512  # A file's first read is never shorter.
    epochs, feed = decode_log(
        *split_bytes(log, data.draw(st.lists(st.integers(min_offset, len(log)), max_size=40)))
    )
    assert [(epoch.t_s, epoch.lat_deg) for epoch in epochs] == [
        (t_s, compute_lat_deg(t_s)) for t_s in range(20)
    ]
    assert not feed.rejected_counts.total()


@pytest.mark.parametrize("name", BINARY_FEEDS)
@given(st.data())
def test_truncated_binary_file_decodes_complete_messages_and_counts_remainder(name, data):
    messages = build_binary_messages(name)
    index = data.draw(st.integers(len(messages) // 2, len(messages) - 1))
    complete_messages = b"".join(messages[:index])
    epochs, feed = decode_log(
        complete_messages + messages[index][: data.draw(st.integers(6, len(messages[index]) - 1))]
    )
    assert [epoch.lat_deg for epoch in epochs] == [
        epoch.lat_deg for epoch in decode_log(complete_messages)[0]
    ]
    assert len(epochs) >= 8
    assert feed.rejected_counts.total()


@pytest.mark.parametrize("name", BINARY_FEEDS)
@given(st.integers(0, 2**32))
def test_noise_between_binary_messages_is_counted_and_loses_at_most_one_fix(name, seed):
    rng, messages = random.Random(seed), build_binary_messages(name)
    index = rng.randrange(len(messages) // 2, len(messages))
    noise = b"\xff\0" + rng.randbytes(rng.choice([3, 40, 600]))
    epochs, feed = decode_log(b"".join(messages[:index]) + noise + b"".join(messages[index:]))
    assert len(epochs) >= 19
    assert all(epoch.lat_deg == compute_lat_deg(epoch.t_s) for epoch in epochs)
    assert feed.rejected_counts.total()
