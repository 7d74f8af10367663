"""Sky plot data: the current satellites, and signal statistics by direction over a whole log."""

from collections import defaultdict

from msgspec import Struct

from navwatch.models.sky import format_satellite_name

from ..epoch import Epoch
from ..records import EpochRecord

CELL_DEG = 10
_SAMPLE_INTERVAL_S = 5.0


class Satellite(Struct):
    name: str
    direction_deg: tuple[float, float] | None
    snr_dbhz: float | None
    used: bool


def list_satellites(epoch: Epoch) -> list[Satellite]:
    snr_dbhz, directions_deg = epoch.get_cn0_dbhz(), epoch.sky.directions_deg
    return [
        Satellite(format_satellite_name(sat), directions_deg.get(sat), snr_dbhz.get(sat), sat in epoch.used)
        for sat in sorted(epoch.sky.listed | epoch.used)
    ]


class Cell(Struct):
    azimuth_deg: int
    """The cell's lower bound, as is `elevation_deg`."""
    elevation_deg: int
    tracked_fraction: float
    """The fraction of this cell's in-view samples in which the satellite was tracked."""
    mean_snr_dbhz: float | None


class SkySurvey:
    def __init__(self) -> None:
        self._in_view_counts: defaultdict[tuple[int, int], int] = defaultdict(int)
        self._tracked_counts: defaultdict[tuple[int, int], int] = defaultdict(int)
        self._sum_dbhz: defaultdict[tuple[int, int], float] = defaultdict(float)
        self._next_sample_s = 0.0
        self.max_in_view_count: int | None = None
        self.max_tracked_count = 0

    def add_epoch(self, record: EpochRecord, epoch: Epoch) -> None:
        counts, trust = record.satellites, record.trust
        if counts.in_view is not None:
            self.max_in_view_count = max(self.max_in_view_count or 0, counts.in_view)
        if not counts.tracked:
            return
        self.max_tracked_count = max(self.max_tracked_count, counts.tracked)
        if record.t_s < self._next_sample_s or trust.jamming or "signals" in trust.reasons:
            return
        self._next_sample_s = record.t_s + _SAMPLE_INTERVAL_S
        snr_dbhz = epoch.get_cn0_dbhz()
        for sat, (azimuth_deg, elevation_deg) in epoch.sky.directions_deg.items():
            # Without a fix, the receiver is starting or covered, so a missing signal is not counted.
            if elevation_deg >= 0 and (sat in snr_dbhz or record.fix == "gnss"):
                cell = int(azimuth_deg % 360 // CELL_DEG), int(min(elevation_deg, 89) // CELL_DEG)
                self._in_view_counts[cell] += 1
                if sat in snr_dbhz:
                    self._tracked_counts[cell] += 1
                    self._sum_dbhz[cell] += snr_dbhz[sat]

    def compute_cells(self) -> list[Cell]:
        return [
            Cell(
                cell[0] * CELL_DEG,
                cell[1] * CELL_DEG,
                round(self._tracked_counts[cell] / in_view_count, 3),
                round(self._sum_dbhz[cell] / self._tracked_counts[cell], 1)
                if self._tracked_counts[cell]
                else None,
            )
            for cell, in_view_count in sorted(self._in_view_counts.items())
        ]
