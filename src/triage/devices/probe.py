"""Asking a tool or a driver for something, when it may never answer."""

import contextlib
import os
import select
import signal
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from triage.text.sanitize import one_line

T = TypeVar("T")

_LARGEST_ANSWER = 8 << 20
_LOOK_SECONDS = 0.002


class ProbeError(Exception):
    """Why there is no answer, in words for the user."""


class ProbeTimeout(ProbeError):
    pass


class Background(Generic[T]):
    """Work on a thread that is left behind if it blocks."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._outcome: list[T | Exception] = []
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        self._thread.start()

    @property
    def done(self) -> bool:
        return bool(self._outcome)

    def result(self, what: str, seconds: float) -> T:
        self._thread.join(seconds)
        if not self._outcome:
            raise ProbeTimeout(f"{what} did not answer in time")
        if isinstance(outcome := self._outcome[0], Exception):
            raise outcome if isinstance(outcome, ProbeError) else ProbeError(f"{what} failed: {outcome!r}")
        return outcome

    def _run(self, work: Callable[[], T]) -> None:
        try:
            self._outcome.append(work())
        except Exception as error:
            self._outcome.append(error)


def spawn_helper(words: Sequence[str], stdout: int, stderr: int, env: Mapping[str, str]) -> int:
    """A helper leads a process group in our own process session, which tells it from a trial's processes."""
    actions = [
        (os.POSIX_SPAWN_DUP2, stdout, 1),
        (os.POSIX_SPAWN_DUP2, stderr, 2),
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
    ]
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    return os.posix_spawnp(
        words[0], list(words), env, file_actions=actions, setpgroup=0, setsigdef=ignored_by_python
    )


def is_helper(pid: int) -> bool:
    with contextlib.suppress(OSError):
        return os.getpgid(pid) == pid and os.getsid(pid) == os.getsid(0)
    return False


def kill_helper(pid: int) -> None:
    """It may be in uninterruptible sleep, so a thread waits for it."""
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
    Background(lambda: os.waitpid(pid, 0))


def run_probe(
    words: Sequence[str], seconds: float, env: Mapping[str, str] = os.environ, error_lines: int = 1
) -> str:
    """The standard output of a command that exits 0 in time. Else the error quotes its last lines."""
    name, deadline = Path(words[0]).name, time.monotonic() + seconds
    (out, out_end), (err, err_end) = os.pipe(), os.pipe()
    with open(out, "rb", 0), open(err, "rb", 0):
        try:
            pid = spawn_helper(words, out_end, err_end, env)
        except OSError as error:
            raise ProbeError(f"{name} could not be started: {error.strerror}") from None
        finally:
            os.close(out_end)
            os.close(err_end)
        answers = _read_until_closed([out, err], deadline)
    status = await_helper(pid, lambda: time.monotonic() > deadline)
    if status is None:
        raise ProbeTimeout(f"{name} timed out after {seconds:g} s")
    if status:
        said = "; ".join((answers[err].strip() or answers[out].strip()).split("\n")[-error_lines:])
        raise ProbeError(
            f"{name} exited {status}" + (f": {one_line(said, 200 * error_lines)}" if said else "")
        )
    return answers[out]


def _read_until_closed(descriptors: list[int], deadline: float) -> dict[int, str]:
    data = {descriptor: bytearray() for descriptor in descriptors}
    while descriptors and (left := deadline - time.monotonic()) > 0:
        for ready in select.select(descriptors, [], [], left)[0]:
            piece = os.read(ready, 1 << 16)
            data[ready] += piece
            if not piece or len(data[ready]) > _LARGEST_ANSWER:
                descriptors.remove(ready)
    return {descriptor: each.decode(errors="replace") for descriptor, each in data.items()}


def await_helper(pid: int, is_late: Callable[[], bool]) -> int | None:
    """Returns a helper's exit status. Once it is late, it kills the helper and returns None."""
    while not (reaped := os.waitpid(pid, os.WNOHANG))[0]:
        if is_late():
            kill_helper(pid)
            return None
        time.sleep(_LOOK_SECONDS)
    return os.waitstatus_to_exitcode(reaped[1])
