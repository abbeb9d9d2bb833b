"""Whether a session's recorder, or a child that it started, is alive."""

import contextlib
import fcntl
import os
import tempfile
import time
from pathlib import Path

from triage.model.journal import ChildStarted
from triage.session.layout import LOCK, PULSE, opened

PULSE_SECONDS = 30.0

_LOCK_TRIES = 50


def recorder_alive(folder: Path) -> bool:
    return _is_locked(folder) or _has_pulse_elsewhere(folder)


def write_pulse(folder: Path) -> None:
    """For a cluster's other login nodes, which need not see our lock."""
    with contextlib.suppress(OSError):
        (folder / PULSE).write_text(os.uname().nodename)


def _has_pulse_elsewhere(folder: Path) -> bool:
    """Its age is read off a new file beside it, so that both times are by the file server's clock."""
    with contextlib.suppress(OSError, ValueError):
        pulse = folder / PULSE
        if pulse.read_text() != os.uname().nodename:
            with tempfile.TemporaryFile(dir=pulse.parent) as now:
                return os.fstat(now.fileno()).st_mtime - pulse.stat().st_mtime < 4 * PULSE_SECONDS
    return False


def _is_locked(folder: Path) -> bool:
    """The recorder holds the lock for as long as it lives, however it dies."""
    try:
        with opened(folder / LOCK) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def take_recorder_lock(folder: Path) -> int | None:
    """The lock's descriptor, or None if a recorder has it."""
    if _has_pulse_elsewhere(folder):
        return None
    descriptor = os.open(folder / LOCK, os.O_RDWR | os.O_CREAT, 0o600)
    # A reader takes the lock for an instant to see whether it is free.
    for _ in range(_LOCK_TRIES):
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return descriptor
        except BlockingIOError:
            if _is_locked(folder):
                break
            time.sleep(0.01)
    os.close(descriptor)
    return None


def process_identity(pid: int) -> str | None:
    """Its boot and start time, or None once it has exited."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return None
    return None if fields[0] == "Z" else f"{boot[:8]}:{fields[19]}"


def still_running(child: ChildStarted | None) -> bool:
    return child is not None and child.identity is not None and process_identity(child.pid) == child.identity
