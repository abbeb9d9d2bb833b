"""Reads an extraction's script, and what was tried on the way to it."""

from collections.abc import Iterator

from triage.analysis.answer.search import AnswerReader
from triage.model.blocks import Block, Code, Folded, Paragraph, table
from triage.model.search import SearchState
from triage.session.model import Session
from triage.text.humanize import listed


def _blocks(session: Session, state: SearchState) -> Iterator[Block]:
    """A stranger's bundle may hold anything in the state's data."""
    script, files, tried = (state.data.get(key) for key in ("script", "files", "tried"))
    if isinstance(script, str):
        yield Code(script, "python")
    if files and isinstance(files, list):
        yield Paragraph(
            f"It loads {listed(map(str, files))}, your own data. A bundle has that only with --with-data."
        )
    rows = (
        [row for row in tried if isinstance(row, list) and len(row) == 4] if isinstance(tried, list) else []
    )
    cells = [(name, purpose, f"{failed} of {trials}") for name, purpose, failed, trials in rows]
    yield Folded("Every script that was tried", [table(("Arm", "Script", "Failed in the same way"), cells)])


READER = AnswerReader(found=lambda state: state.data.get("path"), blocks=_blocks)
