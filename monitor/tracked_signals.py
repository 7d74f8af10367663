"""The C/N0 of each signal that a receiver tracks at one epoch.

The values are in unboxed vectors, since dictionaries would cost more than all the signal tests.
"""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from .bands import get_primary_band

type Cn0ByBand = dict[str, dict[int, float]]
"""For each band that has a tracked satellite: the C/N0 in dB-Hz, by satellite id."""

_USUAL_MAX_COUNT: Final = 16


@final
@mypyc_attr(acyclic=True)
class StrongestSignals:
    """The highest C/N0 that was added for each satellite. The two vectors have the same order."""

    def __init__(self) -> None:
        self.satellites = vec[i64](capacity=_USUAL_MAX_COUNT)
        self.cn0_dbhz = vec[float](capacity=_USUAL_MAX_COUNT)

    def add_signal(self, sat: i64, cn0_dbhz: float) -> None:
        if sat not in self.satellites:
            self.satellites = append(self.satellites, sat)
            self.cn0_dbhz = append(self.cn0_dbhz, cn0_dbhz)
            return
        index: i64 = 0
        while self.satellites[index] != sat:
            index += 1
        self.cn0_dbhz[index] = max(self.cn0_dbhz[index], cn0_dbhz)


@final
class TrackedSignals:
    def __init__(self) -> None:
        self.bands: dict[str, StrongestSignals] = {}
        """Only those with a tracked satellite."""
        self._last_band = ""
        self._last_band_signals: StrongestSignals | None = None

    @staticmethod
    def from_dict(cn0_by_band: Cn0ByBand) -> TrackedSignals:
        signals = TrackedSignals()
        for band, cn0_dbhz in cn0_by_band.items():
            for sat, value in cn0_dbhz.items():
                signals.add_signal(band, sat, value)
        return signals

    @staticmethod
    def from_primary_bands(cn0_dbhz: dict[int, float]) -> TrackedSignals:
        """Assign each satellite to the primary band of its system."""
        signals = TrackedSignals()
        for sat, value in cn0_dbhz.items():
            signals.add_signal(get_primary_band(sat), sat, value)
        return signals

    def add_signal(self, band: str, sat: int, cn0_dbhz: float) -> None:
        band_signals = self._last_band_signals
        if band_signals is None or band is not self._last_band:  # Most feeds list the signals band by band.
            band_signals = self.bands.get(band)
            if band_signals is None:
                band_signals = self.bands[band] = StrongestSignals()
            self._last_band, self._last_band_signals = band, band_signals
        band_signals.add_signal(sat, cn0_dbhz)

    def merge_bands(self) -> StrongestSignals:
        if len(self.bands) == 1 and self._last_band_signals is not None:
            return self._last_band_signals
        merged = StrongestSignals()
        for band_signals in self.bands.values():
            for index in range(len(band_signals.satellites)):
                merged.add_signal(band_signals.satellites[index], band_signals.cn0_dbhz[index])
        return merged

    def to_dict(self) -> Cn0ByBand:
        return {
            band: {each.satellites[index]: each.cn0_dbhz[index] for index in range(len(each.satellites))}
            for band, each in self.bands.items()
        }
