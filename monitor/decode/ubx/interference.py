"""The receiver's jamming and spoofing indicators."""

from typing import Final

from ...bands import PRIMARY_RF_PATH
from ...epoch import ReceiverStatus, RfLevels
from ..reports import Report, StatusReport
from . import messages as ubx
from .messages import BLOCKS, LAYOUTS

_unpack_status: Final = LAYOUTS[ubx.NAV_STATUS].build_unpacker("flags2")
_unpack_hw: Final = LAYOUTS[ubx.MON_HW].build_unpacker("noisePerMS agcCnt flags")
_unpack_rf: Final = LAYOUTS[ubx.MON_RF].build_unpacker("count")
_unpack_rf_band: Final = BLOCKS[ubx.MON_RF].build_unpacker("flags noisePerMS agcCnt")
_RF_PATHS: Final = [PRIMARY_RF_PATH, "L2/L5", "L5/E6"]
"""In the order of MON-RF's blocks. The bands of a later block depend on the model."""
_unpack_sig: Final = LAYOUTS[ubx.SEC_SIG].build_unpacker("version flags")
_unpack_sig_1: Final = ubx.SEC_SIG_1.build_unpacker("jamFlags spfFlags")
_RF_HEADER_BYTES: Final = LAYOUTS[ubx.MON_RF].size
_RF_BLOCK_BYTES: Final = BLOCKS[ubx.MON_RF].size
_SHORT_RF_BLOCK_BYTES: Final = 20  # This layout has the antenna status in place of the jamming state.
_UNKNOWN: Final = 0
_OK: Final = 1
_WARNING: Final = 2


def is_interference_detected(state: int) -> bool | None:
    """Decode a detector's `state`: 0 is unknown, 1 is OK, higher is detected. Also for PX4 and MAVLink."""
    return None if state == _UNKNOWN else state > _OK


class JammingStateFilter:
    """Discards the "warning" of a u-blox jamming detector that has never reported OK.

    Noise from the platform's own electronics keeps some installations in that state permanently.
    """

    def __init__(self) -> None:
        self._detectors_seen_ok: set[int] = set()

    def filter_state(self, detector_id: int, state: int) -> int:
        if state == _OK:
            self._detectors_seen_ok.add(detector_id)
        return _UNKNOWN if state == _WARNING and detector_id not in self._detectors_seen_ok else state


class InterferenceReader:
    """Reports the worst of the latest states, since several message types carry one and may disagree."""

    def __init__(self) -> None:
        self._jamming_filter = JammingStateFilter()
        self._jamming_states: dict[int, int] = {}
        self._spoofing_states: dict[int, int] = {}
        self._has_mon_rf = False

    def read_status(self, payload: bytes) -> list[Report]:
        (flags,) = _unpack_status(payload)
        return [
            StatusReport(
                status=ReceiverStatus(spoofing=self._update_spoofing(ubx.NAV_STATUS, flags >> 3 & 3))
            )
        ]

    def read_hw(self, payload: bytes) -> list[Report]:
        noise, agc_count, flags = _unpack_hw(payload)
        levels = [] if self._has_mon_rf else [(noise, agc_count)]
        return self._build_rf_reports(ubx.MON_HW, [flags >> 2 & 3], levels)

    def read_rf(self, payload: bytes) -> list[Report]:
        (band_count,) = _unpack_rf(payload)
        block_bytes = (len(payload) - _RF_HEADER_BYTES) // max(1, band_count)
        if not band_count or block_bytes < _SHORT_RF_BLOCK_BYTES:
            raise ValueError(f"A MON-RF payload of {len(payload)} bytes does not hold {band_count} bands.")
        bands = [
            _unpack_rf_band(payload[_RF_HEADER_BYTES + band * block_bytes :]) for band in range(band_count)
        ]
        has_state = block_bytes >= _RF_BLOCK_BYTES
        states = [flags & 3 if has_state else _UNKNOWN for flags, _, _ in bands]
        self._has_mon_rf = True
        return self._build_rf_reports(ubx.MON_RF, states, [(noise, agc) for _, noise, agc in bands])

    def read_sig(self, payload: bytes) -> list[Report]:
        version, flags = _unpack_sig(payload)
        jam_flags, spoof_flags = _unpack_sig_1(payload) if version == 1 else (flags, flags >> 3)
        # In both flag fields, bit 0 is set if the detector is enabled, and the next bits are its state.
        jamming = self._update_jamming(ubx.SEC_SIG, [jam_flags >> 1 & 3 if jam_flags & 1 else _UNKNOWN])
        spoofing = self._update_spoofing(ubx.SEC_SIG, spoof_flags >> 1 & 7 if spoof_flags & 1 else _UNKNOWN)
        return [StatusReport(status=ReceiverStatus(spoofing=spoofing, jamming=jamming))]

    def _build_rf_reports(
        self, key: int, jamming_states: list[int], levels: list[tuple[int, int]]
    ) -> list[Report]:
        """`levels` has the noise level and the AGC count of each RF path."""
        status = ReceiverStatus(jamming=self._update_jamming(key, jamming_states))
        if levels:
            status.noise_level = _decode_level(levels[0][0])
            status.rf_levels = {
                _RF_PATHS[index]: RfLevels(_decode_level(noise), _decode_level(agc_count))
                for index, (noise, agc_count) in enumerate(levels[: len(_RF_PATHS)])
            }
        return [StatusReport(status=status)]

    def _update_jamming(self, key: int, states: list[int]) -> bool | None:
        """`states` has the state of each RF band in message `key`."""
        worst_state = _UNKNOWN
        for band, state in enumerate(states):
            worst_state = max(worst_state, self._jamming_filter.filter_state(key << 8 | band, state))
        return _update_states(self._jamming_states, key, worst_state)

    def _update_spoofing(self, key: int, state: int) -> bool | None:
        return _update_states(self._spoofing_states, key, state)


def _update_states(states: dict[int, int], key: int, state: int) -> bool | None:
    """Store the `state` of message `key`, and decode the worst of `states`."""
    states[key] = state
    for other_state in states.values():
        state = max(state, other_state)
    return is_interference_detected(state)


def _decode_level(level: int) -> float | None:
    return float(level) if level else None
