"""`watch --nmea-out`: the trusted or estimated position as NMEA, for a chart plotter. See docs/watch.md."""

import math
from collections.abc import Sequence
from typing import Final, Literal

from navwatch.models.dop import CIRCLE_95_SIGMAS
from navwatch.models.earth import compute_speed_and_course

from ..decode.nmea import writing as nmea
from ..decode.nmea.writing import TALKER
from ..epoch import Epoch, Fix
from ..links.spool import OutputHealth
from ..links.targets import BITS_PER_BYTE
from ..records import EpochRecord, Record, Trust
from .streams import NavigationOutput

_MAX_EMPTY_GGA_FIELDS: Final = 4  # Signal K drops a GGA with more.

type NavigationalStatus = Literal["S", "C", "U", "V"]
"""RMC's last field since NMEA 0183 4.10: safe, caution, unsafe, and not valid for navigation."""


class NmeaSink:
    def __init__(
        self, target: str, baud: int | None, limit_m: float, health: OutputHealth | None = None
    ) -> None:
        self._limit_m = limit_m
        self._output = NavigationOutput(target, baud, health, "NMEA")
        self._previous_estimate: tuple[float, float, float] | None = None
        """The time, latitude and longitude of the previous epoch's estimated position."""
        self._altitude_m = 0.0
        self._last_sent_quality: tuple[Fix, NavigationalStatus] | None = None
        self._link_busy_until_s = 0.0

    def write(self, records: Sequence[Record], epochs: Sequence[Epoch]) -> None:
        blocks, baud = [], self._output.baud
        for record, epoch in zip((r for r in records if isinstance(r, EpochRecord)), epochs, strict=True):
            quality = self._classify_quality(record.trust)
            block = self._encode_sentences(record.trust, epoch, *quality)
            # Skip epochs if the baud rate is too low for the feed, since queueing would delay all of them.
            if epoch.t_s >= self._link_busy_until_s or quality != self._last_sent_quality:
                blocks.append(block)
                self._last_sent_quality = quality
                if baud:
                    transmit_duration_s = len(block) * BITS_PER_BYTE / baud
                    self._link_busy_until_s = max(self._link_busy_until_s, epoch.t_s) + transmit_duration_s
        if blocks:
            self._output.write(b"".join(blocks))

    def close(self) -> None:
        self._output.close()

    def _classify_quality(self, trust: Trust) -> tuple[Fix, NavigationalStatus]:
        """Only a trusted fix is sent as a GNSS fix. Any other position within `limit_m` is an estimate."""
        if trust.lat_deg is None:
            return "none", "V"
        if trust.radius95_m is None or trust.radius95_m > self._limit_m or trust.limit == "passed":
            return "none", "U"
        if trust.verdict != "trusted":
            return "dead_reckoning", "C"
        return "gnss", "C" if trust.accuracy_from == "assumed" else "S"

    def _encode_sentences(self, trust: Trust, epoch: Epoch, fix: Fix, status: NavigationalStatus) -> bytes:
        time, date = nmea.format_time(epoch.tod_s), nmea.format_date(epoch.unix_s)
        previous, self._previous_estimate = self._previous_estimate, None
        position = nmea.NO_POSITION if fix == "none" else nmea.format_position(trust.lat_deg, trust.lon_deg)
        speed_mps = course_deg = None
        if fix == "gnss" or (fix == "dead_reckoning" and trust.position_from in ("fix", "unit")):
            speed_mps, course_deg = epoch.speed_mps, epoch.course_deg
        if fix == "dead_reckoning" and trust.lat_deg is not None and trust.lon_deg is not None:
            self._previous_estimate = epoch.t_s, trust.lat_deg, trust.lon_deg
            if trust.position_from == "reference":  # a fixed antenna
                speed_mps, course_deg = 0.0, None
            elif trust.verdict == "rejected":  # the velocity of a rejected fix is invalid too
                speed_mps = course_deg = None
            if speed_mps is None and previous and epoch.t_s > previous[0]:
                # `Drift.heading_deg` and `speed_mps` may be relative to the water or air, not the ground.
                speed_mps, course_deg = compute_speed_and_course(
                    *previous[1:], *self._previous_estimate[1:], epoch.t_s - previous[0]
                )
        bodies = [
            self._format_gga(time, position, epoch)
            if fix == "gnss"
            else self._format_gga_without_fix(time, fix),
            f"{nmea.format_rmc(TALKER, time, date, fix, position, speed_mps, course_deg)},{status}",
        ]
        if fix != "none" and trust.radius95_m is not None and (fix, status) != ("gnss", "C"):
            sigma_cm = math.ceil(round(100 * trust.radius95_m / CIRCLE_95_SIGMAS, 6))  # never rounded down
            bodies.append(nmea.format_gst(TALKER, time, sigma_cm / 100))
        return b"".join(map(nmea.encode_sentence, bodies))

    def _format_gga(self, time: str, position: str, epoch: Epoch) -> str:
        """Fill the DGPS age and station fields if more than `_MAX_EMPTY_GGA_FIELDS` would be empty."""
        if epoch.altitude_m is not None:
            self._altitude_m = epoch.altitude_m
        hdop = epoch.receiver_dop.hdop if epoch.receiver_dop else None
        body = nmea.format_gga(TALKER, time, "gnss", position, epoch.used_count, hdop, epoch.altitude_m)
        return (
            body
            if body.split(",").count("") <= _MAX_EMPTY_GGA_FIELDS
            else f"{body.removesuffix(',')}0.0,0000"
        )

    def _format_gga_without_fix(self, time: str, fix: Fix) -> str:
        """Omit the position: OpenCPN treats any GGA with a position and a quality above 0 as a fix.

        Only RMC carries an estimate. The four empty position fields are the maximum that Signal K accepts,
        so the other fields have placeholders.
        """
        placeholders = f"00,99.99,{self._altitude_m:.1f},M,0.0,M,0.0,0000"
        return f"{TALKER}GGA,{time},{nmea.NO_POSITION},{nmea.GGA_QUALITY[fix]},{placeholders}"
