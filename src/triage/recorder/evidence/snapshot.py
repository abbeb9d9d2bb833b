"""Gathers the stacks and states of a trial's processes, and puts the one that is stuck first."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from triage.devices.probe import ProbeError
from triage.model.evidence import Evidence, ProcessState
from triage.model.stacks import Stack
from triage.recorder.evidence.agent_dump import dump_through_agents
from triage.recorder.evidence.py_spy import dump_through_py_spy
from triage.recorder.evidence.source_lines import with_sources
from triage.recorder.process.sampling import ProcessSampler

_MOST_PY_SPY_DUMPS = 8
_WAITING_MODULES = re.compile(
    r"/(?:subprocess|selectors|queue)\.py$|/(?:multiprocessing|concurrent|asyncio|elastic)/"
)
_NO_AGENT = (
    "no stack agent answered (python -I, -E or -S, a replaced PYTHONPATH, a suspended or exiting process)"
)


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
    stacks = dump_through_agents(pids, target.agent_folder) if target.agent_folder else {}
    states = sampler.states()
    gaps = (
        _fill_in_with_py_spy(target, stacks)
        if target.agent_folder
        else ["stack capture is off (--no-stacks)"]
    )
    by_pid = {state.pid: state for state in states}
    ordered = sorted(stacks, key=lambda pid: _suspect_order(stacks[pid], by_pid, target.stalled_ranks))
    first = {pid: position for position, pid in enumerate(ordered)}
    return replace(
        evidence,
        stacks=tuple(with_sources(stacks[pid], target.cwd, target.source_copies) for pid in ordered),
        processes=tuple(sorted(states, key=lambda state: first.get(state.pid, len(first)))),
        gaps=tuple(gaps),
    )


def _fill_in_with_py_spy(target: CaptureTarget, stacks: dict[int, Stack]) -> list[str]:
    pythons = [
        process.pid for process in target.processes if process.pid not in stacks and _is_python(process)
    ]
    gaps = [f"pid {pid}: {_NO_AGENT}" for pid in pythons[_MOST_PY_SPY_DUMPS:]]
    for pid in pythons[:_MOST_PY_SPY_DUMPS]:
        try:
            stacks[pid] = dump_through_py_spy(pid)
        except ProbeError as error:
            gaps.append(f"pid {pid}: {_NO_AGENT}, and {error}")
    return gaps if pythons or stacks else ["no stack: the trial has no Python process"]


def _is_python(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return "python" in Path(process.exe()).name
    return False


def _suspect_order(
    stack: Stack, states: Mapping[int, ProcessState], ranks: tuple[str, ...]
) -> tuple[int, ...]:
    """Low for the process that holds the others up: a launcher waits for it, and an idle worker for work."""
    state, frames = states.get(stack.pid or 0), stack.threads[0].frames
    in_waiting_module = bool(frames) and _WAITING_MODULES.search(frames[0].file) is not None
    waits = in_waiting_module or (state is not None and state.waits_in == "do_wait")
    depth, ancestor = 0, state
    while ancestor:
        depth, ancestor = depth + 1, states.get(ancestor.parent)
    is_own = stack.place is not None and stack.place.own
    return (state is None or state.rank not in ranks, waits, not is_own, -depth)
