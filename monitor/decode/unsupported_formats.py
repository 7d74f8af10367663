"""The formats that users bring and navwatch does not read, each with its remedy."""

import re
from typing import Final

_CONTAINER_FORMATS: Final = (
    (
        rb"\APK\x03\x04.{26}(\[Content_Types|_rels/|xl/|docProps/|mimetype)|\A\xd0\xcf\x11\xe0",
        "It is a spreadsheet workbook or another office document. Save it as CSV UTF-8.",
    ),
    (rb"\APK\x03\x04", "It is a zip archive. Unpack it, and give the log that it holds."),
    (rb"\A(7z\xbc\xaf|Rar!\x1a)", "It is a 7z or RAR archive. Unpack it, and give the log that it holds."),
    (
        rb"\A(\x1f\x8b\x08|BZh[1-9]1AY|\xfd7zXZ\0|\x28\xb5\x2f\xfd)",
        "It is compressed. Give it as a file, or unpack it first, as with zcat.",
    ),
    (rb"\A(\xff\xfe|\xfe\xff|\0)?([\t-~]\0){16}", "It is UTF-16 text. Save it as UTF-8."),
)
_PROTOCOLS: Final = (
    (
        rb"\$@[^$]{4}.\0.{0,2000}?\$@[^$]{4}.\0",
        "It is Septentrio's SBF. Set the receiver to send NMEA, or convert the log with RxTools.",
    ),
    (
        rb"\xaa\x44[\x12\x13].{10,2000}?\xaa\x44[\x12\x13]",
        "It is NovAtel's binary format. Set the receiver to send NMEA, or convert the log to NMEA.",
    ),
    (
        rb",[0-7],1[23]\d{4},\d+,\d+,\d+,[0-9A-Fa-f]{2},"  # canboat
        rb"|\d\d:\d\d:\d\d\.\d+ [RT] [0-9A-F]{8} "  # Yacht Devices
        rb"|\bcan\d+ +[0-9A-F]{8}[ #]"  # candump
        rb"|\bA\d{6}\.\d{3} [0-9A-F]{5} [0-9A-F]{5} "  # Actisense
        rb'|\$PCDIN,|\$MXPGN,|!PDGY,|"pgn": ?\d',
        "It is NMEA 2000. Give it to a Signal K server, and watch signalk://HOST.",
    ),
    (rb'\A\s*\[\s*\{|"type": ?"Feature', "It is one JSON document. Write one JSON object on each line."),
    (rb"\A\s*\Z", "It is empty."),
    (rb"RINEX VERSION / TYPE", "It is RINEX, which has no fixes. Give the receiver's own log."),
    (
        rb"<kml[\s>]|<TrainingCenterDatabase|\A.{8}\.FIT",
        "It is a KML, TCX or FIT track. Export it as GPX, or convert it with GPSBabel.",
    ),
)


def describe_container_format(head: bytes) -> str | None:
    """Name a format in which no part can be read, unlike a protocol that may be mixed with NMEA."""
    return _find_message(_CONTAINER_FORMATS, head)


def describe_unsupported_format(head: bytes) -> str | None:
    """`head` is the start of a source that has given no epoch. The result names the format and the remedy."""
    return _find_message(_CONTAINER_FORMATS + _PROTOCOLS, head)


def _find_message(formats: tuple[tuple[bytes, str], ...], head: bytes) -> str | None:
    return next((message for pattern, message in formats if re.search(pattern, head, re.DOTALL)), None)
