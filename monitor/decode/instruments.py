"""Platform telemetry: the latest value of each quantity, with its timestamp."""

from typing import Final

from ..epoch import Motion
from .cycle import MAX_SPEED_MPS
from .lines import DecodeStatistics
from .nmea.fields import RMC_VARIATION
from .nmea.instruments import PARSERS, parse_instrument_sentence
from .nmea.sentence import Sentence
from .reports import MotionReport
from .timing.timestamps import compute_tod_step_ms

READING_TIMEOUT_S: Final = 5.0
_MAX_SENTENCES_PER_KIND: Final = 3  # Several sensors or layouts may share one kind of sentence.
_MIN_SPEED_MPS: Final = -30.0

# A reading outside its range is unknown.
_RANGES: Final = {
    "heading_deg": (-360.0, 360.0),
    "magnetic_heading_deg": (-720.0, 720.0),
    "track_deg": (-360.0, 360.0),
    "drift_angle_deg": (-180.0, 180.0),
    "turn_rate_deg_s": (-1000.0, 1000.0),
    "log_speed_mps": (_MIN_SPEED_MPS, MAX_SPEED_MPS),
    "ground_speed_mps": (_MIN_SPEED_MPS, MAX_SPEED_MPS),
    "climb_mps": (-MAX_SPEED_MPS, MAX_SPEED_MPS),
    "pitch_deg": (-90.0, 90.0),
    "roll_deg": (-180.0, 180.0),
}
_BEARINGS: Final = frozenset({"heading_deg", "magnetic_heading_deg", "track_deg"})
_PRIORITIES: Final = {kind: priority for priority, kind in enumerate(PARSERS)}
_REPORT_PRIORITY: Final = len(_PRIORITIES)


def classify_instrument_sentence(line: str) -> str:
    """Return the sentence's key in `PARSERS`, or "" if it has no supported reading."""
    kind = line[3:6]
    if kind == "XDR" and ",D," not in line:  # Weather and tank transducers have no angle.
        return ""
    return kind if kind in PARSERS else line[:6] if line[:6] in PARSERS else ""


class _Reading:
    def __init__(self, value: float, priority: int, t_s: float) -> None:
        self.value = value
        self.priority = priority
        self.t_s = t_s


class InstrumentReadings:
    """Sentences are parsed only when an epoch needs them, so a high-rate compass costs little."""

    def __init__(self, statistics: DecodeStatistics) -> None:
        self.has_input = False
        self._statistics = statistics
        self._unparsed: dict[str, list[str]] = {}
        self._reported: dict[str, float] = {}
        self._reported_tod_ms: int | None = None
        self._latest: dict[str, _Reading] = {}
        self._variation_deg: float | None = None

    def handle_sentence(self, line: str) -> None:
        kind = classify_instrument_sentence(line)
        if not kind:
            return
        unparsed = self._unparsed.get(kind)
        if unparsed is None:
            self._unparsed[kind] = [line]
        else:
            unparsed.append(line)
            del unparsed[:-_MAX_SENTENCES_PER_KIND]
        self.has_input = True

    def handle_report(self, report: MotionReport) -> None:
        if report.readings:
            self._reported.update(report.readings)
            self._reported_tod_ms, self.has_input = report.tod_ms, True

    def update_variation(self, rmc: Sentence) -> None:
        """Ignore an empty field or 0, which receivers without a magnetic model write."""
        try:
            variation_deg = rmc.parse_float_or(RMC_VARIATION, 0.0)
        except ValueError:
            return
        direction = rmc.get_text(RMC_VARIATION + 1)
        if 0 < abs(variation_deg) <= 180 and direction in ("E", "W"):
            self._variation_deg = variation_deg if direction == "E" else -variation_deg

    def compute_motion(self, t_s: float, tod_ms: int | None) -> Motion | None:
        """Return the readings that have not timed out at `t_s`.

        Sentences since the last call get time `t_s`.
        """
        for kind, lines in self._unparsed.items():
            for line in lines:
                if (readings := parse_instrument_sentence(kind, line, self._variation_deg)) is None:
                    self._statistics.record_rejection("malformed")
                else:
                    self._store_readings(readings, _PRIORITIES[kind], t_s)
        self._unparsed.clear()
        if self._reported:
            reported_ms = self._reported_tod_ms
            lag_ms = 0 if reported_ms is None or tod_ms is None else compute_tod_step_ms(reported_ms, tod_ms)
            self._store_readings(self._reported, _REPORT_PRIORITY, t_s - max(0, lag_ms) / 1000)
            self._reported = {}
        oldest_s = t_s - READING_TIMEOUT_S
        fresh = {name: reading.value for name, reading in self._latest.items() if reading.t_s >= oldest_s}
        if "heading_deg" not in fresh and "magnetic_heading_deg" in fresh and self._variation_deg is not None:
            fresh["heading_deg"] = (fresh["magnetic_heading_deg"] + self._variation_deg) % 360
        if (drift_angle_deg := fresh.pop("drift_angle_deg", None)) is not None and "heading_deg" in fresh:
            fresh.setdefault("track_deg", (fresh["heading_deg"] + drift_angle_deg) % 360)
        return Motion(**fresh) if fresh else None

    def _store_readings(self, readings: dict[str, float], priority: int, t_s: float) -> None:
        for name, value in readings.items():
            minimum, maximum = _RANGES[name]
            if not minimum <= value <= maximum:
                continue
            if name in _BEARINGS:
                value %= 360
            previous = self._latest.get(name)
            if previous is None:
                self._latest[name] = _Reading(value, priority, t_s)
            elif priority >= previous.priority or t_s - previous.t_s > READING_TIMEOUT_S:
                previous.value, previous.priority, previous.t_s = value, priority, t_s
