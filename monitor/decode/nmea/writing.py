"""Formatting of NMEA 0183: checksums, fields, and the sentences that carry a position.

`format_gga`, `format_rmc` and `format_gst` return bodies: the text between `$` and `*`.
"""

from datetime import date, timedelta
from functools import lru_cache

from navwatch.models.earth import KNOT_MPS

from ...epoch import Fix

GGA_QUALITY: dict[Fix, str] = {"gnss": "1", "dead_reckoning": "6", "none": "0"}
MODE_LETTER: dict[Fix, str] = {"gnss": "A", "dead_reckoning": "E", "none": "N"}
NO_POSITION = ",,,"
TALKER = "GP"  # Every plotter and autopilot accepts this talker.
_LOW_512_BITS = (1 << 512) - 1


def encode_sentence(body: str, ending: bytes = b"\r\n") -> bytes:
    data = body.encode("latin-1")
    folded = int.from_bytes(data)  # XOR of the halves of one integer is several times faster than a loop.
    while high_bits := folded >> 512:
        folded = high_bits ^ folded & _LOW_512_BITS
    folded ^= folded >> 256
    folded ^= folded >> 128
    folded ^= folded >> 64
    folded ^= folded >> 32
    folded ^= folded >> 16
    return b"$%b*%02X%b" % (data, (folded ^ folded >> 8) & 0xFF, ending)


def format_number(value: float | None, decimals: int) -> str:
    """Return an empty field if `value` is `None`."""
    return "" if value is None else f"{value:.{decimals}f}"


def format_bearing(value_deg: float | None, decimals: int = 2) -> str:
    """Format in the range [0, 360)."""
    return "" if value_deg is None else f"{round(value_deg, decimals) % 360:.{decimals}f}"


def format_time(tod_s: float | None) -> str:
    """hhmmss.ss, from seconds of the UTC day."""
    if tod_s is None:
        return ""
    centiseconds = int(tod_s * 100 + 0.01)  # Truncated, because rounding could cross midnight.
    minutes = min(centiseconds // 6000, 1439)  # A leap second is second 60 of minute 1439.
    centiseconds -= minutes * 6000
    return f"{minutes // 60:02d}{minutes % 60:02d}{centiseconds // 100:02d}.{centiseconds % 100:02d}"


def format_date(unix_s: float | None) -> str:
    """ddmmyy."""
    return "" if unix_s is None else _format_day(int((unix_s + 1e-4) // 86_400))


@lru_cache(maxsize=2)
def _format_day(day: int) -> str:
    return f"{date(1970, 1, 1) + timedelta(day):%d%m%y}"


def format_position(lat_deg: float | None, lon_deg: float | None) -> str:
    """The four fields of a position, to 2 cm."""
    if lat_deg is None or lon_deg is None:
        return NO_POSITION
    lat, lat_minutes = divmod(round(abs(lat_deg) * 6e6), 6_000_000)
    lon, lon_minutes = divmod(round(abs(lon_deg) * 6e6), 6_000_000)
    return (
        f"{lat:02d}{lat_minutes / 1e5:08.5f},{'S' if lat_deg < 0 else 'N'},"
        f"{lon:03d}{lon_minutes / 1e5:08.5f},{'W' if lon_deg < 0 else 'E'}"
    )


def format_gga(
    talker: str,
    time: str,
    fix: Fix,
    position: str,
    used_count: int | None,
    hdop: float | None,
    altitude_m: float | None,
) -> str:
    count = "" if used_count is None else f"{used_count:02d}"
    quality = f"{GGA_QUALITY[fix]},{count},{format_number(hdop, 2)}"
    return f"{talker}GGA,{time},{position},{quality},{format_number(altitude_m, 1)},M,,M,,"


def format_rmc(
    talker: str,
    time: str,
    day: str,
    fix: Fix,
    position: str,
    speed_mps: float | None,
    course_deg: float | None,
) -> str:
    """The status is V in dead reckoning, for consumers that ignore the mode letter."""
    status = "A" if fix == "gnss" else "V"
    velocity = f"{format_knots(speed_mps)},{format_bearing(course_deg)}"
    return f"{talker}RMC,{time},{status},{position},{velocity},{day},,,{MODE_LETTER[fix]}"


def format_gst(talker: str, time: str, sigma_m: float) -> str:
    """A circular error of `sigma_m` on each horizontal axis."""
    sigma = format_number(sigma_m, 2)
    return f"{talker}GST,{time},,{sigma},{sigma},0.0,{sigma},{sigma},"


def format_knots(speed_mps: float | None) -> str:
    return "" if speed_mps is None else f"{speed_mps / KNOT_MPS:.2f}"
