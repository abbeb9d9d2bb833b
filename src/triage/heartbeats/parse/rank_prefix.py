"""The rank tag that a launcher puts before a line."""

import re

TextRange = tuple[int, int]

_LONGEST_PREFIX = 2000
_RANK_TAG = re.compile(
    r"\[(?:rank|default)[ :=_]?(\d{1,6})(?:/\d+)?\]"  # torchrun
    r"|\[\d+,(\d{1,6})\]<std(?:out|err)>"  # mpirun --tag-output
    r"|^ {0,5}(\d{1,5}): ",  # srun --label
    re.IGNORECASE | re.ASCII,
)


def has_launcher_tag(line: str) -> bool:
    """srun's label does not count, since a script may number its lines in the same way."""
    match = _RANK_TAG.search(line, 0, _LONGEST_PREFIX)
    return match is not None and match[3] is None


def rank_span(line: str, end: int) -> TextRange | None:
    """Where a launcher's tag, before `end`, has the rank's number."""
    match = _RANK_TAG.search(line, 0, min(end, _LONGEST_PREFIX)) if end else None
    return match.span(match.lastindex or 0) if match else None


def tagged_rank(line: str, end: int) -> str | None:
    span = rank_span(line, end)
    return line[span[0] : span[1]] if span else None
