"""Clears fields of a UBX payload with one integer operation, instead of unpacking and packing each."""

from collections.abc import Container

from ...decode.ubx.messages import Layout


def build_mask(layout: Layout, kept_names: Container[str], kept_bits: dict[str, int]) -> bytes:
    """Return a payload in which only the fields in `kept_names` and the bits in `kept_bits` are set."""
    all_ones = layout.unpack(b"\xff" * layout.size)
    return layout.pack({name: all_ones[name] for name in all_ones if name in kept_names} | kept_bits)


def apply_mask(data: bytes, mask: bytes, set_bits: bytes = b"") -> bytes:
    """Return `data & mask | set_bits`, with zeros past the end of `mask`."""
    if len(data) < len(mask):
        raise ValueError(f"The payload has {len(data)} bytes, expected at least {len(mask)}.")
    bits = int.from_bytes(data, "little") & int.from_bytes(mask, "little") | int.from_bytes(
        set_bits, "little"
    )
    return bits.to_bytes(len(data), "little")
