import zlib

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from navwatch.models.errors import ModelError
from navwatch.models.modelfile import MAX_FILE_BYTES, Float64, pack_model, unpack_model

SAMPLE = pack_model("drift", {"grid": np.arange(6.0).reshape(2, 3), "part": {"name": "é", "n": 3, "x": 0.1}})


def append_checksum(body):
    return body + zlib.crc32(body).to_bytes(4, "big")


def test_file_is_standard_msgpack():
    document = msgpack.unpackb(SAMPLE)
    assert list(document) == ["navwatch", "kind", "grid", "part", "crc32"]
    assert document["navwatch"] == 2
    assert document["crc32"] == zlib.crc32(SAMPLE[:-4])
    assert document["grid"]["shape"] == [2, 3]
    assert document["grid"]["f32"] == np.arange(6, dtype="<f4").tobytes()


@given(st.text(max_size=40), st.integers(1, 300))
def test_arrays_are_aligned_and_round_trip(note, length):
    numbers = np.pi * np.arange(1, length + 1)
    data = pack_model("gdop", {"note": note, "single": numbers, "double": Float64(numbers)})
    assert data.index(numbers.astype("<f4").tobytes()) % 4 == 0
    assert data.index(numbers.astype("<f8").tobytes()) % 8 == 0
    kind, fields = unpack_model(data)
    assert (kind, fields["note"]) == ("gdop", note)
    assert (fields.get_array("single", length) == numbers.astype(np.float32)).all()
    assert (fields.get_array("double", None) == numbers).all()


def test_rejects_every_truncation_byte_change_and_extension():
    truncations = [SAMPLE[:size] for size in range(len(SAMPLE))]
    changes = [
        SAMPLE[:index] + bytes([byte ^ flip]) + SAMPLE[index + 1 :]
        for index, byte in enumerate(SAMPLE)
        for flip in range(1, 256)
    ]
    for corrupt in [*truncations, *changes, SAMPLE + b"\n", SAMPLE + bytes(MAX_FILE_BYTES)]:
        with pytest.raises(ModelError):
            unpack_model(corrupt)


def test_corruption_with_valid_checksum_raises_only_model_error():
    rejected_count = 0
    for index in range(len(SAMPLE) - 4):
        for byte in (0x00, 0x7F, 0x81, 0x91, 0xA1, 0xC1, 0xC4, 0xC7, 0xCB, 0xD6, 0xDD, 0xFF):
            try:
                unpack_model(append_checksum(SAMPLE[:index] + bytes([byte]) + SAMPLE[index + 1 : -4]))
            except ModelError:
                rejected_count += 1
    assert rejected_count > len(SAMPLE)


def test_newer_format_error_recommends_upgrade():
    with pytest.raises(ModelError, match=r"format 3\. Upgrade"):
        unpack_model(append_checksum(SAMPLE[:-4].replace(b"navwatch\x02", b"navwatch\x03")))


def test_section_inherits_format_version():
    earlier = pack_model("drift", {"part": {"n": 3}}, version=1)
    assert [unpack_model(data)[1].get_section("part").version for data in (earlier, SAMPLE)] == [1, 2]


def test_accessor_errors_name_the_field():
    fields = unpack_model(SAMPLE)[1]
    section = fields.get_section("part")
    assert (section.get_text("name"), section.get_integer("n"), section.get_number("x", above=0)) == (
        "é",
        3,
        0.1,
    )
    for read_invalid_field, message in [
        (lambda: fields.get_array("grid", 3, None), "`grid` must be an array of 3 × n"),
        (lambda: fields.get_section("grid"), "`grid` must be a map"),
        (lambda: section.get_integer("n", 0, 2), "`part.n` must be a whole number from 0 to 2"),
        (lambda: section.get_number("x", above=1), "`part.x` must be a number above 1"),
        (lambda: section.get_text("name", "a", "b"), "`part.name` must be a or b"),
        (lambda: unpack_model(SAMPLE, "gdop"), "holds a drift model"),
    ]:
        with pytest.raises(ModelError, match=message):
            read_invalid_field()


def test_rejects_value_that_overflows_float32():
    with pytest.raises(ModelError, match="`weights` is not finite"):
        pack_model("drift", {"weights": np.array([1e39])})
