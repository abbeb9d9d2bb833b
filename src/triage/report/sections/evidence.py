"""Where the hangs are stuck, and what each kind of failure left behind."""

from collections import Counter
from collections.abc import Iterator

from triage.analysis.failures.causes import FailureGroup, frame_place
from triage.analysis.failures.hang_sites import HangSite, stall_evidence
from triage.analysis.stacks.device import device_wait_text
from triage.analysis.stacks.sentence import who_is_where
from triage.model.blocks import Block, Bullets, Code, Folded, Paragraph, Subheading
from triage.model.evidence import Evidence
from triage.report.report_data import TRACEBACK, ReportData
from triage.report.sections.process import process_tree, readings
from triage.report.stack_text import short_stack_text, stacks_text
from triage.report.wording import kernel_line, verdict_word
from triage.session.layout import STDERR
from triage.session.model import Session, Trial
from triage.text.humanize import as_sentence, listed, plural

_MOST_PLACES = 5
_MOST_PROCESSES = 4
_MOST_KERNELS = 3
_MOST_FAILURES = 4
_TRACEBACK_LINES = 10


def stuck(report: ReportData) -> Iterator[Block]:
    """The most common place in short, and folded all that was captured at each."""
    session, places = report.session, report.summary.places
    hangs = sum(len(place.trials) for place in places)
    stalled = [
        trial for trial in session.trials if trial.open_stall and trial.verdict in (None, "interrupted")
    ]
    cases = [(_place_text(place, hangs, session), place.trials[0]) for place in places[:_MOST_PLACES]]
    cases += [
        (f"Trial {trial.number} ({trial.arm}) was in a stall when last seen.", trial)
        for trial in stalled[:_MOST_PLACES]
    ]
    for text, trial in cases[:1]:
        yield from _in_short(trial, text)
    more = [f"The other hangs are in {plural(len(places) - _MOST_PLACES, 'more place')}."]
    yield Bullets([text for text, _ in cases[1:]] + (more if len(places) > _MOST_PLACES else []))
    for _, trial in cases:
        yield Folded(f"All stacks and processes of trial {trial.number}", _captured(trial))


def failed(report: ReportData) -> Iterator[Block]:
    """Each way of failing but hangs, unless the first line has told it in full."""
    groups = [group for group in report.summary.failures if group.verdict != "hang"]
    conclusion = report.summary.conclusion.text
    is_told = len(report.summary.failures) == 1 and all(_is_in(conclusion, group) for group in groups)
    yield Bullets([] if is_told else [_failure_text(group) for group in groups[:_MOST_FAILURES]])
    if len(groups) > _MOST_FAILURES:
        yield Paragraph(
            f"The list of trials has {plural(len(groups) - _MOST_FAILURES, 'more way')} of failing."
        )
    for group in groups[:1]:
        yield from _in_short(group.example, "")
        if group.verdict == "error" and not any(each.stacks for each in _taken(group.example)):
            yield Code(_traceback(report.tails.get(group.example.number, {}).get(STDERR, "")))


def _traceback(stderr: str) -> str:
    """Its end, if there is only one. Of several ranks', the last is seldom the cause."""
    _, *tracebacks = stderr.split(TRACEBACK)
    lines = tracebacks[0].strip("\n").split("\n") if len(tracebacks) == 1 else []
    return "\n".join(lines[-_TRACEBACK_LINES:])


def _is_in(text: str, group: FailureGroup) -> bool:
    return group.cause in text and "…" not in group.cause


def _failure_text(group: FailureGroup) -> str:
    trial = group.example
    count, which = plural(len(group.trials), group.verdict), "such as" if len(group.trials) > 1 else "in"
    return f"{count}, {which} trial {trial.number}: {trial.end.reason if trial.end else ''}"


def _in_short(trial: Trial, text: str) -> Iterator[Block]:
    taken = _taken(trial)
    evidence = next((each for each in taken if each.stacks), None)
    who = who_is_where(evidence) if evidence else None
    if who and not text.startswith("Trial "):
        who = f"in trial {trial.number}, {who}"
    yield Paragraph(f"{text} {as_sentence(who)}".strip())
    kernels = [kernel for each in taken for kernel in each.kernels]
    yield Bullets([f"The card was running {kernel_line(each)}." for each in kernels[:_MOST_KERNELS]])
    if evidence:
        yield Code(short_stack_text(evidence))
        yield Paragraph(as_sentence(device_wait_text(evidence)) if trial.open_stall else "")


def _taken(trial: Trial) -> list[Evidence]:
    stall = trial.open_stall
    return [*([stall_evidence(stall)] if stall and stall.evidence else []), *trial.dumps]


def _place_text(place: HangSite, hangs: int, session: Session) -> str:
    arms = Counter(session.plan.label(trial.arm) for trial in place.trials)
    numbers = listed((str(trial.number) for trial in place.trials), 10)
    noun = "trials" if len(place.trials) > 1 else "trial"
    which = f"{len(place.trials)} of {plural(hangs, 'hang')} ({noun} {numbers}"
    which += f"; {listed(arms)})" if len(session.plan.arms) > 1 else ")"
    if hangs == 1:
        which = f"Trial {numbers}" + (f" ({listed(arms)})" if len(session.plan.arms) > 1 else "")
    if place.frame is None:
        return f"{which} gave no stack."
    return f"{which} stopped {frame_place(place.frame)}."


def _captured(trial: Trial) -> Iterator[Block]:
    taken = _taken(trial)
    if evidence := next((each for each in taken if each.stacks), None):
        yield Paragraph(as_sentence(who_is_where(evidence)))
        yield Code(stacks_text(evidence))
    kernels = [f"The card was running {kernel_line(kernel)}." for each in taken for kernel in each.kernels]
    yield Bullets(kernels)
    for first in taken[:1]:
        yield process_tree(first.processes[:_MOST_PROCESSES])
        # A suite's output has every failed test's error, which the table of tests puts with its own test.
        is_told = any(test.has_failed and test.message for test in trial.tests)
        warnings = [f"The runtime warned: {warning}" for warning in first.warnings if not is_told]
        yield Bullets([*warnings, *(f"Not captured: {gap}" for gap in first.gaps)])
    yield from readings(trial)


def diagnostics(report: ReportData) -> Iterator[Block]:
    for number, tails in report.tails.items():
        if trial := report.session.trial(number):
            yield Subheading(f"Trial {number}, {trial.arm}: {verdict_word(trial)}")
            yield Paragraph(trial.end.reason if trial.end else "")
            if trial.dumps and trial.verdict != "hang":
                yield from _captured(trial)
            # A bare log is one stream under every name.
            for tail, name in {tail: name for name, tail in tails.items() if tail}.items():
                yield Paragraph(f"The end of its {'output' if report.session.kind == 'file' else name}:")
                yield Code(tail)
            if output := report.hook_outputs.get(number):
                yield Paragraph("The end of its on-stall hook's output:")
                yield Code(output)
