"""Dates and times as people write them. dateutil reads those that are not ISO 8601."""

import datetime as dt
import math
import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from dateutil import parser

from nbsgd._data.table.numbers import LONGEST

YEAR_FIRST, MONTH_FIRST, DAY_FIRST = ORDERS = "year first", "month first", "day first"

_EPOCH, _NO_DATE = dt.datetime(1970, 1, 1), dt.datetime(1, 1, 1)
_FIELDS = re.compile(r"(?<![\d:])(\d\d?)([-/. ])(\d\d?)\2(\d{4}|\d\d)(?![\d:])")
# dateutil would also make a date of "5" or "1.5".
_DATE_LIKE = re.compile(
    rf"{_FIELDS.pattern}|^\d{{4}}([-/\u5e74]\d|\.\d\d?\.\d)|^\d\d?[-/]\d{{4}}$"
    r"|^(19|20)\d{6}(T|$|\d{6}$)|jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec",
    re.IGNORECASE,
)
_QUARTER = re.compile(r"(\d{4})[- ]?Q([1-4])|Q([1-4])[- /]?(\d{4})")
# What dateutil does not know: Jan-24, Chinese dates, a server's log, and 09.30.00.
_RESPELLINGS = (
    (re.compile(r"^([A-Za-z]{3})-(\d\d)$"), r"1 \1 \2"),
    (re.compile(r"^(\d{4})\u5e74(\d\d?)\u6708(\d\d?)\u65e5"), r"\1-\2-\3 "),
    (re.compile(r"(/\d{4}):"), r"\1 "),
    (re.compile(r"(?<=\d{4} )(\d\d?)\.(\d\d)\.(\d\d)$"), r"\1:\2:\3"),
)
_CLOCK = re.compile(
    r"(?:(\d+) days?,? )?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?(?:([ap])m)?",
    re.IGNORECASE,
)


class _FixedCentury(parser.parserinfo):
    """Two digits are a year from 1969 to 2068. dateutil's window moves with today."""

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        if year >= 100 or century_specified:
            return year
        return year + (1900 if year >= 69 else 2000)


_PARSER = parser.parser(_FixedCentury())


def parse_date(text: str, order: str) -> dt.datetime | None:
    """Return the moment that text spells, if it names at least a year and a month."""
    if len(text := text.strip()) > LONGEST:
        return None
    if quarter := _QUARTER.fullmatch(text):
        year, number = quarter[1] or quarter[4], quarter[2] or quarter[3]
        text = f"{year}-{3 * int(number) - 2:02}-01"
    if not _DATE_LIKE.search(text):
        return None
    with suppress(ValueError):
        return dt.datetime.fromisoformat(text)
    for pattern, usual in _RESPELLINGS:
        text = pattern.sub(usual, text)
    with suppress(ValueError, ArithmeticError):
        moment = _PARSER.parse(
            text,
            default=_NO_DATE,
            dayfirst=order == DAY_FIRST and not text[:4].isdigit(),
            yearfirst=order == YEAR_FIRST and bool(_FIELDS.search(text)),
            # A name such as "CST" has several meanings, so only offsets count.
            tzinfos=lambda name, offset: offset,
        )
        moment.utcoffset()  # raises if it is over a day
        return moment if moment.year > 1 else None
    return None


def seconds_of(moment: dt.datetime | None) -> float:
    """Return the seconds since 1970, in UTC if there is a zone."""
    if moment is None:
        return math.nan
    epoch = _EPOCH.replace(tzinfo=dt.UTC) if moment.tzinfo else _EPOCH
    return (moment - epoch).total_seconds()


def find_order(texts: Iterable[str]) -> tuple[str, bool]:
    """Return the order of the fields in dates like 03/04/21, and whether it is sure."""
    short = (each for each in texts if len(each) <= LONGEST)
    if not (found := [each for each in map(_FIELDS.search, short) if each]):
        return "", True
    first, second, third = np.array([each.group(1, 3, 4) for each in found], int).T
    if 28 <= third.max() <= 31 and len({*first}) < len({*third}) and second.max() <= 12:
        return YEAR_FIRST, True
    if lead := int((first > 12).sum() - (second > 12).sum()):
        return DAY_FIRST if lead > 0 else MONTH_FIRST, True
    # Monthly dates keep their day, and dots are European.
    is_day = len({*first}) == 1 < len({*second}) or found[0][2] == "."
    return DAY_FIRST if is_day else MONTH_FIRST, bool((first == second).all())


def parse_clock(text: str) -> float:
    """Return the seconds of a time of day or a duration, such as "9:30 pm", or NaN."""
    if len(text := text.strip()) > LONGEST or not (found := _CLOCK.fullmatch(text)):
        return math.nan
    days, hours, minutes, seconds = (float(each or 0) for each in found.groups()[:4])
    if found[5]:
        hours = hours % 12 + 12 * (found[5].lower() == "p")
    return 86_400 * days + 3600 * hours + 60 * minutes + seconds


def compact_seconds(numbers: np.ndarray) -> np.ndarray:
    """Read numbers such as 20240131 as dates, with NaN for those that are none."""
    distinct, codes = np.unique(numbers, return_inverse=True)
    moments = (parse_date(f"{each:.15g}", "") for each in distinct.tolist())
    return np.array([*map(seconds_of, moments)])[codes]
