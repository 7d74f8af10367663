from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import spec_from_file_location

import pytest

from navwatch import __version__
from navwatch.monitor.cli.main import main
from navwatch.monitor.engine import monitor


def test_version_shows_kind_of_installed_build(navwatch):
    expected_kind = "plain Python" if monitor.__file__.endswith(".py") else "compiled"
    assert navwatch("--version").stdout == f"navwatch {__version__} ({expected_kind})\n"


@pytest.mark.parametrize(
    ("suffix", "expected_kind"), [(".py", "plain Python"), (EXTENSION_SUFFIXES[0], "compiled")]
)
def test_build_kind_follows_file_type_of_engine_module(monkeypatch, capsys, suffix, expected_kind):
    monkeypatch.setattr(monitor, "__spec__", spec_from_file_location(monitor.__name__, f"monitor{suffix}"))
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["--version"])
    assert capsys.readouterr().out == f"navwatch {__version__} ({expected_kind})\n"
