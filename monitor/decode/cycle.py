"""A cycle: all messages that one receiver sent for one fix time."""

from math import nan
from typing import Final

from mypy_extensions import mypyc_attr

from ..epoch import Epoch, Fix
from .nmea.sentence import Sentence
from .reports import FixReport, Report
from .timing.timestamps import resolve_day

MAX_SPEED_MPS: Final = 12_000.0  # Above the Earth's escape velocity.
_MIN_ALTITUDE_M: Final = -1e5
_MAX_ALTITUDE_M: Final = 1e8  # Beyond the geostationary orbit.


@mypyc_attr(acyclic=True)
class Cycle:
    """Sentences stay unparsed until the cycle closes, because most repeat those of the previous cycle."""

    fix_message_count: int = 0
    """Number of fix sentences and fix reports. 0 means that the cycle has not started."""
    talker: int = 0
    """As `pack_letters` returns it, or 0 without a fix sentence."""
    time: bytes = b""
    """The unparsed time field."""
    tod_ms: int | None = None
    is_utc: bool = True
    """If false, `tod_ms` is the sender's uptime."""
    arrived_s: float | None = None
    """Unix arrival time of the first fix message, on a live feed."""
    vtg: bytes = b""
    gst: bytes = b""
    gbs: bytes = b""
    fix_report: FixReport | None = None
    repeated_by: int = 0
    """The talker that has duplicated this receiver's positions, in this cycle or an earlier one."""
    duplicate_count: int = 0
    """Number of fix sentences that were received twice in a row."""

    # Parsed from the fix sentences and reports.
    fix: Fix = "none"
    quality: str = ""
    """GGA's quality indicator or the mode letters, which distinguish RTK from a standalone fix."""
    lat_deg: float | None = None
    lon_deg: float | None = None
    position_sentence: Sentence | None = None
    """The source of the position, which gives the sender's resolution."""
    altitude_m: float | None = None
    speed_mps: float | None = None
    course_deg: float | None = None
    day: int | None = None
    has_placeholder_date: bool = False
    hdop: float = 0.0
    """From GGA or GNS, with no range check. As in those sentences, 0 means unknown."""
    used_count: int | None = None
    nav_status: str = ""

    # Set by later stages.
    epoch: Epoch | None = None
    dropped: bool = False
    from_other_receiver: bool = False
    deferred: tuple[object, ...] = ()
    """Lines and reports that arrived during this cycle but belong to the next."""

    def __init__(self) -> None:
        self.fix_sentences: list[Sentence] = []
        """At most one of each type."""
        self.gsa: list[bytes] = []
        self.gsv: list[bytes] = []
        self.reports: list[Report] = []
        """Reports other than `FixReport`."""

    def find_sentence(self, kind: int) -> Sentence | None:
        for sentence in self.fix_sentences:
            if sentence.kind == kind:
                return sentence
        return None

    def count_messages(self) -> int:
        other_count = len(self.gsa) + len(self.gsv) + len(self.reports) + bool(self.vtg) + bool(self.gst)
        return self.fix_message_count + other_count

    def copy_as_open(self) -> Cycle:
        """Return a copy that accepts more messages, so that an emitted cycle is never mutated."""
        copy = Cycle()
        copy.fix_message_count = self.fix_message_count
        copy.talker = self.talker
        copy.duplicate_count = self.duplicate_count
        copy.time, copy.tod_ms, copy.is_utc = self.time, self.tod_ms, self.is_utc
        copy.fix_sentences, copy.gsa, copy.gsv = self.fix_sentences.copy(), self.gsa.copy(), self.gsv.copy()
        copy.vtg, copy.gst, copy.gbs = self.vtg, self.gst, self.gbs
        copy.fix_report, copy.reports = self.fix_report, self.reports.copy()
        copy.fix, copy.arrived_s = self.fix, self.arrived_s
        return copy

    def has_same_sender(self, other: Cycle) -> bool:
        """Compare NMEA talkers. Reports are routed by receiver before they reach a cycle."""
        return self.talker == other.talker or self.fix_report is not None or other.fix_report is not None

    def set_height_and_velocity(self, altitude_m: float, speed_mps: float, course_deg: float) -> None:
        """Set the altitude, speed and course. NaN or an out-of-range value becomes `None`."""
        self.altitude_m = altitude_m if _MIN_ALTITUDE_M <= altitude_m <= _MAX_ALTITUDE_M else None
        self.speed_mps = speed_mps if 0.0 <= speed_mps <= MAX_SPEED_MPS else None
        self.course_deg = course_deg if -360.0 <= course_deg <= 360.0 else None

    def clear_fix(self) -> None:
        self.fix = "none"
        self.lat_deg = self.lon_deg = self.altitude_m = self.speed_mps = self.course_deg = None

    def mark_frozen(self) -> None:
        """Discard the time and any GNSS fix, because the timestamp repeats that of the previous cycle."""
        self.tod_ms = None
        if self.fix == "gnss":
            self.clear_fix()

    def merge_fix_report(self, report: FixReport) -> None:
        """Merge `report` into the NMEA values. Its more precise numbers win, as does the worse fix type."""
        fix = select_worse_fix(report.fix, self.fix) if self.fix_sentences else report.fix
        if (
            self.day is None
            and report.day is not None
            and report.tod_ms is not None
            and self.tod_ms is not None
        ):
            self.day = resolve_day(self.tod_ms, report.day, report.tod_ms)
        if report.used_count is not None:
            self.used_count = report.used_count
        lat_deg, lon_deg = report.lat_deg, report.lon_deg
        if lat_deg is not None and lon_deg is not None and abs(lat_deg) <= 90.0 and abs(lon_deg) <= 180.0:
            self.lat_deg, self.lon_deg, self.position_sentence = report.lat_deg, report.lon_deg, None
        if fix == "none" or self.lat_deg is None:
            self.clear_fix()
            return
        self.fix = fix
        self.set_height_and_velocity(
            _select_known(report.altitude_m, self.altitude_m),
            _select_known(report.speed_mps, self.speed_mps),
            _select_known(report.course_deg, self.course_deg),
        )


def _select_known(first: float | None, second: float | None) -> float:
    return first if first is not None else second if second is not None else nan


def select_worse_fix(first: Fix, second: Fix) -> Fix:
    return second if first == "gnss" or second == "none" else first
