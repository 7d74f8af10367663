"""Normalisation of the headings, delimiters and numbers that spreadsheets write, for every CSV reader."""

import re
from typing import Final

AMBIGUOUS_COMMA_NUMBER: Final = re.compile(r"\s*[-+]?[1-9]\d{0,2},\d{3}\s*")
"""A number whose comma could be a decimal mark or a thousands separator."""


def normalize_heading(text: str) -> str:
    """Convert to lower case with one underscore between words: "Heading (deg)" becomes "heading_deg"."""
    return re.sub(r"[\W_]+", "_", text.lower()).strip("_")


def detect_delimiter(headings_line: str) -> str:
    return max(",;\t|", key=headings_line.count)


def normalize_number(cell: str) -> str:
    """Replace a decimal comma with a point, and a typographic minus sign with a hyphen."""
    return cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")
