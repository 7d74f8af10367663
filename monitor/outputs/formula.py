"""Keeps a user's text from being evaluated when a CSV file is opened in a spreadsheet."""

import re
from typing import Final

_FORMULA_START_PATTERN: Final = re.compile(r"""(^|;)(?=[ "]*[=+\-@＝＋－＠])""")


def escape_formula(text: str) -> str:
    """Put an apostrophe before each possible formula, with either delimiter."""
    return _FORMULA_START_PATTERN.sub(r"\1'", text)
