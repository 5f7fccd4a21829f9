"""Parses dates in the formats that people commonly write."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from email.utils import parsedate_to_datetime
from typing import Literal, NamedTuple

from frameweave.frames import InputError

from ..model.documents import Period

Order = Literal["day-first", "month-first"]

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: n for n, name in enumerate(_NAMES.split(), 1) for size in (3, 4, 9)}
_CLOCK = re.compile(
    r"(?:T|,? (?:at )?)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?([ap]m)? ?"
    r"(?:z|utc|gmt)? ?(?:([+-])(\d\d):?(\d\d)?)?$",
    re.IGNORECASE,
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", re.IGNORECASE)
_YEAR_FIRST = re.compile(
    r"(\d{4})(?:[-/.\u5e74](\d{1,2})(?:[-/.\u6708](\d{1,2}))?[\u6708\u65e5]?)?"
)
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})\2 ?(\d{4})")
_WORD_OR_NUMBER = re.compile(r"(\d+)(?:st|nd|rd|th)?|([a-z]+)")


class Dated(NamedTuple):
    """A parsed date: the year, month, day or instant that it covers, and its ISO 8601 form."""

    period: Period
    iso: str


def parse_date(value: object, order: Order | None = None) -> Dated:
    """Parse text, a `date`, a `datetime` or a Unix timestamp. A time with no zone is in UTC.

    Raises:
        InputError: `value` is not a date, or is ambiguous (01/02/2024) and `order` is not given.
    """
    if isinstance(value, dict) and "created" in value:
        value = value["created"]  # A MkDocs blog gives `created` and `updated` under `date`.
    if isinstance(value, float) and (value.is_integer() or value > 1e8):
        value = int(value)
    text = value.isoformat() if isinstance(value, date) else " ".join(str(value).split())
    try:
        return _parse(unicodedata.normalize("NFKC", text[:100]), order)
    except InputError:
        raise
    except (ValueError, OverflowError, OSError):
        raise InputError(f"cannot read the date {text[:60]!r}: write it as YYYY-MM-DD") from None


def order_shown(text: str) -> Order | None:
    """The day and month order that `text` proves, as 31/01/2024 does, or None."""
    if match := _YEAR_LAST.match(text):
        first, second = int(match[1]), int(match[3])
        if first > 12 >= second:
            return "day-first"
        if second > 12 >= first:
            return "month-first"
    return None


def _parse(text: str, order: Order | None) -> Dated:
    if re.fullmatch(r"\d{9,14}", text):
        return _instant(_from_digits(text))
    if re.search(r":\d\d (?:[ECMP][SD]T|[+-]\d{4} \(\w+\))$", text):
        return _instant(parsedate_to_datetime(text))
    text = _WEEKDAY.sub("", text)
    if clock := _CLOCK.search(text):
        year, month, day = _calendar(text[: clock.start()], order)
        return _instant(datetime.combine(date(year, month or 0, day or 0), _time(clock)))
    with suppress(ValueError):
        if "T" in text:
            return _instant(datetime.fromisoformat(text))
    year, month, day = _calendar(text, order)
    if month is None:
        return Dated(Period(datetime(year, 1, 1), datetime(year + 1, 1, 1)), f"{year:04}")
    if day is None:
        end = datetime(year + month // 12, month % 12 + 1, 1)
        return Dated(Period(datetime(year, month, 1), end), f"{year:04}-{month:02}")
    start = datetime(year, month, day)
    return Dated(Period(start, start + timedelta(days=1)), start.date().isoformat())


def _from_digits(text: str) -> datetime:
    """YYYYMMDDhhmmss, YYYYMMDDhhmm or YYYYMMDDhh, or else Unix seconds or milliseconds."""
    # As Unix times, the numbers that begin like this are in the 2030s, or in a few weeks of 1976.
    if len(text) % 2 == 0 and text.startswith(("19", "20")):
        with suppress(ValueError):
            return datetime.fromisoformat(f"{text[:8]}T{text[8:]}")
    if len(text) in (11, 14):
        raise ValueError(text)
    return datetime.fromtimestamp(int(text) / (1000 if len(text) > 11 else 1), UTC)


def _instant(moment: datetime) -> Dated:
    moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    return Dated(Period.at(moment), moment.isoformat().replace("+00:00", "Z"))


def _time(clock: re.Match[str]) -> time:
    hour, minute, second, fraction, half, sign, zone_hours, zone_minutes = clock.groups("")
    if half.lower() == "am" and int(hour) > 12:
        raise ValueError(clock[0])
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half and int(hour) <= 12 else int(hour)
    zone: tzinfo = UTC
    if sign:
        offset = timedelta(hours=int(zone_hours), minutes=int(zone_minutes or 0))
        zone = timezone(-offset if sign == "-" else offset)
    return time(hours, int(minute), int(second or 0), int(fraction[:6].ljust(6, "0")), zone)


def _calendar(text: str, order: Order | None) -> tuple[int, int | None, int | None]:
    if match := _YEAR_FIRST.fullmatch(text) or re.fullmatch(r"(\d{4})(\d\d)(\d\d)", text):
        year, month, day = match.groups()
        return int(year), int(month) if month else None, int(day) if day else None
    if match := _YEAR_LAST.fullmatch(text):
        first, second = int(match[1]), int(match[3])
        # No country that writes dots puts the month first.
        order = order_shown(text) or order or ("day-first" if match[2] == "." else None)
        if order is None and first != second:
            raise InputError(f"the date {text!r} could be day or month first: write YYYY-MM-DD")
        return (int(match[4]), *((second, first) if order == "day-first" else (first, second)))
    return _with_month_name(text)


def _with_month_name(text: str) -> tuple[int, int, int | None]:
    parts = _WORD_OR_NUMBER.findall(text.lower())
    [month] = [_MONTHS.get(word, 0) for _, word in parts if word and word != "of"]
    [year] = [int(number) for number, _ in parts if len(number) == 4]
    days = [int(number) for number, _ in parts if number and len(number) != 4]
    if len(days) > 1:
        raise ValueError(text)
    return year, month, days[0] if days else None
