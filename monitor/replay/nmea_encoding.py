"""Encoding of an epoch as NMEA, for a device that cannot read the log's protocol."""

from ..decode.nmea import writing as nmea
from ..decode.nmea.writing import TALKER
from ..epoch import Epoch


def encode_nmea(epoch: Epoch) -> bytes:
    """Encode the fix, its accuracy and the true heading. Satellite data is omitted."""
    time, fix = nmea.format_time(epoch.tod_s), epoch.fix
    position = nmea.format_position(epoch.lat_deg, epoch.lon_deg)
    hdop = epoch.receiver_dop.hdop if epoch.receiver_dop else None
    bodies = [
        nmea.format_rmc(
            TALKER, time, nmea.format_date(epoch.unix_s), fix, position, epoch.speed_mps, epoch.course_deg
        ),
        nmea.format_gga(TALKER, time, fix, position, epoch.used_count, hdop, epoch.altitude_m),
    ]
    if epoch.position_sigma_m is not None:
        bodies.append(nmea.format_gst(TALKER, time, epoch.position_sigma_m))
    if epoch.motion and epoch.motion.heading_deg is not None:
        bodies.append(f"HEHDT,{nmea.format_bearing(epoch.motion.heading_deg)},T")
    return b"".join(map(nmea.encode_sentence, bodies))
