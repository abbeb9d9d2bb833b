"""The table of checks, and findings of a kind that this release does not know."""

import zipfile
from pathlib import Path

from triage.logs.open_any import read_summary
from triage.ops import checks
from triage.report.summary_json import summary_json

EXAMPLE = Path(__file__).parents[2] / "sessions/example-h200-ops.zip"


def test_every_check_has_a_row_and_every_row_a_check():
    on_disk = [path for path in Path(checks.__file__).parent.iterdir() if not path.name.startswith("_")]
    assert sum(len(checks.checks_at(moment)) for moment in ("stop", "end", "pair")) == len(on_disk)


def test_a_difference_of_an_unknown_kind_is_stated_and_fails(tmp_path):
    with zipfile.ZipFile(EXAMPLE) as archive:
        archive.extractall(tmp_path)
    (journal,) = tmp_path.glob("*/journal.jsonl")
    assert '"equal-inputs"' in journal.read_text()
    journal.write_text(journal.read_text().replace('"equal-inputs"', '"from-a-later-release"'))
    summary, usual = read_summary(journal.parent), read_summary(EXAMPLE)
    assert (summary.exit_status, summary.findings[0].kind) == (1, "from-a-later-release")
    assert summary.conclusion.text == usual.conclusion.text
    assert summary.conclusion.text.startswith("The bits first differ in")
    assert summary_json(summary)["first_difference"] == summary_json(usual)["first_difference"]
