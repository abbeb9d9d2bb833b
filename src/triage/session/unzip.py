"""Opens a bundle. It is outside input: every member is checked against the manifest as it is unpacked."""

from __future__ import annotations

import errno
import hashlib
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from triage.model.serialization import decode
from triage.session.layout import MANIFEST, is_safe_member, require_known_format
from triage.text.errors import UserError

if TYPE_CHECKING:
    import zipfile

MOST_BYTES = 2 << 30
MOST_MEMBERS = 100_000
_LARGEST_MANIFEST = 32 << 20
_STORED_OR_DEFLATED = (0, 8)
_DAMAGE = (
    zlib.error,
    EOFError,
    ValueError,
    KeyError,
    TypeError,
    RuntimeError,
    OverflowError,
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
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return path.suffix == ".zip" or file.read(4) == b"PK\x03\x04"
    except OSError:
        return False


def read_manifest(data: bytes, shown: Path) -> Manifest:
    try:
        table = json.loads(data)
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


def _unpack_checked(archive: zipfile.ZipFile, path: Path, into: Path) -> None:
    members = _members(archive, path)
    if MANIFEST not in members or members[MANIFEST].file_size > _LARGEST_MANIFEST:
        raise _refusal(path, f"it has no {MANIFEST} of triage's")
    data = archive.read(members.pop(MANIFEST))
    manifest = read_manifest(data, path)
    for name in sorted(members.keys() ^ manifest.members.keys()):
        raise _refusal(path, f"it was altered: {name!r} was {'added' if name in members else 'removed'}")
    for name, member in members.items():
        if _copy(archive, member, into / name) != manifest.members[name]:
            raise _refusal(path, f"it was altered: {name!r} does not match its SHA-256")
    (into / MANIFEST).write_bytes(data)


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
        if name in members:
            raise _refusal(path, f"it holds {name!r} twice")
        members[name] = member
    return members


def _copy(archive: zipfile.ZipFile, member: zipfile.ZipInfo, target: Path) -> str:
    digest = hashlib.sha256()
    target.parent.mkdir(parents=True, exist_ok=True)
    with archive.open(member) as source, target.open("wb") as file:
        while block := source.read(1 << 20):
            digest.update(block)
            file.write(block)
    return digest.hexdigest()


def _refusal(path: Path, cause: str) -> UserError:
    return UserError(f"{path} is not a usable bundle: {cause}. Ask for a fresh one from `triage bundle`.")
