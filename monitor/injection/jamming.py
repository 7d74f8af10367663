"""The bands that a `jam` fault covers, and its effect on each signal and on the fix."""

import re
from collections.abc import Iterable
from functools import lru_cache
from operator import itemgetter
from typing import Final

from navwatch.config.errors import InputError
from navwatch.models.dop import MIN_SATELLITE_COUNT
from navwatch.models.sky import SYSTEM_STRIDE, Satellites, System

from ..bands import CARRIER_MHZ_BY_BAND, PRIMARY_BANDS, SYSTEM_NAMES
from ..epoch import Epoch
from ..tracked_signals import TrackedSignals

JAM_LOSS_DB: Final = 25.0
"""The C/N0 loss at which a signal is no longer usable, as in a public jamming test in Norway."""
MIN_TRACKED_CN0_DBHZ: Final = 12.0
"""Approximate tracking threshold of a consumer receiver."""
ALL_BANDS: Final = frozenset(CARRIER_MHZ_BY_BAND)
_FREQUENCY_RANGES_MHZ: Final = {
    "L1": (1559, 1610),
    "L2": (1215, 1260),
    "L5": (1164, 1215),
    "E6": (1260, 1300),
}
"""The ITU's allocations to satellite navigation."""


def _normalize_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).lower()


_BANDS_BY_NAME: Final = {
    **{_normalize_name(band): {band} for band in ALL_BANDS},
    **{
        _normalize_name(system): {band for band in ALL_BANDS if band.startswith(system)}
        for system in SYSTEM_NAMES.values()
    },
    **{
        _normalize_name(name): {band for band, mhz in CARRIER_MHZ_BY_BAND.items() if low_mhz < mhz < high_mhz}
        for name, (low_mhz, high_mhz) in _FREQUENCY_RANGES_MHZ.items()
    },
}


def parse_bands(text: str) -> frozenset[str]:
    """Parse the names of frequency ranges, systems and single bands, joined by `+`."""
    bands: set[str] = set()
    for name in text.split("+"):
        if _normalize_name(name) not in _BANDS_BY_NAME:
            raise InputError(
                f"{name!r} is not a band. Use a frequency range ({', '.join(_FREQUENCY_RANGES_MHZ)}), "
                f"a system ({', '.join(SYSTEM_NAMES.values())}) or one system's band, "
                "as in band=GPS_L2+Galileo_E5b."
            )
        bands |= _BANDS_BY_NAME[_normalize_name(name)]
    return frozenset(bands)


def list_received_bands(signals: TrackedSignals) -> list[str]:
    """A feed that reports no C/N0 is assumed to be from a GPS L1 receiver."""
    return list(signals.bands) or [PRIMARY_BANDS[System.GPS]]


@lru_cache(maxsize=1)  # The losses change only during a ramp.
def _compute_band_losses_db(losses_db: tuple[tuple[frozenset[str], float], ...]) -> dict[str, float]:
    return {band: loss_db for bands, loss_db in sorted(losses_db, key=itemgetter(1)) for band in bands}


class SignalLoss:
    """The C/N0 that each signal of one true epoch loses."""

    def __init__(self, losses_db: Iterable[tuple[frozenset[str], float]], epoch: Epoch) -> None:
        """`losses_db` has the bands and the loss of each jammer. In each band the largest loss applies."""
        self._loss_db_by_band = _compute_band_losses_db(tuple(losses_db))
        signals = epoch.get_signals()
        true_dbhz: dict[int, float] = {}
        jammed_dbhz: dict[int, float] = {}
        usable: set[int] = set()
        for band, band_dbhz in signals.to_dict().items():
            loss_db = self._get_band_loss_db(band)
            for sat, cn0_dbhz in band_dbhz.items():
                if sat in true_dbhz:
                    true_dbhz[sat] = max(true_dbhz[sat], cn0_dbhz)
                    jammed_dbhz[sat] = max(jammed_dbhz[sat], cn0_dbhz - loss_db)
                else:
                    true_dbhz[sat], jammed_dbhz[sat] = cn0_dbhz, cn0_dbhz - loss_db
            if loss_db < JAM_LOSS_DB:
                usable.update(band_dbhz)
        self._loss_db_by_satellite = {sat: cn0_dbhz - jammed_dbhz[sat] for sat, cn0_dbhz in true_dbhz.items()}
        """The loss of each tracked satellite's highest C/N0."""
        self.unusable: Satellites = frozenset(self._loss_db_by_satellite) - usable
        """The tracked satellites that have no usable signal."""
        self.used: Satellites = epoch.used - self.unusable
        self._removed_count = len(epoch.used & self.unusable)
        self.received_bands = list_received_bands(signals)
        self.loses_fix = min(map(self._get_band_loss_db, self.received_bands)) >= JAM_LOSS_DB or (
            bool(self.unusable) and len(usable) < MIN_SATELLITE_COUNT
        )

    def attenuate_cn0_dbhz(self, true_dbhz: float, sat: int, band: str | None, has_fix: bool) -> float | None:
        """Return the C/N0 in `band`, or the satellite's highest if `band` is `None`. `None` if it is lost.

        With `has_fix`, a usable signal stays tracked, since the fix may list its satellite as used.
        """
        if band is None and sat in self._loss_db_by_satellite:
            loss_db = self._loss_db_by_satellite[sat]
        else:
            loss_db = self._get_band_loss_db(band or PRIMARY_BANDS[sat // SYSTEM_STRIDE or System.GPS])
        if not loss_db:
            return true_dbhz
        attenuated_dbhz = float(round(true_dbhz - loss_db))
        if attenuated_dbhz >= MIN_TRACKED_CN0_DBHZ:
            return attenuated_dbhz
        return min(true_dbhz, MIN_TRACKED_CN0_DBHZ) if has_fix and loss_db < JAM_LOSS_DB else None

    def limit_used_count(self, reported_count: int) -> int:
        """Return the number of satellites used, for a message that reports only that number."""
        return min(reported_count, max(reported_count - self._removed_count, len(self.used)))

    def _get_band_loss_db(self, band: str) -> float:
        return self._loss_db_by_band.get(band, 0.0)
