"""Parsers for command-line values, and the shared --force option."""

import argparse
import math


def parse_positive_number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0. Give a plain one, such as 2.5")
    return value


def parse_positive_integer(text: str, maximum: int = 2**31 - 1) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0. Give one, such as 10")
    if int(text) > maximum:
        raise argparse.ArgumentTypeError(f"{text} is too large. Give at most {maximum}")
    return int(text)


def add_force_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--force", action="store_true", help="replace the output file even if this command did not write it"
    )
