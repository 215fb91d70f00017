"""Dates and timestamps."""

from deltawire.column import Column, ColumnOrName, call, to_value
from deltawire.functions._calls import apply, binary, nullary, unary, value

__all__ = [
    "add_months", "curdate", "current_date", "current_timestamp", "current_timezone", "date_add",
    "date_diff", "date_format", "date_from_unix_date", "date_part", "date_sub", "date_trunc",
    "dateadd", "datediff", "datepart", "day", "dayname", "dayofmonth", "dayofweek", "dayofyear",
    "days", "extract", "from_unixtime", "from_utc_timestamp", "hour", "hours", "last_day",
    "localtimestamp", "make_date", "make_timestamp", "minute", "month", "monthname", "months",
    "months_between", "next_day", "now", "quarter", "second", "session_window", "timestamp_add",
    "timestamp_diff", "timestamp_micros", "timestamp_millis", "timestamp_seconds", "to_date",
    "to_timestamp", "to_timestamp_ltz", "to_timestamp_ntz", "to_unix_timestamp", "to_utc_timestamp",
    "trunc", "try_to_date", "try_to_timestamp", "unix_date", "unix_micros", "unix_millis",
    "unix_seconds", "unix_timestamp", "weekday", "weekofyear", "window", "window_time", "year",
    "years",
]  # fmt: skip

curdate = nullary("curdate")
current_date = nullary("current_date")
current_timestamp = nullary("current_timestamp")
current_timezone = nullary("current_timezone")
localtimestamp = nullary("localtimestamp")
now = nullary("now")

date_from_unix_date = unary("date_from_unix_date")
day = unary("day")
dayname = unary("dayname")
dayofmonth = unary("dayofmonth")
dayofweek = unary("dayofweek")
dayofyear = unary("dayofyear")
hour = unary("hour")
last_day = unary("last_day")
minute = unary("minute")
month = unary("month")
monthname = unary("monthname")
quarter = unary("quarter")
second = unary("second")
timestamp_micros = unary("timestamp_micros")
timestamp_millis = unary("timestamp_millis")
timestamp_seconds = unary("timestamp_seconds")
unix_date = unary("unix_date")
unix_micros = unary("unix_micros")
unix_millis = unary("unix_millis")
unix_seconds = unary("unix_seconds")
weekday = unary("weekday")
weekofyear = unary("weekofyear")
year = unary("year")
years = unary("years")
months = unary("months")
days = unary("days")
hours = unary("hours")

date_part = binary("date_part")
datepart = binary("datepart")
extract = binary("extract")


_PATTERN = "yyyy-MM-dd HH:mm:ss"


def add_months(start: ColumnOrName, months: Column | str | int) -> Column:
    return apply("add_months", start, months)


def date_add(start: ColumnOrName, days: Column | str | int) -> Column:
    return apply("date_add", start, days)


def dateadd(start: ColumnOrName, days: Column | str | int) -> Column:
    return apply("dateadd", start, days)


def date_sub(start: ColumnOrName, days: Column | str | int) -> Column:
    return apply("date_sub", start, days)


def date_diff(end: ColumnOrName, start: ColumnOrName) -> Column:
    return apply("date_diff", end, start)


def datediff(end: ColumnOrName, start: ColumnOrName) -> Column:
    return apply("datediff", end, start)


def months_between(date1: ColumnOrName, date2: ColumnOrName, roundOff: bool = True) -> Column:
    return apply("months_between", date1, date2, roundOff)


def next_day(date: ColumnOrName, dayOfWeek: str) -> Column:
    return apply("next_day", date, to_value(dayOfWeek))


def timestamp_add(unit: str, quantity: ColumnOrName, ts: ColumnOrName) -> Column:
    return apply("timestampadd", to_value(unit), quantity, ts)


def timestamp_diff(unit: str, start: ColumnOrName, end: ColumnOrName) -> Column:
    return apply("timestampdiff", to_value(unit), start, end)


def trunc(date: ColumnOrName, format: str) -> Column:
    return apply("trunc", date, to_value(format))


def date_trunc(format: str, timestamp: ColumnOrName) -> Column:
    return apply("date_trunc", to_value(format), timestamp)


def date_format(date: ColumnOrName, format: str) -> Column:
    return apply("date_format", date, to_value(format))


def make_date(year: ColumnOrName, month: ColumnOrName, day: ColumnOrName) -> Column:
    return apply("make_date", year, month, day)


def make_timestamp(
    years: ColumnOrName,
    months: ColumnOrName,
    days: ColumnOrName,
    hours: ColumnOrName,
    mins: ColumnOrName,
    secs: ColumnOrName,
    timezone: ColumnOrName | None = None,
) -> Column:
    return apply("make_timestamp", years, months, days, hours, mins, secs, timezone)


def from_unixtime(timestamp: ColumnOrName, format: str = _PATTERN) -> Column:
    return apply("from_unixtime", timestamp, to_value(format))


def unix_timestamp(timestamp: ColumnOrName | None = None, format: str = _PATTERN) -> Column:
    return (
        call("unix_timestamp")
        if timestamp is None
        else apply("unix_timestamp", timestamp, to_value(format))
    )


def to_unix_timestamp(timestamp: ColumnOrName, format: ColumnOrName | None = None) -> Column:
    return apply("to_unix_timestamp", timestamp, format)


def from_utc_timestamp(timestamp: ColumnOrName, tz: Column | str) -> Column:
    return apply("from_utc_timestamp", timestamp, to_value(tz))


def to_utc_timestamp(timestamp: ColumnOrName, tz: Column | str) -> Column:
    return apply("to_utc_timestamp", timestamp, to_value(tz))


def to_date(col: ColumnOrName, format: str | None = None) -> Column:
    return apply("to_date", col, value(format))


def try_to_date(col: ColumnOrName, format: str | None = None) -> Column:
    return apply("try_to_date", col, value(format))


def to_timestamp(col: ColumnOrName, format: str | None = None) -> Column:
    return apply("to_timestamp", col, value(format))


def try_to_timestamp(col: ColumnOrName, format: ColumnOrName | None = None) -> Column:
    return apply("try_to_timestamp", col, format)


def to_timestamp_ltz(timestamp: ColumnOrName, format: ColumnOrName | None = None) -> Column:
    return apply("to_timestamp_ltz", timestamp, format)


def to_timestamp_ntz(timestamp: ColumnOrName, format: ColumnOrName | None = None) -> Column:
    return apply("to_timestamp_ntz", timestamp, format)


def window(
    timeColumn: ColumnOrName,
    windowDuration: str,
    slideDuration: str | None = None,
    startTime: str | None = None,
) -> Column:
    slide = windowDuration if startTime and slideDuration is None else slideDuration
    return apply("window", timeColumn, to_value(windowDuration), value(slide), value(startTime))


def window_time(windowColumn: ColumnOrName) -> Column:
    return apply("window_time", windowColumn)


def session_window(timeColumn: ColumnOrName, gapDuration: Column | str) -> Column:
    return apply("session_window", timeColumn, to_value(gapDuration))
