"""Packs a session's raw files into the room that there is, and tells what did not go in as it was."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from triage.logs.decompress import HEAD_BYTES, Unpacker, is_gzip
from triage.report.packing.members import BundleMember, MemberRole
from triage.report.packing.writer import ZipWriter
from triage.report.redaction.records import Records
from triage.report.redaction.redactor import OVERLAP, Redactor
from triage.session.unzip import Omission
from triage.text.errors import UserError
from triage.text.humanize import listed, size

if TYPE_CHECKING:
    from triage.report.packing.op_logs import LogMember

_SENTENCES = {
    "cut": "To fit the size limit, the middle was trimmed from {}. Figures are those of the whole session.",
    "too-large": "To fit the size limit, the bundle leaves out {}.",
    "secret": "The bundle leaves out {}: binary, with a secret inside.",
    "not-a-file": "The bundle leaves out {}: a link, a special file or unreadable.",
}
_WHOLE = 1 << 62
# Room is granted in this order, each time up to so many bytes a file. What comes last is trimmed first.
_GRANTS: tuple[tuple[MemberRole, int], ...] = (
    ("script", 1 << 20),
    ("failure", 256 << 10),
    ("failed-ops", 256 << 10),
    ("compared-ops", 256 << 10),
    ("script", _WHOLE),
    ("attachment", _WHOLE),
    ("pass", 16 << 10),
    ("compared-ops", _WHOLE),
    ("failure", _WHOLE),
    ("failed-ops", _WHOLE),
    ("pass", _WHOLE),
    ("other-ops", _WHOLE),
)
# Its two headers in the zip and its line in the manifest.
_MEMBER_BYTES = 400
_LONGEST_LINE_KEPT_WHOLE = 1024

Range = tuple[int, int]


@dataclass
class Packer:
    writer: ZipWriter
    records: Records
    # From `share_room`.
    kept: Mapping[BundleMember | LogMember, int]
    omitted: list[Omission] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)

    def add_file(self, member: BundleMember) -> None:
        name, redactor = self.records.member(member.name), self.records.redactor
        if member not in self.kept:
            self.omitted.append(Omission(name, "too-large", member.size))
        elif member.is_text:
            ranges = _kept_ranges(member, self.kept[member], redactor)
            self.writer.add(name, _redacted_ranges(member, ranges, redactor), member.executable)
            if (length := sum(end - start for start, end in ranges)) < member.size:
                self.omitted.append(Omission(name, "cut", member.size, length))
        elif _holds_secret(member, redactor):
            self.omitted.append(Omission(name, "secret", member.size))
        else:
            self.writer.add(name, member.blocks(0, member.size), member.executable)
            self.unchecked.append(name)

    def add_op_log(self, folder: Path, log: LogMember) -> None:
        if log not in self.kept:
            self.omitted.append(Omission(log.name, "too-large", log.size))
            return
        for name, data in log.contents(folder, self.kept[log], self.records):
            self.writer.add(name, [data])
        if self.kept[log] < log.size:
            self.omitted.append(Omission(log.name, "cut", log.size, self.kept[log]))

    def sentences(self) -> Iterator[str]:
        for why, sentence in _SENTENCES.items():
            found = sorted((each for each in self.omitted if each.why == why), key=lambda each: -each.size)
            if found:
                yield sentence.format(listed(map(_described, found), 4))


def _holds_secret(member: BundleMember, redactor: Redactor) -> bool:
    for blocks, is_text in ((member.blocks(0, member.size), False), (_unpacked_text(member), True)):
        before = b""
        for block in blocks:
            if redactor.holds_secret(before + block, is_text):
                return True
            before = (before + block)[-OVERLAP:]
    return False


def _unpacked_text(member: BundleMember) -> Iterator[bytes]:
    """Of a file that is gzipped or in UTF-16."""
    head = member.source.read(0, HEAD_BYTES)
    if is_gzip(head) or not json.detect_encoding(head).startswith("utf-8"):
        unpacker = Unpacker(member.name)
        # It may turn out to be no text after all.
        with contextlib.suppress(UserError):
            for block in member.blocks(0, member.size):
                yield from unpacker.feed(block)


def _described(omission: Omission) -> str:
    if omission.why == "cut":
        return f"{omission.member} ({size(omission.kept)} of {size(omission.size)} kept)"
    return f"{omission.member} ({size(omission.size)})" if omission.size else omission.member


def share_room(
    members: Sequence[BundleMember | LogMember], room: float
) -> dict[BundleMember | LogMember, int]:
    """How many of its bytes each member may keep. One that is left out is absent."""
    if sum(member.size + member.entries * _MEMBER_BYTES for member in members) <= room:
        return {member: member.size for member in members}
    kept: dict[BundleMember | LogMember, int] = {}
    for role, most in _GRANTS:
        wanting = [
            each for each in members if each.role == role and kept.get(each, -1) < min(each.size, most)
        ]
        # The smallest first, so that what they leave of their share goes to the larger.
        for position, member in enumerate(sorted(wanting, key=lambda each: each.size * each.ratio)):
            had = kept.get(member, 0)
            entry = 0 if member in kept else member.entries * _MEMBER_BYTES
            length = member.size
            if member.can_be_cut:
                share = had + int((room / (len(wanting) - position) - entry) / member.ratio)
                length = min(length, max(min(share, most), had, member.least))
            cost = entry + (length - had) * member.ratio
            if (member.can_be_cut or length <= most) and cost <= room + 1:
                kept[member] = length
                room -= cost
    return kept


def _kept_ranges(member: BundleMember, length: int, redactor: Redactor) -> list[Range]:
    """The start, the end and what surrounds the evidence: about `length` bytes of whole lines."""
    if length >= member.size:
        return [(0, member.size)]
    reach = length // 8 // len(member.evidence) if member.evidence else 0
    tail = length - length // 4 - 2 * reach * len(member.evidence)
    around = [(max(at - reach, 0), at + max(reach, _LONGEST_LINE_KEPT_WHOLE)) for at in member.evidence]
    ranges: list[Range] = []
    for start, end in sorted([(0, length // 4), *around, (member.size - tail, member.size)]):
        start, end = _clean_cut(member, start, redactor)[0], _clean_cut(member, end, redactor)[1]
        if ranges and start <= ranges[-1][1]:
            start, end = ranges[-1][0], max(ranges.pop()[1], end)
        ranges.append((start, end))
    return ranges


def _clean_cut(member: BundleMember, offset: int, redactor: Redactor) -> Range:
    """Where a kept range may start, and where one may end. Half a secret would not be found."""
    if not 0 < offset < member.size:
        return (0, 0) if offset <= 0 else (member.size, member.size)
    base = max(offset - OVERLAP, 0)
    data = member.source.read(base, min(2 * OVERLAP, member.size - base))
    at = offset - base
    at = data.rfind(b"\n", max(at - _LONGEST_LINE_KEPT_WHOLE, 0), at) + 1 or at
    start, end = redactor.private_range(data, at)
    return base + start, base + end


def _redacted_ranges(member: BundleMember, ranges: Sequence[Range], redactor: Redactor) -> Iterator[bytes]:
    """With a line of its own in the place of each gap."""
    done, last = 0, b"\n"
    for start, end in ranges:
        if start > done:
            is_jsonl = member.name.endswith(".jsonl")
            marker = b'{"ev": "trimmed", "bytes": %d}\n' if is_jsonl else b"[triage left out %d bytes here]\n"
            yield (b"" if last.endswith(b"\n") else b"\n") + marker % (start - done)
        for block in redactor.stream(member.blocks(start, end), member.syntax):
            last = block or last
            yield block
        done = end
