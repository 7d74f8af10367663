import shutil
import subprocess
import sys

from tests.support import ROOT

SOURCE_DIRECTORIES = ("config", "firmware_sim", "models", "monitor")


def test_every_source_directory_is_package():
    directories = {
        path.parent for directory in SOURCE_DIRECTORIES for path in (ROOT / directory).rglob("*.py")
    }
    assert [directory for directory in directories if not (directory / "__init__.py").exists()] == []


def test_checkout_without_symbolic_links_runs(tmp_path):
    for directory in SOURCE_DIRECTORIES:
        shutil.copytree(ROOT / directory, tmp_path / directory)
    shutil.copytree(
        ROOT / "navwatch", tmp_path / "navwatch", ignore=shutil.ignore_patterns(*SOURCE_DIRECTORIES)
    )
    for directory in SOURCE_DIRECTORIES:  # git writes a symbolic link as a plain file
        (tmp_path / "navwatch" / directory).write_text(f"../{directory}")
    code = "import navwatch.monitor.run.session as session; print(session.__file__)"
    result = subprocess.run([sys.executable, "-E", "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.strip() == str(tmp_path / "monitor" / "run" / "session.py"), result.stderr


def test_copy_with_dereferenced_links_imports_top_level_sources(tmp_path):
    for directory in (*SOURCE_DIRECTORIES, "navwatch"):
        shutil.copytree(ROOT / directory, tmp_path / directory, ignore=shutil.ignore_patterns("__pycache__"))
    code = "import navwatch.monitor.epoch as epoch; print(epoch.__file__)"
    result = subprocess.run([sys.executable, "-E", "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.strip() == str(tmp_path / "monitor" / "epoch.py"), result.stderr


def test_watch_imports_no_heavy_library():
    code = (
        "import sys, navwatch; list(navwatch.watch());"
        "print({'scipy', 'rich', 'aiohttp', 'matplotlib', 'unicorn'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
