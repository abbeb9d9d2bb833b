"""Iterations in lines that are not JSON, and the rank tag that a launcher puts before a line."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from triage.formats.overrides import group_field, unit_named
from triage.formats.parsing.names import HASH_WORDS
from triage.formats.parsing.rows import DIGEST, Tier, Total
from triage.formats.parsing.shapes import Shape

# Text past this is not searched, which bounds what a regular expression can cost.
LONGEST_PLAIN_LINE = 2000
# A line with none of these, in lower case, holds no record.
HINTS = (b"{", b"iter", b"step", b"trial", b"round", b"run", b"rep", b"loop", b"batch", b"epoch")

Span = tuple[int, int]

_FLAGS = re.IGNORECASE | re.ASCII
_NUMBER = r"\d[\d,]{0,24}(?:\.\d{1,24})?(?:e[-+]?\d{1,3})?"
_UNIT = r"[nuµμm]s|[mu]?secs?|(?:milli|micro|nano)?seconds?|s"
_HINT = re.compile("|".join(hint.decode() for hint in HINTS[1:]))
_COUNTER = re.compile(
    r"(?<![\w/.(\"'-])(?P<word>iter(?:ation)?|(?:global_)?step|trial|round|run|rep(?:lay|eat)?|loop|batch|epoch)"
    r"(?:\s*[:=#]\s*|\s+)\[?\s*(?P<i>\d{1,18})(?:\s*(?:/|of)\s*\d+)?"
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
    rf"\s?[:=]\s*(?P<ms>{_NUMBER})(?!\w)",
    _FLAGS,
)
_HASH = re.compile(
    rf"(?<![\w-])(?:out(?:put)?_)?(?P<key>{'|'.join(HASH_WORDS)})(?:\s?[:=]\s*|\s)(?P<digest>(?:0x)?[\da-f]{{4,128}})\b",
    _FLAGS,
)
_TROUBLE = re.compile(r"error\b|exception\b|timed out|timeout|^\s*[\"']|^\s*[E>]\s\s", _FLAGS)
_ANNOUNCEMENT = re.compile(
    r"(?:^|[-|:\]=*#>] )\s*(?:(?:running|starting|finished|completed|begin)\s+)?$", _FLAGS
)
_PAIR = re.compile(r"(?<![\w.])([A-Za-z_][\w.]*)\s?[:=]\s*([^\s,;|]+)")
_RANK_TAG = re.compile(
    r"\[(?:rank|default)[ :=_]?(\d{1,6})(?:/\d+)?\]"  # torchrun
    r"|\[\d+,(\d{1,6})\]<std(?:out|err)>"  # mpirun --tag-output
    r"|^ {0,5}(\d{1,5}): ",  # srun --label
    _FLAGS,
)
_INNERMOST = ("iter", "iteration", "step")
_TOTAL_KEYS = ("elapsed", "total")


class PlainLine(NamedTuple):
    """A line's shape, and where in the line each of the shape's keys has its value."""

    shape: Shape
    spans: dict[str, Span]

    def values(self, line: str) -> dict[str, str]:
        return {key: line[start:end] for key, (start, end) in self.spans.items()}


def rank_span(line: str, end: int) -> Span | None:
    """Where a launcher's tag, before `end`, has the rank's number."""
    match = _RANK_TAG.search(line, 0, min(end, LONGEST_PLAIN_LINE)) if end else None
    return match.span(match.lastindex or 0) if match else None


def tagged_rank(line: str, end: int) -> str | None:
    span = rank_span(line, end)
    return line[span[0] : span[1]] if span else None


def match_plain(line: str) -> PlainLine | None:
    """Reads such lines as `Iteration 3: 12.5 ms hash=9f3a` and `step=3 latency_ms=12.5`."""
    if len(line) > LONGEST_PLAIN_LINE or not _HINT.search(line.lower()):
        return None
    counters = list(_COUNTER.finditer(line))
    if not counters or _TROUBLE.search(line):
        return None
    # In `epoch 1, step 30` the step is the counter.
    counter = next((each for each in counters if each["word"].lower().endswith(_INNERMOST)), counters[-1])
    duration = _duration_in(line, counter.end())
    digest = _HASH.search(line, counter.end())
    if not duration and not digest and not _is_announcement(line, counter):
        return None
    word, spans = f"{counter['word']} N", {}
    spans[word] = counter.span("i")
    duration_key, unit = _duration_key(duration) if duration else (None, "ms")
    if duration and duration_key:
        spans[duration_key] = (duration.start("ms"), duration.start("ms") + len(duration["ms"].rstrip(",")))
    if digest:
        spans[digest["key"]] = digest.span("digest")
    return PlainLine(_plain_shape(word, duration_key, unit, digest["key"] if digest else None), spans)


def match_pattern(pattern: re.Pattern[str], line: str) -> PlainLine | None:
    match = pattern.search(line, 0, LONGEST_PLAIN_LINE)
    if match is None:
        return None
    spans = {name: match.span(name) for name, text in match.groupdict().items() if text is not None}
    return PlainLine(_pattern_shape(tuple(spans)), spans)


def pairs_in(line: str) -> dict[str, str]:
    """The `key=value` and `key: value` pairs of a line, for `--map` to choose from."""
    return dict(_PAIR.findall(line, 0, LONGEST_PLAIN_LINE))


def _duration_in(line: str, start: int) -> re.Match[str] | None:
    found = [*_WITH_UNIT.finditer(line, start)] or [*_UNIT_IN_KEY.finditer(line, start)]
    usable = [match for match in found if (match["key"] or "").lower() not in ("eta", "remaining")]
    return min(usable, key=lambda match: (match["key"] or "").lower().startswith(_TOTAL_KEYS), default=None)


def _duration_key(match: re.Match[str]) -> tuple[str, str]:
    key = (match["key"] or "").lower()
    unit = unit_named(match["unit"] or key) or "s"
    return (key if key.startswith(_TOTAL_KEYS) or match.re is _UNIT_IN_KEY else f"X {unit}"), unit


def _is_announcement(line: str, counter: re.Match[str]) -> bool:
    return counter["word"].lower().startswith("iter") and bool(_ANNOUNCEMENT.search(line[: counter.start()]))


@lru_cache(maxsize=256)
def _plain_shape(counter: str, duration: str | None, unit: str, digest: str | None) -> Shape:
    keys = {name: key for name, key in (("i", counter), ("ms", duration), ("digest", digest)) if key}
    total = Total.MAYBE if duration and duration.startswith(_TOTAL_KEYS) else Total.NO
    tier = Tier.TEXT if duration or digest else Tier.ANNOUNCED
    return Shape(tier, keys, {DIGEST: digest} if digest else {}, unit, total)


@lru_cache(maxsize=256)
def _pattern_shape(groups: tuple[str, ...]) -> Shape:
    meanings = {group: meaning for group in groups if (meaning := group_field(group))}
    keys = {name: group for group, (name, _) in meanings.items()}
    unit = meanings[keys["ms"]][1] if "ms" in keys else None
    return Shape(Tier.PATTERN, keys, {DIGEST: keys["digest"]} if "digest" in keys else {}, unit or "ms")
