"""Compressed logs, and the messages for files that cannot be read."""

import bz2
import gzip
import lzma
import zlib
from compression import zstd

import pytest

from navwatch.config.errors import InputError
from navwatch.monitor.links.recording import LogFile
from navwatch.monitor.run.pipeline import read_epochs
from tests.feeds import build_nmea_cycles

LOG = b"".join(build_nmea_cycles(600))


def read_log(path, content):
    path.write_bytes(content)
    with LogFile(path) as log:
        return b"".join(log.read_chunks())


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress, zstd.compress])
@pytest.mark.parametrize("name", ["log", "log.gz"])
def test_detects_compression_from_content(tmp_path, compress, name):
    assert read_log(tmp_path / name, compress(LOG)) == LOG


@pytest.mark.parametrize("fraction", [0.1, 0.9])
def test_truncated_gzip_gives_what_it_holds_with_one_warning(tmp_path, caplog, fraction):
    compressed = gzip.compress(LOG)
    truncated = compressed[: int(fraction * len(compressed))]
    assert read_log(tmp_path / "log.gz", truncated) == zlib.decompressobj(wbits=31).decompress(truncated)
    assert ["truncated" in record.message for record in caplog.records] == [True]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (gzip.compress(LOG)[:12], "corrupt or truncated"),
        (b"PK\x03\x04" + bytes(26) + b"log.nmea", "zip archive"),
        (b"PK\x03\x04" + bytes(26) + b"[Content_Types].xml", "Save it as CSV"),
        (LOG[:500].decode().encode("utf-16"), "UTF-16"),
        (LOG[:500].decode().encode("utf-16-be"), "UTF-16"),
        (b"2014-08-15T19:00:00.048Z,2,128259,115,255,8,00,4e,01,ff,ff,00,ff,ff\n", "NMEA 2000"),
        (b"(1502984866.421964) can0 09F80101#4D2E5A1C2B0F7A05\n", "NMEA 2000"),
        (b"17:33:21.107 R 19F51323 01 2F 30 70 00 2F 30 70\n", "NMEA 2000"),
        ((b"$@\x9e\xc3\xa6\x4f\x10\0" + bytes(8)) * 2, "Septentrio"),
        (b"timestamp,time_utc_usec,lat,lon\n100000000,0,485000000,32500000\n", "Give the .ulg"),
        (b"time,lat,lon\n12:00:00,485000000,32500000\n", "decimal degrees"),
        (b'[\n  {\n    "lat_deg": 48.5\n  }\n]\n', "one JSON object on each line"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_error_names_format_or_cause(tmp_path, content, message):
    (tmp_path / "log").write_bytes(content)
    with pytest.raises(InputError, match=message):
        list(read_epochs(tmp_path / "log"))
