"""Shares a bundle's room among its members, and cuts the middle out of those that get too little."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from triage.report.packing.members import BundleMember, MemberRole
from triage.report.redaction.redactor import OVERLAP, Redactor

if TYPE_CHECKING:
    from triage.report.packing.op_logs import LogMember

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


def kept_ranges(member: BundleMember, length: int, redactor: Redactor) -> list[Range]:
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


def redacted_ranges(member: BundleMember, ranges: Sequence[Range], redactor: Redactor) -> Iterator[bytes]:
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
