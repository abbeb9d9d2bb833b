"""How many ops a process has finished, cheaply enough to be asked many times a second."""

from __future__ import annotations

from pathlib import Path

from triage.agent._triage_agent.oplog.layout import LIVE_STREAMS
from triage.ops.log.files import OPS, read_header, read_marks


def finished_by(folder: Path, name: str, marks_folder: Path | None = None) -> int:
    """An op that is only queued on a CUDA stream does not count."""
    header = read_header(folder / (name + OPS))
    marks = read_marks(folder, marks_folder, name, 4 * LIVE_STREAMS)
    return (header.finished if header else 0) + sum(memoryview(marks).cast("I"))
