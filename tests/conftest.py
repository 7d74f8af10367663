import gc
import os
import subprocess
import sys

import pytest
from hypothesis import settings

from tests.support import DATA_DIRECTORY, ROOT, skip_missing_dependency

# As the command does. The test workers inherit it, and their BLAS threads would only spin against each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
gc.set_threshold(20_000)  # Also as the command does. The default takes a twentieth of the tests' time.

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The directory of public receiver logs, telemetry and orbits."""
    if not (DATA_DIRECTORY / "trips").is_dir():
        skip_missing_dependency(f"the real logs are not in {DATA_DIRECTORY} (set NAVWATCH_TEST_DATA)")
    return DATA_DIRECTORY


@pytest.fixture(scope="session")
def cases(data):
    """The directory of small feeds that each reproduce one fault."""
    return data.parent / "cases"


@pytest.fixture(scope="session", autouse=True)
def _private_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        run_directory = tmp_path_factory.getbasetemp()
        if "PYTEST_XDIST_WORKER" in os.environ:  # The workers share each firmware image and trained model.
            run_directory = run_directory.parent
        monkeypatch.setenv("NAVWATCH_CACHE_DIR", str(run_directory / "cache"))
        monkeypatch.setenv("ZIG_GLOBAL_CACHE_DIR", str(run_directory / "zig"))
        monkeypatch.setenv("PYTHONPATH", str(ROOT))
        yield


@pytest.fixture
def navwatch(tmp_path):
    """Runs the command as a subprocess in an empty directory, and asserts its exit `status`."""

    def run_command(*args, status=0, stdin=None, timeout_s=180):
        result = subprocess.run(
            [sys.executable, "-m", "navwatch", *map(str, args)],
            input=stdin or b"",
            capture_output=True,
            cwd=tmp_path,
            timeout=timeout_s,
        )
        result.stdout, result.stderr = result.stdout.decode(errors="replace"), result.stderr.decode()
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == status, result.stderr
        return result

    return run_command
