"""The lines after a run's last progress that are unlike its usual output and read like trouble.

They are found by their words, and not in a table of known messages, so that any program is heard.
"""

import re
from typing import NamedTuple

from triage.analysis.output.launchers import job_failure_in, shell_death_in
from triage.text.margins import without_margin
from triage.text.sanitize import one_line, printable

_QUOTED = 300
_LINES_LOOKED_AT, _MOST_LINES = 2000, 4
# A line's weight is the sum of those of the kinds of word that it has. Two of a kind count a half more.
_WORDS = {
    # What ran out, or was found broken.
    3.0: r"out of (?:\w+ )?(?:memory|resources|range|bounds)|\boom\b|no space|not enough|insufficient"
    r"|too many|too large"
    r"|exceed|exhaust|illegal|corrupt|deadlock|mismatch|assert|denied|refused|unrecoverable"
    r"|timed? ?out(?![-_.]\d|\s*\++)"
    r"|\bxid\b"
    r"|double free|overflow|fallen off|quota|no such|unreachable|\bnans?\b|diverg|not responding"
    r"|undefined symbol",
    # That something went wrong.
    2.0: r"error\b|\berr\b|exception|\bfail|cannot|can't|could ?n[o']t|unable|invalid|unexpected|not found"
    r"|missing"
    r"|\blost\b|killed|\bdied\b|\bdead\b|unsupported|not (?:supported|implemented|available)|\bh[au]ng"
    r"|stuck|\bstall"
    r"|\bbad\b|broken|wrong|incompatible|\bmust\b|abort|\bfault\b|violat|did ?n[o']t|does ?n[o']t"
    r"|\bno \w+ (?:\w+ ){0,3}(?:found|available|for)",
    1.5: r"fatal|critical|panic|\bemerg",
    1.0: r"warn|retry|skipp|waiting|\bstill\b|giving up|exiting|ignor",
}
_WEIGHTS = {re.compile(words, re.IGNORECASE): weight for weight, words in _WORDS.items()}
TROUBLE, GRAVE = 2.0, 3.0
# Counts of none, settings, and denials.
_NO_TROUBLE = re.compile(
    r"(?i)\b(?:0|no|zero|without|not an?) (?:\w+ )?(?:errors?|fail\w*|mismatch\w*|nans?|warnings?|timeouts?"
    r"|hangs?)\b"
    r"|\b\w+['\"]?\s?=\s?[\w.'\"]+|\b\w+['\"]?: +(?:[\d.]+|none|false|true|ok)\b(?! \w)|\S*/\S+|\bif you .*"
)
# Frames, source lines, advice and wrap-up, which every failure of a kind has.
NOISE = re.compile(
    r"\s*(?:--- |backtrace:|nanobind: | ?- leaked|- \.\.\. skipped|See https://nanobind|Extension modules:"
    r"|File \"|Thread 0x|Current thread|Timeout \(|Stack \(|Config\{|[-=~^*+_. ]+$|\{.*\}$"
    r"|\[[\w.-]+:\d+\] (?:\*\*\*|Signal|Failing at|\[ ?\d)"
    r"|srun: |slurmstepd|wandb: |Primary job|a non-zero exit|mpirun |the job to be term|Process name:"
    r"|Exit code:"
    r"|CUDA kernel errors|For debugging consider|Compile with `TORCH|Search for `cuda|Exception (?:ignored"
    r"|raised from|in thread .*:$)"
    r"|frame #|#\d+ |@ +0x|terminate called|During handling of|The above exception|make(?:\[\d+\])?: \*\*\*"
    r"|KeyboardInterrupt|<no Python frame>)"
    r"|.*(?:Fatal Python error|\d%\||\[launch\.py:|Traceback \(most recent|(?:Future|Deprecation"
    r"|Syntax)Warning|resource_tracker"
    r"|destroy_process_group|closing signal|[Tt]erminating process|exit(?:ed with)? (?:code"
    r"|status):? \d+\.?$)"
)
LOG_PREFIX = re.compile(r"\W{0,2}(?:\d[\d/-]+[ T:]\d|[IWEF]\d{3,4} |(?:INFO|WARN\w*|ERROR|DEBUG)\b)")
_STAMP = re.compile(r"^\W?(?:\d{2,4}[/-]\d\d(?:[/-]\d+)?[ T])?\d\d:\d\d:\d\d[.,\d]*\]?[ |:-]*")


class Quote(NamedTuple):
    text: str
    weight: float


def most_telling(after: str, usual: str, known: str = "") -> Quote | None:
    """Returns the gravest message in `after`, or if none reads like trouble, the last odd line with weight 0.

    A line whose like is in `usual` is no news, and neither is one that `known` says already.
    """
    # What follows a launcher's word of the failure is its own summary.
    lines = _lines(after.partition(job_failure_in(after) or "\0")[0])
    shapes = set(map(_shape, _lines(usual)))
    odd = [
        at
        for at, line in enumerate(lines)
        if _is_message(line, lines[at - 1] if at else "") and _shape(line) not in shapes
    ]
    weights = {at: _weight(lines[at]) for at in odd if not _is_known(lines[at], known)}
    if not weights:
        return None
    best = max(weights, key=weights.__getitem__)
    if weights[best] < TROUBLE:
        return Quote(one_line(_STAMP.sub("", lines[max(weights)]), _QUOTED), 0)
    return Quote(one_line(_STAMP.sub("", " ".join(_whole_message(lines, best))), _QUOTED), weights[best])


def _lines(text: str) -> list[str]:
    lines = printable(text).split("\n")
    if len(lines) > _LINES_LOOKED_AT:
        del lines[_LINES_LOOKED_AT // 2 : -_LINES_LOOKED_AT // 2]
    return [without_margin(line[:2000]).rstrip() for line in lines]


def _shape(line: str) -> str:
    return " ".join(re.findall(r"[^\W\d]+", line))


def _is_message(line: str, before: str) -> bool:
    is_source = 'File "' in before or ("Warning: " in before and line.startswith(" "))
    return bool(_shape(line)) and not (is_source or NOISE.match(line) or shell_death_in(line))


def _is_known(line: str, known: str) -> bool:
    """Tells whether most of a line's words are in `known` already, as when another rank says the same."""
    words = set(_shape(line).split())
    return len(words & set(_shape(known).split())) >= 0.7 * len(words)


def _weight(line: str) -> float:
    words = _NO_TROUBLE.sub(" ", line)
    counts = ((len(set(pattern.findall(words.lower()))), weight) for pattern, weight in _WEIGHTS.items())
    weight = sum(weight * (1 + (count > 1) / 2) for count, weight in counts if count)
    # Libraries warn of much in a healthy run too.
    return weight - 2 * bool(re.search(r"\w+Warning: |\b(?:INFO|DEBUG|info|debug)\b", line))


def _whole_message(lines: list[str], first: int) -> list[str]:
    """Adds the lines that go on with a message: indented ones, and any after an unfinished sentence."""
    message = [lines[first]]
    for line in lines[first + 1 : first + _MOST_LINES]:
        goes_on = line.startswith(" ") or message[-1].endswith((":", ";", ","))
        if not goes_on or not line or NOISE.match(line) or LOG_PREFIX.match(line):
            break
        message.append(line)
    return message
