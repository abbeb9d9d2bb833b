"""A JSON value of any type into the type that its field needs."""

import math
import re
from datetime import datetime

from triage.heartbeats.overrides import MILLISECONDS_PER, unit_named
from triage.heartbeats.rows import NO_COUNTER

LONGEST_TEXT = 256

_LARGEST_COUNTER = 1 << 62
_YEAR_2001 = 1e9
_COUNTER = re.compile(r"\s*(-?\d{1,18}|\d{1,3}(?:,\d{3}){1,5})\s*(?:/\s*\d+\s*)?", re.ASCII)
_WITH_UNIT = re.compile(r"\s*([-+.\de]{1,40})\s*([a-zµμ]{1,12})\s*", re.IGNORECASE)
_GROUPED = re.compile(r"\d{1,3}(?:,\d{3})+\.\d+")
_DECIMAL_COMMA = re.compile(r"\d+,(?:\d{1,2}|\d{4,})|0,\d+")
_ISO_TIME = re.compile(r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d)(?:[.,](\d+))? ?(Z|[-+]\d\d:\d\d)?", re.ASCII)


def as_counter(value: object) -> int:
    if type(value) is str:
        match = _COUNTER.fullmatch(value)
        return int(match[1].replace(",", "")) if match else NO_COUNTER
    if type(value) is int or (type(value) is float and value.is_integer()):
        return int(value) if abs(value) < _LARGEST_COUNTER else NO_COUNTER
    return NO_COUNTER


def as_number(value: object) -> float:
    """NaN for what is no finite number."""
    if type(value) is float:
        return value if math.isfinite(value) else math.nan
    if isinstance(value, bool) or not isinstance(value, (float, int, str)):
        return math.nan
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return _with_commas(value) if isinstance(value, str) else math.nan
    return number if math.isfinite(number) else math.nan


def as_milliseconds(value: object, scale: float) -> float:
    """A string may bring its own unit, as "12.5 ms" does."""
    if type(value) is str and (match := _WITH_UNIT.fullmatch(value)) and (unit := unit_named(match[2])):
        value, scale = match[1], MILLISECONDS_PER[unit]
    return as_number(value) * scale


def as_time(value: object) -> float:
    if type(value) is str and (match := _ISO_TIME.fullmatch(value)):
        try:
            whole = datetime.fromisoformat(match[1] + (match[3] or "").replace("Z", "+00:00")).timestamp()
        except (ValueError, OverflowError, OSError):
            return math.nan
        return whole + float(f"0.{match[2] or 0}")
    return as_number(value)


def as_clock(text: str) -> float:
    """Milliseconds, from `12:30:01.5` or from Unix time."""
    seconds = 0.0
    for part in text.replace(",", ".").split(":"):
        seconds = 60 * seconds + float(part)
    return round(1000 * seconds, 3)


def is_time_of_day(value: object) -> bool:
    return bool(type(value) is str and _ISO_TIME.fullmatch(value)) or as_number(value) >= _YEAR_2001


def as_label(value: object) -> str | None:
    return None if value is None else str(value).strip()[:LONGEST_TEXT] or None


def as_kind(value: object) -> str | None:
    return value.strip().lower() if isinstance(value, str) else None


def as_hash(value: object) -> bytes | None:
    label = None if value is False else as_label(value)
    return label.encode(errors="replace") if label else None


def _with_commas(text: str) -> float:
    """1,234.5 and 12,5 are plain. 1,234 could be either, and stays unknown."""
    if _GROUPED.fullmatch(text):
        return as_number(text.replace(",", ""))
    return as_number(text.replace(",", ".")) if _DECIMAL_COMMA.fullmatch(text) else math.nan
