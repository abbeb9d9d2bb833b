"""A session as one redacted zip."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from triage.analysis.answer.summary import summarise
from triage.analysis.trial.stats import stats_of
from triage.model.command import op_log_mode
from triage.model.journal import NoteAdded
from triage.model.serialization import encode
from triage.report.markdown import markdown
from triage.report.packing.journal import journal_lines
from triage.report.packing.members import list_members
from triage.report.packing.raw_files import Packer, share_room
from triage.report.packing.writer import ZipWriter, remove_abandoned, replacing
from triage.report.page.layout import page
from triage.report.redaction.records import Records
from triage.report.redaction.redactor import Redactor
from triage.report.redaction.sources import known_only_here, remember
from triage.report.report_data import Privacy, ReportData, replacements, report_of
from triage.report.summary_json import summary_json
from triage.report.templates import full_report
from triage.report.wording import patch_lines
from triage.session import layout
from triage.session.model import Session
from triage.session.reader import SessionReader
from triage.session.unzip import MOST_MIB, Manifest, Omission, checked_members
from triage.text.errors import UserError

if TYPE_CHECKING:
    from triage.report.packing.op_logs import LogMember

# What GitHub takes as an attachment.
MOST_BYTES = 25_000_000
MARKDOWN, PAGE = "report.md", "report.html"


@dataclass(frozen=True)
class Bundled:
    path: Path
    size: int
    manifest: Manifest
    warnings: tuple[str, ...] = ()


def write_bundle(
    folder: Path, output: Path | None = None, privacy: Privacy | None = None, most_bytes: int = MOST_BYTES
) -> Bundled:
    """It passes `most_bytes` only if the journal, the figures and the reports alone do."""
    privacy = privacy or Privacy()
    if not folder.is_dir() or os.path.exists(folder / layout.MANIFEST):
        raise UserError(f"{folder} is no session folder. Name one that `triage list` shows.")
    target = _target(folder, output, privacy)
    try:
        with _folder_lock(folder), contextlib.closing(SessionReader(folder)) as reader:
            for place in {target.parent, layout.bundle_path(folder).parent}:
                remove_abandoned(place)
            with replacing(target, 0o666 if privacy.redact else 0o600) as file:
                session = reader.read_all()
                manifest, redactor = _write_to_fit(file, reader, session, privacy, most_bytes)
                _require_readable(file, folder)
                # Before the zip is in place, so that a kill cannot leave it with its patterns forgotten.
                warnings = _remember(folder, session, privacy, redactor)
            return Bundled(target, target.stat().st_size, manifest, (*warnings, *patch_lines(session)))
    except OSError as error:
        raise UserError(
            f"Cannot write {target}: {error.strerror}. Try `triage bundle {folder} -o FILE`."
        ) from None


def _target(folder: Path, output: Path | None, privacy: Privacy) -> Path:
    usual = layout.bundle_path(folder)
    if not privacy.redact:
        # The usual name is the one that people post without a second look.
        usual = usual.with_suffix(".unredacted.zip")
    if output is None:
        return usual
    target = output / usual.name if os.path.isdir(output) else output
    if target.resolve().is_relative_to(folder.resolve()) or (os.path.exists(target) and not target.is_file()):
        raise UserError(f"{target} cannot take the bundle. Name an ordinary file outside the session folder.")
    return target.resolve() if os.path.islink(target) else target


@contextlib.contextmanager
def _folder_lock(folder: Path) -> Iterator[None]:
    """One writer at a time, or a slow snapshot could replace the bundle of the finished session."""
    with layout.opened(folder) as descriptor:
        # Some network file systems cannot lock a folder.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _remember(folder: Path, session: Session, privacy: Privacy, redactor: Redactor) -> tuple[str, ...]:
    """Returns a warning if the session is read-only, which must not keep anyone from bundling it."""
    try:
        if privacy.redact:
            remember(folder, tuple(privacy.patterns), known_only_here(session, folder, redactor))
    except OSError as error:
        return (
            f"Cannot keep what was redacted with the session: {error.strerror}. Give --redact each time.",
        )
    return ()


def _write_to_fit(
    file: BinaryIO, reader: SessionReader, session: Session, privacy: Privacy, most_bytes: int
) -> tuple[Manifest, Redactor]:
    """Packed sizes are estimates, so a bundle that comes out too large is written again with less room."""
    room = 0.96 * most_bytes
    while True:
        records = privacy.records(session, reader)
        manifest = _write(file, reader, session, records, room, privacy.with_data or session.plan.with_data)
        if file.tell() <= most_bytes or room <= 0:
            return manifest, records.redactor
        room = room * most_bytes / file.tell() - 0.08 * most_bytes
        file.seek(0)
        file.truncate()


def _write(
    file: BinaryIO, reader: SessionReader, session: Session, records: Records, room: float, with_data: bool
) -> Manifest:
    members, skipped = list_members(reader.folder, session, with_data)
    logs: Sequence[LogMember] = ()
    if any(op_log_mode(session.plan, arm) for arm in session.plan.arms):
        # The recorder writes a bundle too, and only a plan that logs ops pays for this code's memory.
        from triage.report.packing.op_logs import group_logs

        members, logs = group_logs(members, session, with_data)
    top = re.sub(r"[^\w.-]", "_", records.redactor.text(reader.folder.resolve().name), flags=re.ASCII)
    with contextlib.closing(ZipWriter(file, top)) as writer:
        _add_records(writer, reader, session, records)
        # The summary repeats most of what the records hold.
        packed = Packer(writer, records, share_room([*members, *logs], room - 2 * file.tell()))
        for member in members:
            packed.add_file(member)
        for log in logs:
            packed.add_op_log(reader.folder, log)
        packed.omitted += [Omission(records.member(name), "not-a-file") for name in skipped]
        manifest = Manifest(
            format=layout.FORMAT,
            members={},
            live=session.state == "recording",
            trimmed=tuple(packed.sentences()),
            omitted=tuple(packed.omitted),
            redacted=records.redactor.active,
            replaced=replacements(records.redactor),
            unchecked=tuple(packed.unchecked),
        )
        _add_reports(writer, _as_bundled(report_of(reader, session, records), manifest, top))
        manifest = replace(manifest, members=dict(writer.hashes))
        writer.add(layout.MANIFEST, [_json(manifest)])
    return manifest


def _add_records(writer: ZipWriter, reader: SessionReader, session: Session, records: Records) -> None:
    # An older session's records are written in today's format.
    writer.add(layout.HEADER, [_json(records.clean(replace(session.header, format=layout.FORMAT)))])
    # Only as far as the session was read, so that the journal and the figures tell of the same moment.
    writer.add(layout.JOURNAL, journal_lines(reader.folder / layout.JOURNAL, reader.journal_bytes, records))
    for trial in session.trials:
        stats = json.dumps(encode(records.clean(stats_of(trial))))
        writer.add(f"{layout.trial_member(trial.number)}/{layout.TRIAL_STATS}", [stats.encode() + b"\n"])


def _require_readable(file: BinaryIO, folder: Path) -> None:
    """Refuse to hand over a bundle that its reader would refuse."""
    file.flush()
    try:
        with zipfile.ZipFile(file) as archive:
            checked_members(archive, folder)
    except UserError:
        raise UserError(
            f"{folder} is too large for a bundle that triage could open. Try a smaller --max-size, "
            "or share `triage report` of it."
        ) from None


def _as_bundled(report: ReportData, manifest: Manifest, top: str) -> ReportData:
    """As a reader of the bundle will see it."""
    session = report.session
    trimmed = tuple(NoteAdded(session.header.created, sentence) for sentence in manifest.trimmed)
    state = "snapshot" if manifest.live else session.state
    session = replace(
        session, path=Path(f"{top}.zip"), kind="bundle", state=state, notices=trimmed + session.notices
    )
    return replace(
        report, summary=summarise(session), replaced=manifest.replaced, unchecked=manifest.unchecked
    )


def _add_reports(writer: ZipWriter, report: ReportData) -> None:
    summary = summary_json(report.summary)
    if len(json.dumps(summary)) > MOST_MIB[layout.SUMMARY] << 18:
        # Indented, it could pass its limit. The journal has these too.
        bulky: dict[str, object] = {"stalls": [], "dumps": [], "telemetry": [], "tests": []}
        summary = {**summary, "trials": [trial | bulky for trial in summary["trials"]], "shortened": True}
    writer.add(layout.SUMMARY, [_json(summary)])
    writer.add(MARKDOWN, [markdown(full_report(report)).encode()])
    writer.add(PAGE, [page(report).encode()])


def _json(value: object) -> bytes:
    return json.dumps(encode(value), indent=1).encode() + b"\n"
