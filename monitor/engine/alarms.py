"""Alarms for a person: raised once when a condition has lasted, and cleared when it has stayed away."""

from math import inf
from typing import Final

from ..records import Alarm

REJECTED_DELAY_S: Final = 2.0
"""One outlier raises no alarm. With this and the delays below, each is within the IMO's 10 s for harbours."""
SUSPECT_DELAY_S: Final = 10.0
JAMMING_DELAY_S: Final = 2.0
LIMIT_PASSED_DELAY_S: Final = 5.0
LIMIT_NEAR_DELAY_S: Final = 10.0
"""A fast vehicle is near its limit from the first second of any outage."""
SECOND_ALARM_DELAY_S: Final = 15.0
"""The minimum delay of a limit alarm while another alarm is active."""
FIRST_FIX_TIMEOUT_S: Final = 90.0
"""A cold start takes 30 to 60 s under an open sky."""
MIN_FAULT_SEPARATION_S: Final = 3.0
"""A doubt after this long of trusted fixes is another fault, and raises its alarm again."""
CLEAR_DELAY_S: Final = 45.0
"""An intermittent condition is one alarm until it has been absent for this long."""

CLEARED_MESSAGES: Final[dict[Alarm, str]] = {
    "fix_doubted": "The fix is trusted again.",
    "jamming": "The jamming is over.",
    "limit_near": "The position is no longer near its limit.",
    "limit_passed": "The position is within its limit again.",
    "no_first_fix": "The receiver has a fix.",
}


class AlarmManager:
    def __init__(self) -> None:
        self.raised_count = self.revision = 0
        self.is_idle = True
        self._onsets_s: dict[Alarm, float] = {}
        self._last_present_s: dict[Alarm, float] = {}
        """For each active alarm: when its condition was last present."""
        self._is_doubt_announced = False
        self._resumed: set[Alarm] = set()

    @property
    def active(self) -> list[Alarm]:
        return list(self._last_present_s)

    def resume_alarms(self, t_s: float, alarms: list[Alarm]) -> None:
        """These were active before a restart. Each is raised again, with no delay, or else cleared."""
        self._last_present_s.update(dict.fromkeys(alarms, t_s))
        self._resumed, self.is_idle = set(alarms), False

    def update_alarms(self, t_s: float, delays_s: dict[Alarm, float]) -> tuple[list[Alarm], list[Alarm]]:
        """Returns the alarms raised and those cleared.

        `delays_s` has each condition that is present, and how long it must last to raise its alarm. An
        infinite delay keeps an active alarm active, and raises none.
        """
        raised: list[Alarm] = []
        active = self._last_present_s
        self._onsets_s = {
            alarm: self._onsets_s.get(alarm, t_s) if delay_s < inf else t_s
            for alarm, delay_s in delays_s.items()
        }
        if "fix_doubted" not in delays_s and t_s - active.get("fix_doubted", -inf) >= MIN_FAULT_SEPARATION_S:
            self._is_doubt_announced = False
        for alarm, delay_s in delays_s.items():
            is_new = not self._is_doubt_announced if alarm == "fix_doubted" else alarm not in active
            is_due = t_s - self._onsets_s[alarm] >= max(delay_s, self._get_min_delay_s(alarm))
            if (is_new and is_due) or alarm in self._resumed:
                raised.append(alarm)
                self._is_doubt_announced |= alarm == "fix_doubted"
            if alarm in active or alarm in raised:
                active[alarm] = t_s
        if "limit_passed" in delays_s and "limit_near" in active:
            active["limit_near"] = t_s
        cleared = [
            alarm
            for alarm, present_s in active.items()
            if alarm not in delays_s and (alarm == "no_first_fix" or t_s - present_s >= CLEAR_DELAY_S)
        ]
        for alarm in cleared:
            del active[alarm]
        if self._resumed:
            self._resumed.difference_update(raised, cleared)
        self.raised_count += len(raised)
        self.revision += len(raised) + len(cleared)
        self.is_idle = not (active or delays_s)
        return raised, cleared

    def _get_min_delay_s(self, alarm: Alarm) -> float:
        active = self._last_present_s
        if alarm == "limit_near" and "limit_passed" in active:
            return inf
        is_second = alarm in ("limit_near", "limit_passed") and any(each != "no_first_fix" for each in active)
        return SECOND_ALARM_DELAY_S if is_second else 0.0
