"""`watch --mavlink-out`: navwatch as a companion component that reports, and commands nothing."""

from collections.abc import Sequence
from math import ceil, inf
from typing import Any, Final

from ..decode.autopilot.optional_imports import import_extra
from ..epoch import Epoch
from ..links.spool import OutputHealth
from ..records import Alarm, AlarmEvent, EpochRecord, Record, Trust
from .streams import NavigationOutput

_MIN_STATUS_INTERVAL_S: Final = 0.95
"""HEARTBEAT and GNSS_INTEGRITY go out at 1 Hz, also if the epochs' times have jitter."""
_MAX_TEXT_BYTES: Final = 50
_UNKNOWN_UINT8: Final = 0xFF
_UNKNOWN_UINT16: Final = 0xFFFF
_TEXTS: Final[dict[Alarm, tuple[str, str]]] = {
    "fix_doubted": ("GNSS fix {verdict} ({reasons})", "GNSS fix trusted again"),
    "jamming": ("GNSS jamming", "GNSS jamming is over"),
    "limit_near": ("position error near limit", "position no longer near limit"),
    "limit_passed": ("position error past limit", "position within limit again"),
    "no_first_fix": ("no GNSS fix", "GNSS fix acquired"),
}
"""For a raised and a cleared alarm. An event's own message is too long for one STATUSTEXT."""


class MavlinkSink:
    """The heartbeat follows the epochs, so it stops if the monitor does."""

    def __init__(self, target: str, baud: int, system_id: int, health: OutputHealth | None = None) -> None:
        self._dialect = dialect = import_extra("pymavlink.dialects.v20.development", "--mavlink-out")
        self._output = NavigationOutput(target, baud, health, "MAVLink")
        self._encoder = dialect.MAVLink(self._output, system_id, dialect.MAV_COMP_ID_ONBOARD_COMPUTER)
        self._next_status_s = -inf
        self._last_state: tuple[str, bool | None] | None = None

    def write(self, records: Sequence[Record], epochs: Sequence[Epoch]) -> None:
        source_epochs = iter(epochs)
        for record in records:
            if isinstance(record, EpochRecord):
                trust = record.trust
                # Until a live source sends data, `t_s` stays at 0.
                is_due = next(source_epochs).is_silent or record.t_s >= self._next_status_s
                if is_due:
                    self._next_status_s = record.t_s + _MIN_STATUS_INTERVAL_S
                    self._send_heartbeat()
                if is_due or (trust.verdict, trust.jamming) != self._last_state:
                    self._last_state = trust.verdict, trust.jamming
                    self._send_integrity(trust)
            elif isinstance(record, AlarmEvent):
                self._send_status_text(record)

    def close(self) -> None:
        self._output.close()

    def _send_heartbeat(self) -> None:
        dialect = self._dialect
        self._encoder.heartbeat_send(
            dialect.MAV_TYPE_ONBOARD_CONTROLLER, dialect.MAV_AUTOPILOT_INVALID, 0, 0, dialect.MAV_STATE_ACTIVE
        )

    def _send_integrity(self, trust: Trust) -> None:
        dialect = self._dialect
        jamming_states: dict[bool | None, Any] = {
            False: dialect.GPS_JAMMING_STATE_NOT_JAMMED,
            True: dialect.GPS_JAMMING_STATE_DETECTED,
        }
        spoofing_state, raim_state = {
            "trusted": (dialect.GPS_SPOOFING_STATE_NOT_SPOOFED, dialect.GPS_RAIM_STATE_OK),
            "suspect": (dialect.GPS_SPOOFING_STATE_UNKNOWN, dialect.GPS_RAIM_STATE_FAILED),
            "rejected": (dialect.GPS_SPOOFING_STATE_DETECTED, dialect.GPS_RAIM_STATE_FAILED),
            "none": (dialect.GPS_SPOOFING_STATE_UNKNOWN, dialect.GPS_RAIM_STATE_UNKNOWN),
        }[trust.verdict]
        radius95_m = trust.radius95_m if trust.position_from == "fix" else None  # HFOM describes the fix
        self._encoder.gnss_integrity_send(
            id=0,
            system_errors=0,
            authentication_state=dialect.GPS_AUTHENTICATION_STATE_UNKNOWN,
            jamming_state=jamming_states.get(trust.jamming, dialect.GPS_JAMMING_STATE_UNKNOWN),
            spoofing_state=spoofing_state,
            raim_state=raim_state,
            raim_hfom=_UNKNOWN_UINT16 if radius95_m is None else min(ceil(100 * radius95_m), _UNKNOWN_UINT16),
            raim_vfom=_UNKNOWN_UINT16,
            corrections_quality=_UNKNOWN_UINT8,
            system_status_summary=_UNKNOWN_UINT8,
            gnss_signal_quality=_UNKNOWN_UINT8,
            post_processing_quality=_UNKNOWN_UINT8,
        )

    def _send_status_text(self, event: AlarmEvent) -> None:
        dialect, (raised_text, cleared_text) = self._dialect, _TEXTS[event.alarm]
        severity, text = dialect.MAV_SEVERITY_NOTICE, cleared_text
        if event.event == "alarm_raised":
            is_warning = event.alarm == "limit_near"
            severity = dialect.MAV_SEVERITY_WARNING if is_warning else dialect.MAV_SEVERITY_CRITICAL
            verdict = "rejected" if event.verdict == "rejected" else "suspect"
            text = raised_text.format(verdict=verdict, reasons=", ".join(event.reasons)).removesuffix(" ()")
        line = f"{event.name or 'navwatch':.16}: {text}".encode("ascii", "replace")
        self._encoder.statustext_send(severity, line[:_MAX_TEXT_BYTES])
