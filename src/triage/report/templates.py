"""Which parts each kind of report has, and in what order."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from triage.analysis.answer.summary import Summary
from triage.analysis.trial.code_versions import files_of
from triage.model.blocks import (
    Block,
    Bullets,
    Code,
    Document,
    Folded,
    Paragraph,
    Table,
    document,
    with_content,
    with_folds_in,
)
from triage.model.op_findings import IN_FLIGHT
from triage.report.report_data import ReportData
from triage.report.sections import evidence, findings, machine, measures, process, reproduction
from triage.report.sections.topics import topics
from triage.session.model import Session
from triage.text.humanize import listed, plural
from triage.text.sanitize import one_line

RATES, LATENCY, DIGESTS, RESULTS = "Failure rates", "Latency", "Digests", "Results"
_DETAILS, _REPRODUCE = "Details", "How to reproduce"
_LOGS, _BUG = "Logs & Diagnostics", "Describe the bug"


def full_report(report: ReportData, as_text: bool = True) -> Document:
    """The page draws its own pictures, and has each fold where it belongs."""
    summary, session = report.summary, report.session
    rates, by_card = (RATES, _rates(summary, as_text)), ("Cards", findings.cards(summary))
    # The comparison that the plan asked for is part of the finding. Any other can wait.
    is_about_arms = len(summary.arms) > 1 and not session.plan.search and not summary.cards.worse
    whole = document(
        findings.title(session),
        ("", findings.lead(summary)),
        *topics(summary).items(),
        rates if is_about_arms else by_card,
        ("Where it is stuck", evidence.stuck(report)),
        ("How it fails", evidence.failed(report)),
        (_REPRODUCE, reproduction.steps(report)),
        ("Next step", reproduction.next_steps(report)),
        by_card if is_about_arms else rates,
        (RESULTS, _results(summary)),
        ("Notes", findings.notes(summary)),
        (DIGESTS, [Folded("Every digest", measures.digests(summary))]),
        (LATENCY, [Folded("Latency of each arm", measures.latency(summary))]),
        (
            _DETAILS,
            [
                Paragraph(f"{machine.main_hardware(session)} {machine.main_versions(session)}".strip()),
                Folded("Every trial", findings.trials(summary)),
                *_logs(report),
                Folded("Hardware", machine.hardware(session)),
                Folded("Software and packages", machine.software(session)),
                _environment(session),
                Folded("Input files", machine.inputs(session)),
                *_about(report),
            ],
        ),
    )
    return with_folds_in(_DETAILS, whole, up_to=_REPRODUCE) if as_text else whole


def tt_metal_report(report: ReportData) -> Document:
    """The fields of tt-metal's detailed bug form."""
    summary, session = report.summary, report.session
    steps = chain(reproduction.steps(report), [_environment(session)])
    logs = chain(_attachment(report), findings.notes(summary), _bits(summary), _logs(report), _about(report))
    whole = document(
        "",
        ("Title", [Paragraph(_title(summary))]),
        ("Component / Area", [Paragraph(_component(summary))]),
        ("Issue Type", [Paragraph(_issue_type(summary))]),
        ("Observed", chain(findings.lead(summary), _cause(report))),
        ("Expected", [Paragraph(_EXPECTED)]),
        ("Steps (exact commands)", _or(steps, "The log does not show the command.")),
        ("Input data", _or([Folded("Input files", machine.inputs(session))], "No input file was recorded.")),
        ("Frequency", chain(_rates(summary), findings.cards(summary), _health(summary))),
        ("Software Versions", _or(_software(session), "Not recorded.")),
        ("Hardware Details", _or(_hardware(session), "Not recorded.")),
        (_LOGS, logs),
    )
    return with_folds_in(_LOGS, whole, up_to="Observed")


def pytorch_report(report: ReportData) -> Document:
    """The fields of PyTorch's bug form."""
    summary, session = report.summary, report.session
    description = chain(
        findings.lead(summary),
        _cause(report),
        [Paragraph(f"Expected: {_EXPECTED}")],
        reproduction.steps(report),
        _rates(summary),
        findings.cards(summary),
        _example(report),
        findings.notes(summary),
        _bits(summary),
        _logs(report),
        _attachment(report),
    )
    versions = chain(_software(session), _hardware(session), [_environment(session)], _about(report))
    return with_folds_in(_BUG, document("", (_BUG, description), ("Versions", versions)), up_to=_BUG)


TEMPLATES: dict[str, Callable[[ReportData], Document]] = {
    "tt-metal": tt_metal_report,
    "pytorch": pytorch_report,
}

# In lines. Anything longer is folded.
_LONGEST_OPEN = 20
_LONGEST_TITLE = 160
_WRONG_VALUES = re.compile(r"(?i)pcc|allclose|not (?:close|equal)|mismatch|[ar]tol|\bulp")
_EXPECTED = "Every trial runs to its end and exits with 0, and equal inputs give equal bits."


def _or(blocks: Iterable[Block], otherwise: str) -> Iterable[Block]:
    """Returns the blocks, or a sentence in their place, since a form's field is never left out."""
    return with_content(blocks) or [Paragraph(otherwise)]


def _cause(report: ReportData) -> Iterator[Block]:
    return chain(*topics(report.summary).values(), evidence.stuck(report), evidence.failed(report))


def _rates(summary: Summary, strips: bool = True) -> Iterable[Block]:
    """A search has its own account of the settings that it tried."""
    return () if summary.session.plan.search else findings.rates(summary, strips)


def _results(summary: Summary) -> Iterator[Block]:
    trials = measures.trials_with_results(summary)
    yield from measures.pictures(summary, trials)
    blocks = list(measures.results(trials))
    # A table takes about five lines more than its rows.
    if sum(len(block.rows) + 5 for block in blocks if isinstance(block, Table)) <= _LONGEST_OPEN:
        yield from blocks
    else:
        yield Folded("Every result", blocks)


def _bits(summary: Summary) -> Iterator[Block]:
    yield from _results(summary)
    if any(arm.digests.state.startswith("varies") for arm in summary.arms):
        yield Folded("Every digest", measures.digests(summary))


def _logs(report: ReportData) -> Iterator[Block]:
    yield Folded("Output of trials that went wrong", evidence.diagnostics(report))
    yield Folded("Hooks", process.hook_runs(report.session.trials))


def _software(session: Session) -> Iterator[Block]:
    yield Paragraph(machine.main_versions(session))
    yield Folded("Software and packages", machine.software(session))


def _hardware(session: Session) -> Iterator[Block]:
    yield Paragraph(machine.main_hardware(session))
    yield Folded("Hardware", machine.hardware(session))


def _environment(session: Session) -> Folded:
    limits = machine.limits(session) if session.kind != "file" else ()
    return Folded(
        "Command and variables", chain(reproduction.as_it_ran(session), machine.variables(session), limits)
    )


def _about(report: ReportData) -> Iterator[Block]:
    if not report.redacted:
        yield Paragraph("Nothing was redacted. Read this through before you post it.", strong=True)
    about = [Paragraph(findings.provenance(report.session)), *measures.mapping(report.session.trials)]
    yield Folded("About this report", chain(about, machine.redaction(report)))


def _attachment(report: ReportData) -> Iterator[Block]:
    if report.bundle:
        yield Paragraph(f"The bundle {report.bundle} has the script, the raw output and the stacks.")


def _example(report: ReportData) -> Iterator[Block]:
    if report.script:
        helpers = sum(file.role in ("helper", "loaded") for file in files_of(report.session))
        title = "The script" + (f" (the bundle has its {plural(helpers, 'helper file')})" if helpers else "")
        code = Code(report.script, "python")
        if report.script.count("\n") > _LONGEST_OPEN:
            yield Folded(title, [code])
        else:
            yield from (Paragraph(f"{title}:"), code)


def _title(summary: Summary) -> str:
    if not summary.failures:
        return one_line(summary.conclusion.headline, _LONGEST_TITLE)
    failure = summary.failures[0].failure
    said = failure.message if failure.verdict == "error" else None
    text = f"{failure.test}: {said}" if failure.test and said else summary.failures[0].cause
    prefix = "" if failure.verdict == "error" else f"{failure.verdict.title()}: "
    return one_line(prefix + text, _LONGEST_TITLE)


def _component(summary: Summary) -> str:
    frames = [place.frame for place in summary.places if place.frame]
    calls = dict.fromkeys((frame.source or frame.function).strip() for frame in frames)
    in_flight = (found.op for found in summary.findings if found.is_failure or found.kind == IN_FLIGHT)
    tests = (group.failure.test for group in summary.failures)
    part = listed(dict.fromkeys(filter(None, chain(in_flight, tests))), 3)
    return (part or summary.session.plan.name) + (f"; stuck in {listed(calls, 3)}" if calls else "")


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
    has_other_bits = summary.conclusion.kind == "digests-vary" or any(trial.differs_from for trial in trials)
    first = summary.failures[0].failure if summary.failures else None
    checks = (test for trial in trials for test in trial.tests if first and test.id == first.test)
    is_inaccurate = (
        first
        and first.type == "AssertionError"
        and (_WRONG_VALUES.search(first.message or "") or any(test.pcc is not None for test in checks))
    )
    if "mismatch" in verdicts or has_other_bits or is_inaccurate:
        return "Bad Outputs"
    said = " ".join(f"{group.failure.type} {group.failure.message}".lower() for group in summary.failures)
    if "out of memory" in said or "memoryerror" in said:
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
        lines = [
            f"Trials that passed before the first failure: {passed}.",
            f"Runs of a reset hook: {len(resets)}, of which {resets.count(0)} exited with 0.",
            f"Trials after a dirty ending with no reset: {unreset}.",
        ]
        yield Bullets(lines)
