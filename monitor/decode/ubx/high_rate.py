"""HNR-PVT: the positions that a receiver with inertial sensors outputs between its solutions."""

from collections import deque
from typing import Final

from ..reports import FixReport, Report
from .solution import SolutionReader

# A NEO-M8L's solution arrives 0.45 s after the high-rate position of the same time.
_SOLUTION_TIMEOUT_MS: Final = 1000
_MAX_PENDING_COUNT: Final = 30  # One second at the highest rate.


class HighRateReorderBuffer:
    """Keeps reports in time order: while a solution is due, positions from its iTOW on are buffered."""

    def __init__(self) -> None:
        self._position_reader = SolutionReader()
        self._pending: deque[tuple[int, list[Report]]] = deque()
        self._emitted_itow_ms: int | None = None
        self._solution_itow_ms: int | None = None
        self._period_ms = 1000

    def read(self, payload: bytes) -> list[Report]:
        reports = self._position_reader.read_high_rate(payload)
        itow_ms = self._position_reader.itow_ms
        self._pending.append((itow_ms, reports))
        if self._solution_itow_ms is not None and len(self._pending) <= _MAX_PENDING_COUNT:
            overdue_ms = itow_ms - self._solution_itow_ms - self._period_ms
            if 0 <= overdue_ms < _SOLUTION_TIMEOUT_MS:
                return []
        released_reports = [report for _, pending_reports in self._pending for report in pending_reports]
        self._pending.clear()
        self._emitted_itow_ms = itow_ms
        return released_reports

    def merge_solution(self, itow_ms: int, reports: list[Report]) -> list[Report]:
        """Return the reports to emit for the solution at `itow_ms`, which replaces that time's HNR-PVT."""
        if itow_ms != self._solution_itow_ms:
            if self._solution_itow_ms is not None and itow_ms > self._solution_itow_ms:
                self._period_ms = itow_ms - self._solution_itow_ms
            self._solution_itow_ms = itow_ms
        earlier_reports: list[Report] = []
        while self._pending and self._pending[0][0] <= itow_ms:
            pending_itow_ms, pending_reports = self._pending.popleft()
            if pending_itow_ms < itow_ms:
                earlier_reports += pending_reports
        if self._emitted_itow_ms is None or not 0 < self._emitted_itow_ms - itow_ms <= _SOLUTION_TIMEOUT_MS:
            return earlier_reports + reports
        # Later positions were already emitted. The sky and the DOPs are still valid, but the fix is stale.
        for report in reports:
            report.tod_ms = None
        return [report for report in reports if not isinstance(report, FixReport)]
