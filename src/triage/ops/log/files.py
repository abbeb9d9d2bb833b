"""Finds the files of op logs. It needs no numpy, so that the watchdog stays small."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from triage.agent._triage_agent.oplog.layout import HEADER, MAGIC, MARKS, OPS, TENSORS, TEXT

__all__ = ["MARKS", "OPS", "TENSORS", "TEXT", "TableHeader", "log_names", "read_header", "read_marks"]

MOST_RECORDS = 1 << 60


@dataclass(frozen=True)
class TableHeader:
    head: int = 0
    ring: int = 0
    count: int = 0
    finished: int = 0


def log_names(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob(f"*{TEXT}"))


def read_header(path: Path) -> TableHeader | None:
    data = _read(path, HEADER.size)
    if len(data) < HEADER.size:
        return None
    magic, *numbers = HEADER.unpack(data)
    return TableHeader(*numbers) if magic == MAGIC and max(numbers) < MOST_RECORDS else None


def read_marks(folder: Path, marks_folder: Path | None, name: str, size: int) -> bytes:
    """The first `size` bytes of the card's own file or else of its copy. Empty if neither has as many."""
    for each in filter(None, (marks_folder, folder)):
        if len(data := _read(each / (name + MARKS), size)) == size:
            return data
    return b""


def _read(path: Path, size: int) -> bytes:
    try:
        with path.open("rb", buffering=0) as file:
            return file.read(size)
    except OSError:
        return b""
