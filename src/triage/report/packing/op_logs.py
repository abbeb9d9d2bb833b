"""Op logs in a bundle: which are worth their room, and how each is trimmed and redacted."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from triage.agent._triage_agent.oplog.layout import MARKS, OPS, SUMS, TENSORS, TEXT
from triage.ops.comparison import ops_of, references_by_arm
from triage.ops.log.files import TableHeader, read_header
from triage.ops.log.trimming import trimmed
from triage.report.packing.members import BundleMember, MemberRole
from triage.report.redaction.records import Records
from triage.session import layout
from triage.session.model import Session, Trial

_LOG_FILE = re.compile(rf"({layout.TRIALS}/(\d+)/{layout.OPS}/[\d-]+)(\.\w+)")
# What a probe saves may be the user's data.
_PROBE_FILE = re.compile(rf"{layout.TRIALS}/\d+/{layout.OPS}/\w+/")
# Of these, a script has what it needs beside it.
_CAPTURED_FILE = re.compile(rf"{layout.TRIALS}/\d+/{layout.OPS}/capture/")
_MOST_FAILURES, _MOST_DIFFERENCES = 8, 2
_LEAST_TABLE_BYTES = 32 << 10
# These tell what a line of the log's text is.
_FIXED_KEYS = ("record", "framework")


@dataclass(frozen=True, eq=False)
class LogMember:
    """The files of one process's log, which are of use only together."""

    # Relative to the session folder, and without a suffix.
    name: str
    files: Mapping[str, BundleMember]
    role: MemberRole
    has_failed: bool
    can_be_cut = True

    @property
    def entries(self) -> int:
        return len(self.files)

    @cached_property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())

    @property
    def least(self) -> int:
        return self._uncut_bytes + _LEAST_TABLE_BYTES

    @cached_property
    def ratio(self) -> float:
        return sum(file.size * file.ratio for file in self.files.values()) / max(self.size, 1) or 1.0

    def contents(self, folder: Path, length: int, records: Records) -> Iterator[tuple[str, bytes]]:
        """About `length` bytes. The text is read last, so that it has all that the tables refer to."""
        stem = folder / self.name
        header = read_header(stem.with_suffix(OPS)) or TableHeader()
        for name, table in trimmed(stem.parent, stem.name, *self._ops_kept(header, length)).items():
            yield self.name + Path(name).suffix, table
        for file in filter(None, map(self.files.get, (MARKS, SUMS))):
            yield file.name, file.source.read(0, file.size)
        text = self.files[TEXT].source
        yield self.name + TEXT, b"".join(_redacted_lines(text.read(0, text.size()), records))

    @property
    def _uncut_bytes(self) -> int:
        return self.size - self.files[OPS].size - self.files[TENSORS].size

    def _ops_kept(self, header: TableHeader, length: int) -> tuple[int, int]:
        """How many from its start, where a difference is sought, and from its end, where a hang is."""
        held = min(header.count, header.head + header.ring)
        tables = max(self.size - self._uncut_bytes, 1)
        count = held if length >= self.size else held * (length - self._uncut_bytes) // tables
        last = count * 3 // 4 if self.role == "failed-ops" else count // 16 if self.has_failed else 0
        first = min(count - last, header.head)
        return first, count - first


def group_logs(
    members: Sequence[BundleMember], session: Session, with_data: bool
) -> tuple[list[BundleMember], list[LogMember]]:
    """The other members, and the logs. One that only repeats that of an earlier trial is in neither."""
    by_log: dict[tuple[str, int], dict[str, BundleMember]] = defaultdict(dict)
    for member in members:
        if (found := _LOG_FILE.fullmatch(member.name)) and found[3] in (TEXT, OPS, TENSORS, MARKS, SUMS):
            by_log[found[1], int(found[2])][found[3]] = member
    whole = {key: files for key, files in by_log.items() if files.keys() >= {TEXT, OPS, TENSORS}}
    numbers = {number for _, number in whole}
    trials = {trial.number: trial for trial in session.trials if trial.number in numbers}
    roles = _roles(session, trials)
    logs = [
        LogMember(name, files, roles[number], trials[number].failed)
        for (name, number), files in whole.items()
        if number in roles
    ]
    grouped = {file for files in whole.values() for file in files.values()}
    left_out = _CAPTURED_FILE if with_data else _PROBE_FILE
    return [member for member in members if not (member in grouped or left_out.match(member.name))], logs


def _roles(session: Session, with_logs: dict[int, Trial]) -> dict[int, MemberRole]:
    first_with_digest = {ops_of(trial).digest: number for number, trial in reversed(with_logs.items())}

    def holder(trial: Trial) -> int:
        """A reader takes the logs of the first trial with the same digest, if a trial has none."""
        digest = ops_of(trial).digest
        return first_with_digest.get(digest, trial.number) if digest else trial.number

    failed = [number for number, trial in with_logs.items() if trial.failed or trial.end is None]
    roles: dict[int, MemberRole] = dict.fromkeys([*map(holder, with_logs.values()), *failed], "other-ops")
    roles |= dict.fromkeys(failed[:_MOST_FAILURES], "failed-ops")
    roles |= dict.fromkeys(map(holder, _compared_trials(session)), "compared-ops")
    return roles


def _compared_trials(session: Session) -> Iterator[Trial]:
    """Those that differ, and those by which `triage compare` knows each arm."""
    differing = [found for trial in session.trials for found in trial.findings if found.pair and found.call]
    numbers = (number for found in differing[:_MOST_DIFFERENCES] for number in found.trials)
    yield from filter(None, map(session.trial, numbers))
    yield from references_by_arm(session).values()


def _redacted_lines(text: bytes, records: Records) -> Iterator[bytes]:
    """Value by value, since the tables find a line by its position and its numbers must stay."""
    for line in text.split(b"\n")[:-1]:
        try:
            fields = json.loads(line).items()
            clean = {key: value if key in _FIXED_KEYS else records.clean(value) for key, value in fields}
        except (ValueError, AttributeError, RecursionError):
            yield b"damaged record\n"
            return
        yield json.dumps(clean, separators=(",", ":")).encode() + b"\n"
