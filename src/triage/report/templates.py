"""Which parts each kind of report has, and in what order."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from triage.analysis.code_versions import files_of
from triage.analysis.summary import Summary
from triage.report.document import Block, Bullets, Code, Document, Paragraph, document
from triage.report.report_data import ReportData
from triage.report.sections import cards, evidence, findings, machine, measures, reproduction
from triage.text.humanize import listed, plural

RATES, LATENCY, DIGESTS, RESULTS = "Failure rates", "Latency", "Digests", "Results"


def full_report(report: ReportData, text_pictures: bool = True) -> Document:
    summary, session = report.summary, report.session
    pictures = measures.text_pictures(summary) if text_pictures else ()
    return document(
        findings.title(session),
        ("", findings.lead(summary)),
        (RATES, findings.rates(summary, strips=text_pictures)),
        ("Cards", cards.cards(summary)),
        ("Where it is stuck", evidence.stuck(report)),
        ("How to reproduce", reproduction.steps(report)),
        ("Notes", findings.notes(summary)),
        (RESULTS, chain(pictures, measures.results(summary))),
        (DIGESTS, measures.digests(summary)),
        (LATENCY, measures.latency(summary)),
        ("Trials", findings.trials(summary)),
        ("Output of trials that went wrong", evidence.diagnostics(report)),
        ("Hooks", evidence.hook_runs(report)),
        ("Machine", chain(machine.hardware(session), machine.software(session))),
        ("Command and environment", chain(reproduction.as_it_ran(session), machine.variables(session))),
        ("Inputs", machine.inputs(session)),
        ("About this report", _about(report)),
    )


def tt_metal_report(report: ReportData) -> Document:
    """The fields of tt-metal's detailed bug form."""
    summary, session = report.summary, report.session
    observed = chain(findings.lead(summary), evidence.stuck(report), _bits(summary))
    steps = chain(reproduction.steps(report), reproduction.as_it_ran(session), machine.variables(session))
    logs = chain(_attachment(report), findings.notes(summary), evidence.diagnostics(report))
    return document(
        "",
        ("Component / Area", [Paragraph(_component(summary))]),
        ("Issue Type", [Paragraph(_issue_type(summary))]),
        ("Observed", observed),
        ("Expected", [Paragraph(_EXPECTED)]),
        ("Steps (exact commands)", _or(steps, "The log does not show the command.")),
        ("Input data", _or(machine.inputs(session), "No input file was recorded.")),
        ("Frequency", chain(findings.rates(summary), cards.cards(summary), _health(summary))),
        ("Software Versions", _or(machine.software(session), "Not recorded.")),
        ("Hardware Details", _or(machine.hardware(session), "Not recorded.")),
        ("Logs & Diagnostics", chain(logs, evidence.hook_runs(report), _about(report))),
    )


def pytorch_report(report: ReportData) -> Document:
    """The fields of PyTorch's bug form."""
    summary, session = report.summary, report.session
    description = chain(
        findings.lead(summary),
        findings.rates(summary),
        cards.cards(summary),
        evidence.stuck(report),
        [Paragraph(f"Expected: {_EXPECTED}")],
        _example(report),
        reproduction.steps(report),
        findings.notes(summary),
        _bits(summary),
        evidence.diagnostics(report),
        _attachment(report),
    )
    versions = chain(
        machine.software(session), machine.hardware(session), machine.variables(session), _about(report)
    )
    return document("", ("Describe the bug", description), ("Versions", versions))


TEMPLATES: dict[str, Callable[[ReportData], Document]] = {
    "tt-metal": tt_metal_report,
    "pytorch": pytorch_report,
}

_EXPECTED = "Every trial runs to its end and exits with 0, and equal inputs give equal bits."


def _or(blocks: Iterable[Block], otherwise: str) -> Iterable[Block]:
    """A form's field is never left out."""
    filled = document("", ("", blocks)).sections
    return filled[0].blocks if filled else [Paragraph(otherwise)]


def _about(report: ReportData) -> Iterator[Block]:
    yield Paragraph(findings.provenance(report.session))
    yield from measures.mapping(report.summary)
    yield from machine.redaction(report)


def _bits(summary: Summary) -> Iterator[Block]:
    if any(arm.digests.state.startswith("varies") for arm in summary.arms):
        yield from measures.digests(summary)
    yield from measures.text_pictures(summary)
    yield from measures.results(summary)


def _attachment(report: ReportData) -> Iterator[Block]:
    if report.bundle:
        yield Paragraph(f"The bundle {report.bundle} has the script, the raw output and the stacks.")


def _example(report: ReportData) -> Iterator[Block]:
    if report.script:
        helpers = sum(file.role in ("helper", "loaded") for file in files_of(report.session))
        yield Paragraph(
            f"The script (the bundle has its {plural(helpers, 'helper file')}):" if helpers else "The script:"
        )
        yield Code(report.script, "python")


def _component(summary: Summary) -> str:
    frames = [place.frame for place in summary.places if place.frame]
    calls = dict.fromkeys((frame.source or frame.function).strip() for frame in frames)
    return f"{summary.session.plan.name}" + (f"; stuck in {listed(calls, 3)}" if calls else "")


def _issue_type(summary: Summary) -> str:
    trials = summary.session.trials
    verdicts = {trial.verdict for trial in trials}
    if "hang" in verdicts:
        hung = [[trial.verdict for trial in arm.tally.trials if trial.valid] for arm in summary.arms]
        if any(len(each) > 1 and set(each) == {"hang"} for each in hung):
            return "Deterministic Hang"
        if any("hang" in each and len(set(each)) > 1 for each in hung):
            return "Non-Deterministic Hang"
        return "Other: a hang, in too few trials to tell whether it is deterministic"
    if "mismatch" in verdicts or summary.conclusion.kind == "digests-vary":
        return "Bad Outputs"
    reasons = " ".join(trial.end.reason.lower() for trial in trials if trial.end and trial.failed)
    if "out of memory" in reasons or "memoryerror" in reasons:
        return "Out of Memory"
    return "Runtime Crash" if verdicts & {"crash", "error"} else "Other"


def _health(summary: Summary) -> Iterator[Block]:
    """Maintainers ask whether the card was healthy before the failure."""
    trials = summary.session.trials
    first = next((trial for trial in trials if trial.failed), None)
    if first and summary.session.kind != "file":
        passed = sum(trial.verdict == "pass" for trial in trials if trial.number < first.number)
        resets = [run.exit_code for trial in trials for run in trial.hooks if run.hook == "reset"]
        unreset = sum(trial.start.after_dirty for trial in trials)
        yield Bullets(
            [
                f"Trials that passed before the first failure: {passed}.",
                f"Runs of a reset hook: {len(resets)}, of which {resets.count(0)} exited with 0.",
                f"Trials after a dirty ending with no reset: {unreset}.",
            ]
        )
