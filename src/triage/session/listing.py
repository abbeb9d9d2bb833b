"""The sessions in a folder, each with its conclusion, without reading any heartbeats."""

import contextlib
import json
import os
import zipfile
from dataclasses import dataclass
from pathlib import Path

from triage.session import layout
from triage.session.liveness import recorder_alive
from triage.text.errors import UserError
from triage.text.sanitize import one_line

_LARGEST_SUMMARY = 32 << 20


@dataclass(frozen=True)
class Entry:
    path: Path
    # Unix time.
    created: float
    # recording, ended, interrupted, bundle or unreadable.
    state: str
    conclusion: str


def list_sessions(sessions: Path) -> list[Entry]:
    """The newest first. A bundle is listed only where its session is not."""
    try:
        paths = [path for path in sessions.iterdir() if not path.name.startswith(".")]
    except OSError:
        return []
    folders = {path for path in paths if os.path.isfile(path / layout.HEADER)}
    bundles = [path for path in paths if path.suffix == ".zip" and path.with_suffix("") not in folders]
    entries = [*map(_folder_entry, folders), *filter(None, map(_bundle_entry, bundles))]
    return sorted(entries, key=lambda entry: (entry.created, entry.path.name), reverse=True)


def remember_conclusion(folder: Path, conclusion: str, ended: bool) -> None:
    with contextlib.suppress(OSError):
        layout.write_atomically(
            folder / layout.LISTING, json.dumps({"text": conclusion, "ended": ended}).encode()
        )


def _folder_entry(folder: Path) -> Entry:
    try:
        header = layout.read_header(folder)
    except UserError as error:
        return Entry(folder, 0, "unreadable", one_line(str(error)))
    alive, text, ended = recorder_alive(folder), "", not (folder / layout.PRIVATE).exists()
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        remembered = json.loads((folder / layout.LISTING).read_bytes())
        text, ended = one_line(str(remembered["text"]), 1000), bool(remembered["ended"])
    return Entry(folder, header.created, "ended" if ended else "recording" if alive else "interrupted", text)


def _bundle_entry(path: Path) -> Entry | None:
    try:
        with zipfile.ZipFile(path) as archive:
            member = next(
                each for each in archive.infolist() if each.filename.partition("/")[2] == layout.SUMMARY
            )
            summary = json.loads(archive.read(member)) if member.file_size < _LARGEST_SUMMARY else None
        text = one_line(str(summary["conclusion"]["text"]), 1000) if summary else ""
        return Entry(path, path.stat().st_mtime, "bundle", text)
    # Any zip may lie here, and zipfile has many ways to fail on one.
    except Exception:
        return None
