"""`--map` and `--pattern`: the user's word on how heartbeats are read."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

from triage.text.errors import UserError
from triage.text.sanitize import one_line

MILLISECONDS_PER = {"ns": 1e-6, "us": 1e-3, "ms": 1.0, "s": 1e3}
FIELDS = ("i", "ms", "digest", "t", "case", "rank")

_TOTAL = "total-"
_FIELD_NAMES = {field: field for field in FIELDS} | {
    **dict.fromkeys(("iter", "iteration", "counter", "step"), "i"),
    **dict.fromkeys(("duration", "latency"), "ms"),
    "hash": "digest",
    "timestamp": "t",
}
_UNIT_NAMES = {
    **dict.fromkeys(("ns", "nsec", "nanos", "nanoseconds"), "ns"),
    **dict.fromkeys(("us", "µs", "μs", "usec", "usecs", "micros", "microseconds"), "us"),
    **dict.fromkeys(("ms", "msec", "msecs", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), "s"),
}


@dataclass(frozen=True)
class MappedKey:
    """Where one field is read from. `total` says that the key is a running total, not a duration."""

    field: str
    key: str
    unit: str | None = None
    total: bool = False


@dataclass(frozen=True)
class Overrides:
    maps: tuple[MappedKey, ...] = ()
    pattern: re.Pattern[str] | None = None


def unit_named(word: str) -> str | None:
    """The key of MILLISECONDS_PER that a word spells, if any."""
    return _UNIT_NAMES.get(word.lower())


def group_field(name: str) -> tuple[str, str | None] | None:
    """The field, and the unit if it names one, that a group of `--pattern` fills."""
    if unit := unit_named(name):
        return "ms", unit
    field = _FIELD_NAMES.get(name.lower())
    return (field, None) if field else None


def parse_overrides(maps: Sequence[str], pattern: str | None) -> Overrides:
    # The last word on a field wins, so the command line can overrule a plan.
    by_field = {mapped.field: mapped for mapped in map(_parse_map, maps)}
    return Overrides(tuple(by_field.values()), None if pattern is None else _parse_pattern(pattern))


def _parse_map(text: str) -> MappedKey:
    shown = f"--map {one_line(text, 60)}"
    name, _, target = (part.strip() for part in text.partition("="))
    key, colon, suffix = target.rpartition(":") if ":" in target else (target, "", "")
    if not key:
        raise UserError(f"{shown} names no key; write FIELD=KEY[:UNIT], such as ms=elapsed:s")
    field = _FIELD_NAMES.get(name.lower())
    if field is None:
        raise UserError(f"{shown} names no known field; use one of {', '.join(FIELDS)}")
    if not colon:
        return MappedKey(field, key)
    if field != "ms":
        raise UserError(f"{shown} gives a unit, which only the field ms takes; remove it")
    unit = unit_named(suffix.removeprefix(_TOTAL))
    if unit is None:
        raise UserError(f"{shown} has an unknown unit; use ns, us, ms or s, or total-s for a running total")
    return MappedKey(field, key, unit, suffix.startswith(_TOTAL))


def _parse_pattern(text: str) -> re.Pattern[str]:
    example = r"'step (?P<i>\d+) took (?P<ms>[\d.]+)'"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            pattern = re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        cause = one_line(str(error))
        raise UserError(f"--pattern is no regular expression ({cause}); write one like {example}") from None
    unknown = [name for name in pattern.groupindex if group_field(name) is None]
    if unknown:
        raise UserError(f"--pattern has the unknown group {unknown[0]}; use {', '.join(FIELDS)}, s, us or ns")
    if pattern.groups and not pattern.groupindex:
        raise UserError(f"--pattern has groups with no names; name them, as in {example}")
    if pattern.search(""):
        raise UserError(f"--pattern matches an empty line; make it match iterations only, as {example} does")
    return pattern
