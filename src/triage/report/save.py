"""Saves the report as a file, since a terminal may ignore the request to copy it."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from triage.report.markdown import markdown
from triage.report.report_data import Privacy, gather
from triage.report.templates import full_report
from triage.session import layout
from triage.session.reader import Reader
from triage.text.errors import UserError


@dataclass(frozen=True)
class SavedReport:
    path: Path
    text: str


def save_report(reader: Reader) -> SavedReport:
    """Beside what it reports on, or in a temporary folder where that cannot be written."""
    report = gather(reader, Privacy())
    text = markdown(full_report(report))
    source = report.session.path.resolve()
    name = f"{'stdin' if source.name == '-' else source.name.removesuffix('.zip')}.report.md"
    path = source.with_name(name)
    try:
        layout.write_atomically(path, text.encode())
    except OSError:
        try:
            path = Path(tempfile.mkdtemp(prefix="triage-report-")) / name
            layout.write_atomically(path, text.encode())
        except OSError as error:
            raise UserError(f"Cannot save the report: {error.strerror}. `triage report` prints it.") from None
    return SavedReport(path, text)
