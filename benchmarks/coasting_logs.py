"""The real logs that the coasting model is trained and scored on."""

from pathlib import Path

from navwatch.monitor.run.pipeline import read_epochs

MOVING_LOGS = (
    "trips/sail-4h.nmea",
    "trips/sail-rmc-only.nmea",
    "trips/sail-ais-4h.nmea",
    "trips/sail-compass-log.nmea",
    "trips/windsurf.nmea",
    "platforms/ship-seapath.log",
    "trips/car-garmin.nmea",
    "trips/car-four-systems.nmea",
    "trips/car-rtk-1h.csv",
    "platforms/car-rtk.csv",
    "platforms/jet.iwg1",
)
MOSTLY_STATIONARY_LOGS = (
    "flights/copter.tlog",
    "flights/copter.bin",
    "trips/boat-gps.nmea",
    "trips/weak-signal-1.nmea",
    "trips/weak-signal-2.nmea",
)
LOGS = MOVING_LOGS + MOSTLY_STATIONARY_LOGS


def read_logs(data: Path, names=LOGS) -> dict[str, list]:
    return {Path(name).name: list(read_epochs(data / name)) for name in names}
