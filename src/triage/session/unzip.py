"""Opens a bundle. It is outside input: every member is checked against the manifest as it is unpacked."""

from __future__ import annotations

import errno
import json
import re
import shutil
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from triage.model.serialization import decode
from triage.session import layout
from triage.session.layout import MANIFEST, is_safe_member, require_known_format
from triage.text.errors import UserError
from triage.text.hashing import sha256_of_file
from triage.text.source import FileSource

if TYPE_CHECKING:
    import zipfile

MOST_BYTES = 2 << 30
MOST_MEMBERS = 100_000
# Unlike a log, these are read whole, and parsed JSON takes many times its size in memory.
MOST_MIB = {layout.HEADER: 4, layout.TRIAL_STATS: 16, MANIFEST: 32, layout.JOURNAL: 128, layout.SUMMARY: 128}
MOST_RECORD_MIB = 8
MOST_RECORDS = 1_000_000
_STORED_OR_DEFLATED = (0, 8)
_DAMAGE = (
    zlib.error,
    EOFError,
    ValueError,
    KeyError,
    TypeError,
    RuntimeError,
    OverflowError,
    MemoryError,
)
# An offset before the file's start, and names that cannot all be files.
_CAUSED_BY_THE_ZIP = (errno.EINVAL, errno.ENAMETOOLONG, errno.EEXIST, errno.ENOTDIR, errno.EISDIR)


@dataclass(frozen=True)
class Replacement:
    # A description, never the text itself.
    what: str
    stand_in: str
    count: int


@dataclass(frozen=True)
class Omission:
    member: str
    # "cut", "too-large", "secret" or "not-a-file".
    why: str
    size: int = 0
    kept: int = 0


@dataclass(frozen=True)
class Manifest:
    format: int
    # Each member's SHA-256, by its name below the zip's one top folder.
    members: Mapping[str, str]
    # Whether the session was still recording.
    live: bool = False
    # What was cut or left out: in a few sentences, and file by file.
    trimmed: tuple[str, ...] = ()
    omitted: tuple[Omission, ...] = ()
    redacted: bool = False
    replaced: tuple[Replacement, ...] = ()
    # Binary members, which redaction can search but not understand.
    unchecked: tuple[str, ...] = ()


def looks_like_zip(path: Path) -> bool:
    return path.is_file() and (path.suffix == ".zip" or FileSource(path).read(0, 4) == b"PK\x03\x04")


def read_manifest(file: Path, shown: Path) -> Manifest:
    try:
        table = json.loads(file.read_bytes())
        require_known_format(table["format"], shown)
        return decode(Manifest, table)
    except _DAMAGE:
        raise _refusal(shown, f"its {MANIFEST} is damaged") from None


def unpack(path: Path, into: Path) -> None:
    # Every command reads this module, and few open a bundle.
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            _unpack_checked(archive, path, into)
    except (zipfile.BadZipFile, *_DAMAGE):
        raise _refusal(path, "it is no zip, or is cut short or damaged") from None
    except OSError as error:
        if error.errno in _CAUSED_BY_THE_ZIP:
            raise _refusal(path, "its list of members is damaged") from None
        raise UserError(
            f"Cannot unpack {path}: {error.strerror}. Check the file and the room in TMPDIR."
        ) from None


def checked_members(archive: zipfile.ZipFile, path: Path) -> dict[str, zipfile.ZipInfo]:
    """Return a bundle's members by name, or refuse it if they pass a limit."""
    members = _members(archive, path)
    if MANIFEST not in members:
        raise _refusal(path, f"it has no {MANIFEST} of triage's")
    for name, member in members.items():
        most = MOST_MIB.get(re.sub(rf"^{layout.TRIALS}/\d+/(?={layout.TRIAL_STATS})", "", name))
        if most and member.file_size > most << 20:
            raise _refusal(path, f"{name!r} unpacks past its limit of {most} MiB")
    return members


def _unpack_checked(archive: zipfile.ZipFile, path: Path, into: Path) -> None:
    members = checked_members(archive, path)
    _copy(archive, members.pop(MANIFEST), into / MANIFEST)
    manifest = read_manifest(into / MANIFEST, path)
    for name in sorted(members.keys() ^ manifest.members.keys()):
        raise _refusal(path, f"it was altered: {name!r} was {'added' if name in members else 'removed'}")
    for name, member in members.items():
        if _copy(archive, member, into / name) != manifest.members[name]:
            raise _refusal(path, f"it was altered: {name!r} does not match its SHA-256")
    if layout.JOURNAL in members:
        _check_journal(into / layout.JOURNAL, path)


def _check_journal(journal: Path, path: Path) -> None:
    longest = MOST_RECORD_MIB << 20
    with journal.open("rb") as file:
        for count, line in enumerate(iter(lambda: file.readline(longest + 1), b""), 1):
            if len(line) > longest or count > MOST_RECORDS:
                limit = f"{MOST_RECORDS:,} records of up to {MOST_RECORD_MIB} MiB"
                raise _refusal(path, f"{layout.JOURNAL!r} unpacks past its limit of {limit}")


def _members(archive: zipfile.ZipFile, path: Path) -> dict[str, zipfile.ZipInfo]:
    files = [member for member in archive.infolist() if not member.is_dir()]
    if len(files) > MOST_MEMBERS or sum(member.file_size for member in files) > MOST_BYTES:
        raise _refusal(
            path, f"it passes the limit of {MOST_BYTES >> 30} GiB unpacked or {MOST_MEMBERS} members"
        )
    members = {}
    for member in files:
        name = member.filename.partition("/")[2] or member.filename
        if not is_safe_member(member.filename) or not is_safe_member(name):
            raise _refusal(path, f"the path of {member.filename!r} leaves the folder")
        if member.compress_type not in _STORED_OR_DEFLATED or member.flag_bits & 1:
            # Python unpacks the other methods with no bound on memory.
            raise _refusal(path, f"{name!r} is encrypted or packed in a way that triage never uses")
        # `./session.json` would escape the limit of the file that it unpacks to.
        if name != Path(name).as_posix():
            raise _refusal(path, "its list of members is damaged")
        if name in members:
            raise _refusal(path, f"it holds {name!r} twice")
        members[name] = member
    return members


def _copy(archive: zipfile.ZipFile, member: zipfile.ZipInfo, target: Path) -> str:
    target.parent.mkdir(parents=True, exist_ok=True)
    with archive.open(member) as source, target.open("wb") as file:
        shutil.copyfileobj(source, file)
    return sha256_of_file(target)


def _refusal(path: Path, cause: str) -> UserError:
    return UserError(f"{path} is not a usable bundle: {cause}. Ask for a fresh one from `triage bundle`.")
