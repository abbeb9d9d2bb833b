"""The numbers in a line of text that could be counters. Only how they change can tell whether they are."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from triage.heartbeats.parse.durations import FLAGS
from triage.heartbeats.parse.rank_prefix import TextRange
from triage.heartbeats.parse.schema import LINE_NUMBER
from triage.heartbeats.rows import Confidence


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


STEP_WORDS = _words("i it itr iter iters iteration iterations step steps update updates")
LOOP_WORDS = _words("epoch batch trial round run rep repeat replay loop episode")
# Clocks, memory and other readings rise while nothing gets done. The rest name one of several things.
_NO_COUNTERS = _words(
    "t ts time times timestamp clock date uptime up elapsed after for waited since age eta ms us ns sec "
    "secs second seconds min mins minutes hours mem memory rss vms vsz ram vram heap swap alloc allocated "
    "reserved used usage free peak cache cached byte bytes kb mb gb kib mib gib temp temperature power "
    "energy util utilization freq fan errno code status signal version size len length max of line lineno "
    "frame py cpp cc cu hpp pid tid port rank gpu cpu cuda device chip core node host worker thread process "
    "tp dp pp x y"
)
_GAUGES = _words("mem memory rss ram vram heap uptime")
_SIDE_WORDS = _words(
    "retry retries retrying attempt attempts try poll tick heartbeat ping alive waiting layer block "
    "compiling building"
)
_LOG_LEVELS = _words("info debug warn warning error critical trace")

_WHOLE = r"\d{1,3}(?:,\d{3}){1,4}(?![\d.])|\d{1,9}"
_INTEGER = re.compile(
    # No part of a decimal, a time, a date or a version, and nothing negative.
    rf"(?<![\d.])(?<!\d[-:/,+x])(?<!\de[-+])(?<![ =:(]-)(?P<i>{_WHOLE})"
    rf"(?:\s*(?:/|of|out of)\s*(?P<end>{_WHOLE}))?(?:st|nd|rd|th)?(?![\da-z]|[-.:/]\d)",
    FLAGS,
)
_UNIT = re.compile(
    r" ?(?:[nuµm]?s|secs?|seconds?|mins?|minutes?|h|hrs?|hours?|days?|[kmgt]i?b|bytes|[kmg]?hz|w|j|°?c"
    r"|\w+/s\w*)\b(?![:=] ?\d)",
    FLAGS,
)
# Matched on the reversed text before a number, which is much quicker than a search that ends there.
_TWO_WORDS_BACKWARDS = re.compile(
    r"(?:[\s:=#\[\]('\")]|\.on\b)*[-_]?([a-z][a-z_]*)(?:[ (]+([a-z][a-z_]*))?", FLAGS
)
_PLURAL = re.compile(r" ([a-z]{2,}s)\b(?![/:=])", FLAGS)
_DECIMAL = re.compile(
    r"(?<![a-z_])(epoch|progress)['\"]?\s?[:=]?\s*['\"]?(\d{1,6}\.\d{1,12})(?![\d.e])", FLAGS
)
_PERCENT = re.compile(r"(?<![\d.])(\d{1,3}(?:\.\d{1,6})?) ?%")
_DRAWN_BAR = re.compile(r"[\[|][=#>█▏▎▍▌▋▊▉*][-=#>.█▏▎▍▌▋▊▉░* ]{4,}[\]|]|\[\.{5,}\]|[━█]{3}|\| {5,}\|")
_PROGRESS = re.compile(r"progress|complete|done", FLAGS)
_TQDM = re.compile(
    r"(?<![\d.])(?:\d{1,3}%[^|\d]{0,12}(?:\|[^|]{0,200}\||\|)? *)?"
    r"(?P<i>\d{1,12}(?:\.\d{1,6})?)(?P<scale>[kMGT]?)"
    r"(?:/(?P<end>\d{1,12}(?:\.\d{1,6})?)(?P<end_scale>[kMGT]?)| ?[A-Za-z]{1,16}) +\[\d[\d:]+(?:<[\d:?]+)?,"
    r" *(?:(?P<rate>\d{1,12}\.\d+)(?P<unit>s/| ?[A-Za-z]+/s))?[^\]]*\]?"
)
# Work that comes before the loop. The silence after it is a start-up's, not a stall.
_SET_UP = re.compile(
    r"(?<![a-z])(?:(?:down)?loading(?! (?:batch|sample))|fetching \d+ files|tokeniz|resolving data|capturing|"
    r"generating \w+ split|initializing|building|compiling|linking|nvcc|c\+\+ )|^(?:map|filter)\b|[kMG]i?B/s",
    FLAGS,
)
_WAITING = re.compile(
    r"(?<![a-z])(?:wait(?:ing)?|retry(?:ing)?|watchdog|monitor|keep-?alive)(?![a-z_])", FLAGS
)
# A build's `Step 2/5 : RUN make`, or an installer's `Step 3: Installing tools`.
_STAGE = re.compile(r"\s?: [A-Z][A-Za-z]+ [^\d=:]")
_ENTRY = re.compile(r": +[a-z_]\w*\.[a-z_][\w.]* .*=")
# A traceback, a native one, pytest's account of a failure, or a member of an indented object.
QUOTED_CODE = re.compile(
    r'^\s*[E>]\s\s|File ".*", line |0x[\da-f]{5}|\.so\b|^[^{]*"\w+": |^\s*-?[\d.]+,\s*$'
    # A launcher's summary lists each rank's fields.
    r"|^ +\w+ {2,}: |^\[\d+\]:$"
)
_MOST_CANDIDATES = 5
PERCENT = "percent"


class Candidate(NamedTuple):
    confidence: Confidence
    label: str
    span: TextRange
    end: TextRange | None = None
    is_decimal: bool = False


class Bar(NamedTuple):
    counter: Candidate
    rate: TextRange | None
    is_seconds_each: bool
    # Of its figures. Another line may follow without a break.
    span: TextRange


def bars_in(line: str) -> list[Bar]:
    """Several where a log has lost its carriage returns."""
    return [_bar(line, match) for match in _TQDM.finditer(line)] if "[" in line else []


def _bar(line: str, match: re.Match[str]) -> Bar:
    is_decimal = "." in match["i"] + (match["end"] or "") or bool(match["scale"] or match["end_scale"])
    confidence = Confidence.SIDE if _SET_UP.search(line, 0, match.end()) else Confidence.BAR
    word = re.match(r"\W*([A-Za-z]*)", line)
    label = word[1].lower() if word and not is_decimal else "scaled"
    end = match.span("end") if match["end"] and match["scale"] == match["end_scale"] else None
    is_timed = match["rate"] and not is_decimal
    counter = Candidate(confidence, label, match.span("i"), end, is_decimal)
    return Bar(counter, match.span("rate") if is_timed else None, match["unit"] == "s/", match.span())


def candidates_in(line: str) -> list[Candidate]:
    """The likeliest first."""
    if QUOTED_CODE.search(line):
        return []
    found = list(_whole_numbers(line))
    if not any(each.end or each.confidence == Confidence.STEP for each in found):
        found += _decimals(line)
    distinct = {(each.confidence, each.label, bool(each.end)): each for each in reversed(found)}
    return sorted(distinct.values(), key=lambda each: (-each.confidence, each.span))[:_MOST_CANDIDATES]


def _whole_numbers(line: str) -> Iterator[Candidate]:
    for match in _INTEGER.finditer(line):
        if _UNIT.match(line, match.end()) or line[match.end() : match.end() + 2].lstrip().startswith("%"):
            continue
        label = _label(line, match)
        if label is not None:
            confidence = _confidence(line, match, label)
            # Beside a fraction, the word may be anything, such as a file's name.
            if match["end"] and confidence != Confidence.STEP and _last_word(label) not in LOOP_WORDS:
                label = ""
            yield Candidate(confidence, label, match.span("i"), match.span("end") if match["end"] else None)


def _label(line: str, number: re.Match[str]) -> str | None:
    """None for a number that is known to count nothing."""
    start = number.start()
    if not line[:start].strip() and line.startswith(": ", number.end()) and not number["end"]:
        return LINE_NUMBER
    words = _TWO_WORDS_BACKWARDS.match(line[max(start - 60, 0) : start][::-1].lower())
    label, first = (word[::-1].lstrip("_") for word in (words.groups("") if words else ("", "")))
    is_glued = line[start - 1 : start].isalpha()
    if is_glued and (len(label) < 3 or line[: start - len(label)][-1:].isdigit()):
        return None
    if (not label or label in _LOG_LEVELS) and (noun := _PLURAL.match(line, number.end())):
        label = noun[1].lower()
    if _last_word(label) in STEP_WORDS:
        return None if label.startswith(("max", "total")) else label
    is_reading = not _NO_COUNTERS.isdisjoint(label.split("_")) or first in _GAUGES
    is_fraction = number["end"] and not _GAUGES.intersection([first, *label.split("_")])
    return None if is_reading and not (is_fraction and label not in ("rank", "gpu", "device")) else label


def _confidence(line: str, number: re.Match[str], label: str) -> Confidence:
    word = _last_word(label)
    if word in STEP_WORDS:
        is_stage = word == "step" and _STAGE.match(line, number.end())
        return Confidence.SIDE if is_stage else Confidence.STEP
    # `#token: 2060` says how many there are now, and `kv 11: name` numbers the entries of a list.
    is_entry = word not in LOOP_WORDS and _ENTRY.match(line, number.end())
    is_amount = f"#{label}" in line.lower() or is_entry
    if is_amount or word in _SIDE_WORDS or _WAITING.search(line) or (number["end"] and _SET_UP.search(line)):
        return Confidence.SIDE
    if number["end"] and _DRAWN_BAR.search(line):
        return Confidence.BAR
    return Confidence.FRACTION if number["end"] or word in LOOP_WORDS else Confidence.RISING


def _decimals(line: str) -> Iterator[Candidate]:
    if epoch := _DECIMAL.search(line):
        yield Candidate(Confidence.FRACTION, f"{epoch[1].lower()} fraction", epoch.span(2), is_decimal=True)
    elif (percent := _PERCENT.search(line)) and (_DRAWN_BAR.search(line) or _PROGRESS.search(line)):
        confidence = Confidence.SIDE if _SET_UP.search(line) else Confidence.FRACTION
        yield Candidate(confidence, PERCENT, percent.span(1), is_decimal=True)


def _last_word(label: str) -> str:
    return label.rpartition("_")[2]
