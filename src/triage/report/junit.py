"""The trials as JUnit XML: a suite for each arm, and a case for each trial."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from triage.analysis.answer.summary import Summary
from triage.analysis.failures.hang_sites import stall_evidence
from triage.report.report_data import ReportData
from triage.report.stack_text import stacks_text
from triage.report.wording import plan_title
from triage.session import layout
from triage.session.model import Trial
from triage.text.errors import UserError
from triage.text.sanitize import printable

_COUNTED_AS = {"failure": "failures", "error": "errors", "skipped": "skipped"}
_STREAM_TAGS = {layout.STDOUT: "system-out", layout.STDERR: "system-err"}
# Printable, but no XML.
_NONCHARACTERS = re.compile("[\ufffe\uffff]")


def write_junit(report: ReportData, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(junit_xml(report))
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror}. `triage report SESSION --junit FILE` tries again."
        ) from None


def junit_xml(report: ReportData) -> bytes:
    summary, name = report.summary, plan_title(report.session.plan)
    root = Element("testsuites", name=name)
    _add_conclusion(SubElement(root, "testsuite", name=name), summary)
    for arm in summary.arms:
        if arm.tally.trials:
            suite = SubElement(root, "testsuite", name=f"{name}: {arm.name}")
            for trial in arm.tally.trials:
                _add_trial(suite, trial, report)
    for suite in root:
        _count_cases(suite)
    _count_cases(root)
    for element in root.iter():
        element.attrib = {key: _text(value) for key, value in element.attrib.items()}
        element.text = element.text and _text(element.text)
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _add_conclusion(suite: Element, summary: Summary) -> None:
    """It follows the exit status, since trials that all pass can still differ from each other."""
    case = SubElement(suite, "testcase", name="conclusion", classname=suite.attrib["name"], time="0")
    conclusion = summary.conclusion
    if summary.exit_status:
        tag = "failure" if summary.exit_status == 1 else "error"
        SubElement(case, tag, message=conclusion.text, type=conclusion.kind).text = conclusion.text
    SubElement(case, "system-out").text = "\n".join([conclusion.text, *summary.notes])


def _add_trial(suite: Element, trial: Trial, report: ReportData) -> None:
    seconds = max(trial.end.t - trial.start.t, 0) if trial.end else 0
    case = SubElement(
        suite, "testcase", name=f"trial {trial.number}", classname=suite.attrib["name"], time=f"{seconds:.3f}"
    )
    reason = trial.end.reason if trial.end else "still running"
    if trial.failed or trial.verdict == "setup":
        outcome = SubElement(
            case, "failure" if trial.failed else "error", message=reason, type=str(trial.verdict)
        )
        stacks = stacks_text(stall_evidence(trial.open_stall)) if trial.open_stall else ""
        outcome.text = f"{reason}\n\n{stacks}".strip()
    elif trial.verdict != "pass":
        SubElement(case, "skipped", message=reason)
    for stream, tag in _STREAM_TAGS.items():
        if tail := report.tails.get(trial.number, {}).get(stream):
            SubElement(case, tag).text = tail


def _count_cases(parent: Element) -> None:
    cases = list(parent.iter("testcase"))
    parent.set("tests", str(len(cases)))
    for tag, attribute in _COUNTED_AS.items():
        parent.set(attribute, str(sum(case.find(tag) is not None for case in cases)))
    parent.set("time", f"{sum(float(case.attrib['time']) for case in cases):.3f}")


def _text(text: str) -> str:
    return _NONCHARACTERS.sub("\ufffd", printable(text))
