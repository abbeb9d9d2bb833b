"""The Stack tab: where the selected trial is stuck, the user's own frame first."""

from __future__ import annotations

from triage.analysis.hang_sites import same_place_text
from triage.console.styled_text import (
    Line,
    Span,
    beside,
    bullets,
    paragraph,
    section,
    stacked,
    styled,
    table,
    wrap,
)
from triage.console.view_state import ViewState
from triage.console.views.marks import select, time_of_day
from triage.model.evidence import Evidence
from triage.model.stacks import Frame, Stack, ThreadStack
from triage.report.wording import activity_text, thread_lines, thread_name
from triage.session.model import Trial
from triage.text.humanize import listed, plural

ABOUT = (
    "Stack: where each process of the selected trial was at a stall, at a crash, or when you pressed d. "
    "▶ is the innermost frame of your own code; the frames under it go from the innermost outward."
)
_CAUSES = {"stall": "at the stall", "request": "on request", "exit": "as it ended"}
_TWO_COLUMNS_FROM = 130
_MOST_CAPTURES = 5
_MOST_THREADS = 40


def stack(state: ViewState, width: int) -> list[Line]:
    trial = state.trial
    if trial is None or not trial.evidence:
        return stacked(paragraph(_why_empty(state), width, "dim"), _places(state, width))
    captures = [each for each in reversed(trial.evidence) if each.stacks][:_MOST_CAPTURES]
    is_split = width >= _TWO_COLUMNS_FROM
    left = width * 3 // 5 if is_split else width
    right = width - left - 3 if is_split else width
    stacks = stacked(*(_capture(state, trial, each, left) for each in captures))
    was_tried = any(each.cause != "exit" for each in trial.evidence)
    why_none = "No stack could be captured." if was_tried else "It ended by itself, and printed no stack."
    first = stacks or paragraph(why_none, left, "warn" if was_tried else "dim")
    context = stacked(_context(trial, right), _places(state, right))
    return beside(first, context, left) if is_split else stacked(first, context)


def stack_text(trial: Trial) -> str:
    """The latest dump as it was written, for the clipboard."""
    stacks = next((each.stacks for each in reversed(trial.evidence) if each.stacks), ())
    return "\n\n".join(map(_as_text, stacks))


def _as_text(dump: Stack) -> str:
    text = dump.raw or "\n".join(line for thread in dump.threads for line in thread_lines(thread))
    return text if dump.pid is None else f"pid {dump.pid}\n{text}"


def _why_empty(state: ViewState) -> str:
    trial = state.trial
    if state.session.kind == "file":
        return "A faulthandler dump in the log would be shown here."
    if trial and trial.open_stall and not trial.end:
        return "Capturing the stacks…" if state.live else "The stacks had not been captured yet."
    if trial and trial.end:
        return f"No stack was taken in trial {trial.number}. One is taken at a stall, or when you press d."
    return "The stack appears here at a stall. Press d to dump it now."


def _capture(state: ViewState, trial: Trial, evidence: Evidence, width: int) -> list[Line]:
    stall = trial.open_stall
    is_of_hang = bool(stall and stall.stacks is evidence.stacks) or evidence.cause == "exit"
    same_place = same_place_text(trial, state.session.trials) if is_of_hang else None
    first, *others = evidence.stacks
    headline = [*_heading(evidence, first), Span(f" {same_place}" if same_place else "", "warn")]
    when = "" if state.session.kind == "file" else f", {time_of_day(evidence.t)}"
    taken = [Span(f"  Taken {_CAUSES[evidence.cause]}{when}", "dim")]
    rest = ([*wrap(_heading(evidence, each), width), *_process(each, width)] for each in others)
    return stacked([*wrap(headline, width), *_process(first, width), taken], *rest)


def _heading(evidence: Evidence, dump: Stack) -> Line:
    process = next((each for each in evidence.processes if each.pid == dump.pid), None)
    names = [
        "the repro's own dump" if dump.pid is None else f"pid {dump.pid}",
        f"rank {process.rank}" if process and process.rank else "",
        thread_name(dump.threads[0]) if dump.threads else "",
    ]
    doing = f"{activity_text(process)}." if process else dump.header
    return [Span(", ".join(filter(None, names)), "bold"), Span(f": {doing}" if doing else ".")]


def _process(dump: Stack, width: int) -> list[Line]:
    lines: list[Line] = []
    if place := dump.place:
        where = [Span("▶ ", "bold warn"), Span(place.location, "bold accent")]
        code = [Span(f"  {place.function}", "bold"), Span(f"  {place.source or ''}", "bold warn")]
        lines += wrap([*where, *code], width, 4)
    for position, thread in enumerate(dump.threads[:_MOST_THREADS]):
        lines += [[Span(thread_name(thread), "bold")]] if position else []
        lines += _frames(thread, skipped=place if position == 0 else None)
    if len(dump.threads) > _MOST_THREADS:
        lines.append([Span(f"{len(dump.threads) - _MOST_THREADS} more threads; y copies them all", "dim")])
    return lines


def _frames(thread: ThreadStack, skipped: Frame | None) -> list[Line]:
    """The innermost frame is not repeated straight under itself."""
    frames = thread.frames[1:] if thread.frames and thread.frames[0] is skipped else thread.frames
    rows = [
        [
            Span(f"  {frame.location}", "accent" if frame.own else "dim"),
            Span(frame.function),
            Span(frame.source or "", "dim"),
        ]
        for frame in frames
    ]
    lines = table(rows, widest=40)
    return [*lines, [Span("  … deeper frames were not dumped", "dim")]] if thread.truncated else lines


def _context(trial: Trial, width: int) -> list[Line]:
    every = trial.evidence
    warnings = list(dict.fromkeys(line for each in every for line in each.warnings))
    gaps = list(dict.fromkeys(line for each in every for line in each.gaps))
    last = next((each.last_lines for each in reversed(every) if each.last_lines), ())
    return stacked(
        section("Earlier warnings", bullets(warnings, width, "warn", "!")),
        section("Not captured", bullets(gaps, width)),
        section("Last output", [[Span(line, "dim")] for line in last[-8:]]),
    )


def _places(state: ViewState, width: int) -> list[Line]:
    lines: list[Line] = []
    for place in state.summary.places:
        frame, numbers = place.frame, listed(f"#{trial.number}" for trial in place.trials)
        where = f"at {frame.location} {frame.function}" if frame else "with no stack"
        line = [
            Span(f"{plural(len(place.trials), 'hang')} ", "bad"),
            Span(where),
            Span(f" ({numbers})", "dim"),
        ]
        lines += wrap(styled(line, action=select(place.trials[-1])), width, 2)
        lines += [[Span(f"  {frame.source}", "dim")]] if frame and frame.source else []
    return section("Where this session hangs", lines)
