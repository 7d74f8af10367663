"""The settings files in the manual's recipes."""

import re

from tests.support import ROOT


def write_recipe(heading, directory):
    """Save the first TOML block under `heading` in `directory`, and return its path."""
    section = (ROOT / "docs" / "start.md").read_text().partition(f"### {heading}\n")[2]
    (path := directory / "recipe.toml").write_text(re.search(r"```toml\n(.*?)```", section, re.DOTALL)[1])
    return path
