import pynmea2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from navwatch.monitor.decode.lines import MAX_LINE_BYTES, DecodeStatistics, LineFramer
from tests.feeds import NOON_S, build_gga, build_nmea_cycles, build_rmc, compute_records
from tests.support import encode_sentence

CLEAN = b"".join(build_nmea_cycles(6, lost={3}))


def split_lines(*chunks):
    framer = LineFramer(statistics := DecodeStatistics())
    lines = [line for chunk in chunks for line in framer.feed_bytes(chunk)] + framer.feed_bytes(b"\n")
    return lines, dict(statistics.rejected_counts)


def format_each_line(template):
    return b"".join(template % line for line in CLEAN.splitlines())


@pytest.mark.parametrize(
    "log",
    [
        format_each_line(b"%s\n"),
        format_each_line(b"%s\r"),
        format_each_line(b"%s\r\r\n\n"),
        format_each_line(b"%s"),
        CLEAN.rstrip(),
        b"\xef\xbb\xbf" + CLEAN,
        b"Sea trial, day 2\r\n\r\n" + CLEAN,
        b"# a comment\n" + CLEAN,
        format_each_line(b"2026-06-15T12:00:00.285Z %s\n"),
        format_each_line(b"\\s:gps1,c:1781524800*55\\%s\n"),
        format_each_line(b"NMEA,%s,1781524800123\n"),
        format_each_line(b"  %s \t\n"),
        b"".join(line[:-2] + line[-2:].lower() + b"\n" for line in CLEAN.splitlines()),
        b"".join(line[:-3] + b"\n" for line in CLEAN.splitlines()),
    ],
)
def test_logger_formatting_does_not_change_records(log):
    assert compute_records(log) == compute_records(CLEAN)


@pytest.mark.parametrize(
    ("corrupt_line", "kind"),
    [
        (build_gga(NOON_S).replace(b",30.0,", b",31.0,"), "checksum"),
        (build_gga(NOON_S)[:-3] + b"\r\n", "checksum"),
        (build_gga(NOON_S)[:30] + b"\r\n", "cut"),
        (build_gga(NOON_S)[30:], "cut"),
        (build_gga(NOON_S)[:-5] + b"\r\n", "cut"),
        (build_gga(NOON_S)[:30], "run_together"),
        (b"\xb5b\x01\x07\x00\xff\r\n", "noise"),
    ],
)
def test_counts_corrupt_line_and_keeps_adjacent_sentences(corrupt_line, kind):
    valid_line = build_rmc(NOON_S)
    assert split_lines(valid_line + corrupt_line + valid_line) == ([valid_line[:-5]] * 2, {kind: 1})


def test_accepts_sentence_directly_after_binary_message():
    assert split_lines(b"\xb5b\x01*\x07\x00" + build_rmc(NOON_S))[0] == [build_rmc(NOON_S)[:-5]]


def test_sentence_without_checksum_requires_all_fields():
    lines, rejected = split_lines(
        build_rmc(NOON_S) + b"$HCHDG,101.0,,,2.0,E\r\n$HCHDG,10\r\n$IIGSV,1,1,02,01,10,100,40,02\n"
    )
    assert lines[1:] == [b"$HCHDG,101.0,,,2.0,E"]
    assert rejected == {"cut": 2}


def test_does_not_reject_ais_or_long_unknown_sentences():
    lines, rejected = split_lines(
        b"!AIVDM,1,1,,A,13aFgJ?P00PHf8l,0*74\r\n" + encode_sentence("PXYZ," + "9," * 200)
    )
    assert (len(lines), rejected) == (1, {})


def test_discards_overlong_unterminated_line():
    framer = LineFramer(statistics := DecodeStatistics())
    for _ in range(100):
        assert framer.feed_bytes(b"x" * 10_000) == []
        assert len(framer.partial_line) <= MAX_LINE_BYTES
    assert framer.feed_bytes(build_rmc(NOON_S)) == [build_rmc(NOON_S)[:-5]]
    assert statistics.rejected_counts == {"overlong": 1}


FRAGMENTS = st.lists(
    st.sampled_from(
        [*CLEAN.splitlines()[:5], b"\r", b"\n", b"$", b"*", b"*4", b"$HCHDT,1.0,T", b'{"a":1}', b"\xff"]
    )
)


@given(FRAGMENTS, st.data())
def test_lines_are_independent_of_chunk_boundaries(fragments, data):
    stream = b"".join(fragments)
    boundaries = sorted(data.draw(st.lists(st.integers(0, len(stream)))))
    chunks = [stream[start:stop] for start, stop in zip([0, *boundaries], [*boundaries, None], strict=True)]
    assert split_lines(*chunks) == split_lines(stream)


@given(st.text("ABC,.0123456789-", max_size=90), st.integers(0, 255))
def test_checksums_match_pynmea2(text, checksum):
    body = f"GPTXT,{text}"
    expected = pynmea2.NMEASentence.checksum(body)
    for transmitted in (expected, checksum):
        assert split_lines(f"${body}*{transmitted:02X}\r\n".encode())[0] == [f"${body}".encode()] * (
            transmitted == expected
        )


def test_accepts_checksum_without_leading_zero():
    line = next(line for n in range(999) if (line := encode_sentence(f"GPTXT,a{n}"))[-4:-3] == b"0")
    assert split_lines(line[:-4] + line[-3:]) == ([line[:-5]], {})
