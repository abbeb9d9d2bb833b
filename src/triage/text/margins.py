"""What a launcher or a CI job puts before every line, and the lines of each rank without it."""

import re
from collections import defaultdict
from typing import NamedTuple

from triage.text.sanitize import ESCAPE_SEQUENCE

_MARGIN = re.compile(
    r"(?:\d{4}-\d\d-\d\dT[\d:.]+Z(?: |$))?"  # a CI job's or a container's timestamp
    # docker compose, and the system's journal
    r"(?:[a-z]\w*(?:[-_]\w+)+ +\| |[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d \S+ \S+\[\d+\]: )?"
    # torchrun, Open MPI, srun and MPICH
    r"(?:\[default(\d+)\]:|\[\d+,(\d+)\]<std(?:out|err)>:| {0,5}(\d{1,5}):(?: |$)|\[(\d{1,5})\](?: |$))?"
    r"(?:\[rank(\d+)\]:(?: (?=\S|  ))?)?"  # torch.distributed adds a space to its tag, and torchrun does not
)
_OPEN_MPI = re.compile(r"(?<=.)(?=\[\d+,\d+\]<std(?:out|err)>:)")
_LINE_END = re.compile(r"\r{0,2}\n|\r")
_LONGEST_LINE = 4000


class Line(NamedTuple):
    number: int
    text: str


def without_margin(line: str) -> str:
    return _split(line)[1]


def lines_by_rank(text: str) -> dict[str | None, list[Line]]:
    """Ranks write at the same time, so their tracebacks are whole only apart. None has the untagged."""
    ranks: dict[str | None, list[Line]] = defaultdict(list)
    unfinished: dict[str | None, str] = {}
    for number, line in enumerate(_LINE_END.split(text)):
        # Open MPI tags each write, also one that starts in mid-line.
        *broken, last = _OPEN_MPI.split(ESCAPE_SEQUENCE.sub("", line[:_LONGEST_LINE]))
        for rank, piece in map(_split, broken):
            unfinished[rank] = unfinished.get(rank, "") + piece
        rank, piece = _split(last)
        ranks[rank].append(Line(number, (unfinished.pop(rank, "") + piece).rstrip()))
    return ranks


def _split(line: str) -> tuple[str | None, str]:
    margin = _MARGIN.match(line)
    assert margin is not None
    return next(filter(None, reversed(margin.groups())), None), line[margin.end() :]
