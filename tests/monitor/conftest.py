import gc
import signal
from contextlib import chdir
from types import SimpleNamespace

import pytest

from navwatch.monitor.cli.main import main


@pytest.fixture
def watch_in_process(tmp_path, capfd):
    """Like the `navwatch` fixture for `watch` on a log, but without an interpreter's start-up."""

    def run_watch(*args, status=0):
        with pytest.MonkeyPatch.context() as monkeypatch, chdir(tmp_path):
            monkeypatch.setattr(signal, "signal", lambda *_: None)  # these would outlast the test
            monkeypatch.setattr(gc, "freeze", lambda: None)
            try:
                returncode = main(["watch", *map(str, args)])
            except SystemExit as error:  # from argparse
                returncode = error.code
        stdout, stderr = capfd.readouterr()
        assert returncode == status, stderr
        return SimpleNamespace(stdout=stdout, stderr=stderr)

    return run_watch
