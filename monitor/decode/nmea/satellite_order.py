"""Detection of whether a receiver sends GSA and GSV before or after the fix sentences.

GSA and GSV have no timestamp. On a live feed, idle intervals delimit the cycles, but a log has none.
"""

from .gsa import count_used_satellites


class SatelliteOrder:
    """If a log starts with GSA, GSA is assumed to precede the fix until the satellite counts disagree.

    The counts alone cannot establish that order, because some receivers' GGA count is one cycle late.
    """

    def __init__(self, first_gsa: list[bytes]) -> None:
        self.precedes_fix = bool(first_gsa)
        """If true, GSA and GSV after a cycle's last fix sentence belong to the next cycle."""
        self._votes = 0
        self._gsa_satellite_count = count_used_satellites(first_gsa)

    def update_order(self, used_count: int, late_gsa: list[bytes]) -> None:
        """If the GSA satellite count changes, GGA's `used_count` identifies the cycle of `late_gsa`.

        `used_count` is negative if it is unknown.
        """
        previous_count, self._gsa_satellite_count = self._gsa_satellite_count, count_used_satellites(late_gsa)
        if used_count >= 0:
            self._votes += (used_count == previous_count) - (used_count == self._gsa_satellite_count)
            self.precedes_fix = self._votes >= 0
