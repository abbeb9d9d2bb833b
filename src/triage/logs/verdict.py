"""How a bare log's run ended. No exit status is known, so only what the text shows is claimed."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from triage.analysis.error_line import exception_in
from triage.analysis.verdicts import Ending, Judgement, judge
from triage.devices.messages import MessageKind
from triage.model.heartbeats import Heartbeats
from triage.model.stacks import Stack
from triage.text.humanize import plural
from triage.text.sanitize import one_line, printable, without_margin

_INTERRUPT = "KeyboardInterrupt"
_DUMP_START = re.compile(r"\(most recent call first\):")
_EXCEPTION_START = re.compile(r"Traceback \(most recent call last\):$|^\s*what\(\):")
# What a dying process, its shell or its CI job still prints: none of it shows that the run went on.
_EXIT_NOISE = re.compile(
    r"\s|$|\.\.\.$|\^C|Timeout \(|Traceback \(|KeyboardInterrupt|backtrace:|nanobind: |See https://nanobind"
    r"|\[[\w.-]+:\d+\] |CUDA kernel errors|For debugging consider|Compile with `TORCH|Search for `cuda"
    r"|make(?:\[\d+\])?: \*\*\*|##\[error\]|.*\b(?:Killed|Terminated|Aborted|core dumped)\b"
    r"|.*\bexit(?:ed with)? (?:code|status):? [1-9]"
)
_SIGNALS = {
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Illegal instruction": "SIGILL",
    "Floating point exception": "SIGFPE",
}
_DEATHS = "|".join(_SIGNALS)
# In the words of Open MPI's handler, of a shell script, and of a shell at its prompt.
_DEATH = re.compile(rf"(?:\] Signal: |: line \d+: +\d+ |^(?=.* \(core dumped\)$))({_DEATHS})\b")
# tt-metal logs the closing of its devices after the exception that ended the script.
_CLOSING_LOG = re.compile(r".*\| (?:info|warning) +\|")


def has_finished(heartbeats: Heartbeats) -> bool:
    """Whether every rank reached `done`, and closed what it had opened."""
    ranks = {series.rank for series in heartbeats.series} or {None}
    return all(heartbeats.phase(rank) == "teardown" for rank in ranks) and not _is_left_open(heartbeats)


def has_closed(heartbeats: Heartbeats) -> bool:
    """Unlike `has_finished`, this is also true after an error."""
    return heartbeats.has_closed and not _is_left_open(heartbeats)


def judge_log(
    heartbeats: Heartbeats, text: str, messages: Mapping[MessageKind, str], dump: Stack | None
) -> Judgement:
    """`text` is what follows the run's last progress, and `dump` the last dump in that."""
    lines = [without_margin(line[:2000]).rstrip() for line in printable(text).split("\n")]
    # A script that said `open` would have said more had it got any further, whatever else it prints.
    is_cut_short = any(event.kind == "open" for event in heartbeats.events) and not has_finished(heartbeats)
    after_dump = lines[_last(_DUMP_START, lines) + 1 :]
    raised = exception_in("\n".join(lines))
    after_exception = _after_exception(lines) if raised else lines
    is_fatal_exception = raised not in (None, _INTERRUPT) and (
        is_cut_short or _is_exit_noise([line for line in after_exception if not _CLOSING_LOG.match(line)])
    )
    is_timeout = dump is not None and (dump.header or "").startswith("Timeout")
    is_stuck = (
        is_timeout
        and exception_in("\n".join(after_dump)) in (None, _INTERRUPT)
        and (is_cut_short or _is_exit_noise(after_dump))
    )
    said = "\n".join(lines if is_fatal_exception or (dump and dump.fatal) else after_exception)
    ending = Ending(heartbeats, signal=_fatal_signal(lines), stdout=said, stderr=said, messages=messages)
    judged = judge(replace(ending, own_timeout=dump) if is_stuck else ending)
    if judged.verdict not in (None, "pass"):
        return judged
    if judged.verdict == "pass" and not has_finished(heartbeats):
        judged = replace(judged, verdict=None, reason=_unfinished(heartbeats))
    remarks = [
        *([f"other output follows faulthandler's {dump.header}"] if dump and is_timeout else []),
        *([f"it was interrupted ({raised})"] if raised == _INTERRUPT else []),
        *([f"other output follows an exception: {raised}"] if raised not in (None, _INTERRUPT) else []),
    ]
    reason = one_line("; ".join([judged.reason, *remarks]), 700)
    return replace(judged, verdict=None if remarks else judged.verdict, reason=reason)


def _fatal_signal(lines: list[str]) -> str | None:
    return next((_SIGNALS[found[1]] for line in reversed(lines) if (found := _DEATH.search(line))), None)


def _is_left_open(heartbeats: Heartbeats) -> bool:
    counts = Counter(event.kind for event in heartbeats.events)
    return counts["closed"] < counts["open"]


def _unfinished(heartbeats: Heartbeats) -> str:
    reached = f"the log reaches done after {plural(heartbeats.iterations, 'iteration')}"
    ranks = dict.fromkeys(series.rank for series in heartbeats.series)
    behind = [rank for rank in ranks if rank is not None and heartbeats.phase(rank) != "teardown"]
    missing = f"not on rank {', '.join(behind)}" if behind else "not closed"
    return f"{reached}, but {missing}, and does not show how the run ended"


def _after_exception(lines: list[str]) -> list[str]:
    start = _last(_EXCEPTION_START, lines)
    if "what():" not in lines[start]:
        start = next((at for at in range(start + 1, len(lines)) if lines[at][:1].strip()), len(lines))
    # tt-metal's message takes two more lines.
    return lines[start + (3 if lines[start + 1 : start + 2] == ["info:"] else 1) :]


def _is_exit_noise(lines: list[str]) -> bool:
    return all(_EXIT_NOISE.match(line) for line in lines)


def _last(pattern: re.Pattern[str], lines: list[str]) -> int:
    return next((at for at in reversed(range(len(lines))) if pattern.search(lines[at])), -1)
