"""Adds native frames to the evidence of a hang. It disturbs the processes, so only after the verdict."""

import itertools
import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from triage.devices.probe import ProbeError
from triage.devices.system import read_value
from triage.devices.tool_log import Deadline
from triage.model.evidence import Evidence, ProcessState
from triage.model.stacks import NativeFrame, Stack, ThreadStack
from triage.recorder.evidence.debuggers import Debugger, NativeThreads, find_debuggers, kernel_thread_id
from triage.recorder.evidence.snapshot import NO_PYTHON
from triage.recorder.process.sampling import name_processes
from triage.recorder.process.wrappers import is_wrapper
from triage.text.sanitize import one_line

NATIVE_SECONDS = 10.0
_MOST_PROCESSES = 8
_LONGEST_NAME = 300
_NO_DEBUGGER = "no native stacks: none of eu-stack, gdb and py-spy is on PATH. Install elfutils or gdb"
_EVALUATES_PYTHON = re.compile(r"_?PyEval_EvalFrame|_TAIL_CALL_")


def with_native_stacks(evidence: Evidence, agents: Path, folder: Path, deadline: Deadline) -> Evidence:
    """The debuggers' own text goes into `folder`."""
    debuggers, wanted = find_debuggers(), processes_to_attach(evidence)
    if not debuggers:
        return replace(evidence, gaps=(*evidence.gaps, _NO_DEBUGGER))
    stacks = {stack.pid: stack for stack in evidence.stacks}
    ranks = {state.pid: state.rank for state in evidence.processes}
    failures: dict[int, str] = {}

    def attach(pid: int) -> Stack | None:
        for debugger in debuggers:
            try:
                stack = stacks.get(pid) or Stack((), pid, debugger.name, rank=ranks.get(pid))
                return _attach(debugger, pid, stack, agents, folder, deadline)
            except ProbeError as error:
                failures[pid] = str(error)
        return None

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        taken = {stack.pid: stack for stack in pool.map(attach, wanted[:_MOST_PROCESSES]) if stack}
    gaps = [gap for gap in evidence.gaps if not (taken and gap == NO_PYTHON)]
    if failed := [pid for pid in wanted if pid in failures and pid not in taken]:
        gaps.append(f"no native stack of {name_processes(failed)}: {failures[failed[0]]}")
    if len(wanted) > _MOST_PROCESSES:
        gaps.append(f"native stacks were asked of only {_MOST_PROCESSES} of {len(wanted)} processes")
    return replace(evidence, stacks=tuple((stacks | taken).values()), gaps=tuple(gaps))


def processes_to_attach(evidence: Evidence) -> list[int]:
    """One of each set of equal Python stacks, and those that have none. The two kinds take turns."""
    groups: dict[object, int | None] = {}
    for stack in (stack for stack in evidence.stacks if stack.host is None):
        groups.setdefault(frozenset(thread.frames for thread in stack.threads), stack.pid)
    has_stack = {stack.pid for stack in evidence.stacks}
    parents = {state.parent for state in evidence.processes}
    others = [state for state in evidence.processes if state.pid not in has_stack and not _only_waits(state)]
    # A launcher such as mpirun is the least likely to be the stuck one.
    others.sort(key=lambda state: state.pid in parents)
    turns = itertools.zip_longest(groups.values(), (state.pid for state in others))
    return [pid for turn in turns for pid in turn if pid]


def _only_waits(state: ProcessState) -> bool:
    return state.host is not None or is_wrapper(state.pid) or not Path(f"/proc/{state.pid}").exists()


def _attach(
    debugger: Debugger, pid: int, stack: Stack, agents: Path, folder: Path, deadline: Deadline
) -> Stack:
    if deadline.has_passed:
        raise ProbeError(f"the debuggers {deadline.text}. --hold keeps a hang alive for your own")
    # Before the attach, which can end a wait and with it the process.
    names = {int(task.name): read_value(task / "comm") for task in Path(f"/proc/{pid}/task").glob("*")}
    tids = [kernel_thread_id(pid, thread.id or "", names) for thread in stack.threads]
    native = debugger.threads_of(pid, folder, deadline)
    for tid in re.findall(rf"(?m)^{pid} (\d+)$", read_value(agents / "threads") or ""):
        native.pop(int(tid), None)
    threads = [
        _under_python(thread, native.pop(tid or (pid if thread.main else 0), []))
        for thread, tid in zip(stack.threads, tids, strict=True)
    ]
    return replace(stack, threads=(*threads, *_without_python(native, pid, names)))


def _under_python(thread: ThreadStack, frames: Sequence[NativeFrame]) -> ThreadStack:
    if thread.frames:
        called = itertools.takewhile(lambda frame: not _EVALUATES_PYTHON.match(frame.function or ""), frames)
        frames = [frame for frame in called if not frame.is_interpreter]
    return replace(thread, native_frames=_shortened(frames))


def _without_python(native: NativeThreads, pid: int, names: dict[int, str | None]) -> list[ThreadStack]:
    return [
        ThreadStack((), str(tid), names.get(tid), main=tid == pid, native_frames=_shortened(native[tid]))
        for tid in sorted(native, key=lambda tid: (tid != pid, tid))
    ]


def _shortened(frames: Sequence[NativeFrame]) -> tuple[NativeFrame, ...]:
    """The name of a C++ template can fill a page."""
    return tuple(
        replace(frame, function=frame.function and one_line(frame.function, _LONGEST_NAME))
        for frame in frames
    )
