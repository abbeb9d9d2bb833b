"""The Stack tab: where the selected trial is stuck, the user's own frame first."""

from __future__ import annotations

from triage.analysis.hang_sites import same_place_text
from triage.console.styled_text import (
    Line,
    Span,
    beside,
    bullets,
    inked,
    paragraph,
    section,
    stacked,
    table,
    wrap,
)
from triage.console.view_state import Look
from triage.console.views.marks import select, time_of_day
from triage.model.evidence import Evidence
from triage.model.stacks import Frame, Stack, ThreadStack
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


def stack(look: Look, width: int) -> list[Line]:
    trial = look.trial
    if trial is None or not trial.evidence:
        return stacked(paragraph(_why_empty(look), width, "dim"), _places(look, width))
    captures = [each for each in reversed(trial.evidence) if each.stacks][:_MOST_CAPTURES]
    is_split = width >= _TWO_COLUMNS_FROM
    left = width * 3 // 5 if is_split else width
    right = width - left - 3 if is_split else width
    stacks = stacked(*(_capture(look, trial, each, left) for each in captures))
    was_tried = any(each.cause != "exit" for each in trial.evidence)
    why_none = "No stack could be captured." if was_tried else "It ended by itself, and printed no stack."
    first = stacks or paragraph(why_none, left, "warn" if was_tried else "dim")
    context = stacked(_context(trial, right), _places(look, right))
    return beside(first, context, left) if is_split else stacked(first, context)


def stack_text(trial: Trial) -> str:
    """The latest dump as it was written, for the clipboard."""
    stacks = next((each.stacks for each in reversed(trial.evidence) if each.stacks), ())
    return "\n\n".join(
        f"pid {each.pid}\n" * (each.pid is not None) + (each.raw or _as_text(each)) for each in stacks
    )


def _as_text(dump: Stack) -> str:
    frames = (frame for thread in dump.threads for frame in thread.frames)
    return "\n".join(f'  File "{frame.file}", line {frame.line} in {frame.function}' for frame in frames)


def _why_empty(look: Look) -> str:
    trial = look.trial
    if look.session.kind == "file":
        return "A faulthandler dump in the log would be shown here."
    if trial and trial.open_stall and not trial.end:
        return "Capturing the stacks…" if look.live else "The stacks had not been captured yet."
    if trial and trial.end:
        return f"No stack was taken in trial {trial.number}. One is taken at a stall, or when you press d."
    return "The stack appears here at a stall. Press d to dump it now."


def _capture(look: Look, trial: Trial, evidence: Evidence, width: int) -> list[Line]:
    stall = trial.open_stall
    is_of_hang = bool(stall and stall.stacks is evidence.stacks) or evidence.cause == "exit"
    company = same_place_text(trial, look.session.trials) if is_of_hang else None
    first, *others = (_process(evidence, each, width) for each in evidence.stacks)
    headline = [*_who(evidence, evidence.stacks[0]), Span(f" {company}" if company else "", "warn")]
    rest = (
        [*wrap(_who(evidence, each), width), *lines]
        for each, lines in zip(evidence.stacks[1:], others, strict=True)
    )
    taken = f"Taken {_CAUSES[evidence.cause]}" + f", {time_of_day(evidence.t)}" * (
        look.session.kind != "file"
    )
    return stacked([*wrap(headline, width), *first, [Span(f"  {taken}", "dim")]], *rest)


def _who(evidence: Evidence, dump: Stack) -> Line:
    process = next((each for each in evidence.processes if each.pid == dump.pid), None)
    names = [
        "the repro's own dump" if dump.pid is None else f"pid {dump.pid}",
        f"rank {process.rank}" if process and process.rank else "",
        _thread_name(dump.threads[0]) if dump.threads else "",
    ]
    doing = dump.header or ""
    if process:
        wait = f" in {process.waits_in}" if process.waits_in else ""
        doing = f"{process.activity}{wait}, {process.cpu_percent:.0f}% CPU."
    return [Span(", ".join(filter(None, names)), "bold"), Span(f": {doing}" if doing else ".")]


def _process(evidence: Evidence, dump: Stack, width: int) -> list[Line]:
    lines: list[Line] = []
    if place := dump.place:
        where = [
            Span("▶ ", "bold warn"),
            Span(place.location, "bold accent"),
            Span(f"  {place.function}", "bold"),
        ]
        lines += wrap([*where, Span(f"  {place.source or ''}", "bold warn")], width, 4)
    for position, thread in enumerate(dump.threads[:_MOST_THREADS]):
        lines += [[Span(_thread_name(thread), "bold")]] if position else []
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
    return [*table(rows, widest=40), *[[Span("  … deeper frames were not dumped", "dim")]] * thread.truncated]


def _thread_name(thread: ThreadStack) -> str:
    return "main thread" if thread.main else f"thread {thread.name or thread.id or ''}".rstrip()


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


def _places(look: Look, width: int) -> list[Line]:
    lines: list[Line] = []
    for place in look.summary.places:
        frame, numbers = place.frame, listed(f"#{trial.number}" for trial in place.trials)
        where = f"at {frame.location} {frame.function}" if frame else "with no stack"
        line = [
            Span(f"{plural(len(place.trials), 'hang')} ", "bad"),
            Span(where),
            Span(f" ({numbers})", "dim"),
        ]
        lines += wrap(inked(line, action=select(place.trials[-1])), width, 2)
        lines += [[Span(f"  {frame.source}", "dim")]] if frame and frame.source else []
    return section("Where this session hangs", lines)
