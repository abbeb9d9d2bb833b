"""The processes around a script that only start it, limit it or pass on its output."""

import contextlib
import os
import re
import time
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import psutil

from triage.devices.system import read_value

_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "make")
# At a SIGINT, each of these would send the script a second signal, start a timer to kill it, or drop a lock.
_LAUNCHERS = ("timeout", "flock", "time", "env", "sudo", "uv", "conda", "mamba", "micromamba", "pixi")
# If one of these went first, the script would die of SIGPIPE while it closes the device.
_FILTERS = ("tee", "cat", "grep", "sed", "awk", "gawk", "mawk", "ts", "tail")
_DURATION = re.compile(r"(\d+\.?\d*|\.\d+)([smhd]?)")
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_TIMEOUT_OPTIONS_WITH_A_VALUE = ("-k", "--kill-after", "-s", "--signal")


def is_wrapper(pid: int) -> bool:
    return _is_one_of(pid, (*_SHELLS, *_LAUNCHERS, *_FILTERS))


def to_interrupt(tree: Sequence[psutil.Process], child: int) -> list[psutil.Process]:
    """Return those that Ctrl-C would reach if no wrapper stood in the way, or made a group of its own."""
    groups, launchers = {child}, set()
    for process in tree:
        with contextlib.suppress(psutil.Error, OSError):
            if _is_one_of(process.pid, _LAUNCHERS):
                # Only sudo itself can signal what it runs as another user.
                below = [started for started in process.children() if os.getuid() in (0, started.uids().real)]
                launchers |= {process} if below else set()
                if all(is_wrapper(parent.pid) for parent in process.parents() if parent in tree):
                    groups |= {os.getpgid(started.pid) for started in below}
    members = [process for process in tree if _group_of(process) in groups and process not in launchers]
    has_script = not all(is_wrapper(process.pid) for process in members)
    return [process for process in members if not (has_script and _is_filter(process.pid))]


def time_limit(tree: Sequence[psutil.Process], stuck: Sequence[int]) -> float | None:
    """Return when a `timeout` will end all the stuck processes, on the monotonic clock."""
    ends = []
    for process in tree:
        with contextlib.suppress(psutil.Error, OSError):
            if not (_is_one_of(process.pid, ("timeout",)) and (seconds := _limit_in(process.cmdline()))):
                continue
            if stuck and set(stuck) <= {below.pid for below in process.children(recursive=True)}:
                # psutil's start time is off by up to a second.
                ticks = int(Path(f"/proc/{process.pid}/stat").read_bytes().rpartition(b")")[2].split()[19])
                age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
                ends.append(time.monotonic() - age + seconds)
    return min(ends, default=None)


def _limit_in(words: Sequence[str]) -> float | None:
    for before, word in pairwise(words):
        if before not in _TIMEOUT_OPTIONS_WITH_A_VALUE and (found := _DURATION.fullmatch(word)):
            return float(found[1]) * _UNITS[found[2]]
    return None


def _is_filter(pid: int) -> bool:
    """`tail -f LOG` reads no pipe, and would not end with the script."""
    with contextlib.suppress(OSError):
        return _is_one_of(pid, _FILTERS) and Path(f"/proc/{pid}/fd/0").is_fifo()
    return False


def _is_one_of(pid: int, names: Sequence[str]) -> bool:
    """A script has its own name as a process, and its interpreter's as a program."""
    with contextlib.suppress(OSError):
        if os.path.basename(os.readlink(f"/proc/{pid}/exe")) in names:
            return True
    return read_value(Path(f"/proc/{pid}/comm")) in names


def _group_of(process: psutil.Process) -> int | None:
    with contextlib.suppress(OSError):
        return os.getpgid(process.pid)
    return None
