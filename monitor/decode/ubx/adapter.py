"""The adapter for UBX."""

import logging
import struct
from typing import Final

from librt.strings import read_u32_le

from ..reports import Report
from . import messages as ubx
from .frames import CHECKSUM_BYTES, HEADER_BYTES, UbxFramer
from .high_rate import HighRateReorderBuffer
from .interference import InterferenceReader
from .signals import SignalReader, parse_rawx_tod_ms
from .sky import SkyReader
from .solution import SolutionReader

_POSLLH_WARNING_COUNT: Final = 10


class UbxAdapter(UbxFramer):
    def __init__(self) -> None:
        super().__init__()
        self._solution = SolutionReader()
        self._interference = InterferenceReader()
        self._nav_sat_reader = SkyReader(ubx.NAV_SAT)
        self._svinfo_reader = SkyReader(ubx.NAV_SVINFO)
        self._nav_sig_reader = SignalReader(ubx.NAV_SIG)
        self._rawx_reader = SignalReader(ubx.RXM_RAWX)
        self._has_nav_sat = self._has_nav_sig = False
        self._high_rate: HighRateReorderBuffer | None = None
        self._unqualified_position_count = 0

    def read(self, message: bytes) -> list[Report]:
        key = message[2] << 8 | message[3]
        if len(message) == HEADER_BYTES + CHECKSUM_BYTES:  # A poll request from another program.
            return []
        try:
            reports = self._read_payload(key, message[HEADER_BYTES:-CHECKSUM_BYTES])
        except (struct.error, IndexError) as error:
            raise ValueError(f"UBX message {key:#06x} is too short: {len(message)} bytes.") from error
        if reports is None:
            return []
        if self._high_rate is not None and message[2] == ubx.NAV_CLASS:
            return self._high_rate.merge_solution(self._solution.itow_ms, reports)
        return reports

    def _read_payload(self, key: int, payload: bytes) -> list[Report] | None:
        """`None` for a message type that is not used. Compiled, these calls cost less than a table's."""
        solution, interference = self._solution, self._interference
        if key == ubx.NAV_PVT:
            return solution.read_pvt(payload)
        if key == ubx.NAV_PVAT:
            return solution.read_pvat(payload)
        if key == ubx.NAV_SOL:
            return solution.read_sol(payload)
        if key == ubx.NAV_STATUS:
            return solution.read_status(payload) + interference.read_status(payload)
        if key == ubx.NAV_POSLLH:
            return self._read_posllh(payload)
        if key == ubx.NAV_HPPOSLLH:
            return solution.read_hpposllh(payload)
        if key == ubx.NAV_POSECEF:
            return solution.read_posecef(payload)
        if key == ubx.NAV_VELNED:
            return solution.read_velned(payload)
        if key == ubx.NAV_VELECEF:
            return solution.read_velecef(payload)
        if key == ubx.NAV_DOP:
            return solution.read_dop(payload)
        if key == ubx.NAV_TIMEGPS:
            return solution.read_timegps(payload)
        if key == ubx.NAV_TIMEUTC:
            return solution.read_timeutc(payload)
        if key == ubx.NAV_SAT:
            return self._read_sat(payload)
        if key == ubx.NAV_SVINFO:
            return self._read_svinfo(payload)
        if key == ubx.NAV_SIG:
            return self._read_signals(payload)
        if key == ubx.RXM_RAWX:
            return self._read_rawx(payload)
        if key == ubx.MON_HW:
            return interference.read_hw(payload)
        if key == ubx.MON_RF:
            return interference.read_rf(payload)
        if key == ubx.SEC_SIG:
            return interference.read_sig(payload)
        if key == ubx.HNR_PVT:
            return self._read_high_rate(payload)
        return None

    def _read_posllh(self, payload: bytes) -> list[Report]:
        reports = self._solution.read_posllh(payload)
        if not self._solution.has_reported_fix:
            self._unqualified_position_count += 1
            if self._unqualified_position_count == _POSLLH_WARNING_COUNT:
                logging.getLogger(__name__).warning(
                    "The receiver sends NAV-POSLLH, which does not say whether it has a fix, so navwatch "
                    "does not use it. Turn on NAV-PVT or NAV-STATUS in the receiver."
                )
        return reports

    def _read_sat(self, payload: bytes) -> list[Report]:
        self._has_nav_sat = True
        return self._read_sky(self._nav_sat_reader, payload)

    def _read_svinfo(self, payload: bytes) -> list[Report]:
        return [] if self._has_nav_sat else self._read_sky(self._svinfo_reader, payload)

    def _read_sky(self, reader: SkyReader, payload: bytes) -> list[Report]:
        self._solution.set_itow(int(read_u32_le(payload, 0)))
        return reader.read(payload, self._solution.tod_ms)

    def _read_signals(self, payload: bytes) -> list[Report]:
        self._has_nav_sig = True
        self._solution.set_itow(int(read_u32_le(payload, 0)))
        return self._nav_sig_reader.read(payload, self._solution.tod_ms)

    def _read_rawx(self, payload: bytes) -> list[Report]:
        return [] if self._has_nav_sig else self._rawx_reader.read(payload, parse_rawx_tod_ms(payload))

    def _read_high_rate(self, payload: bytes) -> list[Report]:
        self._high_rate = self._high_rate or HighRateReorderBuffer()
        return self._high_rate.read(payload)
