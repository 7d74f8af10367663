"""The byte loops give the same results as the standard library's equivalents."""

import re
from functools import reduce
from operator import xor

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from navwatch.monitor.decode.nmea.sentence import Sentence
from navwatch.monitor.decode.scanning import contains_at, find_non_ascii, parse_float, scan_sentence

# Bytes on both sides of each threshold that the word loops test.
BOUNDARY_BYTES = st.sampled_from([bytes([byte]) for byte in b"\n\r $)*+,\x7f\x80\xaa\xab\xff"])
STREAMS = st.lists(BOUNDARY_BYTES | st.sampled_from([b"G", b"12.5", b"ABCDEFGHI"])).map(b"".join)


@given(STREAMS, st.integers(0, 8))
def test_scan_stops_at_first_delimiter_with_xor_of_earlier_bytes(data, offset):
    offset = min(offset, len(data))
    body = re.split(rb"[*$\r\n]", data[offset:])[0]
    assert scan_sentence(data, offset) == (offset + len(body), reduce(xor, body, 0))


@given(STREAMS)
def test_finds_first_non_ascii_byte(data):
    assert find_non_ascii(data, 0) == re.search(rb"[\x80-\xff]|\Z", data).start()


@pytest.mark.parametrize("length", [1, 7, 8, 9, 16, 21])
def test_contains_at_compares_every_byte(length):
    part = bytes(range(1, length + 1))
    assert contains_at(b"x" + part, 1, part)
    assert not contains_at(b"x" + part[:-1], 1, part)
    for index in range(length):
        assert not contains_at(b"x" + part[:index] + b"\0" + part[index + 1 :], 1, part)


@given(st.from_regex(r"-?[0-9]{0,10}\.?[0-9]{0,10}", fullmatch=True) | st.text("-+.019e n", max_size=5))
@example("-0.0")
@example("9007199254740993")
def test_parse_float_equals_builtin(text):
    data = b"1" + text.encode() + b"1"
    try:
        expected = float(text)
    except ValueError:
        with pytest.raises(ValueError, match="could not convert"):
            parse_float(data, 1, len(data) - 1)
    else:
        assert parse_float(data, 1, len(data) - 1).hex() == expected.hex()


@given(st.text(",1Aé", max_size=60))
def test_sentence_fields_equal_split_and_are_empty_beyond_last(text):
    line = f"$GPGGA{text}"
    sentence, expected = Sentence(line.encode("latin-1")), [*line.split(","), "", ""]
    assert [sentence.get_text(index) for index in range(sentence.field_count + 2)] == expected
