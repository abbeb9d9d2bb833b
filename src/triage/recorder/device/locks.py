"""Keeps two sessions off one device."""

import contextlib
import fcntl
import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from triage.text.errors import UserError
from triage.text.sanitize import one_line


def lock_path(device: str) -> Path:
    """Not under TMPDIR, which may differ between two users of one card."""
    shared = "/tmp" if os.access("/tmp", os.W_OK) else tempfile.gettempdir()
    name = re.sub(r"[^0-9A-Za-z.]+", "-", device)
    return Path(os.environ.get("TRIAGE_LOCKS") or shared, f"triage-device-{name}.lock")


class DeviceLocks:
    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = sorted(set(paths))
        self._held: list[int] = []

    def take(self) -> Path | None:
        """All or none, so that no two sessions wait for each other. Returns a lock that is busy."""
        for path in self._paths:
            self._held.append(_open_for_all_users(path))
            try:
                fcntl.flock(self._held[-1], fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self.release()
                return path
        return None

    def sign(self, session: Path) -> None:
        for path, descriptor in zip(self._paths, self._held, strict=True):
            if _is_ours(path):
                with contextlib.suppress(OSError):
                    os.ftruncate(descriptor, 0)
                    os.write(descriptor, os.fsencode(f"session {session.name} (pid {os.getpid()})"))

    def release(self) -> None:
        while self._held:
            os.close(self._held.pop())


class HostLocks:
    """Keeps other sessions off a host's cards during a reset that may reach them all.

    Two sessions that both wait for such a reset would wait for each other. So each marks its cards as idle,
    and the one that gets the host's reset lock goes ahead. The other stays idle until it has had that lock.
    """

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._idle = DeviceLocks(())
        self._held: list[DeviceLocks] = []

    def take(self, ours: Sequence[str], others: Sequence[str]) -> Path | None:
        """Take the locks of the other cards, all or none, and return one that is busy."""
        self._idle.release()
        self._idle = DeviceLocks(self._path(name, ".idle") for name in ours)
        busy = self._idle.take() or self._hold(self._path("all", ".reset"))
        for name in others:
            if not busy and self._hold(self._path(name)) and not self._hold(self._path(name, ".idle")):
                busy = self._path(name)
        if busy:
            self._release_held()
        return busy

    def release(self) -> None:
        self._idle.release()
        self._release_held()

    def _path(self, name: str, suffix: str = ".lock") -> Path:
        return lock_path(self._prefix + name).with_suffix(suffix)

    def _hold(self, path: Path) -> Path | None:
        self._held.append(DeviceLocks([path]))
        return self._held[-1].take()

    def _release_held(self) -> None:
        while self._held:
            self._held.pop().release()


def holder_of(path: Path) -> str:
    with contextlib.suppress(OSError):
        if _is_ours(path) and (signature := one_line(path.read_text(errors="replace"))):
            return signature
    return f"whoever has locked {path}"


def _is_ours(path: Path) -> bool:
    """Another tool's lock file is never written to."""
    return path.name.startswith("triage-device-")


def _open_for_all_users(path: Path) -> int:
    # In a sticky folder, O_CREAT is refused on another user's file.
    no_links = os.O_NOFOLLOW if _is_ours(path) else 0
    try:
        with contextlib.suppress(FileExistsError):
            created = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
            os.fchmod(created, 0o666)
            return created
        access = os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY
        return os.open(path, access | no_links | os.O_NONBLOCK)
    except OSError as error:
        raise UserError(
            f"Cannot open the lock {path}: {error.strerror}. "
            "Set TRIAGE_LOCKS to another folder, or give --no-lock."
        ) from None
