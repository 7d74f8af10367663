"""The decoded members of gpsd's JSON objects, named as in gpsd_json(5)."""

from msgspec import Struct, field


class GpsdSatellite(Struct, gc=False):
    prn: int = field(name="PRN", default=0)
    used: bool = False
    az: float | None = None
    el: float | None = None
    ss: float | None = None
    gnssid: int | None = None
    svid: int | None = None
    sigid: int = 0


class GpsdObject(Struct, gc=False):
    """A TPV, SKY, GST or ATT."""

    kind: str = field(name="class")
    device: str = ""
    time: str | None = None
    mode: int = 0
    status: int = 1
    lat: float | None = None
    lon: float | None = None
    alt_msl: float | None = field(name="altMSL", default=None)
    speed: float | None = None
    track: float | None = None
    jam: float | None = None
    satellites: list[GpsdSatellite] | None = None
    listed_count: int | None = field(name="nSat", default=None)
    used_count: int | None = field(name="uSat", default=None)
    pdop: float | None = None
    hdop: float | None = None
    vdop: float | None = None
    major: float | None = None
    minor: float | None = None
    heading: float | None = None
    mheading: float | None = None
    rot: float | None = None
    pitch: float | None = None
    roll: float | None = None
