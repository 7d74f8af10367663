"""Parsing of the fix from one cycle's sentences."""

from math import nan
from typing import Final

from navwatch.models.earth import KNOT_MPS

from ...epoch import Fix
from ..cycle import Cycle, select_worse_fix
from ..timing.timestamps import is_placeholder_date, parse_date_field
from . import fields as field_index
from .sentence import GGA, GLL, GNS, RMC, Sentence, format_talker

# Manual and simulated positions count as no fix.
_FIX_BY_QUALITY: Final[dict[str, Fix]] = {
    "": "none", "0": "none", "1": "gnss", "2": "gnss", "3": "gnss", "4": "gnss", "5": "gnss",
    "6": "dead_reckoning", "7": "none", "8": "none", "9": "gnss",
}  # fmt: skip
_GNS_MODE_INDEX_BY_TALKER: Final = {"GP": 0, "GL": 1, "GA": 2, "GB": 3, "BD": 3, "GQ": 4, "GI": 5}
_MAX_COUNT_DIGITS: Final = 3
# Rounding to whole nanodegrees keeps records short, and is finer than any receiver.
_NANODEGREES: Final = 1e9
_ROUNDING_OFFSET: Final = 2.0**52  # A float this large has no fraction. `round` would allocate two objects.


def get_min_field_count(kind: int) -> int:
    """Return 0 for a sentence type that reports no fix."""
    if kind in (GGA, GNS):
        return field_index.GGA_ALTITUDE + 1
    return field_index.RMC_DATE + 1 if kind == RMC else field_index.GLL_TIME if kind == GLL else 0


def get_lat_index(kind: int) -> int:
    return field_index.RMC_LAT if kind == RMC else field_index.GLL_LAT if kind == GLL else field_index.GGA_LAT


def parse_fix(cycle: Cycle) -> int:
    """Set the cycle's fix. Skip malformed sentences and return their count."""
    if _try_parse_sentences(cycle, cycle.fix_sentences, cycle.vtg):
        return 0
    valid_sentences: list[Sentence] = []
    for sentence in cycle.fix_sentences:
        if _try_parse_sentences(cycle, [sentence], b"") and _try_parse_sentences(
            cycle, [*valid_sentences, sentence], b""
        ):
            valid_sentences.append(sentence)
    malformed_count = len(cycle.fix_sentences) - len(valid_sentences)
    if _try_parse_sentences(cycle, valid_sentences, cycle.vtg):
        return malformed_count
    _parse_sentences(cycle, valid_sentences, b"")
    return malformed_count + 1


def _try_parse_sentences(cycle: Cycle, sentences: list[Sentence], vtg: bytes) -> bool:
    try:
        _parse_sentences(cycle, sentences, vtg)
    except ValueError, KeyError:
        return False
    return True


def _parse_sentences(cycle: Cycle, sentences: list[Sentence], vtg: bytes) -> None:
    """If sentences disagree, the worse fix type wins. GLL is used only without another fix sentence."""
    rmc: Sentence | None = None
    gga: Sentence | None = None
    gns: Sentence | None = None
    for sentence in sentences:
        if sentence.kind == RMC:
            rmc = sentence
        elif sentence.kind == GGA:
            gga = sentence
        elif sentence.kind == GNS:
            gns = sentence
    fix: Fix = "gnss"
    position = gga_or_gns = gns  # From the used count on, the two types have the same fields.
    quality = nav_status = ""
    used_count = -1
    cycle.day, cycle.has_placeholder_date = None, False
    if gns is not None:
        quality = gns.get_text(field_index.GNS_MODES)
        fix = _parse_gns_modes(quality)
        used_count = _parse_used_count(gns)
        nav_status = gns.get_text(field_index.GNS_NAV_STATUS)
    if rmc is not None:
        date = rmc.get_bytes(field_index.RMC_DATE)
        cycle.day = parse_date_field(date)
        cycle.has_placeholder_date = cycle.day is None and is_placeholder_date(date)
        if gns is None or not _is_from_unused_system(rmc, gns):
            status, mode = rmc.get_text(field_index.RMC_STATUS), rmc.get_text(field_index.RMC_MODE)
            fix = select_worse_fix(fix, _parse_status_and_mode(status, mode))
            quality = quality or mode or status
        if rmc.field_count > field_index.RMC_NAV_STATUS and nav_status != "U":
            nav_status = rmc.get_text(field_index.RMC_NAV_STATUS)
        if position is None:
            position = rmc
    if gga is not None and (gns is None or not _is_from_unused_system(gga, gns)):
        gga_or_gns, quality = gga, gga.get_text(field_index.GGA_QUALITY)
        fix = select_worse_fix(
            fix, _FIX_BY_QUALITY[quality] if len(quality) < 2 else _parse_long_quality(quality)
        )
        if gga.get_length(field_index.GGA_LAT) or position is None:
            position = gga
        used_count = max(used_count, _parse_used_count(gga))  # GGA's count saturates at 12, unlike GNS's.
    if position is None and sentences:
        position = gll = sentences[0]
        has_status = gll.field_count > field_index.GLL_STATUS
        status = gll.get_text(field_index.GLL_STATUS) if has_status else "A"
        mode = gll.get_text(field_index.GLL_MODE)
        fix, quality = _parse_status_and_mode(status, mode), mode or status

    cycle.quality, cycle.nav_status = quality, nav_status
    cycle.used_count = None if used_count < 0 else used_count
    cycle.hdop = 0.0 if gga_or_gns is None else _parse_hdop(gga_or_gns)
    if fix == "none" or position is None or not position.get_length(get_lat_index(position.kind)):
        cycle.clear_fix()
        return
    cycle.fix = fix
    _parse_position(cycle, position)
    altitude_m = nan if gga_or_gns is None else gga_or_gns.parse_float_or(field_index.GGA_ALTITUDE, nan)
    knots = course_deg = nan
    if len(vtg) and (rmc is None or not rmc.get_length(field_index.RMC_KNOTS)):
        knots, course_deg = _parse_knots_and_course(Sentence(vtg))
    elif rmc is not None:
        knots = rmc.parse_float_or(field_index.RMC_KNOTS, nan)
        course_deg = rmc.parse_float_or(field_index.RMC_COURSE, nan)
    cycle.set_height_and_velocity(altitude_m, knots * KNOT_MPS, course_deg)


def _parse_position(cycle: Cycle, sentence: Sentence) -> None:
    index = get_lat_index(sentence.kind)
    cycle.position_sentence = sentence
    cycle.lat_deg = _parse_degrees(sentence, index, 90.0, "N", "S")
    cycle.lon_deg = _parse_degrees(sentence, index + 2, 180.0, "E", "W")


def _parse_degrees(sentence: Sentence, index: int, limit_deg: float, positive: str, negative: str) -> float:
    """Parse dddmm.mmmm and the next field, which must be the hemisphere `positive` or `negative`."""
    number, hemisphere = sentence.parse_float(index), sentence.get_text(index + 1)
    if 0.0 <= number < 100.0 * (limit_deg + 1.0) and hemisphere in (positive, negative):
        minutes = number - 100.0 * int(number / 100.0)  # `%` is several times slower.
        # Dividing by 100 counts a minute as a hundredth of a degree, and 1/60 is 1/150 more than that.
        nanodegrees = number * (_NANODEGREES / 100) + minutes * (_NANODEGREES / 150)
        degrees = (nanodegrees + _ROUNDING_OFFSET - _ROUNDING_OFFSET) / _NANODEGREES
        if 0.0 <= minutes <= 60.0 and degrees <= limit_deg:
            return degrees if hemisphere == positive else -degrees
    raise ValueError(sentence.line)


def _parse_status_and_mode(status: str, mode: str) -> Fix:
    if mode == "E":
        return "dead_reckoning" if status in ("A", "V") else "none"
    return "gnss" if (status or mode) == "A" and mode in ("A", "D", "", "P", "R", "F") else "none"


def _parse_long_quality(text: str) -> Fix:
    """Parse a quality with a leading zero or a vendor's code. Raises `ValueError` if it is not numeric."""
    return _FIX_BY_QUALITY.get(str(int(text)), "none")


def _parse_gns_modes(modes: str) -> Fix:
    """Return the best fix type in `modes`, which has one GNS mode letter per satellite system."""
    fixes = [_parse_status_and_mode("A", mode) for mode in modes]
    return "gnss" if "gnss" in fixes else "dead_reckoning" if "dead_reckoning" in fixes else "none"


def _is_from_unused_system(sentence: Sentence, gns: Sentence) -> bool:
    """Return whether the talker of `sentence` is a single system that `gns` marks as unused in the fix."""
    mode_index = _GNS_MODE_INDEX_BY_TALKER.get(format_talker(sentence.talker))
    return (
        mode_index is not None
        and format_talker(gns.talker) == "GN"
        and gns.get_text(field_index.GNS_MODES)[mode_index : mode_index + 1] == "N"
    )


def _parse_used_count(sentence: Sentence) -> int:
    """Return -1 if the count is unknown."""
    if sentence.get_length(field_index.GGA_USED_COUNT) > _MAX_COUNT_DIGITS:
        return -1
    return sentence.parse_digits(field_index.GGA_USED_COUNT)


def _parse_hdop(sentence: Sentence) -> float:
    try:
        return sentence.parse_float_or(field_index.GGA_HDOP, 0.0)
    except ValueError:
        return 0.0


def _parse_knots_and_course(vtg: Sentence) -> tuple[float, float]:
    """An unknown value is NaN."""
    is_old_form = vtg.field_count == field_index.OLD_VTG_KNOTS + 2
    if not is_old_form and (vtg.field_count < field_index.VTG_MODE or vtg.line.endswith(b",N")):
        return nan, nan
    knots_index = field_index.OLD_VTG_KNOTS if is_old_form else field_index.VTG_KNOTS
    return vtg.parse_float_or(knots_index, nan), vtg.parse_float_or(field_index.VTG_COURSE, nan)
