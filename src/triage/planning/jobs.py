"""Finds a job that is already running: its processes, its ranks and its log. It only reads /proc."""

import contextlib
import os
import re
import shlex
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import psutil

from triage.agent._triage_agent.rank import RANK_VARIABLES
from triage.text.sanitize import one_line

_DEVICE_NODE = re.compile(r"/dev/(?:nvidia-uvm|tenstorrent/\d+)$")
_LOG_NAME = re.compile(r"\.(?:log|out|err)$")


def job_around(process: psutil.Process) -> psutil.Process:
    """Returns the launcher of a rank, if that has other ranks, and else the process itself."""
    rank = rank_of(process)
    for parent in process.parents() if rank is not None else ():
        if parent.pid == 1:
            break
        if rank_of(parent) != rank:
            ranks = {rank_of(child) for child in parent.children()} - {None}
            return parent if len(ranks) > 1 else process
    return process


def with_descendants(roots: Iterable[psutil.Process]) -> list[psutil.Process]:
    """Leaves out this process, which descends from the job if that is the user's shell."""
    found = set()
    for root in roots:
        with contextlib.suppress(psutil.Error):
            if root.is_running() and root.status() != psutil.STATUS_ZOMBIE:
                found |= {root, *root.children(recursive=True)}
    return sorted(found - {psutil.Process()}, key=lambda process: process.pid)


def variables_of(process: psutil.Process) -> dict[str, str]:
    with contextlib.suppress(psutil.Error, OSError):
        return process.environ()
    return {}


def rank_of(process: psutil.Process) -> str | None:
    variables = variables_of(process)
    return next((variables[name] for name in RANK_VARIABLES if name in variables), None)


def uses_device(pid: int) -> bool:
    """Reads only the links, since a look at the node itself could block in the driver."""
    return any(_DEVICE_NODE.match(target) for _, target in _descriptors(pid))


def jobs_on_cards() -> list[psutil.Process]:
    """Returns the outermost process of each job that has a card open, and that triage does not watch."""
    holders = [process for process in psutil.process_iter() if uses_device(process.pid)]
    jobs = []
    for process in holders:
        with contextlib.suppress(psutil.Error):
            if process.parent() not in holders and "TRIAGE_TRIAL_DIR" not in variables_of(process):
                jobs.append(job_around(process))
    return list(dict.fromkeys(jobs))


def describe_job(process: psutil.Process) -> str:
    with contextlib.suppress(psutil.Error):
        return one_line(shlex.join(process.cmdline()), 120)
    return "?"


def root_of(pid: int) -> str:
    """Returns what to put before a process's paths: nothing, unless it has mounts of its own."""
    return "" if is_in_our_namespace(pid, "mnt") else f"/proc/{pid}/root"


def is_in_our_namespace(pid: int, kind: str) -> bool:
    with contextlib.suppress(OSError):
        return os.readlink(f"/proc/{pid}/ns/{kind}") == os.readlink(f"/proc/self/ns/{kind}")
    return True


def logs_of(processes: Sequence[psutil.Process]) -> list[str]:
    """Returns the files that take the job's output, also through `tee`. A log is never read from a pipe."""
    pids = [process.pid for process in processes]
    streams = [
        (link, target) for pid in pids for link, target in _descriptors(pid) if link.name in ("1", "2")
    ]
    pipes = {target for _, target in streams if target.startswith("pipe:")}
    links = [link for link, _ in streams]
    for pid in psutil.pids() if pipes else ():
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/{pid}/fd/0") in pipes and Path(f"/proc/{pid}/comm").read_text() == "tee\n":
                links += [link for link, _ in _descriptors(pid)]
    named = (link for pid in pids for link, target in _descriptors(pid) if _LOG_NAME.search(target))
    return _written_files(links) or _written_files(named)


def _written_files(links: Iterable[Path]) -> list[str]:
    """Names a file by its link if its path leads elsewhere here, as in a container or once it is deleted."""
    files: dict[tuple[int, int], str] = {}
    for link in links:
        with contextlib.suppress(OSError):
            found, path = link.stat(), os.readlink(link)
            if stat.S_ISREG(found.st_mode) and link.lstat().st_mode & stat.S_IWUSR:
                is_here = os.path.exists(path) and os.path.samefile(path, link)
                files.setdefault((found.st_dev, found.st_ino), path if is_here else str(link))
    return list(files.values())


def _descriptors(pid: int) -> Iterator[tuple[Path, str]]:
    with contextlib.suppress(OSError):
        for link in sorted(Path(f"/proc/{pid}/fd").iterdir()):
            with contextlib.suppress(OSError):
                yield link, os.readlink(link)
