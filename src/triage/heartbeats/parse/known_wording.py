"""Lines such as `Iteration 3: 12.5 ms hash=9f3a`, which are iterations at first sight."""

import re
from typing import NamedTuple

from triage.heartbeats.parse.durations import FLAGS, first_duration
from triage.heartbeats.parse.key_names import HASH_WORDS
from triage.heartbeats.rows import Confidence

# A line with none of these, in lower case, has no known wording.
HINTS = (b"iter", b"step", b"trial", b"round", b"run", b"rep", b"loop", b"batch", b"epoch", b"i=")

_COUNTER = re.compile(
    r"(?<![\w/.(\"'-])(?P<word>iter(?:ation)?|(?:global_)?step|trial|round|run|rep(?:lay|eat)?|loop|batch"
    r"|epoch|i(?==))(?:\s*[:=#]\s*|\s+)\[?\s*(?P<i>\d{1,3}(?:,\d{3}){1,5}(?![\d.])|\d{1,18})"
    r"(?:\s*(?:/|of)\s*(?P<end>\d{1,18}))?"
    r"(?=\s*(?:$|[:,;|\](=-]|\.\.\.)|\s+(?:took|done|finished|completed?|passed|ok|in|time|latency|\d|\w+\s?[:=]))",
    FLAGS,
)
_HASH = re.compile(
    rf"(?<![\w-])(?:out(?:put)?_)?(?P<key>{'|'.join(HASH_WORDS)})(?:\s?[:=]\s*|\s)(?P<digest>(?:0x)?[\da-f]{{4,128}})\b",
    FLAGS,
)
# A progress bar, a quoted string, or a line of pytest's account of a failure.
_LOOK_ALIKE = re.compile(r"%\||timed out|timeout(?!\w*=)|^\s*[\"']|^\s*[E>]\s\s", FLAGS)
_TROUBLE = re.compile(r"(?:error|exception)\b", FLAGS)
_FRACTION = re.compile(r"\d\s?/\s*\d")
_FIGURE = re.compile(r"[\s:=]-?(?:\d|nan\b|inf\b)", FLAGS)
_ONLY_TIMING_WORDS = re.compile(
    r"(?:[\W_]|(?:took|done|finished|completed?|pass(?:ed)?|fail(?:ed)?|ok|(?:mis)?match|in|time|total)(?![a-z]))*",
    FLAGS,
)
_ANNOUNCEMENT = re.compile(
    r"(?:^|[-|:\]=*#>] )\s*(?:(?:running|starting|finished|completed|begin)\s+)?$", FLAGS
)
_INNERMOST = ("iter", "iteration", "step")


class KnownWording(NamedTuple):
    confidence: Confidence
    counter: re.Match[str]
    digest: re.Match[str] | None


def known_wording(line: str) -> KnownWording | None:
    counter = counter_in(line)
    if counter is None or _LOOK_ALIKE.search(line) or _TROUBLE.search(line, 0, counter.start()):
        return None
    duration, digest = first_duration(line, counter.end()), _HASH.search(line, counter.end())
    if digest or (duration and _is_timed(line, counter, duration)):
        return KnownWording(Confidence.TEXT, counter, digest)
    is_announced = not duration and _is_announcement(line, counter)
    return KnownWording(Confidence.ANNOUNCED, counter, None) if is_announced else None


def counter_in(line: str) -> re.Match[str] | None:
    """In `epoch 1, step 30` it is the step."""
    counters = list(_COUNTER.finditer(line))
    innermost = (each for each in counters if each["word"].lower().endswith(_INNERMOST))
    return next(innermost, counters[-1]) if counters else None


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
