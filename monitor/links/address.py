"""Parsing of the SOURCE and TARGET arguments of the command line."""

import os
import re
from pathlib import Path
from typing import Literal, NamedTuple, cast
lazy from urllib.parse import urlsplit

from navwatch.config.errors import InputError

type AddressKind = Literal["file", "stdio", "serial", "tcp", "udp", "gpsd", "signalk", "sim", "pty", "caller"]

_DEFAULT_PORT_BY_SCHEME = {"gpsd": 2947, "signalk": 3000}
_NON_SERIAL_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/urandom", "/dev/stdin", "/dev/stdout")
_SYNTAX_BY_SCHEME = {
    "tcp": "tcp://HOST:PORT",
    "udp": "udp://[ADDRESS]:PORT",
    "gpsd": "gpsd://[HOST[:PORT]]",
    "signalk": "signalk://HOST[:PORT]",
}


class Address(NamedTuple):
    kind: AddressKind
    text: str
    """The unparsed argument."""
    name: str = ""
    """The path, device, scenario or host. Empty if omitted."""
    port: int = 0


def parse_address(text: str) -> Address:
    if text == "-":
        return Address("stdio", text)
    if text == "pty":
        return Address("pty", text)
    if text == "sim" or text.startswith("sim:"):
        return Address("sim", text, text[4:])
    if "://" in text:
        return _parse_network_address(text)
    return Address("serial" if _is_serial_device(text) else "file", text, text)


def _is_serial_device(text: str) -> bool:
    if re.fullmatch(r"(\\\\\.\\)?COM\d+", text, re.IGNORECASE):
        return True
    if text in _NON_SERIAL_DEVICES or os.path.realpath(text) in _NON_SERIAL_DEVICES:
        return False
    path = Path(text)
    return path.is_char_device() or (text.startswith("/dev/") and not path.exists())


def _parse_network_address(text: str) -> Address:
    scheme = text.partition("://")[0].lower()
    if scheme not in _SYNTAX_BY_SCHEME:
        raise InputError(f"{text} has an unknown URL scheme. Use {', '.join(_SYNTAX_BY_SCHEME.values())}.")
    try:
        parts = urlsplit(text)
        host, port = parts.hostname or "", parts.port
        host.encode("idna")
    except ValueError:
        host, port = "", None
    else:
        port = _DEFAULT_PORT_BY_SCHEME.get(scheme) if port is None else port
    if port is None:
        raise InputError(f"{text} lacks a valid host or port. Write it as {_SYNTAX_BY_SCHEME[scheme]}.")
    return Address(cast(AddressKind, scheme), text, host, port)
