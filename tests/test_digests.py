"""The records for the real logs equal the committed digests. See `tests/digests.py` to renew them."""

from importlib.machinery import ExtensionFileLoader

import pytest

from navwatch.monitor.engine import monitor
from tests.digests import compute_row, list_runs, read_rows

pytestmark = pytest.mark.usefixtures("data")

MAX_PLAIN_EPOCH_COUNT = 1000
"""Plain Python takes two minutes for the longer logs, so only a compiled install runs those, as in CI."""
IS_COMPILED = isinstance(monitor.__spec__.loader, ExtensionFileLoader)
ROWS = [row for row in read_rows() if IS_COMPILED or row[2] == "-" or int(row[2]) <= MAX_PLAIN_EPOCH_COUNT]


@pytest.mark.parametrize("expected", ROWS, ids=lambda row: f"{row[0]}-{row[1]}")
def test_records_match_digest(expected):
    assert compute_row(*expected[:2]) == expected, "If this change is intended, run: python -m tests.digests"


def test_every_run_has_a_digest():
    assert [row[:2] for row in read_rows()] == list_runs()
