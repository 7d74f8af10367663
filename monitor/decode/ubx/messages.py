"""The layouts of the UBX messages that navwatch reads or rewrites.

Fields have the names and units of u-blox's interface descriptions. The tests check each layout against
pyubx2. A message type is identified by its key, 256 × class + id.
"""

from collections.abc import Callable
from struct import Struct, calcsize
from typing import Any, Final


class Layout:
    """A payload's fields in order, each written as `name:code` with a `struct` code. `4x` skips bytes."""

    def __init__(self, fields: str) -> None:
        self.fields: dict[str, tuple[int, str]] = {}
        """The offset and the `struct` code of each field."""
        self.size = 0
        for field in fields.split():
            name, _, code = field.rpartition(":")
            if name:
                self.fields[name] = self.size, code
            self.size += calcsize("<" + code)
        self._struct = self.build_struct(" ".join(self.fields), pad_to_size=True)
        self._field_structs = {
            name: (offset, Struct("<" + code)) for name, (offset, code) in self.fields.items()
        }

    def build_struct(self, names: str, pad_to_size: bool = False) -> Struct:
        """Build a `Struct` that unpacks only `names`, which must be in payload order.

        With `pad_to_size`, it also spans the rest of the layout.
        """
        codes, end = "<", 0
        for name in names.split():
            offset, code = self.fields[name]
            codes += f"{offset - end}x{code}"
            end = offset + calcsize("<" + code)
        return Struct(f"{codes}{self.size - end}x" if pad_to_size else codes)

    def build_unpacker(self, names: str) -> Callable[[bytes], tuple[int, ...]]:
        """Return a function that unpacks the integer fields `names`. It raises `struct.error`."""
        return self.build_struct(names).unpack_from

    def build_mask(self, names: str) -> int:
        """Return the bits of those `names` that are fields, in the payload as a little-endian integer."""
        fields = [self.fields[name] for name in names.split() if name in self.fields]
        return sum((1 << 8 * calcsize("<" + code)) - 1 << 8 * offset for offset, code in fields)

    def unpack(self, payload: bytes) -> dict[str, Any]:
        """Raises `struct.error` if `payload` is shorter than `size`."""
        return dict(zip(self.fields, self._struct.unpack_from(payload), strict=False))

    def pack(self, values: dict[str, Any], base_payload: bytes = b"") -> bytes:
        """Pack the `values` that are fields. All other bytes are zero, or copied from `base_payload`."""
        payload = bytearray(base_payload or self.size)
        for name in values.keys() & self.fields.keys():
            offset, field_struct = self._field_structs[name]
            field_struct.pack_into(payload, offset, values[name])
        return bytes(payload)


NAV_CLASS: Final = 0x01

NAV_POSECEF: Final = 0x0101
NAV_POSLLH: Final = 0x0102
NAV_STATUS: Final = 0x0103
NAV_DOP: Final = 0x0104
NAV_SOL: Final = 0x0106
NAV_PVT: Final = 0x0107
NAV_VELECEF: Final = 0x0111
NAV_VELNED: Final = 0x0112
NAV_HPPOSECEF: Final = 0x0113
NAV_HPPOSLLH: Final = 0x0114
NAV_PVAT: Final = 0x0117
NAV_TIMEGPS: Final = 0x0120
NAV_TIMEUTC: Final = 0x0121
NAV_SVINFO: Final = 0x0130
NAV_SAT: Final = 0x0135
NAV_SIG: Final = 0x0143
RXM_RAW: Final = 0x0210
RXM_RAWX: Final = 0x0215
MON_HW: Final = 0x0A09
MON_RF: Final = 0x0A38
TIM_TP: Final = 0x0D01
SEC_SIG: Final = 0x2709
HNR_PVT: Final = 0x2800

_UTC: Final = "year:H month:B day:B hour:B min:B second:B"
_POSITION: Final = "lon:i lat:i height:i hMSL:i"
_ECEF: Final = "ecefX:i ecefY:i ecefZ:i"
_ECEF_VELOCITY: Final = "ecefVX:i ecefVY:i ecefVZ:i sAccCm:I"

# Speeds are in mm/s, except in the older messages, whose field names here end in Cm. ECEF is in cm. NAV-PVT
# has the length that the 7 series sends; later receivers append eight bytes.
LAYOUTS: Final = {
    NAV_PVT: Layout(
        f"iTOW:I {_UTC} valid:B tAcc:I nano:i fixType:B flags:B flags2:B numSV:B {_POSITION} hAcc:I vAcc:I "
        "velN:i velE:i velD:i gSpeed:i headMot:i sAcc:I headAcc:I pDOP:H flags3:H 4x"
    ),
    NAV_PVAT: Layout(
        f"iTOW:I version:B valid:B {_UTC} 3x tAcc:I nano:i fixType:B flags:B flags2:B numSV:B {_POSITION} "
        "hAcc:I vAcc:I velN:i velE:i velD:i gSpeed:i sAcc:I vehRoll:i vehPitch:i vehHeading:i headMot:i "
        "accRoll:H accPitch:H accHeading:H 22x"
    ),
    HNR_PVT: Layout(
        f"iTOW:I {_UTC} valid:B nano:i fixType:B flags:B 2x {_POSITION} gSpeed:i speed:i headMot:i headVeh:i "
        "hAcc:I vAcc:I sAcc:I headAcc:I 4x"
    ),
    NAV_SOL: Layout(
        f"iTOW:I fTOW:i week:h fixType:B flags:B {_ECEF} pAcc:I {_ECEF_VELOCITY} pDOP:H x numSV:B 4x"
    ),
    NAV_STATUS: Layout("iTOW:I fixType:B flags:B fixStat:B flags2:B ttff:I msss:I"),
    NAV_POSLLH: Layout(f"iTOW:I {_POSITION} hAcc:I vAcc:I"),
    NAV_POSECEF: Layout(f"iTOW:I {_ECEF} pAcc:I"),
    NAV_HPPOSLLH: Layout(
        f"version:B 2x invalid:B iTOW:I {_POSITION} lonHp:b latHp:b 2x hAccTenthMm:I vAccTenthMm:I"
    ),
    NAV_HPPOSECEF: Layout(f"version:B 3x iTOW:I {_ECEF} 3x invalid:B pAccTenthMm:I"),
    NAV_VELNED: Layout("iTOW:I velNCm:i velECm:i velDCm:i speedCm:I gSpeedCm:I headMot:i sAccCm:I headAcc:I"),
    NAV_VELECEF: Layout(f"iTOW:I {_ECEF_VELOCITY}"),
    NAV_DOP: Layout("iTOW:I gDOP:H pDOP:H tDOP:H vDOP:H hDOP:H nDOP:H eDOP:H"),
    NAV_TIMEGPS: Layout("iTOW:I fTOW:i week:h leapS:b valid:B tAcc:I"),
    NAV_TIMEUTC: Layout(f"iTOW:I tAcc:I nano:i {_UTC} valid:B"),
    NAV_SAT: Layout("iTOW:I version:B count:B 2x"),
    NAV_SIG: Layout("iTOW:I version:B count:B 2x"),
    NAV_SVINFO: Layout("iTOW:I count:B globalFlags:B 2x"),
    RXM_RAW: Layout("iTOW:i week:h"),
    RXM_RAWX: Layout("rcvTow:d week:H leapS:b count:B 4x"),
    TIM_TP: Layout("iTOW:I 8x week:H"),
    MON_HW: Layout("16x noisePerMS:H agcCnt:H aStatus:B aPower:B flags:B"),
    MON_RF: Layout("version:B count:B 2x"),
    SEC_SIG: Layout("version:B flags:B 2x"),
}

BLOCKS: Final = {
    NAV_SAT: Layout("gnssId:B svId:B cno:B elev:b azim:h prRes:h flags:I"),
    NAV_SIG: Layout("gnssId:B svId:B sigId:B freqId:B prRes:h cno:B quality:B 2x flags:H 4x"),
    NAV_SVINFO: Layout("chn:B svId:B flags:B quality:B cno:B elev:b azim:h prRes:i"),
    RXM_RAWX: Layout("20x gnssId:B svId:B sigId:B 3x cno:B 5x"),
    MON_RF: Layout("blockId:B flags:B 10x noisePerMS:H agcCnt:H jamInd:B 7x"),
}
"""The layout of the block that follows the fixed fields `count` times."""

SEC_SIG_1: Final = Layout("version:B 3x jamFlags:B 3x spfFlags:B 3x")
"""SEC-SIG's first version has a byte for each of the two states. Later ones share `flags`."""

USED_FLAG: Final = {NAV_SAT: 0x08, NAV_SIG: 0x08, NAV_SVINFO: 0x01}
FIX_OK: Final = 0x01
"""The bit in `flags` that validates `fixType`."""
