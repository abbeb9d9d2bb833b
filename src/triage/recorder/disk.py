"""Room on the disk: enough for the next trial, and a reserve for saying that there is none."""

import contextlib
import errno
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from triage.session.layout import PRIVATE, STDOUT, MovingFolder, opened, trial_member, was_deleted
from triage.text.humanize import size

_RESERVE_BYTES = 256 << 10
_FULL_BYTES = 64 << 10
_LEAST_ROOM = 1 << 20
_PROBE_BYTES = 8 << 10
_FILLED_UP = "the disk filled up"
_LOGS_DELETED = "a trial's logs were deleted while it ran"


class Disk:
    def __init__(self, location: MovingFolder) -> None:
        self._location = location
        self._reserve = location.handle / PRIVATE / "reserve"
        self._had_reserve = self._reserve.exists()
        self._largest_trial = 0
        self._failure: str | None = None
        # Core dumps land in the working directory. One that has no room to begin with may be read-only.
        self._cwd = [Path(".")] if free_bytes(Path.cwd()) >= _LEAST_ROOM else []

    def keep_reserve(self) -> None:
        with contextlib.suppress(OSError):
            self._reserve.write_bytes(bytes(_RESERVE_BYTES))

    def try_twice(self, write: Callable[[], None]) -> None:
        """Never raises. A refusal gives up the reserve, so the second try may work."""
        try:
            write()
        except OSError as error:
            self.note_refused_write(error)
            with contextlib.suppress(OSError):
                write()

    def failure(self) -> str | None:
        """Why output has been lost, or may have been. Room that is freed later does not bring it back."""
        if self._failure is None and was_deleted(self._location.handle):
            self._failure = "the session's folder was deleted or cannot be read"
        if self._failure is None and free_bytes(self._location.handle) < _FULL_BYTES:
            self._failure = _FILLED_UP
        if self._failure is None and self._had_reserve and not self._reserve.exists():
            # Another of our processes had a write refused, and the room that it freed hides that.
            self._failure = _FILLED_UP
        return self._failure

    def note_refused_write(self, error: OSError) -> None:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        self._failure = _FILLED_UP if is_full else f"a write to the session failed ({error.strerror})"
        self.give_up_reserve()

    def check_logs(self, number: int) -> None:
        if not (self._location.handle / trial_member(number) / STDOUT).exists():
            self._failure = self.failure() or _LOGS_DELETED

    def check_quota(self) -> None:
        """A quota does not show in the free space, and a child's refused writes may go unnoticed."""
        probe = self._reserve.with_name(f"probe-{os.urandom(4).hex()}")
        try:
            probe.write_bytes(bytes(_PROBE_BYTES))
        except OSError as error:
            self.note_refused_write(error)
        with contextlib.suppress(OSError):
            probe.unlink()

    def give_up_reserve(self) -> None:
        with contextlib.suppress(OSError):
            self._reserve.unlink()

    def note_trial(self, number: int) -> None:
        folder = self._location.handle / trial_member(number)
        with contextlib.suppress(OSError):
            used = sum(
                os.lstat(f"{root}/{name}").st_size for root, _, names in os.walk(folder) for name in names
            )
            self._largest_trial = max(self._largest_trial, used)

    def trouble(self) -> str | None:
        """Why no further trial may start, with the remedy."""
        if self._failure == _LOGS_DELETED:
            return f"No further trial was started, since {self._failure}. Let the command spare them."
        if self._failure not in (None, _FILLED_UP):
            return f"No further trial was started, since {self._failure}. Check the disk."
        session = self._location.path
        for folder in (session, *self._cwd):
            free = free_bytes(folder)
            needed = _LEAST_ROOM + (self._largest_trial if folder == session else 0)
            if free < needed or self._failure:
                room = f"{size(free)} is free in {folder.absolute()}, and a trial needs {size(needed)}"
                return f"The disk is full, or your quota is: {room}. Free some space."
        return None


def free_bytes(folder: Path) -> int:
    with contextlib.suppress(OSError):
        return shutil.disk_usage(folder).free
    return 0


def sync_files(folder: Path) -> None:
    """A hook may take the host down, and a power cut may come at any time."""
    inside = [path for path in folder.rglob("*") if path.is_file() or path.is_dir()]
    for path in (*inside, folder, *folder.parents[:3]):
        with contextlib.suppress(OSError), opened(path, os.O_RDONLY | os.O_NONBLOCK) as descriptor:
            os.fsync(descriptor)
