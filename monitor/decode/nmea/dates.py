"""Parsing of the date in a ZDA sentence."""

from ..reports import DateReport
from ..timing.timestamps import parse_time_of_day_ms, parse_unix_day
from .fields import ZDA_DAY, ZDA_TIME, ZDA_YEAR


def parse_zda(line: str) -> DateReport | None:
    fields = line.split(",")
    day = parse_unix_day("".join(fields[ZDA_DAY : ZDA_YEAR + 1]))
    try:
        return None if day is None else DateReport(day=day, tod_ms=parse_time_of_day_ms(fields[ZDA_TIME]))
    except ValueError:
        return None
