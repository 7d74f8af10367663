"""The manual's examples run and print the documented output, and its links resolve."""

import os
import re
import subprocess
import sys

import pytest

from tests.support import ROOT, find_program

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def find_examples(page):
    """Each example's language and code, and the `output` block that follows it, if one does."""
    pattern = r"^```(sh|python)\n(.*?)^```\n(?:\s*```output\n(.*?)^```)?"
    blocks = re.findall(pattern, page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    return [block for block in blocks if "pip install" not in block[1]]


@pytest.mark.parametrize("page", [page for page in PAGES if find_examples(page)], ids=lambda page: page.name)
def test_examples_print_documented_output(page, tmp_path):
    bin_directory = tmp_path / ".bin"
    bin_directory.mkdir()
    for name, arguments in (("navwatch", "-m navwatch"), ("python", "")):
        (bin_directory / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {arguments} "$@"\n')
        (bin_directory / name).chmod(0o755)
    environment = {**os.environ, "PATH": f"{bin_directory}{os.pathsep}{os.environ['PATH']}"}
    for language, code, expected_output in find_examples(page):
        for program_name in re.findall(r"^(?:.*\| )?(cc|cmake|gcc|clang|gpsdecode)\b", code, re.MULTILINE):
            find_program(program_name)
        command = (
            [find_program("bash"), "-e", "-o", "pipefail", "-c"]
            if language == "sh"
            else [sys.executable, "-c"]
        )
        result = subprocess.run(
            [*command, code], cwd=tmp_path, env=environment, capture_output=True, timeout=300
        )
        assert result.returncode == 0, f"{code}\n{result.stderr.decode()}"
        printed = " ".join((result.stdout + result.stderr).decode().split())
        for line in expected_output.splitlines():
            assert " ".join(line.split()) in printed, f"{code}\n{result.stdout.decode()}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[2:] if f"docs/{page.name}" not in readme] == []
