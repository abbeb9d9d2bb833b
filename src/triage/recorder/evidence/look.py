"""One look at some processes of this host, through their agents or else py-spy. It stops none of them."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import psutil

from triage.analysis.stacks.collectives import RankCalls
from triage.analysis.stacks.threads import stuck_thread_first
from triage.devices.probe import ProbeError
from triage.model.evidence import ProcessState
from triage.model.serialization import DecodeError, decode
from triage.model.stacks import Frame, Stack
from triage.planning.jobs import root_of
from triage.recorder.evidence.agent_dump import dump_through_agents
from triage.recorder.evidence.py_spy import dump_through_py_spy
from triage.recorder.process.sampling import ProcessSampler, name_processes
from triage.text.sanitize import one_line
from triage.text.secret_names import is_secret_name
from triage.text.source import FileSource

_MOST_PY_SPY_DUMPS = 256
_NO_AGENT = (
    "no stack agent answered (python -I, -E or -S, a replaced PYTHONPATH, a suspended or exiting process)"
)
_LARGEST_SOURCE = 4 << 20


@dataclass(frozen=True)
class HostLook:
    stacks: tuple[Stack, ...] = ()
    states: tuple[ProcessState, ...] = ()
    gaps: tuple[str, ...] = ()
    collectives: tuple[RankCalls, ...] = ()
    # By pid, the simple variables at that process's place.
    variables: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    hosts: tuple[str, ...] = ()

    @staticmethod
    def joined(looks: Sequence[HostLook]) -> HostLook:
        return HostLook(
            tuple(stack for look in looks for stack in look.stacks),
            tuple(state for look in looks for state in look.states),
            tuple(gap for look in looks for gap in look.gaps),
            tuple(calls for look in looks for calls in look.collectives),
            {pid: own for look in looks for pid, own in look.variables.items()},
            tuple(host for look in looks for host in look.hosts),
        )


def look_at(
    processes: Sequence[psutil.Process], agent_folder: Path | None, copies: Mapping[Path, Path] | None = None
) -> HostLook:
    """It can block on a stuck process. Processes that are not ours have no `agent_folder`."""
    sampler = ProcessSampler(processes)
    dumps = dump_through_agents([process.pid for process in processes], agent_folder) if agent_folder else {}
    stacks = {pid: stack for pid, (stack, _) in dumps.items()}
    # While the GIL is stuck only faulthandler can dump, and that stops at 100 threads.
    wanted = [process.pid for process in processes if is_python(process)]
    wanted = [pid for pid in wanted if pid not in stacks or stacks[pid].lacks_main]
    gaps = _fill_in_with_py_spy(wanted, stacks, f"{_NO_AGENT}, and " if agent_folder else "")
    states = sampler.states()
    # A rank that the process told itself counts before one from the environment that it began with.
    ranks = {state.pid: state.rank for state in states}
    ranks |= {pid: stack.rank for pid, stack in stacks.items() if stack.rank}
    placed = {
        pid: placed_stack(replace(stack, rank=ranks.get(pid)), copies or {}) for pid, stack in stacks.items()
    }
    return HostLook(
        tuple(placed.values()),
        tuple(replace(state, rank=ranks[state.pid]) for state in states),
        tuple(gaps),
        tuple(filter(None, (rank_calls(said.get("collectives")) for _, said in dumps.values()))),
        {str(pid): _variables(placed[pid], said) for pid, (_, said) in dumps.items()},
    )


def rank_calls(said: object) -> RankCalls | None:
    with contextlib.suppress(DecodeError):
        return decode(RankCalls, said) if said else None
    return None


def placed_stack(stack: Stack, copies: Mapping[Path, Path]) -> Stack:
    """Adds the lines of source, as the process sees them, and puts the thread that is stuck first."""
    cwd = Path.cwd()
    with contextlib.suppress(OSError):
        cwd = Path(os.readlink(f"/proc/{stack.pid}/cwd")) if stack.method == "py-spy" else cwd
    return stuck_thread_first(with_sources(stack, cwd, copies, root_of(stack.pid or 0)))


def _variables(stack: Stack, said: Mapping[str, Any]) -> dict[str, str]:
    found = said.get("locals", {}).get(f"{stack.place.file}:{stack.place.line}", {}) if stack.place else {}
    return {name: str(value) for name, value in found.items() if not is_secret_name(name)}


def _fill_in_with_py_spy(pids: Sequence[int], stacks: dict[int, Stack], prefix: str) -> list[str]:
    """Returns the gaps. Processes that failed for one reason share a gap."""
    failed: dict[str, list[int]] = {}

    def dump(pid: int) -> None:
        try:
            stacks[pid] = dump_through_py_spy(pid)
        except ProbeError as error:
            lacks_main = "with the GIL held and over 100 threads, the main thread needs py-spy"
            failed.setdefault(lacks_main if pid in stacks else f"{prefix}{error}", []).append(pid)

    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 8)) as pool:
        list(pool.map(dump, pids[:_MOST_PY_SPY_DUMPS]))
    if rest := pids[_MOST_PY_SPY_DUMPS:]:
        failed[f"py-spy is asked of only {_MOST_PY_SPY_DUMPS} processes"] = list(rest)
    return [f"{name_processes(own)}: {why}" for why, own in failed.items()]


def is_python(process: psutil.Process) -> bool:
    """Another user's program is known only by its name."""
    with contextlib.suppress(psutil.Error):
        try:
            return "python" in Path(process.exe()).name
        except psutil.AccessDenied:
            return process.name().startswith(("python", "pt_main"))
    return False


def with_sources(stack: Stack, cwd: Path, copies: Mapping[Path, Path], root: str = "") -> Stack:
    """`copies` hold the script as it was launched. `root` leads to the files of a container."""
    files: dict[str, list[bytes]] = {}

    def with_source(frame: Frame) -> Frame:
        if frame.file not in files and "\0" not in frame.file:
            path = (cwd / frame.file).resolve()
            source = FileSource(f"{root}{cwd / frame.file}" if root else copies.get(path, path))
            files[frame.file] = source.read(0, _LARGEST_SOURCE).splitlines()
        lines = files.get(frame.file, [])
        if not frame.line or not 0 < frame.line <= len(lines):
            return frame
        return replace(frame, source=one_line(lines[frame.line - 1].decode(errors="replace")))

    threads = tuple(
        replace(thread, frames=tuple(map(with_source, thread.frames))) for thread in stack.threads
    )
    return replace(stack, threads=threads)
