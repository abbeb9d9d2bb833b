"""A trial's process and all that descend from it, however they detach."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import functools
import itertools
import os
import re
import resource
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import psutil

from triage.devices.probe import is_helper
from triage.devices.system import read_value, system_path
from triage.recorder.process import copier
from triage.session.layout import STDERR, STDOUT

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_PTRACER = 1, 36, 0x59616D61
# A process that could not be killed keeps its pipes open for ever.
_DRAIN_SECONDS = 5.0


def adopt_orphans() -> None:
    """A process whose parent dies becomes our child, and so stays in sight."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def die_with_parent(parent: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    if os.getppid() != parent:
        os.kill(os.getpid(), signal.SIGKILL)


def ptrace_permission() -> tuple[dict[str, str], Callable[[], object] | None]:
    """Under Yama's default, a debugger that we start may attach only to a process that has named us.

    The variable makes the agent do that. The function is for between fork and exec, and so for any program.
    """
    if read_value(system_path("/proc/sys/kernel/yama/ptrace_scope")) != "1":
        return {}, None
    name_us = functools.partial(ctypes.CDLL(None).prctl, _PR_SET_PTRACER, os.getpid(), 0, 0, 0)
    return {"TRIAGE_PTRACER": str(os.getpid())}, name_us


class Child:
    def __init__(self, command: Sequence[str], env: Mapping[str, str], folder: Path, traceable: bool) -> None:
        """Raises OSError if it cannot be started."""
        variables, before_exec = ptrace_permission() if traceable else ({}, None)
        with contextlib.ExitStack() as opened:
            self._copier, (stdout, stderr) = _start_copier(folder, opened)
            # The copier, and such as a server that a hook left running on purpose.
            self._bystanders = set(psutil.Process().children())
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env={**env, **variables},
                preexec_fn=before_exec,
                start_new_session=True,
            )
        self.pid = self._process.pid
        self.peak_memory_bytes: int | None = None

    @property
    def status(self) -> int | None:
        """The exit code, or minus the signal. None while it runs."""
        return self._process.returncode

    def reap(self) -> None:
        """The one place where a trial's processes are reaped. A helper is left to whoever started it."""
        with contextlib.suppress(ChildProcessError):
            if self.status is None:
                self._reap(self.pid)
            while (dead := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)) is not None:
                if is_helper(dead.si_pid):
                    return
                self._reap(dead.si_pid)

    def drain(self) -> OSError | None:
        """Wait until the logs are whole, once its processes are gone. Return the error if some was lost."""
        deadline = time.monotonic() + _DRAIN_SECONDS
        while self._copier.returncode is None and time.monotonic() < deadline:
            time.sleep(0.001)
            self._reap(self._copier.pid)
        if not (status := self._copier.returncode):
            return None
        return OSError(status, os.strerror(status) if status > 0 else "the copier of its output was killed")

    def tree(self) -> list[psutil.Process]:
        """Its living processes."""
        found = []
        for root in set(psutil.Process().children()) - self._bystanders:
            with contextlib.suppress(psutil.Error, OSError):
                if os.getsid(root.pid) != os.getsid(0):
                    found += [root, *root.children(recursive=True)]
        return sorted(filter(is_living, found), key=lambda process: process.pid)

    def _reap(self, pid: int) -> None:
        reaped, status, usage = os.wait4(pid, os.WNOHANG)
        for process in (self._process, self._copier):
            if reaped == process.pid:
                process.returncode = os.waitstatus_to_exitcode(status)
        # The kernel's figure starts from our own, which the child had until its exec.
        if reaped and usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
            self.peak_memory_bytes = max(self.peak_memory_bytes or 0, usage.ru_maxrss * 1024)


def _start_copier(folder: Path, opened: contextlib.ExitStack) -> tuple[subprocess.Popen[bytes], list[int]]:
    """Return the copier, and the pipes that lead through it to the two logs."""
    given, pipes = [], []
    for name in (STDOUT, STDERR):
        reading, writing = os.pipe()
        opened.callback(os.close, reading)
        opened.callback(os.close, writing)
        with contextlib.suppress(OSError):
            fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, copier.PIPE_BYTES)
        given += [reading, opened.enter_context((folder / name).open("ab")).fileno()]
        pipes.append(writing)
    words = [sys.executable, "-I", "-S", copier.__file__, *map(str, given)]
    return subprocess.Popen(words, pass_fds=given, cwd="/", start_new_session=True), pipes


def is_living(process: psutil.Process) -> bool:
    """A process whose main thread has exited shows as a zombie while its other threads hold the device."""
    with contextlib.suppress(psutil.Error):
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    return False


def has_signal(pid: int, mask: Literal["SigIgn", "SigCgt"], number: int) -> bool:
    """Tell whether a process ignores a signal, or catches it."""
    found = re.search(rf"{mask}:\s*(\w+)", read_value(Path(f"/proc/{pid}/status")) or "")
    return found is not None and bool(int(found[1], 16) >> (number - 1) & 1)


def signal_name(number: int) -> str:
    with contextlib.suppress(ValueError):
        return signal.Signals(number).name
    return f"signal {number}"


def run_in_fork(work: Callable[[], object], kept: set[int]) -> int:
    """Start a process that dies with this one, and return its pid.

    It keeps only the given descriptors, since the recorder's locks must go when the recorder does.
    """
    parent = os.getpid()
    if pid := os.fork():
        return pid
    try:
        die_with_parent(parent)
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        for low, high in itertools.pairwise([2, *sorted(kept), limit]):
            os.closerange(low + 1, high)
        work()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
