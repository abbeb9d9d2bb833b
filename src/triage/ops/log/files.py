"""Finds op logs, and how far each has come. It needs no numpy, so that the watchdog stays small."""

from dataclasses import dataclass
from pathlib import Path

from triage.agent._triage_agent.oplog.layout import HEADER, LIVE_STREAMS, MAGIC, MARKS, OPS, TEXT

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


def finished_by(folder: Path, name: str, marks_folder: Path | None = None) -> int:
    """An op that is only queued on a CUDA stream does not count."""
    header = read_header(folder / (name + OPS))
    marks = read_marks(folder, marks_folder, name, 4 * LIVE_STREAMS)
    return (header.finished if header else 0) + sum(memoryview(marks).cast("I"))
