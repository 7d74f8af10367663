"""The C/N0 of each signal, from NAV-SIG or RXM-RAWX. A payload is parsed only when its values are used."""

from collections.abc import Callable
from math import inf
from typing import Final

from mypy_extensions import i64

from navwatch.models.sky import System

from ...bands import BandTable, build_band_table
from ...tracked_signals import TrackedSignals
from ..reports import Report, SignalReport
from ..timing.timestamps import DAY_MS
from .messages import BLOCKS, LAYOUTS, RXM_RAWX
from .sky import BlockReader

BAND_BY_SIGID: Final = build_band_table(
    {
        System.GPS: {"L1": (0,), "L2": (3, 4), "L5": (6, 7)},
        System.SBAS: {"L1": (0,)},
        System.GALILEO: {"E1": (0, 1), "E5a": (3, 4), "E5b": (5, 6), "E6": (8, 9, 10)},
        System.BEIDOU: {"B1I": (0, 1), "B2b": (2, 3), "B3": (4, 10), "B1C": (5, 6), "B2a": (7, 8)},
        System.QZSS: {"L1": (0, 1, 12), "L2": (4, 5), "L5": (8, 9)},
        System.GLONASS: {"L1": (0,), "L2": (2,)},
        System.NAVIC: {"L5": (0,)},
    }
)
"""gpsd numbers the signals as u-blox does."""
_BANDS: Final = BandTable(BAND_BY_SIGID)
_unpack_rawx_time: Final[Callable[[bytes], tuple[float, int]]] = (
    LAYOUTS[RXM_RAWX].build_struct("rcvTow leapS").unpack_from
)


def parse_rawx_tod_ms(payload: bytes) -> int:
    tow_s, leap_s = _unpack_rawx_time(payload)
    if not abs(tow_s * 1000) < inf:
        raise ValueError(f"rcvTow is {tow_s} s, expected a time of week.")
    return round((tow_s - leap_s) * 1000) % DAY_MS


class SignalReader(BlockReader):
    def __init__(self, key: int) -> None:
        super().__init__(key)
        self._signal_id_offset: i64 = BLOCKS[key].fields["sigId"][0]

    def read(self, payload: bytes, tod_ms: int | None) -> list[Report]:
        self.check_length(payload)
        return [SignalReport(tod_ms=tod_ms, parse_signals=_SignalValues(self, payload).parse_signals)]

    def parse_signals(self, payload: bytes) -> TrackedSignals:
        signals = TrackedSignals()
        offset = self.header_bytes
        while offset < len(payload):
            if cn0_dbhz := payload[offset + self.cn0_offset]:
                sat = self.get_satellite(payload, offset)
                if (band := _BANDS.find_band(sat, payload[offset + self._signal_id_offset])) is not None:
                    signals.add_signal(band, sat, float(cn0_dbhz))
            offset += self.block_bytes
        return signals


class _SignalValues:
    def __init__(self, reader: SignalReader, payload: bytes) -> None:
        self._reader, self._payload = reader, payload

    def parse_signals(self) -> TrackedSignals:
        return self._reader.parse_signals(self._payload)
