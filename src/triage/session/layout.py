"""Where things lie in a session folder, and its header: the format version and the plan."""

import contextlib
import itertools
import json
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from triage.model.plan import Plan
from triage.model.serialization import decode, encode
from triage.session.git_guard import ignore_session
from triage.session.migrations.settings import with_settings
from triage.text.errors import UserError

# Of sessions and bundles. A reader of format 1 knows no findings, and would call a session with one clean.
FORMAT = 2
# Of the JSON that commands print, which has only ever gained keys.
JSON_FORMAT = 1

HEADER = "session.json"
JOURNAL = "journal.jsonl"
TRIALS = "trials"
INPUTS = "inputs"
# The script that `extract` has written, and its data.
REPRO = "repro"
# The sessions that `why` has started, and beside each its report.
EXPERIMENTS = "experiments"
# Never bundled: locks, requests, the recorder's log and the whole environment, secrets included.
PRIVATE = "private"
LOCK = f"{PRIVATE}/recorder.lock"
PULSE = f"{PRIVATE}/pulse"
REQUESTS = f"{PRIVATE}/requests"
ENVIRONMENTS = f"{PRIVATE}/environments.jsonl"
RECORDER_LOG = f"{PRIVATE}/recorder.log"
WORKERS = f"{PRIVATE}/workers"
LISTING = f"{PRIVATE}/listing.json"
# Only in a bundle.
MANIFEST = "manifest.json"
SUMMARY = "summary.json"
TRIAL_STATS = "figures.json"

HEARTBEATS, STDOUT, STDERR = "heartbeats.jsonl", "stdout", "stderr"
STREAMS = (HEARTBEATS, STDOUT, STDERR)
# Written by the agent's pytest plugin.
TESTS = "tests.log"
# A folder, with the op log of each of the trial's processes.
OPS = "ops"


@dataclass(frozen=True)
class Header:
    format: int
    created: float
    # The version of triage that made the session.
    triage: str
    plan: Plan


def sessions_folder(given: str | None = None) -> Path:
    return Path(given or os.environ.get("TRIAGE_SESSIONS") or "sessions").expanduser()


def was_deleted(folder: Path) -> bool:
    """Tell whether a session's folder is gone, or is being emptied."""
    return not (os.path.exists(folder / HEADER) and os.path.exists(folder / LOCK))


def trial_member(number: int) -> str:
    return f"{TRIALS}/{number:04d}"


def bundle_path(folder: Path) -> Path:
    named = folder.resolve() if folder.name in ("", "..") else folder
    return named.with_name(f"{named.name}.zip")


def is_safe_member(name: str) -> bool:
    """Whether a stored name stays inside its folder."""
    path = PurePosixPath(name)
    return (
        bool(path.parts)
        and not path.is_absolute()
        and ".." not in path.parts
        and not {"\\", "\0"} & set(name)
    )


def fit_for_a_folder(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip("-.")[:60] or "run"


def create_session(sessions: Path, plan: Plan, version: str) -> Path:
    """A new folder that only its owner can read. An existing session or bundle is never reused."""
    now = time.time()
    name = fit_for_a_folder(plan.name)
    try:
        sessions.mkdir(parents=True, exist_ok=True)
        folder = _new_folder(sessions, f"{time.strftime('%Y%m%d-%H%M%S', time.localtime(now))}-{name}")
        ignore_session(folder)
        (folder / REQUESTS).mkdir(parents=True)
        (folder / LOCK).touch(0o600)
        header = json.dumps(encode(Header(FORMAT, now, version, plan)), indent=1)
        write_atomically(folder / HEADER, header.encode())
    except OSError as error:
        raise UserError(
            f"Cannot write a session in {sessions}: {error.strerror}. Name another folder with --sessions."
        ) from None
    return folder


def _new_folder(sessions: Path, name: str) -> Path:
    folder, attempts = sessions / name, itertools.count(2)
    while True:
        if not bundle_path(folder).exists():
            with contextlib.suppress(FileExistsError):
                folder.mkdir(mode=0o700)
                return folder
        folder = sessions / f"{name}-{next(attempts)}"


def read_header(folder: Path, shown_as: Path | None = None) -> Header:
    shown = shown_as or folder
    try:
        data = json.loads((folder / HEADER).read_bytes())
        require_known_format(data["format"], shown)
        header = decode(Header, data)
    except FileNotFoundError:
        raise UserError(f"{shown} is no session: it has no {HEADER}. `triage list` shows sessions.") from None
    except OSError as error:
        raise UserError(f"Cannot read {shown}: {error.strerror}. Ask its owner for a bundle.") from None
    except (ValueError, RecursionError, KeyError, TypeError) as error:
        raise UserError(
            f"{shown} has a damaged {HEADER} ({error}). Open its bundle, if it has one."
        ) from None
    if not header.plan.arms:
        raise UserError(f"{shown} has a damaged {HEADER} (no arms). Open its bundle, if it has one.")
    # The format's number does not tell, since resuming an old session raises that and leaves its plan.
    return header if "settings" in data["plan"] else replace(header, plan=with_settings(header.plan))


def upgrade_header(folder: Path) -> None:
    """Marks an older session with our format, before records of that format are added to it."""
    data = json.loads((folder / HEADER).read_bytes())
    if data["format"] < FORMAT:
        write_atomically(folder / HEADER, json.dumps({**data, "format": FORMAT}, indent=1).encode())


def require_known_format(version: int, shown: Path) -> None:
    if version > FORMAT:
        raise UserError(
            f"{shown} has format {version}, newer than this triage reads ({FORMAT}). Upgrade triage."
        )


def write_atomically(path: Path, data: bytes) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def opened(path: Path, flags: int = os.O_RDONLY) -> Iterator[int]:
    """Give a descriptor of a file or a folder, to lock or sync it."""
    descriptor = os.open(path, flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


class MovingFolder:
    """A session's folder, which the user may rename while it records."""

    def __init__(self, path: Path) -> None:
        self._given = path
        self._descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        # Valid wherever the folder goes, but only in this process.
        self.handle = Path(f"/proc/self/fd/{self._descriptor}")
        self._first = os.readlink(self.handle)

    @property
    def path(self) -> Path:
        """As it was given, until the folder moves. Once it is deleted, no write can bring it back."""
        now = os.readlink(self.handle)
        if now.endswith(" (deleted)") and not os.fstat(self._descriptor).st_nlink:
            return self.handle
        return self._given if now == self._first else Path(now)

    def close(self) -> None:
        os.close(self._descriptor)
