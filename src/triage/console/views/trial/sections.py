"""The tabs that show sections of the report, for the selected trial."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from triage.analysis.answer.notes import trial_notes
from triage.console.view_state import ViewState
from triage.console.views.charts.chart import why_empty
from triage.console.views.marks import time_of_day
from triage.model.blocks import Block, Bullets, Code, Folded, Paragraph, facts
from triage.report.sections import findings, machine, measures, process, reproduction
from triage.text.humanize import duration, size

Parts = Iterator[tuple[str, Iterable[Block]]]


def _results(state: ViewState) -> Parts:
    trials = [state.trial] if state.trial else []
    example = '{"ev": "result", "table": "sizes", "ok": true, "size": 64}'
    blocks = [*measures.pictures(state.summary, trials), *measures.results(trials)]
    yield "", blocks or [Paragraph(f"Tables appear here when the repro prints rows such as {example}.")]


def _process(state: ViewState) -> Parts:
    trial = state.trial
    if trial is None or state.session.kind == "file":
        yield "", [Paragraph("A recorded trial's processes, device readings and hooks are shown here.")]
        return
    if evidence := next((taken for taken in reversed(trial.evidence) if taken.processes), None):
        tree = replace(process.process_tree(evidence.processes), optional=("Memory", "Waits in"))
        yield f"Processes at {time_of_day(evidence.t)}", [tree]
    else:
        yield "", [Paragraph("The process tree is taken at a stall, or when you press d.")]
    yield "Devices", process.readings(trial)
    yield "Hooks", process.hook_runs([trial])
    known = {"started": time_of_day(trial.start.t) + (f" as pid {trial.child.pid}" if trial.child else "")}
    if end := trial.end:
        how = (
            f", by {end.signal}" if end.signal else "" if end.exit_code is None else f", exit {end.exit_code}"
        )
        known["ended"] = f"after {duration(end.t - trial.start.t)}{how}{', a dirty ending' * end.dirty}"
        known |= {"peak memory": size(end.peak_memory_bytes)} if end.peak_memory_bytes else {}
    yield "Trial", [facts(known)]


def _environment(state: ViewState) -> Parts:
    session, trials = state.session, [state.trial] if state.trial else []
    if state.trial and state.trial.start.command:
        yield "Command", [reproduction.commands(session, trials)]
    yield "Heartbeats", measures.mapping(trials)
    yield "Plan", [Paragraph(f"Read from {session.path}"), *machine.limits(session)]
    yield "Hardware", machine.hardware(session, trials)
    yield "Software", machine.software(session)
    yield "Variables", machine.variables(session, trials)
    yield "Files", machine.inputs(session)


def _notes(state: ViewState) -> Parts:
    summary, trial = state.summary, state.trial
    if trial:
        own = [note for note in trial_notes(trial, state.session) if note not in summary.notes]
        yield f"Trial {trial.number}", [Paragraph(trial.end.reason if trial.end else ""), Bullets(own)]
    yield "Session", findings.notes(summary)
    yield "Conclusion", [Paragraph(summary.conclusion.text)]
    for step in state.next_commands:
        yield "Next steps", [Paragraph(f"{step.purpose}:"), Code(step.line)]
    yield "Arms", [*findings.rates(summary, strips=False), findings.iterations_before_hangs(summary)]
    is_untimed = state.selected_stats and not state.selected_stats.latency
    yield "Latency", [*measures.latency(summary), Paragraph(why_empty(state) if is_untimed else "")]
    yield "Digests", [Folded("Every digest", measures.digests(summary))]


PARTS: dict[str, Callable[[ViewState], Parts]] = {
    "Results": _results,
    "Process": _process,
    "Environment": _environment,
    "Notes": _notes,
}
