"""Rewrites UBX messages to be consistent with an injected outage or fault."""

import struct
from collections.abc import Callable
from functools import cache, lru_cache
from math import ceil
from typing import Final

from ...decode.timing.gps_time import LATEST_LEAP_S, unix_to_gps
from ...decode.timing.timestamps import DAY_MS, TIMESTAMP_TOLERANCE_MS, compute_tod_step_ms
from ...decode.ubx import messages as ubx
from ...decode.ubx.frames import CHECKSUM_BYTES, HEADER_BYTES, build_frame
from ...decode.ubx.messages import BLOCKS, LAYOUTS, USED_FLAG
from ...decode.ubx.signals import BAND_BY_SIGID
from ...decode.ubx.sky import SVINFO_SATELLITES, SYSTEM_BY_GNSSID, to_satellite_id
from ...epoch import Epoch
from ..changes import Change, NextEpochChange
from .bit_masks import apply_mask, build_mask
from .ubx_fix import SOLUTION_KEYS, change_fix
from .ubx_time import get_time_fields, shift_time

# While the position is masked or falsified, only messages known to be independent of it are forwarded. Raw
# measurements, survey-in, geofences, odometers, logs and unknown messages would leak it.
_ALLOWED_CLASSES: Final = (0x05, 0x0A)  # ACK and MON.
_ALLOWED_KEYS: Final = frozenset({
    ubx.NAV_TIMEGPS, ubx.NAV_TIMEUTC, ubx.TIM_TP, ubx.SEC_SIG,
    0x0123, 0x0124, 0x0125, 0x0126, 0x0127, 0x0163,  # The other systems' times, and leap seconds.
    0x0105, 0x2801, 0x2802,  # NAV-ATT, HNR-ATT and HNR-INS.
    0x0122, 0x0134, 0x0161,  # NAV-CLOCK, NAV-ORB and NAV-EOE.
    0x1002, 0x1003, 0x1010, 0x1014, 0x1015,  # The sensors' own readings and states (ESF).
    0x2703, 0x2710,  # SEC-UNIQID and SEC-SIGLOG.
})  # fmt: skip
_SKY_KEYS: Final = (ubx.NAV_SAT, ubx.NAV_SVINFO, ubx.NAV_SIG)
_SEARCHING: Final = 1  # A signal's quality indicator.
_ORBIT_FLAGS: Final = {ubx.NAV_SAT: 0x7F30, ubx.NAV_SVINFO: 0x7C, ubx.NAV_SIG: 0x03}
_QUALITY_BITS: Final = 0x07  # In NAV-SAT's flags.


class UbxEditor:
    def __init__(self, is_masked_at: Callable[[float], bool] = lambda _t_s: False) -> None:
        """`is_masked_at(t_s)` is a look-ahead: HNR-PVT arrives several epochs before its solution."""
        self._is_masked_at = is_masked_at

    def edit_message(
        self, frame: bytes, reference: Epoch, change: Change | None, next_step: NextEpochChange | None = None
    ) -> bytes:
        """Return the edited `frame`, or `b""` to drop it.

        `next_step` is the next epoch and its change, since some of that epoch's messages precede its fix.
        """
        next_change = next_step[1] if next_step else None
        key, payload = frame[2] << 8 | frame[3], frame[HEADER_BYTES:-CHECKSUM_BYTES]
        if change is None and next_change is None and key != ubx.HNR_PVT:
            return frame
        time_fields = get_time_fields(key)
        itow_ms = time_fields.read_time_of_week_ms(payload) if time_fields else None
        if next_step and itow_ms is not None and _matches_epoch(next_step[0], itow_ms):
            reference, change = next_step
        # It is ahead of the decoded epochs.
        elif key == ubx.HNR_PVT and not _matches_epoch(reference, itow_ms):
            lead_ms = _compute_lead_ms(reference, itow_ms)
            if lead_ms is not None and self._is_masked_at(round(reference.t_s + lead_ms / 1000, 3)):
                return b""
            if any(candidate and candidate.hides_true_fix for candidate in (change, next_change)):
                return b""
        elif (
            next_change
            and next_change.hides_true_fix
            and not (_is_allowed_or_editable(key) or _matches_epoch(reference, itow_ms))
        ):
            return b""
        if change is None:
            return frame
        try:
            edited = _edit_payload(key, payload, reference, change)
        except struct.error, ValueError, OverflowError:  # The payload is too short, or a value overflows.
            return b""
        return b"" if edited is None else frame if edited == payload else build_frame(key, edited)


@cache
def _is_allowed_or_editable(key: int) -> bool:
    """Whether message type `key` is independent of the position, or can be edited to mask it."""
    return key >> 8 in _ALLOWED_CLASSES or key in _ALLOWED_KEYS or key in SOLUTION_KEYS or key in _SKY_KEYS


def _matches_epoch(epoch: Epoch, itow_ms: int | None) -> bool:
    lead_ms = _compute_lead_ms(epoch, itow_ms)
    return lead_ms is not None and abs(lead_ms) <= TIMESTAMP_TOLERANCE_MS


def _compute_lead_ms(epoch: Epoch, itow_ms: int | None) -> int | None:
    """Return `itow_ms` minus the time of `epoch`, or `None` if either is unknown."""
    epoch_ms = _compute_gps_tod_ms(epoch.unix_s, epoch.tod_s)
    return None if itow_ms is None or epoch_ms is None else compute_tod_step_ms(epoch_ms, itow_ms % DAY_MS)


@lru_cache(maxsize=2)  # For the current epoch and the next.
def _compute_gps_tod_ms(unix_s: float | None, tod_s: float | None) -> int | None:
    if unix_s is not None:
        return unix_to_gps(round(unix_s * 1000))[1] % DAY_MS
    return None if tod_s is None else round((tod_s + LATEST_LEAP_S) * 1000) % DAY_MS


def _edit_payload(key: int, payload: bytes, reference: Epoch, change: Change) -> bytes | None:
    if change.hides_true_fix:
        if change.is_silence or not _is_allowed_or_editable(key):
            return None
        if key in SOLUTION_KEYS:
            payload = change_fix(key, payload, reference, change)
    if key == ubx.RXM_RAWX and change.modifies_cn0:
        payload = _change_raw_cn0(payload, change)
    elif key in _SKY_KEYS and (change.hides_true_fix or change.modifies_cn0):
        payload = _change_sky(key, payload, reference, change)
    if change.signal_loss and key in SOLUTION_KEYS and "numSV" in (layout := LAYOUTS[key]).fields:
        used_count = change.signal_loss.limit_used_count(layout.unpack(payload)["numSV"])
        payload = layout.pack({"numSV": used_count}, payload)
    if change.clock_offset_s:
        return shift_time(key, payload, reference.unix_s, change.clock_offset_s)
    return payload


def _change_raw_cn0(payload: bytes, change: Change) -> bytes:
    """RXM-RAWX is forwarded only while the fix is true, so its satellites need no azimuth."""
    block, header_bytes = BLOCKS[ubx.RXM_RAWX], LAYOUTS[ubx.RXM_RAWX].size
    blocks = []
    for start in range(header_bytes, len(payload), block.size):
        measurement = payload[start : start + block.size]
        fields = block.unpack(measurement)
        cn0_dbhz = change.compute_cn0_dbhz(fields["cno"], *_identify_signal(fields), None)
        if cn0_dbhz is not None:  # A signal that is not tracked has no measurement.
            blocks.append(block.pack({"cno": round(cn0_dbhz)}, measurement))
    return LAYOUTS[ubx.RXM_RAWX].pack({"count": len(blocks)}, payload[:header_bytes]) + b"".join(blocks)


def _identify_signal(fields: dict[str, int]) -> tuple[int, str | None]:
    """Return the satellite id of a block, and its band if the block is for one signal."""
    if "gnssId" not in fields:
        return SVINFO_SATELLITES.get(fields["svId"], 0), None
    sat = to_satellite_id(fields["gnssId"], fields["svId"])
    system = SYSTEM_BY_GNSSID.get(fields["gnssId"], 0)
    return sat, BAND_BY_SIGID.get((system, fields.get("sigId", -1)))


def _change_sky(key: int, payload: bytes, reference: Epoch, change: Change) -> bytes:
    header_bytes, mask = LAYOUTS[key].size, _build_block_mask(key, change.outage is not None)
    blocks = payload[header_bytes:]
    blocks = apply_mask(blocks, mask * ceil(len(blocks) / len(mask)))
    if change.modifies_cn0:
        blocks = b"".join(
            [
                _change_signal(key, blocks[start : start + len(mask)], reference, change)
                for start in range(0, len(blocks), len(mask))
            ]
        )
    return payload[:header_bytes] + blocks


@cache
def _build_block_mask(key: int, is_outage: bool) -> bytes:
    outage_bits = {"prRes": 0, "flags": _ORBIT_FLAGS[key] | (_QUALITY_BITS if key == ubx.NAV_SAT else 0)}
    return build_mask(BLOCKS[key], BLOCKS[key].fields, outage_bits if is_outage else {})


def _change_signal(key: int, block: bytes, reference: Epoch, change: Change) -> bytes:
    fields = BLOCKS[key].unpack(block)
    sat, band = _identify_signal(fields)
    if key == ubx.NAV_SIG:  # NAV-SIG has no azimuth or elevation.
        direction_deg = reference.sky.directions_deg.get(sat)
        azimuth_deg = direction_deg[0] if direction_deg else None
    else:
        azimuth_deg = fields["azim"] if abs(fields["elev"]) <= 90 else None
    cn0_dbhz = fields["cno"] and round(change.compute_cn0_dbhz(fields["cno"], sat, band, azimuth_deg) or 0)
    edited = {"cno": cn0_dbhz}
    if not cn0_dbhz:
        edited["quality"] = _SEARCHING
        edited["flags"] = fields["flags"] & _ORBIT_FLAGS[key] | (_SEARCHING if key == ubx.NAV_SAT else 0)
    elif sat in change.unusable_satellites:
        edited["flags"] = fields["flags"] & ~USED_FLAG[key]
    return BLOCKS[key].pack(edited, block)
