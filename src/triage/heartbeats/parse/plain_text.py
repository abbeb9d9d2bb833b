"""Iterations in lines that are not JSON."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from triage.heartbeats.overrides import group_field, unit_named
from triage.heartbeats.parse.key_names import HASH_WORDS
from triage.heartbeats.parse.rank_prefix import TextRange
from triage.heartbeats.parse.schema import Schema, no_unit
from triage.heartbeats.rows import DIGEST, Confidence, Total

# Text past this is not searched, which bounds what a regular expression can cost.
LONGEST_PLAIN_LINE = 2000
# A line with none of these, in lower case, holds no record.
HINTS = (b"{", b"iter", b"step", b"trial", b"round", b"run", b"rep", b"loop", b"batch", b"epoch", b"i=")

_FLAGS = re.IGNORECASE | re.ASCII
_NUMBER = r"\d[\d,]{0,24}(?:\.\d{1,24})?(?:e[-+]?\d{1,3})?"
_UNIT = r"[nuµμm]s|[mu]?secs?|(?:milli|micro|nano)?seconds?|s"
_HINT = re.compile("|".join(hint.decode() for hint in HINTS[1:]))
_COUNTER = re.compile(
    r"(?<![\w/.(\"'-])(?P<word>iter(?:ation)?|(?:global_)?step|trial|round|run|rep(?:lay|eat)?|loop|batch"
    r"|epoch|i(?==))(?:\s*[:=#]\s*|\s+)\[?\s*(?P<i>\d{1,3}(?:,\d{3}){1,5}(?![\d.])|\d{1,18})"
    r"(?:\s*(?:/|of)\s*\d+)?"
    r"(?=\s*(?:$|[:,;|\](=-]|\.\.\.)|\s+(?:took|done|finished|completed?|passed|ok|in|time|latency|\d|\w+\s?[:=]))",
    _FLAGS,
)
_WITH_UNIT = re.compile(
    rf"(?:\b(?P<key>[a-z_]{{1,24}})\s?[:=]?\s*|(?<![\w.,:/-]))(?<![a-z_\d])(?P<ms>{_NUMBER})\s?(?P<unit>{_UNIT})"
    r"(?![\w<=]|:\s*\d)(?!/(?!it|step))",
    _FLAGS,
)
_UNIT_IN_KEY = re.compile(
    rf"\b(?P<key>dt|(?:(?:latency|duration|time|elapsed|dt)[ _]?\(?)(?P<unit>[num]s|s|sec)\)?|[num]s)"
    rf"\)?\s?[:=]\s*(?P<ms>{_NUMBER})(?!\w)",
    _FLAGS,
)
# Six digits at most and no colon after them, so that the time of day is not taken for a duration.
_WITHOUT_UNIT = re.compile(
    r"\b(?P<key>latency|duration|time|elapsed)\s?[:=]\s*(?P<ms>\d{1,6}(?:\.\d{1,24})?)(?![\w:./-]|,\d)",
    _FLAGS,
)
_RANK = re.compile(r"(?<![\w\[])(?:global_|local_)?rank(?:\s?[:=]\s*|\s)(\d{1,6})\b", _FLAGS)
_CASE = re.compile(r"(?<![\w-])case\s?[:=]\s*([^\s,;|]{1,60})", _FLAGS)
_HASH = re.compile(
    rf"(?<![\w-])(?:out(?:put)?_)?(?P<key>{'|'.join(HASH_WORDS)})(?:\s?[:=]\s*|\s)(?P<digest>(?:0x)?[\da-f]{{4,128}})\b",
    _FLAGS,
)
# A progress bar, a quoted string, or a line of pytest's account of a failure.
_LOOK_ALIKE = re.compile(r"%\||timed out|timeout(?!\w*=)|^\s*[\"']|^\s*[E>]\s\s", _FLAGS)
_TROUBLE = re.compile(r"(?:error|exception)\b", _FLAGS)
_FRACTION = re.compile(r"\d\s?/\s*\d")
_FIGURE = re.compile(r"[\s:=]-?\d")
_ONLY_TIMING_WORDS = re.compile(
    r"(?:[\W_]|(?:took|done|finished|completed?|pass(?:ed)?|fail(?:ed)?|ok|(?:mis)?match|in|time|total)(?![a-z]))*",
    _FLAGS,
)
_ANNOUNCEMENT = re.compile(
    r"(?:^|[-|:\]=*#>] )\s*(?:(?:running|starting|finished|completed|begin)\s+)?$", _FLAGS
)
_PAIR = re.compile(r"(?<![\w.])([A-Za-z_][\w.]*)\s?[:=]\s*([^\s,;|]+)")
_INNERMOST = ("iter", "iteration", "step")
_TOTAL_KEYS = ("elapsed", "total")
_WAITS = ("eta", "remaining", "sleep", "sleeping", "wait", "waiting", "timeout")


class PlainLine(NamedTuple):
    """A line's schema, and where in the line each of the schema's keys has its value."""

    schema: Schema
    spans: dict[str, TextRange]

    def values(self, line: str) -> dict[str, str]:
        return {key: line[start:end] for key, (start, end) in self.spans.items()}


def match_plain(line: str) -> PlainLine | None:
    """Reads such lines as `Iteration 3: 12.5 ms hash=9f3a` and `step=3 latency_ms=12.5`."""
    if len(line) > LONGEST_PLAIN_LINE or not _HINT.search(lowered := line.lower()):
        return None
    counter = _counter_in(line)
    if counter is None or _LOOK_ALIKE.search(line) or _TROUBLE.search(line, 0, counter.start()):
        return None
    duration = _duration_in(line, counter.end())
    digest = _HASH.search(line, counter.end())
    if not digest and not (
        _is_timed(line, counter, duration) if duration else _is_announcement(line, counter)
    ):
        return None
    found = {"i": (f"{counter['word']} N", counter.span("i"))}
    unit: str | None = "ms"
    if duration:
        key, unit = _duration_key(duration)
        found["ms"] = key, (duration.start("ms"), duration.start("ms") + len(duration["ms"].rstrip(",")))
    if digest:
        found["digest"] = digest["key"], digest.span("digest")
    for name, label in (("case", _CASE), ("rank", _RANK)):
        if name in lowered and (match := label.search(line)):
            found[name] = name, match.span(1)
    keys = tuple([(name, key) for name, (key, _) in found.items()])
    return PlainLine(_plain_schema(keys, unit), dict(found.values()))


def match_pattern(pattern: re.Pattern[str], line: str) -> PlainLine | None:
    match = pattern.search(line, 0, LONGEST_PLAIN_LINE)
    if match is None:
        return None
    spans = {name: match.span(name) for name, text in match.groupdict().items() if text is not None}
    return PlainLine(_pattern_schema(tuple(spans)), spans)


def pairs_in(line: str) -> dict[str, str]:
    """The `key=value` and `key: value` pairs of a line, for `--map` to choose from."""
    pairs = dict(_PAIR.findall(line, 0, LONGEST_PLAIN_LINE))
    counter = _counter_in(line[:LONGEST_PLAIN_LINE])
    return pairs | {counter["word"]: counter["i"]} if counter else pairs


def _counter_in(line: str) -> re.Match[str] | None:
    """In `epoch 1, step 30` it is the step."""
    counters = list(_COUNTER.finditer(line))
    innermost = (each for each in counters if each["word"].lower().endswith(_INNERMOST))
    return next(innermost, counters[-1]) if counters else None


def _duration_in(line: str, start: int) -> re.Match[str] | None:
    for form in (_WITH_UNIT, _UNIT_IN_KEY, _WITHOUT_UNIT):
        found = [match for match in form.finditer(line, start) if (match["key"] or "").lower() not in _WAITS]
        if found:
            return min(found, key=lambda match: (match["key"] or "").lower().startswith(_TOTAL_KEYS))
    return None


def _duration_key(match: re.Match[str]) -> tuple[str, str | None]:
    key = match["key"] or ""
    if match.re is _WITHOUT_UNIT:
        return key, None
    unit = unit_named(match["unit"] or key) or "s"
    return (key if key.lower().startswith(_TOTAL_KEYS) or match.re is _UNIT_IN_KEY else f"X {unit}"), unit


def _is_timed(line: str, counter: re.Match[str], duration: re.Match[str]) -> bool:
    """Builds and installers number their steps too, but describe them in words."""
    word = counter["word"].lower()
    if word.startswith("i"):
        return True
    # `Epoch 1 [640/60000]` would repeat its counter for so long that it looked like a stall.
    if word == "epoch" and _FRACTION.search(line, counter.end()):
        return False
    between = line[counter.end() : duration.start()]
    return bool(_ONLY_TIMING_WORDS.fullmatch(between) or _FIGURE.search(between))


def _is_announcement(line: str, counter: re.Match[str]) -> bool:
    return counter["word"].lower().startswith("iter") and bool(_ANNOUNCEMENT.search(line[: counter.start()]))


@lru_cache(maxsize=256)
def _plain_schema(named_keys: tuple[tuple[str, str], ...], unit: str | None) -> Schema:
    keys = dict(named_keys)
    duration = keys.get("ms", "")
    return Schema(
        confidence=Confidence.TEXT if duration or "digest" in keys else Confidence.ANNOUNCED,
        keys=keys,
        hashes={DIGEST: keys["digest"]} if "digest" in keys else {},
        unit=unit or "s",
        total=Total.MAYBE
        if duration.lower().startswith(_TOTAL_KEYS) or duration.lower() == "time"
        else Total.NO,
        warnings=() if unit else (no_unit(duration),),
    )


@lru_cache(maxsize=256)
def _pattern_schema(groups: tuple[str, ...]) -> Schema:
    meanings = {group: meaning for group in groups if (meaning := group_field(group))}
    keys = {name: group for group, (name, _) in meanings.items()}
    unit = meanings[keys["ms"]][1] if "ms" in keys else None
    return Schema(
        Confidence.PATTERN, keys, {DIGEST: keys["digest"]} if "digest" in keys else {}, unit or "ms"
    )
