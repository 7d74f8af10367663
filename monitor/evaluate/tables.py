"""Prints the scores as terminal tables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..outputs.console import escape_unprintable
from ..study.output import Column, print_table
from .runner import EVALUATORS


def print_tables(result: Mapping[str, Any]) -> None:
    for key, pooled in result["pooled"].items():
        if pooled is None:
            continue
        evaluator, logs = EVALUATORS[key], [log for log in result["logs"] if log[key]]
        names = [Path(log["log"]).name for log in logs]
        labelled_scores = [
            (escape_unprintable(name if names.count(name) == 1 else log["log"]), log[key])
            for name, log in zip(names, logs, strict=True)
        ]
        if len(logs) > 1:
            labelled_scores.append(("Pooled", pooled))
        labelled_scores += [
            (f"Age {band['from_s']}–{band['to_s']} s", band) for band in pooled.get("by_age", ())
        ]
        rows = [row for name, scores in labelled_scores for row in evaluator.build_rows(name, scores)]
        print_table(evaluator.title, (Column("name", "Log"), *evaluator.columns), rows, evaluator.caption)
        print()
