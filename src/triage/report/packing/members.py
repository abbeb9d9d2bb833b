"""The raw files of a session, and what each is worth to a bundle."""

import json
import os
import stat
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from triage.analysis.trial.results import is_failure
from triage.report.redaction.source_code import Syntax, syntax_of
from triage.session import layout
from triage.session.model import Session, Trial
from triage.text.source import FileSource

# "failure" is any trial that neither passed nor was stopped while healthy. The last three are op logs.
MemberRole = Literal["script", "attachment", "failure", "pass", "failed-ops", "compared-ops", "other-ops"]

_BLOCK = 1 << 20
_SAMPLE = 32 << 10
_MOST_SAMPLES = 16
# However well logs pack, a bundle must not unpack to more than its reader accepts.
_LEAST_RATIO = 1 / 20
_MOST_OFFSETS = 16
# A program is redacted in one piece, in memory.
_LARGEST_PROGRAM = 8 << 20
_TEXT_BYTES = bytes([7, 8, 9, 10, 12, 13, 27, *range(32, 256)])


@dataclass(frozen=True, eq=False)
class BundleMember:
    # Relative to the session folder.
    name: str
    source: FileSource
    # When it was listed. A live trial's file may have grown since.
    size: int
    role: MemberRole
    # Offsets of the evidence within it.
    evidence: tuple[int, ...] = ()
    # The files that it makes in the zip, and the fewest of its bytes that are worth keeping.
    entries, least = 1, 4096

    @property
    def _is_stream(self) -> bool:
        return self.role in ("failure", "pass") and self.name.split("/", 2)[-1] in layout.STREAMS

    @cached_property
    def is_text(self) -> bool:
        head = self.source.read(0, _SAMPLE)
        if self._is_stream:
            # A log that was truncated under its writer starts with a run of NULs.
            return json.detect_encoding(head.lstrip(b"\0")).startswith("utf-8")
        return b"\0" not in head and len(head.translate(None, _TEXT_BYTES)) * 50 <= len(head)

    @property
    def syntax(self) -> Syntax:
        syntax = "text" if self._is_stream else syntax_of(self.name, self.source.read(0, 256))
        return syntax if syntax == "json" or self.size <= _LARGEST_PROGRAM else "text"

    @property
    def executable(self) -> bool:
        return self.role in ("script", "attachment") and is_program(self.source)

    @property
    def can_be_cut(self) -> bool:
        """Half an input, half a binary file or half a JSON document is of no use."""
        return self.role in ("failure", "pass") and self.is_text and not self.name.endswith(".json")

    @cached_property
    def ratio(self) -> float:
        """Packed bytes per byte, estimated from samples."""
        count = min(1 + self.size // _BLOCK, _MOST_SAMPLES)
        sample = b"".join(self.source.read(self.size * at // count, _SAMPLE) for at in range(count))
        return max(len(zlib.compress(sample)) / len(sample), _LEAST_RATIO) if sample else 1.0

    def blocks(self, start: int, end: int) -> Iterator[bytes]:
        for offset in range(start, end, _BLOCK):
            yield self.source.read(offset, min(_BLOCK, end - offset))


def is_program(source: FileSource) -> bool:
    """A session's copy of an input does not keep its mode."""
    return source.read(0, 4).startswith((b"#!", b"\x7fELF"))


def list_members(folder: Path, session: Session, with_data: bool) -> tuple[list[BundleMember], list[str]]:
    """The members, and the names of what is no plain, readable file. A link could lead anywhere."""
    members, skipped = [], []
    trials = {layout.trial_member(trial.number): trial for trial in session.trials}
    tops = {layout.INPUTS: None, layout.REPRO: None, **trials}
    tops |= {f"{layout.EXPERIMENTS}/{path.name}": None for path in folder.glob(f"{layout.EXPERIMENTS}/*.md")}
    for top, trial in tops.items():
        for path, status in _walk(folder / top) if (folder / top).exists() else ():
            name = path.relative_to(folder).as_posix()
            if _is_saved_data(name) and not with_data:
                continue
            if status is None:
                skipped.append(name)
                continue
            offsets = tuple(sorted(set(_evidence_offsets(trial, path.name)))[:_MOST_OFFSETS]) if trial else ()
            members.append(BundleMember(name, FileSource(path), status.st_size, _role(name, trial), offsets))
    return members, skipped


def _walk(top: Path) -> Iterator[tuple[Path, os.stat_result | None]]:
    waiting = [top]
    while waiting:
        path = waiting.pop()
        try:
            status = path.lstat()
            if stat.S_ISDIR(status.st_mode):
                waiting += sorted(path.iterdir(), reverse=True)
            else:
                yield path, status if stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK) else None
        except OSError:
            yield path, None


def _is_saved_data(name: str) -> bool:
    return name.startswith(f"{layout.REPRO}/") and not name.endswith(".py")


def _role(name: str, trial: Trial | None) -> MemberRole:
    if trial is None:
        is_attached = name.startswith(f"{layout.INPUTS}/attached/") or _is_saved_data(name)
        return "attachment" if is_attached else "script"
    return "pass" if trial.verdict in ("pass", "stopped") else "failure"


def _evidence_offsets(trial: Trial, stream: str) -> Iterator[int]:
    """Changed digests, stalls and failed results. A hang or a crash is at the end, which is always kept."""
    for series in trial.heartbeats.series:
        if (series.stream or trial.heartbeats.stream) == stream:
            iterations = [group.first for group in series.digests[1:4]]
            iterations += [series.mismatch.iteration] if series.mismatch else []
            iterations += [stall.flagged.last_iteration or 0 for stall in trial.stalls[:4]]
            for iteration in iterations:
                yield from series.columns.offset[np.flatnonzero(series.columns.i == iteration)[:1]].tolist()
    for event in trial.heartbeats.events:
        if event.stream == stream and event.kind == "result" and is_failure(event.fields):
            yield event.offset
