"""Injects outages and faults into UBX and MAVLink byte streams, for `replay`."""

from .gps_input import GpsInputWriter
from .mavlink import MavlinkEditor
from .ubx import UbxEditor

__all__ = ["GpsInputWriter", "MavlinkEditor", "UbxEditor"]
