"""Arrow's dates and times as Python's. Where those would drop nanoseconds, NumPy's stand in."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

lazy import numpy

_EPOCH = datetime(1970, 1, 1)


def date_of(days: int) -> date:
    return date.fromordinal(_EPOCH.toordinal() + days)


def time_of(nanoseconds: int) -> time | Any:
    if nanoseconds % 1000:
        return numpy.timedelta64(nanoseconds, "ns")
    return (_EPOCH + timedelta(microseconds=nanoseconds // 1000)).time()


def datetime_of(count: int, nanoseconds_each: int, zone: str | None) -> datetime | Any:
    microseconds, rest = divmod(count * nanoseconds_each, 1000)
    if rest:
        return numpy.datetime64(count, "ns")
    moment = _EPOCH + timedelta(microseconds=microseconds)
    return moment if zone is None else moment.replace(tzinfo=UTC).astimezone(_zone(zone))


@cache
def _zone(name: str) -> tzinfo | None:
    if name == "UTC":
        return UTC
    return datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else ZoneInfo(name)
