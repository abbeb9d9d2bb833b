"""The hardware, the software and the inputs that a session ran with."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping

from triage.analysis.results import cell_text
from triage.analysis.trial_stats import stats_of
from triage.report.document import Block, Bullets, Code, Paragraph, Table, table
from triage.report.report_data import ReportData
from triage.report.wording import UNKNOWN
from triage.session.model import Session
from triage.text.humanize import size


def hardware(session: Session) -> Iterator[Block]:
    sections = session.environment.sections()
    yield _facts({name: facts for name, facts in sections.items() if name.startswith(("host", "device"))})
    if session.kind != "file" and not session.environment.devices:
        yield Paragraph("No card was locked or watched.")
    yield _as_opened(session)


def _as_opened(session: Session) -> Table:
    """Each arm's first `open` record, which tells how the repro found its device."""
    by_arm: dict[str, Mapping[str, object]] = {}
    for trial in session.trials:
        if opened := stats_of(trial).opened:
            by_arm.setdefault(trial.arm, opened)
    keys = dict.fromkeys(
        key for fields in by_arm.values() for key in fields if key not in ("ev", "t", "note")
    )
    rows = [[key, *(cell_text(fields.get(key)) for fields in by_arm.values())] for key in keys]
    return table(("As the repro opened", *by_arm), (row for row in rows if any(row[1:])))


def software(session: Session) -> Iterator[Block]:
    facts = session.environment
    yield _facts({"interpreter": facts.interpreter, "git": facts.git})
    packages = " ".join(f"{name}=={version}" for name, version in facts.packages.items())
    yield Code(textwrap.fill(packages, 110, break_long_words=False, break_on_hyphens=False))
    yield Bullets([f"Could not be read: {gap}" for gap in facts.gaps])


def variables(session: Session) -> Iterator[Block]:
    if session.environment.variables:
        yield Paragraph("Inherited variables that are known to matter:")
        yield Code("\n".join(f"{name}={value}" for name, value in session.environment.variables.items()))
    elif session.environment.host:
        yield Paragraph("No variable that is known to matter was inherited.")


def _facts(sections: Mapping[str, Mapping[str, str | None]]) -> Table:
    rows = [
        (f"{section} {key}", UNKNOWN if value is None else value)
        for section, facts in sections.items()
        for key, value in facts.items()
    ]
    return table(("Fact", "Value"), rows)


def inputs(session: Session) -> Iterator[Block]:
    rows = [
        (file.path, file.role, size(file.size), file.sha256, file.stored or "only hashed")
        for file in sorted(session.inputs, key=lambda file: file.role == "helper")
    ]
    yield table(("File", "Role", "Size", "SHA-256", "Copy"), rows)


def redaction(report: ReportData) -> Iterator[Block]:
    if not report.redacted:
        yield Paragraph("Nothing was redacted. Read this through before you post it.", strong=True)
        return
    found = dict.fromkeys(f"{each.what} by {each.stand_in}" for each in report.replaced)
    yield Paragraph("Redaction replaced:" if found else "Redaction found nothing to replace.")
    yield Bullets(list(found))
    if report.unchecked:
        yield Paragraph("These files are binary, so redaction could not check them in full:")
        yield Bullets(report.unchecked)
