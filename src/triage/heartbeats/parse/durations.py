"""How long an iteration took, as far as its line of text says."""

import re
from typing import NamedTuple

from triage.heartbeats.overrides import unit_named
from triage.heartbeats.parse.key_names import PER_STEP, may_be_total
from triage.heartbeats.parse.rank_prefix import TextRange
from triage.heartbeats.rows import Timing

FLAGS = re.IGNORECASE | re.ASCII
_NUMBER = r"\d[\d,]{0,24}(?:\.\d{1,24})?(?:e[-+]?\d{1,3})?"
_UNIT = r"[nuµμm]s|[mu]?secs?|(?:milli|micro|nano)?seconds?|s"
_STEP = r"(?:it|iter(?:ation)?|step|batch)"

_WITH_UNIT = re.compile(
    rf"(?:\b(?P<key>[a-z_]{{1,24}})\s?[:=]?\s*|(?<![\w.,:/-]))(?<![a-z_\d])(?P<ms>{_NUMBER})\s?(?P<unit>{_UNIT})"
    r"(?![\w<=]|:\s*\d)(?!/(?!it|step|batch))",
    FLAGS,
)
_UNIT_IN_KEY = re.compile(
    rf"\b(?P<key>dt|(?:(?:latency|duration|time|elapsed|dt)[ _]?\(?)(?P<unit>[num]s|s|sec)\)?|[num]s)"
    rf"\)?\s?[:=]\s*(?P<ms>{_NUMBER})(?!\w)",
    FLAGS,
)
# Six digits at most and no colon after them, so that the time of day is not taken for a duration.
_PLAIN_NUMBER = r"(?P<ms>\d{1,6}(?:\.\d{1,24})?)(?![\w:./-]|,\d)"
_WITHOUT_UNIT = re.compile(rf"\b(?P<key>latency|duration|time|elapsed)\s?[:=]\s*{_PLAIN_NUMBER}", FLAGS)
# These make a line an iteration at first sight. The others only time a line that is one anyway.
_TELLING_FORMS = (_WITH_UNIT, _UNIT_IN_KEY, _WITHOUT_UNIT)
_OTHER_FORMS = (
    # train_step_timing in s: 0.1, or step_time_ms=12
    re.compile(
        rf"\b(?P<key>[a-z_]{{0,24}}tim(?:e|ing)(?: in |_| ?\()(?P<unit>{_UNIT})\)?)"
        rf"['\"]?\s?[:=]\s*{_PLAIN_NUMBER}",
        FLAGS,
    ),
    # ms/batch 12.5
    re.compile(
        rf"\b(?P<key>(?P<unit>{_UNIT})(?:/| per |_per_){_STEP})['\"]?\s?[:=]?\s*{_PLAIN_NUMBER}", FLAGS
    ),
    # iter_time: 0.5, or Time 0.5
    re.compile(
        rf"\b(?P<key>(?:{_STEP}[_ ]?time|time(?:/| per |_per_){_STEP}|time(?=\s+\d+\.)|wall|seconds))"
        r"['\"]?\s?[:=]?\s*"
        rf"{_PLAIN_NUMBER}(?! ?(?:{_UNIT}|min|h)\b)",
        FLAGS,
    ),
)
_RATE = re.compile(
    rf"(?<![\w.])(?P<before>{_NUMBER}) ?{_STEP}s?/s(?:ec)?\b"
    rf"|(?<![a-z]){_STEP}s?(?:/|_per_| per )s(?:ec|econd)?['\"]?\s?[:=]\s*(?P<after>{_NUMBER})",
    FLAGS,
)
_CLOCK = re.compile(
    r"(?<![\d:])(?P<clock>\d\d?:\d\d:\d\d(?:[.,]\d{1,9})?)(?![\d])"
    r"|(?:^\W{0,2}|\b(?:t|ts|time|timestamp)[:= ] ?)(?P<unix>\d{10}(?:\.\d{1,9})?)(?!\d)",
    FLAGS,
)
_AHEAD = re.compile(r"(?:eta|remain\w*|left|<)\W*$", FLAGS)
_TOTAL_KEYS = ("elapsed", "total")
_WAITS = ("eta", "remaining", "sleep", "sleeping", "wait", "waiting", "timeout")
_AVERAGE = re.compile(r"avg|average|mean", FLAGS)
_PART_OF_A_STEP = re.compile(
    r"(?:data|load|io|reader|fwd|bwd|forward|backward|comm|optim\w*)(?![a-z])", FLAGS
)
_PER_STEP_UNIT = re.compile(rf"(?:/| per ){_STEP}", FLAGS)
_UNIX_DIGITS = 10


class TimeField(NamedTuple):
    # As the user is told.
    key: str
    span: TextRange
    unit: str | None = "ms"
    timing: Timing = Timing.DURATION
    is_rate: bool = False
    tick_ms: float = 0.0


def first_duration(line: str, start: int) -> re.Match[str] | None:
    return next((match for form in _TELLING_FORMS for match in _durations(form, line, start)), None)


def time_in(line: str, counter_end: int, counts_steps: bool) -> TimeField | None:
    """The likeliest duration after the counter, else a rate, else the time of day."""
    forms = (*_TELLING_FORMS, *_OTHER_FORMS)
    found = [match for form in forms for match in _durations(form, line, counter_end)]
    best = min(found, key=_unlikeliness, default=None)
    if best and _unlikeliness(best) < 4:
        return _as_field(best)
    if counts_steps and (rate := _RATE.search(line)):
        return TimeField("its rate", rate.span("before" if rate["before"] else "after"), is_rate=True)
    return _clock_in(line) or (_as_field(best) if best else None)


def _durations(form: re.Pattern[str], line: str, start: int) -> list[re.Match[str]]:
    return [
        match
        for match in form.finditer(line, start)
        if (match["key"] or "").lower() not in _WAITS and not _is_unix_time(match)
    ]


def _is_unix_time(match: re.Match[str]) -> bool:
    return len(match["ms"].partition(".")[0]) >= _UNIX_DIGITS and match.groupdict().get("unit") != "ns"


def _unlikeliness(match: re.Match[str]) -> int:
    key = match["key"] or ""
    words = match.string[max(match.start() - 8, 0) : match.start()].rpartition(",")[2] + key
    if _PART_OF_A_STEP.match(key) or re.search(r"(?i)data ?time", words):
        return 4
    if _PER_STEP_UNIT.match(match.string, match.end()):
        return 0
    if _AVERAGE.search(key):
        return 3
    return 2 if key.lower().startswith(_TOTAL_KEYS) else 1


def _as_field(match: re.Match[str]) -> TimeField:
    key, named = match["key"] or "", match.groupdict().get("unit")
    span = (match.start("ms"), match.start("ms") + len(match["ms"].rstrip(",")))
    unit = unit_named(named or key) or ("s" if key.lower() == "dt" else None)
    timing = _timing(match, key, unit)
    is_nameless = match.re is _WITH_UNIT and (timing == Timing.DURATION or not key)
    return TimeField(f"X {unit}" if is_nameless else key, span, unit, timing)


def _timing(match: re.Match[str], key: str, unit: str | None) -> Timing:
    if _PER_STEP_UNIT.match(match.string, match.end()):
        return Timing.DURATION
    if key.lower().startswith(_TOTAL_KEYS) or (key.lower() == "time" and match.re is _WITHOUT_UNIT):
        return Timing.TOTAL_IF_RISING
    is_loose = unit == "s" and not PER_STEP.search(key) and key.lower() != "in"
    return Timing.TOTAL_IF_PROPORTIONAL if may_be_total(key) or is_loose else Timing.DURATION


def _clock_in(line: str) -> TimeField | None:
    for match in _CLOCK.finditer(line):
        if not _AHEAD.search(line, max(match.start() - 12, 0), match.start()):
            group = "clock" if match["clock"] else "unix"
            decimals = len(match[group].replace(",", ".").partition(".")[2])
            return TimeField(
                "timestamps", match.span(group), timing=Timing.CLOCK, tick_ms=1000 / 10**decimals
            )
    return None
