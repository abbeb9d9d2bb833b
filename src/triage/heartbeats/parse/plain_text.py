"""Counters and their fields in lines that are not JSON."""

import re
from functools import lru_cache
from typing import NamedTuple

from triage.heartbeats.overrides import group_field
from triage.heartbeats.parse.counters import LOOP_WORDS, PERCENT, Bar, Candidate, bars_in, candidates_in
from triage.heartbeats.parse.durations import FLAGS, TimeField, time_in
from triage.heartbeats.parse.key_names import BANNER
from triage.heartbeats.parse.known_wording import KnownWording, counter_in, known_wording
from triage.heartbeats.parse.rank_prefix import TextRange
from triage.heartbeats.parse.schema import Schema, no_unit
from triage.heartbeats.rows import DIGEST, Confidence, LineKind, Timing

# Text past this is not searched, which bounds what a regular expression can cost.
LONGEST_PLAIN_LINE = 2000
# The digits of a name such as sha256 are part of the name.
DIGITS_IN_NAMES = re.compile(r"(?i)(?<=sha|crc|xxh)\d+|(?<=md)5")

_TO_ZERO = str.maketrans("123456789", "000000000")
_LABELS = {
    "case": re.compile(r"(?<![\w-])case\s?[:=]\s*([^\s,;|]{1,60})", FLAGS),
    "rank": re.compile(r"(?<![\w\[])(?:global_|local_)?rank(?:\s?[:=]\s*|\s)(\d{1,6})\b", FLAGS),
}
_FIGURE = re.compile(r"(?<![\w.])(?<!\d[,:/])(?<!\de[-+])(?:\d|nan\b|inf\b)", FLAGS)
_HEAD = re.compile(r"[^\d{]{3,}(?=\d)")
_NUMBER = re.compile(r"-?\d[\d.,]*(?:e[-+]?\d+)?|nan|inf")
_PAIR = re.compile(r"(?<![\w.])([A-Za-z_][\w.]*)\s?[:=]\s*([^\s,;|]+)")

# By field: its key, and where its value is.
_Fields = dict[str, tuple[str, TextRange]]


class PlainLine(NamedTuple):
    """One counter of a line: its schema, and where in the line each of the schema's keys has its value."""

    schema: Schema
    spans: dict[str, TextRange]

    def values(self, line: str) -> dict[str, str]:
        return {key: line[start:end] for key, (start, end) in self.spans.items()}


def match_plain(line: str, infers: bool) -> tuple[PlainLine, ...]:
    """With `infers`, also every number that would be a counter if it kept rising."""
    if len(line) > LONGEST_PLAIN_LINE:
        return ()
    # Which digits a line has does not matter here, so lines that differ only in them share one answer.
    return _match(line if DIGITS_IN_NAMES.search(line) else line.translate(_TO_ZERO), infers)


def glued_lines(line: str) -> list[str]:
    """Splits the lines of ranks that printed at once. Unbuffered, Python writes a line's end by itself."""
    head = _HEAD.match(line)
    if head is None or line.find(head[0], head.end()) < 0 or len(line) > LONGEST_PLAIN_LINE:
        return []
    parts = [head[0] + part for part in line.split(head[0])[1:]]
    shapes = {_NUMBER.sub("0", part).replace(" ", "") for part in parts}
    return parts if len(shapes) == 1 and parts[0][-1] not in " ,;|" else []


def match_pattern(pattern: re.Pattern[str], line: str) -> PlainLine | None:
    match = pattern.search(line, 0, LONGEST_PLAIN_LINE)
    if match is None:
        return None
    spans = {name: match.span(name) for name, text in match.groupdict().items() if text is not None}
    return PlainLine(_pattern_schema(tuple(spans)), spans)


def pairs_in(line: str) -> dict[str, str]:
    """The `key=value` and `key: value` pairs of a line, for `--map` to choose from."""
    pairs = dict(_PAIR.findall(line, 0, LONGEST_PLAIN_LINE))
    counter = counter_in(line[:LONGEST_PLAIN_LINE])
    return pairs | {counter["word"]: counter["i"]} if counter else pairs


@lru_cache(maxsize=512)
def _match(line: str, infers: bool) -> tuple[PlainLine, ...]:
    bars = bars_in(line)
    found = [_from_bar(bar) for bar in bars] if infers else []
    # A bar's description may hold a counter too, but no iteration with a duration of its own.
    rest = _blanked(line, (0, bars[-1].span[1])) if bars else line
    line = _blanked(line, (bars[0].span[0], bars[-1].span[1])) if bars else line
    labels = {name: (name, match.span(1)) for name, form in _LABELS.items() if (match := form.search(line))}
    taken = [span for _, span in labels.values()]
    if known := known_wording(rest):
        line = _blanked(line, known.digest.span()) if known.digest else line
        found.append(_from_known_wording(line, known, labels))
        taken.append(known.counter.span("i"))
    for candidate in candidates_in(line) if infers else ():
        if not any(start <= candidate.span[0] < stop for start, stop in taken):
            found.append(_from_candidate(line, candidate, labels))
    return tuple(found)


def _blanked(line: str, span: TextRange) -> str:
    return line[: span[0]].ljust(span[1]) + line[span[1] :]


def _from_known_wording(line: str, known: KnownWording, labels: _Fields) -> PlainLine:
    counter = known.counter
    fields = {"i": (f"{counter['word']} N", counter.span("i")), **labels}
    if counter["end"]:
        fields["end"] = "of N", counter.span("end")
    if known.digest:
        fields["digest"] = known.digest["key"], known.digest.span("digest")
    kind = _kind(known.confidence, counter["word"].lower(), line, counter.end())
    return _plain_line(kind, fields, time_in(line, counter.end(), counts_steps=True))


def _from_candidate(line: str, candidate: Candidate, labels: _Fields) -> PlainLine:
    confidence, stop = candidate.confidence, (candidate.end or candidate.span)[1]
    if candidate.is_decimal:
        kind = _kind(confidence, candidate.label, line, 0)
    elif confidence != Confidence.STEP and candidate.end:
        kind = LineKind(confidence, candidate.label, is_banner=BANNER.search(line, 0, stop) is not None)
    else:
        kind = _kind(confidence, candidate.label, line, stop)
    counts_steps = confidence == Confidence.STEP or candidate.label in LOOP_WORDS or candidate.end is not None
    time = None if confidence == Confidence.SIDE else time_in(line, stop, counts_steps)
    return _plain_line(kind, _counter_fields(candidate) | labels, time, candidate.is_decimal)


def _from_bar(bar: Bar) -> PlainLine:
    counter = bar.counter
    time = bar.rate and TimeField("the bar's rate", bar.rate, "s", is_rate=not bar.is_seconds_each)
    return _plain_line(
        LineKind(counter.confidence, counter.label), _counter_fields(counter), time, counter.is_decimal
    )


def _counter_fields(candidate: Candidate) -> _Fields:
    name = "N%" if candidate.label == PERCENT else f"{candidate.label} N".lstrip()
    if candidate.end:
        return {"i": (f"{name}/M", candidate.span), "end": ("of N", candidate.end)}
    return {"i": (name, candidate.span)}


def _kind(confidence: Confidence, label: str, line: str, counter_end: int) -> LineKind:
    return LineKind(
        confidence, label, len(_FIGURE.findall(line, counter_end)), BANNER.search(line) is not None
    )


def _plain_line(
    kind: LineKind, fields: _Fields, time: TimeField | None, is_decimal: bool = False
) -> PlainLine:
    if time:
        fields = fields | {"ms": (time.key, time.span)}
        kind, time = kind._replace(has_clock=time.timing == Timing.CLOCK), time._replace(span=(0, 0))
    keys = tuple([(name, key) for name, (key, _) in fields.items()])
    return PlainLine(_plain_schema(kind, keys, time, is_decimal), dict(fields.values()))


@lru_cache(maxsize=512)
def _plain_schema(
    kind: LineKind, named_keys: tuple[tuple[str, str], ...], time: TimeField | None, is_decimal: bool
) -> Schema:
    keys, time = dict(named_keys), time or TimeField("", (0, 0))
    hashes = {DIGEST: keys["digest"]} if "digest" in keys else {}
    warnings = () if time.unit else (no_unit(time.key),)
    return Schema(
        kind, keys, hashes, time.unit or "s", time.timing, warnings, time.is_rate, is_decimal, time.tick_ms
    )


@lru_cache(maxsize=256)
def _pattern_schema(groups: tuple[str, ...]) -> Schema:
    meanings = {group: meaning for group in groups if (meaning := group_field(group))}
    keys = {name: group for group, (name, _) in meanings.items()}
    unit = meanings[keys["ms"]][1] if "ms" in keys else None
    return Schema(
        LineKind(Confidence.PATTERN), keys, {DIGEST: keys["digest"]} if "digest" in keys else {}, unit or "ms"
    )
