"""The Process tab: the trial's process tree, its device's readings and its hooks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from triage.console.styled_text import Line, Span, labelled, paragraph, section, stacked, table, wrap
from triage.console.view_state import ViewState
from triage.console.views.marks import time_of_day
from triage.model.evidence import ProcessState, Telemetry
from triage.model.journal import HookRan
from triage.report.wording import hook_ending
from triage.session.model import Trial
from triage.text.humanize import duration, plural, size

ABOUT = (
    "Process: the trial's processes when evidence was last taken, the device's readings, and the hooks that "
    "ran. A process that waits for a device often spins, so CPU use is no sign of progress."
)
_COLUMNS = ("pid", "state", "CPU", "memory", "threads", "waits in", "command")


def process(state: ViewState, width: int) -> list[Line]:
    trial = state.trial
    if trial is None or state.session.kind == "file":
        return paragraph(
            "A recorded trial's processes, device readings and hooks are shown here.", width, "dim"
        )
    devices = dict.fromkeys(poll.device for poll in trial.telemetry)
    return stacked(
        _tree(trial, width),
        *(_readings([poll for poll in trial.telemetry if poll.device == each], width) for each in devices),
        section("Hooks", [line for hook in trial.hooks for line in _hook(hook, width)]),
        section("Trial", labelled(list(_facts(trial)), width)),
    )


def _tree(trial: Trial, width: int) -> list[Line]:
    evidence = next((each for each in reversed(trial.evidence) if each.processes), None)
    if evidence is None:
        return paragraph("The process tree is taken at a stall, or when you press d.", width, "dim")
    rows = [[Span(name, "dim") for name in _COLUMNS]]
    for depth, each in _in_tree_order(evidence.processes):
        branch = "  " * (depth - 1) + "└ " if depth else ""
        command = f"{branch}rank {each.rank}: {each.command}" if each.rank else branch + each.command
        usage = (f"{each.cpu_percent:.0f}%", size(each.memory_bytes), str(each.threads))
        cells = map(Span, (*usage, each.waits_in or "", command))
        rows.append([Span(str(each.pid), "bold"), Span(each.activity, "warn"), *cells])
    return section(f"Processes at {time_of_day(evidence.t)}", table(rows, right=(0, 2, 3, 4)))


def _in_tree_order(processes: Sequence[ProcessState]) -> Iterator[tuple[int, ProcessState]]:
    pids = {each.pid for each in processes}
    left = sorted(processes, key=lambda each: each.parent in pids)
    while left:
        branch = [(0, left.pop(0))]
        while branch:
            depth, parent = branch.pop()
            yield depth, parent
            branch += [(depth + 1, each) for each in reversed(left) if each.parent == parent.pid]
            left = [each for each in left if each.parent != parent.pid]


def _readings(polls: list[Telemetry], width: int) -> list[Line]:
    latest = polls[-1]
    pairs = []
    for name in dict.fromkeys(name for poll in polls for name in poll.readings):
        values = [value for poll in polls if (value := poll.readings.get(name)) is not None]
        span = f"  ({min(values):g} to {max(values):g})" if len(set(values)) > 1 else ""
        pairs.append((name, Span(latest.shown(name) + span)))
    if latest.problem:
        pairs.append(("problem", Span(latest.problem, "warn")))
    heading = f"Device {latest.device} at {time_of_day(latest.t)}, {plural(len(polls), 'poll')}"
    return section(heading, labelled(pairs, width))


def _hook(hook: HookRan, width: int) -> list[Line]:
    text = f" {hook_ending(hook)} after {duration(hook.seconds)}: "
    outcome = Span(text, "good" if hook.exit_code == 0 else "bad")
    output = f"  {hook.last_line}  ({hook.log})" if hook.last_line else "  no output"
    return [
        *wrap([Span(hook.hook, "bold"), outcome, Span(hook.command)], width, 2),
        *wrap([Span(output, "dim")], width, 2),
    ]


def _facts(trial: Trial) -> Iterator[tuple[str, Span]]:
    yield "started", Span(time_of_day(trial.start.t) + (f" as pid {trial.child.pid}" if trial.child else ""))
    if end := trial.end:
        code = "" if end.exit_code is None else f", exit {end.exit_code}"
        how = (f", by {end.signal}" if end.signal else code) + (", a dirty ending" if end.dirty else "")
        yield "ended", Span(f"after {duration(end.t - trial.start.t)}{how}")
        if end.peak_memory_bytes:
            yield "peak memory", Span(size(end.peak_memory_bytes))
