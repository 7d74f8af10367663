"""Satellites in view from NAV-SAT, or from NAV-SVINFO on older receivers."""

from typing import Any, Final

from librt.strings import read_i8, read_i16_le, read_u64_le
from mypy_extensions import i64, mypyc_attr, u64

from navwatch.models.sky import NO_SATELLITES, Satellites, System, intern_satellite, make_satellite_id

from ..reports import Report, SkyReport, UsedReport
from .messages import BLOCKS, LAYOUTS, USED_FLAG

SYSTEM_BY_GNSSID: Final = {
    0: System.GPS,
    1: System.SBAS,
    2: System.GALILEO,
    3: System.BEIDOU,
    5: System.QZSS,
    6: System.GLONASS,
    7: System.NAVIC,
}
"""gpsd numbers the systems as u-blox does."""
# NAV-SVINFO has one id space for all systems. Each row is: first id, last id, system, offset to subtract.
_SVINFO_RANGES: Final = (
    (1, 32, System.GPS, 0),
    (33, 64, System.BEIDOU, 27),
    (65, 96, System.GLONASS, 64),
    (120, 158, System.SBAS, 0),
    (159, 163, System.BEIDOU, 158),
    (193, 202, System.QZSS, 192),
    (211, 246, System.GALILEO, 210),
)
SVINFO_SATELLITES: Final = {
    sv_id: make_satellite_id(system, sv_id - id_offset)
    for first, last, system, id_offset in _SVINFO_RANGES
    for sv_id in range(first, last + 1)
}
_UNKNOWN_SLOT: Final = 255  # A GLONASS satellite that is tracked but not yet identified.
_UNIDENTIFIED: Final = 0
_ID_BASE_BY_GNSSID: Final = [
    make_satellite_id(SYSTEM_BY_GNSSID[gnss_id], 0) if gnss_id in SYSTEM_BY_GNSSID else _UNIDENTIFIED
    for gnss_id in range(max(SYSTEM_BY_GNSSID) + 1)
]


def to_satellite_id(gnss_id: int, sv_id: int) -> int:
    id_base = _ID_BASE_BY_GNSSID[gnss_id] if 0 <= gnss_id < len(_ID_BASE_BY_GNSSID) else _UNIDENTIFIED
    return id_base + sv_id if id_base != _UNIDENTIFIED and 0 < sv_id < _UNKNOWN_SLOT else _UNIDENTIFIED


class BlockReader:
    """Reads a message type whose header is followed by one block for each satellite or signal."""

    def __init__(self, key: int) -> None:
        fields = BLOCKS[key].fields
        self.header_bytes: i64 = LAYOUTS[key].size
        self.block_bytes: i64 = BLOCKS[key].size
        self.cn0_offset: i64 = fields["cno"][0]
        self._count_offset: i64 = LAYOUTS[key].fields["count"][0]
        self._gnss_id_offset: i64 = fields["gnssId"][0] if "gnssId" in fields else -1
        self._sv_id_offset: i64 = fields["svId"][0]

    def check_length(self, payload: bytes) -> None:
        block_count = payload[self._count_offset]
        if len(payload) != self.header_bytes + block_count * self.block_bytes:
            raise ValueError(f"A payload of {len(payload)} bytes does not match {block_count} blocks.")

    def get_satellite(self, payload: bytes, block_offset: i64) -> int:
        sv_id = payload[block_offset + self._sv_id_offset]
        if self._gnss_id_offset < 0:
            return SVINFO_SATELLITES.get(sv_id, _UNIDENTIFIED)
        return to_satellite_id(payload[block_offset + self._gnss_id_offset], sv_id)


class SkyReader(BlockReader):
    """Compares each payload with the previous one, and rebuilds only the results whose fields changed."""

    def __init__(self, key: int) -> None:
        super().__init__(key)
        block = BLOCKS[key]
        self._id_mask: u64 = block.build_mask("gnssId svId")
        self._direction_mask: u64 = block.build_mask("elev azim")
        self._cn0_mask: u64 = block.build_mask("cno")
        self._elevation_offset: i64 = block.fields["elev"][0]
        self._azimuth_offset: i64 = block.fields["azim"][0]
        self._flags_offset: i64 = block.fields["flags"][0]
        self._used_flag: i64 = USED_FLAG[key]
        self._payload = b""
        self._satellites: list[Any] = []
        """For each block: the result of `intern_satellite`, or `None` if its satellite is unidentified."""
        self._listed = self._used = self._tracked = NO_SATELLITES
        self._directions_deg: dict[int, tuple[float, float]] = {}

    def read(self, payload: bytes, tod_ms: int | None) -> list[Report]:
        self.check_length(payload)
        previous, self._payload = self._payload, payload
        is_new_list = is_new_used = is_new_tracked = len(payload) != len(previous)
        changed_bits: u64 = 0
        offset = self.header_bytes
        while offset < len(payload) and not is_new_list:
            word, previous_word = read_u64_le(payload, offset), read_u64_le(previous, offset)
            changed_bits |= word ^ previous_word
            flags: i64 = payload[offset + self._flags_offset]
            previous_flags: i64 = previous[offset + self._flags_offset]
            if (flags ^ previous_flags) & self._used_flag:
                is_new_used = True
            if (word & self._cn0_mask == 0) != (previous_word & self._cn0_mask == 0):
                is_new_tracked = True
            offset += self.block_bytes
        if is_new_list or changed_bits & self._id_mask != 0:
            is_new_used = is_new_tracked = True
            self._update_satellites()
            self._update_directions({}, b"")
        elif changed_bits & self._direction_mask != 0:
            self._update_directions(self._directions_deg.copy(), previous)
        if is_new_used:
            self._used = self._select_satellites(self._flags_offset, self._used_flag)
        if is_new_tracked:
            self._tracked = self._select_satellites(self.cn0_offset, 0xFF)
        sky = SkyReport(
            tod_ms=tod_ms,
            listed=self._listed,
            directions_deg=self._directions_deg,
            tracked=self._tracked,
            get_cn0_dbhz=_Cn0Values(self, payload, self._satellites).parse_values,
        )
        return [sky, UsedReport(tod_ms=tod_ms, used=self._used)]

    def _update_satellites(self) -> None:
        self._satellites = []
        offset = self.header_bytes
        while offset < len(self._payload):
            sat = self.get_satellite(self._payload, offset)
            self._satellites.append(None if sat == _UNIDENTIFIED else intern_satellite(sat))
            offset += self.block_bytes
        self._listed = frozenset(filter(None, self._satellites))

    def _update_directions(self, directions_deg: dict[int, tuple[float, float]], previous: bytes) -> None:
        """Store each direction that differs from its block in `previous`, or all if that is empty."""
        payload, offset = self._payload, self.header_bytes
        for sat in self._satellites:
            if sat is not None and (
                not len(previous)
                or (read_u64_le(payload, offset) ^ read_u64_le(previous, offset)) & self._direction_mask != 0
            ):
                elevation = int(read_i8(payload, offset + self._elevation_offset))
                azimuth = int(read_i16_le(payload, offset + self._azimuth_offset))
                # An unknown direction is sent as an elevation out of range, or as two zeros.
                if -90 <= elevation <= 90 and 0 <= azimuth <= 360 and (elevation != 0 or azimuth != 0):
                    directions_deg[sat] = float(azimuth), float(elevation)
                elif sat in directions_deg:
                    del directions_deg[sat]
            offset += self.block_bytes
        self._directions_deg = directions_deg

    def _select_satellites(self, field_offset: i64, mask: i64) -> Satellites:
        """Return those whose block has any bit of `mask` in the byte at `field_offset`."""
        selected: list[Any] = []
        payload, offset = self._payload, self.header_bytes + field_offset
        for sat in self._satellites:
            value: i64 = payload[offset]
            if value & mask and sat is not None:
                selected.append(sat)
            offset += self.block_bytes
        return frozenset(selected)


@mypyc_attr(acyclic=True)
class _Cn0Values:
    def __init__(self, reader: BlockReader, payload: bytes, satellites: list[Any]) -> None:
        self._reader, self._payload, self._satellites = reader, payload, satellites

    def parse_values(self) -> dict[int, float]:
        cn0_dbhz: dict[int, float] = {}
        offset = self._reader.header_bytes + self._reader.cn0_offset
        for sat in self._satellites:
            if sat is not None and (value := self._payload[offset]):
                cn0_dbhz[sat] = float(value)
            offset += self._reader.block_bytes
        return cn0_dbhz
