"""What processes are doing, seen through /proc."""

import contextlib
import re
import shlex
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import psutil

from triage.devices.system import read_value
from triage.model.evidence import Activity, ProcessState
from triage.planning.jobs import rank_of, uses_device
from triage.text.humanize import listed
from triage.text.sanitize import one_line

_FUTEX_PRIVATE_FLAG = 128
_SAMPLE_SECONDS = 0.4
_SPINNING_PERCENT = 50
_POLLING_SWITCHES = 3
_ACTIVITIES: dict[str, Activity] = {
    psutil.STATUS_DISK_SLEEP: "uninterruptible",
    psutil.STATUS_STOPPED: "suspended",
    psutil.STATUS_TRACING_STOP: "suspended",
    psutil.STATUS_ZOMBIE: "exited",
}


@dataclass(frozen=True)
class _Sample:
    at: float
    cpu_seconds: float
    # The main thread's, as is the status.
    voluntary_switches: int
    status: str


class ProcessSampler:
    """Two looks a short while apart. Other work can go between them."""

    def __init__(self, processes: Iterable[psutil.Process]) -> None:
        self._first: dict[psutil.Process, _Sample] = {}
        for process in processes:
            with contextlib.suppress(psutil.Error):
                self._first[process] = _sample(process)
        self._ready_at = time.monotonic() + _SAMPLE_SECONDS

    def states(self) -> tuple[ProcessState, ...]:
        time.sleep(max(self._ready_at - time.monotonic(), 0))
        states = []
        for process, first in self._first.items():
            with contextlib.suppress(psutil.Error):
                states.append(_state(process, first, _sample(process)))
        return tuple(states)


def name_processes(pids: Iterable[int]) -> str:
    """Such as `pid 4242 (python)`. The command line is not read, as that can block on a stuck process."""
    names = {pid: read_value(Path(f"/proc/{pid}/comm")) for pid in sorted(pids)}
    return listed(f"pid {pid} ({one_line(name)})" if name else f"pid {pid}" for pid, name in names.items())


def _sample(process: psutil.Process) -> _Sample:
    times = process.cpu_times()
    return _Sample(
        time.monotonic(), times.user + times.system, process.num_ctx_switches().voluntary, process.status()
    )


def _state(process: psutil.Process, first: _Sample, last: _Sample) -> ProcessState:
    cpu_percent = 100 * (last.cpu_seconds - first.cpu_seconds) / (last.at - first.at)
    waits_in = read_value(Path(f"/proc/{process.pid}/wchan"))
    return ProcessState(
        pid=process.pid,
        parent=process.ppid(),
        command=one_line(shlex.join(process.cmdline()) or process.name(), 400),
        activity=_activity(first, last, cpu_percent),
        cpu_percent=round(cpu_percent),
        memory_bytes=process.memory_info().rss,
        threads=process.num_threads(),
        waits_in=None if waits_in == "0" else waits_in,
        rank=rank_of(process),
        uses_device=uses_device(process.pid),
        in_shared_wait="futex" in (waits_in or "") and _is_futex_shared(process.pid),
    )


def _activity(first: _Sample, last: _Sample, cpu_percent: float) -> Activity:
    if first.status == last.status and last.status in _ACTIVITIES:
        return _ACTIVITIES[last.status]
    switches = last.voluntary_switches - first.voluntary_switches
    if switches >= _POLLING_SWITCHES and cpu_percent < _SPINNING_PERCENT:
        return "polling"
    # On a busy host a spinning process gets less than its core, but is always ready to run.
    always_ready = first.status == last.status == psutil.STATUS_RUNNING
    return "spinning" if always_ready or cpu_percent >= _SPINNING_PERCENT else "blocked"


def _is_futex_shared(pid: int) -> bool:
    """The file has the call's number, the futex's address and then the operation."""
    found = re.match(r"\d+ \w+ (0x[0-9a-f]+)", read_value(Path(f"/proc/{pid}/syscall")) or "")
    return found is not None and not int(found[1], 16) & _FUTEX_PRIVATE_FLAG
