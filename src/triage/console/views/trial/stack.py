"""The Stack tab: where the selected trial is stuck, the user's own frame first."""

from triage.analysis.failures.hang_sites import same_place_text, stall_evidence
from triage.analysis.stacks.device import device_wait_text
from triage.analysis.stacks.folding import StackGroup, folded, idle_threads_text, stack_groups, thread_groups
from triage.analysis.stacks.sentence import who_is_where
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
from triage.model.stacks import Frame, NativeFrame, Stack, ThreadStack
from triage.report.wording import (
    activity_text,
    bystander_text,
    group_name,
    kernel_line,
    thread_group_name,
    thread_lines,
    thread_name,
    variables_text,
)
from triage.session.model import Trial
from triage.text.humanize import as_sentence, capitalised, listed, plural

ABOUT = (
    "Stack: where each process of the selected trial was at a stall, at a crash, or when you pressed d. "
    "▶ is the innermost frame of your own code; the frames under it go from the innermost outward. "
    "↳ is a C or C++ frame. Equal stacks are shown once, and y copies every frame."
)
_CAUSES = {
    "stall": "at the stall",
    "silence": "when it fell silent",
    "request": "on request",
    "exit": "as it ended",
}
_TWO_COLUMNS_FROM = 130
_MOST_CAPTURES = 5
_MOST_THREADS = 40


def stack(state: ViewState, width: int) -> list[Line]:
    trial = state.trial
    if trial is None or not trial.evidence:
        return stacked(paragraph(_why_empty(state), width, "dim"), _places(state, width))
    captures = _captures(trial)[:_MOST_CAPTURES]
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
    native = [line for thread in dump.threads for line in _native_text(thread)]
    whose = f"pid {dump.pid}" + (f", rank {dump.rank}" if dump.rank else "")
    return "\n".join([*([] if dump.pid is None else [whose]), text, *native])


def _native_text(thread: ThreadStack) -> list[str]:
    frames = [f"  {frame.function or '?'} ({frame.location})" for frame in thread.native_frames]
    return [f"Native frames of {thread_name(thread)}:", *frames] if frames else []


def _why_empty(state: ViewState) -> str:
    trial = state.trial
    if state.session.kind == "file":
        return "A faulthandler dump in the log would be shown here."
    if trial and trial.open_stall and not trial.end:
        return "Capturing the stacks…" if state.live else "The stacks had not been captured yet."
    if trial and trial.end:
        return f"No stack was taken in trial {trial.number}: it had no stall and no dump."
    if state.is_attached:
        return "The stacks appear here if the job makes no progress."
    return "The stack appears here at a stall. Press d to dump it now."


def _captures(trial: Trial) -> list[Evidence]:
    """The newest first. A stall's evidence is recorded again as it grows, and shown once."""
    asked = [each for stall in trial.stalls for each in stall.evidence if each.cause != "stall"]
    examined = (stall for stall in trial.stalls if any(look.cause == "stall" for look in stall.evidence))
    taken = sorted([*map(stall_evidence, examined), *asked, *trial.dumps], key=lambda evidence: evidence.t)
    captures = [each for each in reversed(taken) if each.stacks or each.kernels]
    at_stalls = [_lines_of(each) for each in captures if each.cause == "stall"]
    # The look at the first silence adds nothing if no process has moved since.
    return [each for each in captures if each.cause != "silence" or _lines_of(each) not in at_stalls]


def _lines_of(evidence: Evidence) -> dict[int | None, Frame | None]:
    return {dump.pid: dump.place for dump in evidence.stacks}


def _capture(state: ViewState, trial: Trial, evidence: Evidence, width: int) -> list[Line]:
    stall = trial.open_stall
    is_of_hang = bool(stall and stall_evidence(stall).stacks is evidence.stacks) or evidence.cause == "exit"
    same_place = same_place_text(trial, state.session.trials) if is_of_hang else None
    when = "" if state.session.kind == "file" else f", {time_of_day(evidence.t)}"
    taken = [Span(f"  Taken {_CAUSES[evidence.cause]}{when}", "dim")]
    groups = stack_groups(evidence)
    advice = device_wait_text(evidence) if evidence.cause == "stall" else None
    if advice and not state.session.plan.device_dump:
        advice += "; a run with --device-dump names the kernel"
    first = [
        line for group in groups[:1] for line in _group(state, group, evidence, width, same_place, advice)
    ]
    rest = [_group(state, group, evidence, width) for group in groups[1:] if not group.is_bystander]
    bystanders = [[Span(bystander_text(group), "dim")] for group in groups if group.is_bystander]
    return stacked([*_findings(evidence, width), *first, taken], *rest, bystanders)


def _findings(evidence: Evidence, width: int) -> list[Line]:
    texts = [
        as_sentence(who_is_where(evidence)) if evidence.cause == "stall" else "",
        *(f"The card was running {kernel_line(kernel)}." for kernel in evidence.kernels),
    ]
    return [line for text in texts if text for line in paragraph(text, width, "bold warn")]


def _group(
    state: ViewState,
    group: StackGroup,
    evidence: Evidence,
    width: int,
    remark: str | None = None,
    advice: str | None = None,
) -> list[Line]:
    """Advice comes at the top, with the line that it is about, since a small screen shows few lines."""
    dump = group.stack
    process = next((each for each in evidence.processes if each.pid == dump.pid), None)
    names = [group_name(group, evidence), *map(thread_name, dump.threads[:1])]
    doing = f"{activity_text(process)}." if process else dump.header
    heading = [
        Span(", ".join(names), "bold"),
        Span(f": {doing}" if doing and not state.is_told(doing) else "."),
        Span(f" {remark}" if remark else "", "warn"),
    ]
    place = _place(dump.place, width) if dump.place else []
    if evidence.variables and dump.pid == evidence.stacks[0].pid:
        place += wrap([Span(f"  with {variables_text(evidence)}", "dim")], width, 4)
    if advice:
        start = [*place, *bullets([capitalised(advice)], width, "warn", "!"), *wrap(heading, width)]
    else:
        start = [*wrap(heading, width), *place]
    return [*start, *_threads(dump, width)]


def _place(frame: Frame, width: int) -> list[Line]:
    where = [Span("▶ ", "bold warn"), Span(frame.location, "bold accent")]
    code = [Span(f"  {frame.function}", "bold"), Span(f"  {frame.source or ''}", "bold warn")]
    return wrap([*where, *code], width, 4)


def _threads(dump: Stack, width: int) -> list[Line]:
    lines: list[Line] = []
    groups = thread_groups(dump)
    for position, group in enumerate(groups[:_MOST_THREADS]):
        lines += [[Span(thread_group_name(group), "bold")]] if position else []
        lines += _frames(group.thread, skipped=dump.place if position == 0 else None)
    if rest := sum(group.count for group in groups[_MOST_THREADS:]):
        lines.append([Span(f"{rest} more threads; y copies them all", "dim")])
    if idle := idle_threads_text(dump):
        lines += paragraph(idle, width, "dim")
    return lines


def _frames(thread: ThreadStack, skipped: Frame | None) -> list[Line]:
    """The innermost frame is not repeated straight under itself."""
    python = [_row(frame, "  ") for frame in folded(thread.live_frames)]
    native = [_row(frame, "  ↳ " if python else "  ") for frame in folded(thread.native_frames)]
    caller = [] if thread.frames and thread.frames[0] is skipped else python[:1]
    tabled = table([*caller, *python[1:]], widest=40)
    lines = [*tabled[: len(caller)], *table(native, widest=60), *tabled[len(caller) :]]
    return [*lines, [Span("  … deeper frames were not dumped", "dim")]] if thread.truncated else lines


def _row(frame: Frame | NativeFrame | str, margin: str) -> list[Span]:
    if isinstance(frame, str):
        return [Span(f"{margin}… {frame}", "dim")]
    return [
        Span(f"{margin}{frame.location}", "accent" if frame.own else "dim"),
        Span(frame.function or "?"),
        Span((frame.source or "") if isinstance(frame, Frame) else "", "dim"),
    ]


def _context(trial: Trial, width: int) -> list[Line]:
    every = trial.evidence
    warnings = list(dict.fromkeys(line for each in every for line in each.warnings))
    said = trial.end.failure.message if trial.end and trial.end.failure else None
    warnings = [line for line in warnings if not (said and said[:60] in line)]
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
        is_shown = state.trial in place.trials
        if is_shown and len(place.trials) == len(state.summary.places) == 1:
            break
        frame, numbers = place.frame, listed(f"#{trial.number}" for trial in place.trials)
        where = f"at {frame.location} {frame.function}" if frame else "with no stack"
        line = [
            Span(f"{plural(len(place.trials), 'hang')} ", "bad"),
            Span(where),
            Span(f" ({numbers})", "dim"),
        ]
        lines += wrap(styled(line, action=select(place.trials[-1])), width, 2)
        lines += [[Span(f"  {frame.source}", "dim")]] if frame and frame.source and not is_shown else []
    return section("Where this session hangs", lines)
