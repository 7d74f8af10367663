"""Small helpers shared by the tests."""

import json
import os
import shutil
import time
from functools import reduce
from operator import xor
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
DATA_DIRECTORY = Path(os.environ.get("NAVWATCH_TEST_DATA", ROOT.parent / "shared" / "data"))


def skip_missing_dependency(reason):
    """Skip because an external dependency is missing. In CI (NAVWATCH_TEST_NO_SKIPS), fail instead."""
    (pytest.fail if os.environ.get("NAVWATCH_TEST_NO_SKIPS") else pytest.skip)(reason)


def find_program(name):
    return (
        shutil.which(name)
        or shutil.which(name, path="/usr/sbin")
        or skip_missing_dependency(f"{name} is not installed")
    )


def encode_sentence(body):
    return f"${body}*{reduce(xor, body.encode()):02X}\r\n".encode()


def parse_json_lines(text):
    return [json.loads(line, parse_constant=pytest.fail) for line in text.splitlines()]


def wait_until(condition, timeout_s=20):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "timed out"
        time.sleep(0.01)
    return result
