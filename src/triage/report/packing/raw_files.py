"""Packs a session's raw files, and tells what did not go in as it was."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from triage.logs.decompress import HEAD_BYTES, Unpacker, is_gzip
from triage.report.packing.members import BundleMember
from triage.report.packing.trimming import kept_ranges, redacted_ranges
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


@dataclass
class Packed:
    omitted: list[Omission] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)

    def sentences(self) -> Iterator[str]:
        for why, sentence in _SENTENCES.items():
            found = sorted((each for each in self.omitted if each.why == why), key=lambda each: -each.size)
            if found:
                yield sentence.format(listed(map(_described, found), 4))


def pack_raw_files(
    writer: ZipWriter,
    members: Sequence[BundleMember],
    kept: Mapping[BundleMember | LogMember, int],
    records: Records,
) -> Packed:
    packed, redactor = Packed(), records.redactor
    for member in members:
        name = records.member(member.name)
        if member not in kept:
            packed.omitted.append(Omission(name, "too-large", member.size))
        elif member.is_text:
            ranges = kept_ranges(member, kept[member], redactor)
            writer.add(name, redacted_ranges(member, ranges, redactor), member.executable)
            if (length := sum(end - start for start, end in ranges)) < member.size:
                packed.omitted.append(Omission(name, "cut", member.size, length))
        elif _holds_secret(member, redactor):
            packed.omitted.append(Omission(name, "secret", member.size))
        else:
            writer.add(name, member.blocks(0, member.size), member.executable)
            packed.unchecked.append(name)
    return packed


def pack_op_logs(
    writer: ZipWriter,
    folder: Path,
    logs: Sequence[LogMember],
    kept: Mapping[BundleMember | LogMember, int],
    records: Records,
) -> list[Omission]:
    omitted = []
    for log in logs:
        if log not in kept:
            omitted.append(Omission(log.name, "too-large", log.size))
            continue
        for name, data in log.contents(folder, kept[log], records):
            writer.add(name, [data])
        if kept[log] < log.size:
            omitted.append(Omission(log.name, "cut", log.size, kept[log]))
    return omitted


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
