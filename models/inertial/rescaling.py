"""The scale factor of an INS budget's radius, estimated from the errors at the ends of outages.

An outage's score is its true error divided by the budget's radius. With a correct budget, 95 scores in 100
are at most 1.
"""

from math import ceil, sqrt
from typing import Final

type Scores = tuple[float, ...]
"""The oldest comes first."""

COVERAGE: Final = 0.95
MAX_SCORE_COUNT: Final = 100
"""Enough for five misses, so that one bad fix does not decide the 95th percentile."""
GROSS_MISS_SCORE: Final = 1.5
"""With a correct budget, a score is over this at most 3 times in 1,000."""
RESET_RATIO: Final = 2.0
"""A score over this multiple of the scale occurs once in 10,000 outages, so earlier scores are discarded."""
RECENT_SCORE_COUNT: Final = 5
RESET_MISS_COUNT: Final = 3
"""This many misses among the recent scores occur once in 1,000, so earlier scores are discarded."""
MAX_SCORE_RATIO: Final = 10.0
"""A score is capped at this multiple of the current scale, since the fix itself may be wrong."""
MIN_TIGHTENING_SCORE_COUNT: Final = 30
TIGHTENING_MARGIN: Final = 1.5
"""A scale below 1 is at least this multiple of the maximum score."""
MIN_SCALE: Final = 0.25
"""Sensor biases change at each power-on, so a run of low scores justifies only a limited reduction."""


def append_score(scores: Scores, score: float) -> Scores:
    scale = compute_radius_scale(scores)
    score = min(score, MAX_SCORE_RATIO * scale)
    if score > RESET_RATIO * scale:
        return (score,)
    recent = (*scores[1 - RECENT_SCORE_COUNT :], score)
    if sum(value > scale for value in recent) >= RESET_MISS_COUNT:
        return recent
    return (*scores[1 - MAX_SCORE_COUNT :], score)


def compute_radius_scale(scores: Scores) -> float:
    """1 until the scores contradict the budget. Then their 95th percentile, or a margin over them all."""
    score_count, max_score = len(scores), max(scores, default=0.0)
    if max_score <= 1:
        return (
            1.0
            if score_count < MIN_TIGHTENING_SCORE_COUNT
            else min(1.0, max(MIN_SCALE, TIGHTENING_MARGIN * max_score))
        )
    expected_misses = score_count * (1 - COVERAGE)
    miss_threshold = expected_misses + 2 * sqrt(expected_misses * COVERAGE)  # Two sigmas of a binomial.
    if max_score < GROSS_MISS_SCORE and sum(score > 1 for score in scores) < miss_threshold:
        return 1.0
    rank = ceil(COVERAGE * (score_count + 1))  # The next score is below this one 95 times in 100.
    if rank > score_count:  # Too few scores for that rank, so a margin is added.
        return max_score * (1 + 1 / score_count)
    return max(1.0, sorted(scores)[rank - 1])
