"""Numbers as people write them. Babel reads the digits and their separators."""

import math
import re
from collections import Counter
from collections.abc import Iterable

LOCALES = {"1,234.5": "en_US", "1.234,5": "de_DE", "1,23,456.7": "en_IN"}
LONGEST = 64  # characters of a number or a date

_EXPONENT = r"([eE](?:[+-]\d{1,3}|\d\d?))?"  # "1E500" is rather a code
_PLAIN = re.compile(rf"[+-]?(\d+\.?\d*|\.\d+){_EXPONENT}|[+-]?[iI]nf(inity)?")
_PARTS = re.compile(rf"(\D*?)([.,]?\d(?:[\d.,]*\d)?){_EXPONENT}(\D*(?:m[23])?)")
_SPACED_GROUP = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))")
# Signs, brackets, percent, and Unicode's currency symbols, also as in "US$".
_MARKS = re.compile(r"[A-Z]{1,2}\$|[-+\u2212()%$\xa2-\xa5\u0e3f\u20a0-\u20c0]")
_FILLER = r"[-\s?._*/\\#()<>\[\]\u2010-\u2015\u2026]*"
_PLACEHOLDER = re.compile(rf"{_FILLER}((n[./]?a|na[nt]|null|none){_FILLER})?", re.I)
_MAGNITUDES = {"k": "e3", "K": "e3", "M": "e6"}
_TRUTHS = {"false": 0.0, "true": 1.0}


def is_placeholder(text: str) -> bool:
    """Tell whether text such as "?" or "n/a" stands for a missing value."""
    text = text.strip()
    return len(text) <= LONGEST and bool(_PLACEHOLDER.fullmatch(text))


def parse_number(text: str, style: str = "", unit: str = "") -> float:
    """Return the number that text spells in a style of `LOCALES`, or else NaN."""
    text, locale = text.strip(), LOCALES.get(style, "en_US")
    if len(text) > LONGEST:
        return math.nan
    if (locale != "de_DE" or "." not in text) and _PLAIN.fullmatch(text):
        return float(text)
    if not (parts := _PARTS.fullmatch(_SPACED_GROUP.sub("", text))):
        return math.nan if style else _TRUTHS.get(text.lower(), math.nan)
    before, digits, exponent, after = parts.groups("")
    if not exponent and after in _MAGNITUDES:
        exponent, after = _MAGNITUDES[after], ""
    if _unit(before, after) not in ("", unit):
        return math.nan
    if not (digits := _plain_digits(digits, locale)):
        return math.nan
    value = float(digits + exponent)
    is_negative = {"-", "\u2212", "("} & {*before} or after == "-"
    return -value if is_negative else value


def commonest_unit(texts: Iterable[str]) -> str:
    """Return the commonest text around the numbers, but none of a code like "V57"."""
    short = (_SPACED_GROUP.sub("", each) for each in texts if len(each) <= LONGEST)
    units = Counter(
        _unit(parts[1], "" if parts[4] in _MAGNITUDES else parts[4])
        for parts in map(_PARTS.fullmatch, short)
        if parts and not parts[1][-1:].isalpha() and not re.search(r"\w[-_]$", parts[1])
    )
    return units.most_common(1)[0][0] if units else ""


def parse_list(text: str) -> list[float] | None:
    """Return the entries of text such as "[1.5, 2]", or None."""
    text = text.strip()
    ends = text[:1] + text[-1:]
    is_tuple = ends == "()" and ", " in text  # "(1,200)" is a negative number
    if not (is_tuple or ends in ("[]", "{}")):
        return None
    try:
        return [float(each) for each in text[1:-1].replace(",", " ").split()]
    except ValueError:
        return None


def _unit(before: str, after: str) -> str:
    before, after = (_MARKS.sub("", each).strip() for each in (before, after))
    return f"{before} {{}} {after}".strip().lower() if before or after else ""


def _plain_digits(digits: str, locale: str) -> str:
    from babel.numbers import parse_decimal  # slow to import

    try:
        return f"{parse_decimal(digits, locale, strict=True):f}"
    except (ValueError, ArithmeticError):
        return ""
