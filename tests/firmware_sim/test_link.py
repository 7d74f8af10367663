import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from navwatch.firmware_sim import build
from navwatch.firmware_sim.emulator import EmulatedBoard, Image
from navwatch.firmware_sim.errors import BoardError
from navwatch.firmware_sim.link import Link
from navwatch.firmware_sim.protocol import Deframer, encode_frame
from navwatch.models.errors import ModelError
from tests.onboard_support import create_board

SLIP_SPECIAL_BYTES = st.lists(st.sampled_from(b"\xc0\xdb\xdc\xdd\x00a"), max_size=30).map(bytes)


@pytest.fixture(scope="module")
def board():
    return create_board()


def test_frame_is_slip_encoded_payload_and_crc():
    checksum = zlib.crc32(b"\x01\xc0\xdb").to_bytes(4, "little")
    assert encode_frame(b"\x01\xc0\xdb") == b"\xc0\x01\xdb\xdc\xdb\xdd" + checksum + b"\xc0"


@given(SLIP_SPECIAL_BYTES, SLIP_SPECIAL_BYTES, st.integers(0, 99))
def test_decodes_frame_after_noise_at_any_split_index(noise, payload, split_index):
    deframer, stream = Deframer(), noise + encode_frame(payload)
    assert (deframer.decode_frames(stream[:split_index]) + deframer.decode_frames(stream[split_index:]))[
        -1
    ] == payload


@given(SLIP_SPECIAL_BYTES | st.binary(min_size=1100, max_size=1200))
def test_firmware_replies_after_arbitrary_noise(board, noise):
    board.write(noise)
    assert Link(board).query_state().capacity_bytes == 65536


def test_rejects_oversized_model_and_suggests_max_bytes(board):
    with pytest.raises(ModelError, match="--max-bytes 65536"):
        Link(board).load_model(bytes(65537))


def test_enforces_ram_and_stack_limits(tmp_path):
    def compile_firmware(body):
        (tmp_path / "main.c").write_text(f"void firmware_receive(unsigned char byte) {{ {body} }}")
        return build.compile_image(
            [tmp_path / "main.c", build.FIRMWARE_DIRECTORY / "board.c"],
            build.LINKER_SCRIPT.read_text(),
            build.FIRMWARE_FLAGS,
        )

    with pytest.raises(BoardError, match="RAM"):
        compile_firmware("static volatile char large[100000]; large[byte] = 1;")
    with pytest.raises(BoardError, match="faulted"):
        EmulatedBoard(Image(compile_firmware("volatile char deep[9000]; deep[byte] = 1;"))).write(b"\0")


def test_parallel_builds_share_cache_and_rebuild_corrupt_entry(tmp_path):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(build.build_firmware_image, [tmp_path] * 2)
    assert Image(first).segments == Image(second).segments
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:5000])
    assert Image(build.build_firmware_image(tmp_path)).segments == Image(first).segments
