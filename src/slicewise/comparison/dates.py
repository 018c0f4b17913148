"""Dates, times and durations as people write them, in seconds. A date with no zone is in UTC."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

EPOCH = datetime(1970, 1, 1)
EPOCH_IN_UTC = EPOCH.replace(tzinfo=UTC)
MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"

DATE_AND_TIME = re.compile(r"(.{6,20}?)(?:(?:T|,? +)(\d\d?:\d\d.*))?")
TIME = re.compile(
    r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)? ?(?:z|utc|gmt|([-+])(\d\d):?(\d\d)?)?",
    re.IGNORECASE,
)
EITHER_ORDER = re.compile(r"(\d\d?)(?:/(\d\d?)/(\d{4}|\d\d)|-(\d\d?)-(\d{4}))\b")
ONE_ORDER = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
        r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
        r"(?P<day>\d\d?)[- ](?P<month>[a-z]{3})[a-z]*\.?[- ](?P<year>\d{4}|\d\d)",
        r"(?P<month>[a-z]{3})[a-z]*\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]

# Python, pandas and databases write 1 day, 2:03:04 or -1 days +02:03:04.5.
DAYS_AND_CLOCK = re.compile(r"(?:([-+]?\d+) days?,? )?([-+]?)(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)")
ISO_DURATION = re.compile(r"(-?)P((?:-?[\d.]+[WD])*)(?:T((?:[\d.]+[HMS])+))?")
AMOUNT = re.compile(r"([-+]?\d+(?:\.\d+)?) ?([a-zµμ]+),? ?")
UNITS = {
    name: seconds
    for names, seconds in {
        "w week weeks": 7 * 86400,
        "d day days": 86400,
        "h hr hrs hour hours": 3600,
        "m min mins minute minutes": 60,
        "s sec secs second seconds": 1,
        "ms": 1e-3,
        "us µs μs": 1e-6,
        "ns": 1e-9,
    }.items()
    for name in names.split()
}


def parse_duration(text: str) -> float | None:
    """Return the seconds of forms such as 2 days 03:00:00, PT1H30M and 1h 30m, or None."""
    if match := DAYS_AND_CLOCK.fullmatch(text):
        days, sign, hours, minutes, seconds = match.groups("0")
        clock = int(hours) * 3600 + int(minutes) * 60 + float(seconds)
        return int(days) * 86400 + (-clock if sign == "-" else clock)
    match = ISO_DURATION.fullmatch(text)
    words = "".join(match.groups("")).lower() if match else text
    amounts = AMOUNT.findall(words)
    if not amounts or AMOUNT.sub("", words) or not all(unit in UNITS for _, unit in amounts):
        return None
    first, *others = (float(amount) * UNITS[unit] for amount, unit in amounts)
    # A leading minus holds for all the rest, but not in pandas's P-1DT23H.
    whole_is_negative = words[0] == "-" == text[0]
    return first - sum(map(abs, others)) if whole_is_negative else first + sum(others)


def parse_time(text: str) -> float | None:
    """Return the seconds since midnight, or None."""
    if not (match := TIME.fullmatch(text)):
        return None
    hours, minutes, seconds, half, sign, zone_hours, zone_minutes = match.groups("")
    hour = int(hours) % 12 + 12 * (half.lower() == "pm") if half else int(hours)
    zone = int(sign + "1") * (int(zone_hours or 0) * 3600 + int(zone_minutes or 0) * 60)
    return hour * 3600 + int(minutes) * 60 + float(seconds or 0) - zone


def parse_date(text: str, day_first: bool) -> float | None:
    """Return the seconds since 1970, or None. `day_first` settles forms such as 01/02/2024."""
    if text[4:5] == "-":
        try:
            moment = datetime.fromisoformat(text)
            return (moment - (EPOCH_IN_UTC if moment.tzinfo else EPOCH)).total_seconds()
        except ValueError:
            pass
    if not (match := DATE_AND_TIME.fullmatch(text)):
        return None
    day, time = _day(match[1], day_first), parse_time(match[2] or "0:00")
    return None if day is None or time is None else day * 86400 + time


@lru_cache(maxsize=2**16)
def _day(text: str, day_first: bool) -> int | None:
    if match := EITHER_ORDER.fullmatch(text):
        first, second, year = filter(None, match.groups())
        day, month = (first, second) if day_first else (second, first)
    elif match := next(filter(None, (form.fullmatch(text) for form in ONE_ORDER)), None):
        year, month, day = match.group("year", "month", "day")
    else:
        return None
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
    try:
        number = int(month) if month.isdecimal() else MONTHS.split().index(month.lower()) + 1
        return (date(century + int(year), number, int(day)) - EPOCH.date()).days
    except ValueError:
        return None


def find_order(texts: Iterable[str]) -> tuple[bool | None, str]:
    """Return whether the day comes first, if a date shows it, or else an unclear date."""
    unclear = ""
    for match in filter(None, map(EITHER_ORDER.match, texts)):
        first, second = int(match[1]), int(match[2] or match[4])
        if max(first, second) > 12:
            return first > second, ""
        if first != second:
            unclear = unclear or match.string
    return None, unclear


def date_text(seconds: float, *, with_time: bool) -> str:
    try:
        moment = EPOCH + timedelta(seconds=round(seconds))
    except OverflowError:
        return f"{seconds:g} s"
    return moment.isoformat(" ") if with_time else moment.date().isoformat()


def time_text(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{second:02}"
