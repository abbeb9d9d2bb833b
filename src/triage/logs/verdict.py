"""How a bare log's run ended. No exit status is known, so only what the text shows is claimed."""

import re
from collections import Counter
from dataclasses import replace

from triage.analysis.output import tests
from triage.analysis.output.exceptions import Raised, cause_in
from triage.analysis.output.launchers import death_in, job_failure_in
from triage.analysis.output.scanner import OutputScanner
from triage.analysis.output.trouble import NOISE, most_telling
from triage.analysis.trial.stats import measure
from triage.analysis.verdicts.ending import Ending
from triage.analysis.verdicts.judge import Judgement, judge
from triage.model.heartbeats import Heartbeats
from triage.model.stacks import Stack
from triage.text.humanize import duration, milliseconds, plural
from triage.text.margins import without_margin
from triage.text.sanitize import one_line, printable

_INTERRUPT = "KeyboardInterrupt"
_DUMP_START = re.compile(r"\(most recent call first\):")
# What a process that is being ended, its shell or its CI job still prints, beside `NOISE`.
_EXIT_NOISE = re.compile(
    r"\s|$|\^C|\[[\w.-]+:\d+\] |##\[error\]|.*\b(?:Killed|Terminated|Aborted|core dumped)\b|\[?[WEI]\d{0,4} "
)
# After an exception, these show that it was handled. Other lines are as likely clean-up.
_GOES_ON = re.compile(
    r"(?i)\b(?:retry|trying again|fall(?:ing|s)? ?back|continu(?:e|ing)|skipp|resum|recover|succe|carry"
    r"|going on"
    r"|instead|listening|ready\b|using\b|loading\b)"
)
_MOST_LINES_OF_CLEAN_UP = 40
_BAR = re.compile(r"(.{0,60}?):? *\d+%\|.*?\| *(\d+/\d+) \[")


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
    raised_after_dump = cause_in("\n".join(after_dump))
    is_stuck = (
        is_timeout
        and (raised_after_dump is None or raised_after_dump.message == _INTERRUPT)
        and (is_cut_short or not _without_noise(after_dump))
    )
    cause, success = cause_in("\n".join(lines)), tests.closing_success(text)
    raised, rest = cause and cause.message, lines[cause.end + 1 :] if cause else lines
    has_ended = (
        cause and raised != _INTERRUPT and (is_cut_short or not (success or _was_handled(cause, rest)))
    )
    if job_failure_in(text) or death_in(text):
        # A job's other ranks may get a step further after one has failed.
        said = tail
    else:
        said = text if has_ended or not raised or (dump and dump.fatal) else "\n".join(rest)
    # A test runner's summary tells of tests that failed earlier.
    is_test_run = tests.pytest_summary(text) or scanner.tests.starts or "test-timeout" in scanner.messages
    ending = Ending(
        heartbeats,
        stdout=tail if is_test_run else said,
        stderr=said,
        before_silence=tail.removesuffix(text),
        after_progress=min(text, said, key=len),
        messages=scanner.messages,
        tests=scanner.tests,
        dump=dump,
        is_stuck=is_stuck,
        is_log=True,
    )
    judged = judge(ending)
    if judged.verdict not in (None, "pass"):
        return judged
    if judged.verdict is None and success:
        return replace(judged, verdict="pass", reason=f"the log ends in: {success}", test=None)
    remarks = [
        *([f"other output follows faulthandler's {dump.header}"] if dump and is_timeout else []),
        *([_interruption(cause)] if cause and raised == _INTERRUPT else []),
        *([f"other output follows an exception: {raised}"] if raised not in (None, _INTERRUPT) else []),
    ]
    if judged.verdict is None:
        judged = replace(judged, reason=_summed_up(ending, judged.test, lines, " ".join(remarks)))
    elif not has_finished(heartbeats):
        judged = replace(judged, verdict=None, reason=_unfinished(heartbeats))
    reason = one_line("; ".join([judged.reason, *remarks]), 700)
    return replace(judged, verdict=None if remarks else judged.verdict, reason=reason)


def _summed_up(ending: Ending, test: str | None, lines: list[str], known: str) -> str:
    """Says how far a log that just stops has got, how fast, what was open, and its last odd line."""
    stats = measure(ending.heartbeats)
    text = "the log stops before any iteration"
    if stats.iterations:
        text = f"the log stops after iteration {stats.last_iteration}"
        if stats.latency and (ms := stats.latency.steady):
            text += f", at {duration(ms / 1000) if ms >= 1000 else f'{milliseconds(ms)} ms'} each"
    bar = next(filter(None, map(_BAR.match, reversed(lines))), None)
    if test:
        text = f"{text if stats.iterations else 'the log stops'} in {test}"
    elif bar and len(set(bar[2].split("/"))) > 1:
        text += f", with the bar {f'`{bar[1].strip()}` ' if bar[1].strip() else ''}at {bar[2]}"
    text += ", and does not show how the run ended"
    quote = most_telling(ending.after_progress, ending.before_silence, known)
    if (nan := stats.suspect_lines.get("nan")) and not (quote and quote.weight):
        return f"{text}; on the way it printed: {nan}"
    return f"{text}; its last {'odd ' if quote.weight else ''}line: {quote.text}" if quote else text


def _interruption(raised: Raised) -> str:
    """People press Ctrl-C on a run that is stuck, so its place is worth saying."""
    frame = raised.place or next(iter(raised.frames), None)
    return f"it was interrupted ({_INTERRUPT})" + (
        f" at {frame.location} in `{frame.function}`" if frame else ""
    )


def _was_handled(raised: Raised, rest: list[str]) -> bool:
    later = _without_noise(rest)
    return raised.is_warning or len(later) > _MOST_LINES_OF_CLEAN_UP or any(map(_GOES_ON.search, later))


def _without_noise(lines: list[str]) -> list[str]:
    return [line for line in lines if not (_EXIT_NOISE.match(line) or NOISE.match(line))]


def _is_left_open(heartbeats: Heartbeats) -> bool:
    counts = Counter(event.kind for event in heartbeats.events)
    return counts["closed"] < counts["open"]


def _unfinished(heartbeats: Heartbeats) -> str:
    reached = f"the log reaches done after {plural(heartbeats.iterations, 'iteration')}"
    ranks = dict.fromkeys(series.rank for series in heartbeats.series)
    behind = [rank for rank in ranks if rank is not None and heartbeats.phase(rank) != "teardown"]
    missing = f"not on rank {', '.join(behind)}" if behind else "not closed"
    return f"{reached}, but {missing}, and does not show how the run ended"


def _last(pattern: re.Pattern[str], lines: list[str]) -> int:
    return next((at for at in reversed(range(len(lines))) if pattern.search(lines[at])), -1)
