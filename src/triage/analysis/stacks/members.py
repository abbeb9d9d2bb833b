"""The part that each process plays in its job: a rank, a worker, or one that only starts or serves those."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from triage.analysis.stacks.waits import Wait, wait_of
from triage.model.evidence import Evidence, ProcessState
from triage.model.stacks import Frame, Stack

LOADER_WORKER = "DataLoader worker"
_WORKERS = {
    LOADER_WORKER: re.compile(r"utils/data/_utils/worker\.py:_worker_loop"),
    "pool worker": re.compile(r"multiprocessing/pool\.py:worker|futures/process\.py:_process_worker"),
}
_FLUSHES_A_QUEUE = re.compile(r"multiprocessing/queues\.py:_finalize_join")
_SERVICE = re.compile(
    r"/(?:resource_tracker|forkserver)\.py:main|managers\.py:_run_server|/compile_worker/|/wandb/sdk/service/"
)


@dataclass(eq=False)
class Member:
    stack: Stack
    state: ProcessState | None
    wait: Wait | None
    # Its kind, if a library runs it as a worker.
    worker: str | None
    # Its own, or else that of the process that it works for.
    rank: str | None
    # Whether it is that rank, and has not merely inherited the number.
    is_rank: bool = False
    parent: Member | None = field(default=None, repr=False)
    children: list[Member] = field(default_factory=list, repr=False)
    # A child, in any language, that it waits for without reading its output.
    unread_child: ProcessState | None = None

    @property
    def own_frames(self) -> list[Frame]:
        """Of its first thread, innermost first."""
        return [frame for thread in self.stack.threads[:1] for frame in thread.live_frames if frame.own]

    @property
    def is_idle(self) -> bool:
        return self.worker is not None and self.waits_for("message", "lock") and not self.own_frames

    @property
    def is_launcher(self) -> bool:
        if self.is_rank or self.unread_child or self.waits_for("collective"):
            return False
        return any(child.is_rank or self.waits_for("children") for child in self.children)

    def waits_for(self, *kinds: str) -> bool:
        return self.wait is not None and self.wait.kind in kinds


_LATEST: list[tuple[object, object, list[Member]]] = []


def members_of(evidence: Evidence) -> list[Member]:
    """In the order of the stacks, without the services that libraries start for themselves."""
    # One answer asks many times, and with thousands of ranks each takes a while.
    for stacks, processes, members in _LATEST:
        if stacks is evidence.stacks and processes is evidence.processes:
            return list(members)
    members = _members_of(evidence)
    _LATEST[:] = [(evidence.stacks, evidence.processes, members)]
    return list(members)


def _members_of(evidence: Evidence) -> list[Member]:
    states = {state.pid: state for state in evidence.processes}
    members = [
        _member(stack, states.get(stack.pid or 0)) for stack in evidence.stacks if not _runs(stack, _SERVICE)
    ]
    by_pid = {member.stack.pid: member for member in members}
    for member in members:
        ancestors = (by_pid[pid] for pid in _ancestors(member.state, states) if pid in by_pid)
        member.parent = next(ancestors, None)
        if member.parent:
            member.parent.children.append(member)
    _mark_unread_children(members, states)
    _mark_ranks(members)
    return members


def _mark_unread_children(members: Sequence[Member], states: dict[int, ProcessState]) -> None:
    by_pid = {member.stack.pid: member for member in members}
    flushing = {member.stack.pid for member in members if _runs(member.stack, _FLUSHES_A_QUEUE)}
    writers = {pid: state for pid, state in states.items() if pid in flushing or _is_in(state, "pipe_write")}
    for writer in writers.values():
        reader = next((by_pid[pid] for pid in _ancestors(writer, states) if pid in by_pid), None)
        # Beside another child, the pipe may lead to that one.
        if reader and all(child.stack.pid in writers for child in reader.children):
            is_waiting = reader.waits_for("children") or _is_in(reader.state, "pipe_read")
            reader.unread_child = writer if is_waiting else None


def _is_in(state: ProcessState | None, kernel_function: str) -> bool:
    """Newer kernels put `anon_` before the names of a pipe's functions."""
    return state is not None and (state.waits_in or "").endswith(kernel_function)


def _member(stack: Stack, state: ProcessState | None) -> Member:
    worker = next((name for name, pattern in _WORKERS.items() if _runs(stack, pattern)), None)
    return Member(stack, state, wait_of(stack, state), worker, stack.rank or (state.rank if state else None))


def _runs(stack: Stack, pattern: re.Pattern[str]) -> bool:
    frames = (frame for thread in stack.threads[:1] for frame in thread.live_frames)
    return any(pattern.search(f"{frame.file}:{frame.function}") for frame in frames)


def _ancestors(state: ProcessState | None, states: dict[int, ProcessState]) -> Iterator[int]:
    """None at all if the parents form a circle, as they may in a stranger's bundle."""
    found: list[int] = []
    while state and state.parent not in found:
        found.append(state.parent)
        state = states.get(state.parent)
    return iter(() if state else found)


def _mark_ranks(members: Sequence[Member]) -> None:
    """A variable such as SLURM_PROCID is inherited, so a number counts only where it differs from others."""
    if len({member.rank for member in members} - {None}) < 2:
        return
    for member in members:
        member.is_rank = member.rank is not None and not _has_inherited(member) and not _hands_on(member)
    for member in members:
        if member.rank is None and member.parent and member.parent.is_rank and member.worker:
            member.rank = member.parent.rank


def _has_inherited(member: Member) -> bool:
    return member.parent is not None and member.parent.rank == member.rank and not _hands_on(member.parent)


def _hands_on(member: Member) -> bool:
    """Whether it has started several ranks, one of them with its own number."""
    ranks = {child.rank for child in member.children if child.worker is None} - {None}
    return len(ranks) > 1 and member.rank in ranks
