"""`navwatch inspect`: describe a model file."""

import argparse
import json
from pathlib import Path

from ..onboard.export import read_model
from ..onboard.summary import format_summary_lines, summarize_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a file from `export` or `train`")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    model_summary = summarize_model(read_model(args.file))
    print(json.dumps(model_summary) if args.json else "\n".join(format_summary_lines(model_summary)))
    return 0
