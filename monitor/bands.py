"""The names of the GNSS bands. A band is one system's signal on one frequency, such as "GPS L5"."""

from collections.abc import Iterable, Mapping
from typing import Final, final

from navwatch.models.sky import SYSTEM_STRIDE, System

SYSTEM_NAMES: Final[dict[int, str]] = {
    System.GPS: "GPS",
    System.GLONASS: "GLONASS",
    System.GALILEO: "Galileo",
    System.BEIDOU: "BeiDou",
    System.QZSS: "QZSS",
    System.NAVIC: "NavIC",
    System.SBAS: "SBAS",
}
_CARRIERS_MHZ: Final[dict[int, dict[str, float]]] = {
    System.GPS: {"L1": 1575.42, "L2": 1227.6, "L5": 1176.45},
    System.GLONASS: {"L1": 1602.0, "L2": 1246.0, "L3": 1202.025},
    System.GALILEO: {"E1": 1575.42, "E5a": 1176.45, "E5b": 1207.14, "E5": 1191.795, "E6": 1278.75},
    System.BEIDOU: {"B1I": 1561.098, "B1C": 1575.42, "B2a": 1176.45, "B2b": 1207.14, "B3": 1268.52},
    System.QZSS: {"L1": 1575.42, "L2": 1227.6, "L5": 1176.45, "L6": 1278.75},
    System.NAVIC: {"L5": 1176.45, "L1": 1575.42, "S": 2492.028},
    System.SBAS: {"L1": 1575.42, "L5": 1176.45},
}
"""Each system's primary band is first."""
PRIMARY_BANDS: Final = {
    system: f"{SYSTEM_NAMES[system]} {next(iter(carriers))}" for system, carriers in _CARRIERS_MHZ.items()
}
"""By system: the band of a C/N0 value whose signal is not named."""
CARRIER_MHZ_BY_BAND: Final = {
    f"{SYSTEM_NAMES[system]} {carrier}": frequency_mhz
    for system, carriers in _CARRIERS_MHZ.items()
    for carrier, frequency_mhz in carriers.items()
}
_ID_COUNT: Final = 16
"""Every protocol's signal ids are below this."""
PRIMARY_RF_PATH: Final = "L1"
"""The RF path of a noise level whose path is not named."""


def build_band_table(signal_ids: Mapping[System, Mapping[str, Iterable[int]]]) -> dict[tuple[int, int], str]:
    """Index a protocol's `signal_ids` of each carrier by (system, signal id)."""
    return {
        (system, signal_id): f"{SYSTEM_NAMES[system]} {carrier}"
        for system, carriers in signal_ids.items()
        for carrier, ids in carriers.items()
        for signal_id in ids
    }


@final
class BandTable:
    """A result of `build_band_table`, as a list. Compiled code indexes that without allocating a key."""

    def __init__(self, bands: Mapping[tuple[int, int], str]) -> None:
        self._bands = [bands.get(divmod(index, _ID_COUNT)) for index in range((max(System) + 1) * _ID_COUNT)]

    def find_band(self, sat: int, signal_id: int) -> str | None:
        return self._bands[sat // SYSTEM_STRIDE * _ID_COUNT + signal_id] if signal_id < _ID_COUNT else None


def get_primary_band(sat: int) -> str:
    return PRIMARY_BANDS[sat // SYSTEM_STRIDE]


def find_nearest_band(system: System, frequency_mhz: float) -> str:
    carriers_mhz = _CARRIERS_MHZ[system]
    carrier = min(carriers_mhz, key=lambda name: abs(carriers_mhz[name] - frequency_mhz))
    return f"{SYSTEM_NAMES[system]} {carrier}"
