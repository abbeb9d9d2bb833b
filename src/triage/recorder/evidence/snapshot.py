"""Gathers the stacks and states of a trial's processes, and puts the one that is stuck first."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from triage.analysis.stacks.culprit import find_culprit, most_telling_first, stuck_pids
from triage.analysis.stacks.threads import stuck_thread_first
from triage.devices.probe import ProbeError
from triage.model.evidence import Evidence, ProcessState
from triage.model.stacks import Frame, Stack
from triage.recorder.evidence.agent_dump import dump_through_agents
from triage.recorder.evidence.py_spy import dump_through_py_spy
from triage.recorder.process.sampling import ProcessSampler
from triage.text.sanitize import one_line
from triage.text.secret_names import is_secret_name
from triage.text.source import FileSource

_MOST_PY_SPY_DUMPS = 8
_STUCK_PIDS = "stuck"
_NO_AGENT = (
    "no stack agent answered (python -I, -E or -S, a replaced PYTHONPATH, a suspended or exiting process)"
)
_LARGEST_SOURCE = 4 << 20


@dataclass(frozen=True)
class CaptureTarget:
    processes: Sequence[psutil.Process]
    # None when stacks are turned off.
    agent_folder: Path | None
    stalled_ranks: tuple[str, ...]
    cwd: Path
    source_copies: Mapping[Path, Path]


def examine(target: CaptureTarget, evidence: Evidence) -> Evidence:
    """It can block on a stuck process, so call it in the background."""
    sampler = ProcessSampler(target.processes)
    pids = [process.pid for process in target.processes]
    details: dict[int, dict[str, Any]] = {}
    stacks = dump_through_agents(pids, target.agent_folder, details) if target.agent_folder else {}
    states = sampler.states()
    gaps = _fill_in_with_py_spy(target, stacks)
    gaps += _recover_main_threads(stacks)
    evidence = replace(_with_stacks(evidence, stacks, states, target), gaps=tuple(gaps))
    if evidence.cause not in ("stall", "silence") or target.agent_folder is None:
        return _with_variables(most_telling_first(evidence), details)
    evidence = most_telling_first(replace(evidence, culprit=_lasting_culprit(evidence, target)))
    with contextlib.suppress(OSError):
        (target.agent_folder / _STUCK_PIDS).write_text(" ".join(map(str, stuck_pids(evidence))))
    return _with_variables(evidence, details)


def _with_variables(evidence: Evidence, details: Mapping[int, Mapping[str, Any]]) -> Evidence:
    stack = evidence.stacks[0] if evidence.stacks else None
    if stack is None or (place := stack.place) is None:
        return evidence
    found = details.get(stack.pid or 0, {}).get("locals", {}).get(f"{place.file}:{place.line}", {})
    return replace(evidence, variables={name: str(found[name]) for name in found if not is_secret_name(name)})


def read_stuck_pids(agent_folder: Path) -> list[int]:
    """Those of the running trial's latest stall, for its hook. The worker keeps no evidence in memory."""
    source = FileSource(agent_folder / _STUCK_PIDS)
    return [int(word) for word in source.read(0, source.size()).split()]


def _with_stacks(
    evidence: Evidence, stacks: Mapping[int, Stack], states: Sequence[ProcessState], target: CaptureTarget
) -> Evidence:
    """A rank that the process told itself counts before one from the environment that it began with."""
    ranks = {state.pid: state.rank for state in states}
    ranks |= {pid: stack.rank or ranks.get(pid) for pid, stack in stacks.items()}
    return replace(
        evidence,
        stacks=tuple(
            stuck_thread_first(
                with_sources(replace(stack, rank=ranks[pid]), target.cwd, target.source_copies)
            )
            for pid, stack in stacks.items()
        ),
        processes=tuple(replace(state, rank=ranks[state.pid]) for state in states),
    )


def _lasting_culprit(evidence: Evidence, target: CaptureTarget) -> int | None:
    """Of ranks that still run, one is often out of step for a moment. So a second dump must agree."""
    culprit = find_culprit(evidence, target.stalled_ranks)
    if culprit is None or target.agent_folder is None:
        return culprit
    stacks = {stack.pid: stack for stack in evidence.stacks if stack.pid}
    stacks |= dump_through_agents(list(stacks), target.agent_folder)
    again = _with_stacks(evidence, stacks, evidence.processes, target)
    return culprit if find_culprit(again, target.stalled_ranks) == culprit else None


def _recover_main_threads(stacks: dict[int, Stack]) -> list[str]:
    """While the GIL is stuck only faulthandler can dump, and that stops at 100 threads."""
    gaps = []
    for position, pid in enumerate([pid for pid, stack in stacks.items() if stack.lacks_main]):
        if position < _MOST_PY_SPY_DUMPS:
            with contextlib.suppress(ProbeError):
                stacks[pid] = dump_through_py_spy(pid)
        if stacks[pid].lacks_main:
            gaps.append(f"pid {pid}: with the GIL held and over 100 threads, the main thread needs py-spy")
    return gaps


def _fill_in_with_py_spy(target: CaptureTarget, stacks: dict[int, Stack]) -> list[str]:
    if target.agent_folder is None:
        return ["stack capture is off (--no-stacks)"]
    pythons = [
        process.pid for process in target.processes if process.pid not in stacks and is_python(process)
    ]
    gaps = [f"pid {pid}: {_NO_AGENT}" for pid in pythons[_MOST_PY_SPY_DUMPS:]]
    for pid in pythons[:_MOST_PY_SPY_DUMPS]:
        try:
            stacks[pid] = dump_through_py_spy(pid)
        except ProbeError as error:
            gaps.append(f"pid {pid}: {_NO_AGENT}, and {error}")
    return gaps if pythons or stacks else ["no stack: the trial has no Python process"]


def is_python(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return "python" in Path(process.exe()).name
    return False


def with_sources(stack: Stack, cwd: Path, copies: Mapping[Path, Path]) -> Stack:
    """`copies` hold the script as it was launched, since it may have been edited since."""
    files: dict[str, list[bytes]] = {}

    def with_source(frame: Frame) -> Frame:
        if frame.file not in files and "\0" not in frame.file:
            path = (cwd / frame.file).resolve()
            files[frame.file] = FileSource(copies.get(path, path)).read(0, _LARGEST_SOURCE).splitlines()
        lines = files.get(frame.file, [])
        if not frame.line or not 0 < frame.line <= len(lines):
            return frame
        return replace(frame, source=one_line(lines[frame.line - 1].decode(errors="replace")))

    threads = tuple(
        replace(thread, frames=tuple(map(with_source, thread.frames))) for thread in stack.threads
    )
    return replace(stack, threads=threads)
