"""Finds the file locks that a trial's wrappers hold, and the one that it waits for."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

from triage.devices.system import read_value
from triage.recorder.process.sampling import name_processes
from triage.recorder.process.wrappers import is_wrapper

# A row of /proc/locks or of a descriptor's fdinfo. An arrow marks a process that waits.
_ROW = re.compile(r"\d+: +(-> +)?(?:FLOCK|POSIX|OFDLCK) +\w+ +\w+ +(-?\d+) \w+:\w+:(\d+) ")
_LOCK_SLEEP = re.compile(r"lock_inode_wait|setlk|nlmclnt|nfs4_proc_lock")


@dataclass(frozen=True)
class LockWait:
    path: str
    inode: int
    # The process that took the lock. It may have exited since, as `flock 9` does. A container then
    # hides the lock, and this is None.
    taken_by: int | None

    def describe(self) -> str:
        taker = self.taken_by
        holders = [taker] if taker and psutil.pid_exists(taker) else self._all_holders()
        held_by = name_processes(holders[:1]) or "a process that cannot be seen from here"
        with contextlib.suppress(psutil.Error, IndexError):
            held_by += f" of user {psutil.Process(holders[0]).username()}"
        return f"the lock {self.path}, held by {held_by}"

    @property
    def is_still_held(self) -> bool:
        if self.taken_by is None:
            return bool(self._all_holders())
        return (False, self.taken_by, self.inode) in _rows("/proc/locks")

    def _all_holders(self) -> list[int]:
        return _holders(psutil.pids(), self.inode)


def outside_lock(tree: Callable[[], list[psutil.Process]], may_poll: bool) -> LockWait | None:
    """Return the lock that is waited for. With `may_poll`, a shell's loop around `flock -n` counts too."""
    rows = _rows("/proc/locks")
    if not (may_poll or any(waits for waits, _, _ in rows)):
        return None
    pids = [process.pid for process in tree()]
    taken_by = {inode: pid for waits, pid, inode in rows if not waits}
    is_polling = may_poll and all(is_wrapper(pid) or _is_sleep(pid) for pid in pids)
    for pid in pids:
        wanted = {inode for waits, waiter, inode in rows if waits and waiter == pid}
        wanted |= _blocked_on(pid)
        for path, inode in _open_files(pid) if wanted or is_polling else ():
            if (inode in wanted or (is_polling and inode in taken_by)) and not _holders(pids, inode):
                return LockWait(path, inode, taken_by.get(inode))
    return None


def held_by_wrappers(tree: Iterable[psutil.Process]) -> set[str]:
    wrappers = [process.pid for process in tree if is_wrapper(process.pid)]
    return {path for pid in wrappers for path, inode in _open_files(pid) if _holders([pid], inode)}


def is_same_file(one: str, other: str) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def own_lock_text(lock_file: str) -> str:
    return (
        f"The command locks {lock_file} itself, and would wait for ever for --lock-file to let go of it. "
        "Leave out --lock-file: a --reset takes the command's lock by itself."
    )


def _blocked_on(pid: int) -> set[int]:
    """Return the inode that it sleeps on in `flock` or `fcntl`, whose first argument is the descriptor."""
    if _LOCK_SLEEP.search(read_value(Path(f"/proc/{pid}/wchan")) or ""):
        with contextlib.suppress(OSError, ValueError, IndexError):
            descriptor = int(Path(f"/proc/{pid}/syscall").read_text().split()[1], 16)
            return {os.stat(f"/proc/{pid}/fd/{descriptor}").st_ino}
    return set()


def _is_sleep(pid: int) -> bool:
    return read_value(Path(f"/proc/{pid}/comm")) == "sleep"


def _rows(path: str | Path) -> list[tuple[bool, int, int]]:
    """Return for each lock whether it is only waited for, the pid and the inode."""
    with contextlib.suppress(OSError):
        rows = _ROW.findall(Path(path).read_text(errors="replace"))
        return [(bool(arrow), int(pid), int(inode)) for arrow, pid, inode in rows]
    return []


def _descriptors(pid: int) -> list[Path]:
    with contextlib.suppress(OSError):
        return list(Path(f"/proc/{pid}/fdinfo").iterdir())
    return []


def _open_files(pid: int) -> Iterator[tuple[str, int]]:
    for descriptor in _descriptors(pid):
        link = f"/proc/{pid}/fd/{descriptor.name}"
        with contextlib.suppress(OSError):
            if (path := os.readlink(link)).startswith("/"):
                yield path, os.stat(link).st_ino


def _holders(pids: Iterable[int], inode: int) -> list[int]:
    return [pid for pid in pids if any(row[2] == inode for info in _descriptors(pid) for row in _rows(info))]
