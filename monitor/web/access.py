"""Who may read the live page, and who may accept a fix through it."""

import ipaddress
import re
import secrets
import socket
import time
import unicodedata
from collections.abc import Iterable
from typing import Final, Literal
from urllib.parse import urlsplit

from navwatch.config.errors import InputError

MIN_TOKEN_CHARACTERS: Final = 8
MAX_FAILURE_COUNT: Final = 10
LOCKOUT_DURATION_S: Final = 60.0
"""An address with `MAX_FAILURE_COUNT` failures, each within this of the last, is refused for this long."""
MAX_TRACKED_ADDRESS_COUNT: Final = 1024


class HostPolicy:
    """Blocks DNS rebinding, by which another site could reach the page through its own host name."""

    def __init__(self, allowed_names: Iterable[str]) -> None:
        own_name = socket.gethostname().lower()
        short_name = own_name.partition(".")[0]
        self._names = {"localhost", own_name, short_name, f"{short_name}.local"}
        self._names.update(map(_parse_allowed_name, allowed_names))

    def is_allowed(self, host_header: str) -> bool:
        try:
            host = _parse_host(host_header)
            return host in self._names or bool(ipaddress.ip_address(host))
        except ValueError:
            return False


def _parse_host(authority: str) -> str:
    """Return the host of "HOST[:PORT]" as a browser sends it: in ASCII and lower case, with no final dot."""
    return (urlsplit(f"//{authority}").hostname or "").removesuffix(".").encode("idna").decode()


def _parse_allowed_name(text: str) -> str:
    try:
        host = _parse_host(text.strip().rpartition("://")[2])
    except ValueError:
        host = ""
    if not re.fullmatch(r"[\w.:-]+", host):
        raise InputError(
            f"--allow-host {text} is not a host name. Give one, such as boat.lan, with no wildcard."
        )
    return host


class OperatorToken:
    """The lockout is by client address, so that another device cannot lock the operator out."""

    def __init__(self, token: str) -> None:
        if len(token) < MIN_TOKEN_CHARACTERS:
            raise InputError(
                f"The secret in --operator-token-file has fewer than {MIN_TOKEN_CHARACTERS} characters. "
                "Write a longer one, such as four random words."
            )
        if not token.isprintable():
            raise InputError(
                "The secret in --operator-token-file has a control character, which cannot be typed. "
                "Save it as plain UTF-8 text."
            )
        self._token = _normalize_token(token)
        self._failures: dict[str, tuple[int, float]] = {}
        """By address, oldest first: the number of failures, and the monotonic time of the last."""

    def check_token(self, candidate: str, address: str) -> Literal["valid", "invalid", "locked_out"]:
        now_s = time.monotonic()
        failure_count, last_failure_s = self._failures.get(address, (0, now_s))
        if now_s - last_failure_s > LOCKOUT_DURATION_S:
            failure_count = 0
        if failure_count >= MAX_FAILURE_COUNT:
            return "locked_out"
        self._failures.pop(address, None)
        if secrets.compare_digest(_normalize_token(candidate), self._token):
            return "valid"
        self._failures[address] = failure_count + 1, now_s
        if len(self._failures) > MAX_TRACKED_ADDRESS_COUNT:
            del self._failures[next(iter(self._failures))]
        return "invalid"


def _normalize_token(token: str) -> bytes:
    """A phone's keyboard may append a space, and may compose accents differently from an editor."""
    return unicodedata.normalize("NFKC", token).strip().encode()
