"""How a bare log's run ended. No exit status is known, so only what the text shows is claimed."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace

from triage.analysis.output import tests
from triage.analysis.output.exceptions import Raised, cause_in
from triage.analysis.output.launchers import death_in, job_failure_in
from triage.analysis.output.scanner import OutputScanner
from triage.analysis.verdicts.ending import Ending
from triage.analysis.verdicts.judge import Judgement, judge
from triage.model.heartbeats import Heartbeats
from triage.model.stacks import Stack
from triage.text.humanize import plural
from triage.text.margins import without_margin
from triage.text.sanitize import one_line, printable

_INTERRUPT = "KeyboardInterrupt"
_DUMP_START = re.compile(r"\(most recent call first\):")
# What a dying process, its shell or its CI job still prints: none of it shows that the run went on.
_EXIT_NOISE = re.compile(
    r"\s|$|\.\.\.$|\^C|Timeout \(|Traceback \(|KeyboardInterrupt|backtrace:|nanobind: |See https://nanobind"
    r"|\[[\w.-]+:\d+\] |CUDA kernel errors|For debugging consider|Compile with `TORCH|Search for `cuda"
    r"|make(?:\[\d+\])?: \*\*\*|##\[error\]|.*\b(?:Killed|Terminated|Aborted|core dumped)\b"
    r"|.*\bexit(?:ed with)? (?:code|status):? [1-9]"
    r"|\[?[WEI]\d{0,4} |wandb: |srun: |slurmstepd|Exception (?:ignored|raised from)"
    r"|frame #|Last error|nccl|-{5}"
    r"|.*(?:\d%\||resource_tracker|destroy_process_group)"
)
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
    heartbeats: Heartbeats, tail: str, text: str, scanner: OutputScanner, dump: Stack | None
) -> Judgement:
    """`text` is the part of `tail` that follows the run's last progress, and `dump` the last dump in that."""
    lines = [without_margin(line[:2000]).rstrip() for line in printable(text).split("\n")]
    # A script that said `open` would have said more had it got any further, whatever else it prints.
    is_cut_short = any(event.kind == "open" for event in heartbeats.events) and not has_finished(heartbeats)
    is_timeout = dump is not None and (dump.header or "").startswith("Timeout")
    after_dump = lines[_last(_DUMP_START, lines) + 1 :]
    is_stuck = (
        is_timeout
        and _exception(after_dump) in (None, _INTERRUPT)
        and (is_cut_short or _is_exit_noise(after_dump))
    )
    # A job's other ranks may get a step further after one has failed.
    whole = Ending(
        heartbeats, stdout=tail, stderr=tail, messages=scanner.messages, tests=scanner.tests, is_log=True
    )
    has_failed_job = job_failure_in(text) is not None or death_in(text) is not None
    cause = cause_in("\n".join(lines))
    raised, rest = cause and cause.message, _after(cause, lines) if cause else lines
    has_ended = raised not in (None, _INTERRUPT) and (
        is_cut_short or _is_exit_noise([line for line in rest if not _CLOSING_LOG.match(line)])
    )
    said = (
        tail
        if has_failed_job
        else text
        if has_ended or not raised or (dump and dump.fatal)
        else "\n".join(rest)
    )
    # A test runner's summary tells of tests that failed earlier.
    is_test_run = tests.pytest_summary(text) or scanner.tests.starts or "test-timeout" in scanner.messages
    stdout = tail if is_test_run else said
    judged = judge(replace(whole, stdout=stdout, stderr=said, dump=dump, is_stuck=is_stuck))
    if judged.verdict not in (None, "pass"):
        return judged
    if judged.verdict is None and (success := tests.closing_success(text)):
        return replace(judged, verdict="pass", reason=f"the log ends in: {success}", test=None)
    if judged.verdict == "pass" and not has_finished(heartbeats):
        judged = replace(judged, verdict=None, reason=_unfinished(heartbeats))
    remarks = [
        *([f"other output follows faulthandler's {dump.header}"] if dump and is_timeout else []),
        *([f"it was interrupted ({raised})"] if raised == _INTERRUPT else []),
        *([f"other output follows an exception: {raised}"] if raised not in (None, _INTERRUPT) else []),
    ]
    reason = one_line("; ".join([judged.reason, *remarks]), 700)
    return replace(judged, verdict=None if remarks else judged.verdict, reason=reason)


def _exception(lines: list[str]) -> str | None:
    raised = cause_in("\n".join(lines))
    return raised.message if raised else None


def _is_left_open(heartbeats: Heartbeats) -> bool:
    counts = Counter(event.kind for event in heartbeats.events)
    return counts["closed"] < counts["open"]


def _unfinished(heartbeats: Heartbeats) -> str:
    reached = f"the log reaches done after {plural(heartbeats.iterations, 'iteration')}"
    ranks = dict.fromkeys(series.rank for series in heartbeats.series)
    behind = [rank for rank in ranks if rank is not None and heartbeats.phase(rank) != "teardown"]
    missing = f"not on rank {', '.join(behind)}" if behind else "not closed"
    return f"{reached}, but {missing}, and does not show how the run ended"


def _after(exception: Raised, lines: list[str]) -> list[str]:
    # tt-metal's message takes two more lines.
    return lines[exception.end + (3 if lines[exception.end + 1 : exception.end + 2] == ["info:"] else 1) :]


def _is_exit_noise(lines: list[str]) -> bool:
    return all(_EXIT_NOISE.match(line) for line in lines)


def _last(pattern: re.Pattern[str], lines: list[str]) -> int:
    return next((at for at in reversed(range(len(lines))) if pattern.search(lines[at])), -1)
