"""Stacks made short enough to read: equal ones once, and library frames and idle threads folded."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TypeVar

from triage.analysis.stacks.members import Member, members_of
from triage.analysis.stacks.sentence import name_of
from triage.model.evidence import Evidence
from triage.model.stacks import Frame, NativeFrame, Stack, ThreadStack
from triage.text.humanize import listed, plural

F = TypeVar("F", Frame, NativeFrame)

_PACKAGE = re.compile(r".*(?:-packages|/python\d[\d.]*t?)/(\w+)|<frozen (\w+)|(?:.*/)?([\w+-]+)")


@dataclass(frozen=True)
class StackGroup:
    # Of the processes that have this stack. It is empty for a trial's only process.
    name: str
    stack: Stack
    count: int = 1
    # A launcher, an idle worker or a library's service, for which one line is enough.
    is_bystander: bool = False


@dataclass(frozen=True)
class ThreadGroup:
    thread: ThreadStack
    count: int


def stack_groups(evidence: Evidence) -> list[StackGroup]:
    """The culprit's comes first."""
    members = {id(member.stack): member for member in members_of(evidence)}
    groups: dict[object, list[Stack]] = defaultdict(list)
    for stack in evidence.stacks:
        member = members.get(id(stack))
        part = member and (member.is_rank, member.worker, member.is_launcher)
        groups[stack.pid == evidence.culprit, part, stack.header, _identity(stack)].append(stack)
    found = [
        _group(stacks, [members[id(each)] for each in stacks if id(each) in members], evidence)
        for stacks in groups.values()
    ]
    return [replace(each, is_bystander=False) for each in found[:1]] + found[1:]


def _identity(stack: Stack) -> object:
    """Native frames are taken of one process only, so they count only where there is nothing else."""
    python = frozenset(thread.live_frames for thread in stack.threads if thread.frames and not thread.is_idle)
    return python or frozenset(thread.native_frames for thread in stack.threads)


def _group(stacks: Sequence[Stack], members: Sequence[Member], evidence: Evidence) -> StackGroup:
    shown = max(stacks, key=lambda stack: any(thread.native_frames for thread in stack.threads))
    if not members:
        return StackGroup(plural(len(stacks), "helper process"), shown, len(stacks), is_bystander=True)
    is_only = len(evidence.stacks) == 1 or shown.pid is None
    rank = f"rank {members[0].rank}" if members[0].rank else ""
    name = rank if is_only else name_of(members)
    return StackGroup(name, shown, len(stacks), members[0].is_launcher or members[0].is_idle)


def thread_groups(stack: Stack) -> list[ThreadGroup]:
    """The first thread, and those of the others that are not idle."""
    groups: dict[object, list[ThreadStack]] = defaultdict(list)
    for thread in stack.threads[1:]:
        if not thread.is_idle:
            groups[thread.frames, thread.native_frames].append(thread)
    others = [ThreadGroup(threads[0], len(threads)) for threads in groups.values()]
    others.sort(key=lambda group: not (group.thread.own_frame or group.thread.own_native_frame))
    return [*(ThreadGroup(thread, 1) for thread in stack.threads[:1]), *others]


def idle_threads_text(stack: Stack) -> str | None:
    idle = [thread for thread in stack.threads[1:] if thread.is_idle]
    frames = filter(None, (thread.own_frame for thread in idle))
    places = dict.fromkeys(f"{frame.function} ({frame.location})" for frame in frames)
    if not idle:
        return None
    return plural(len(idle), "idle thread") + (f", waiting in {listed(places, 3)}" if places else "")


def folded(frames: Sequence[F]) -> Iterator[F | str]:
    """Keeps the innermost frame, the user's, and the calls that those make. A text stands for the rest."""

    def is_kept(position: int) -> bool:
        return position == 0 or any(frame.own for frame in frames[position : position + 2])

    for kept, positions in groupby(range(len(frames)), is_kept):
        run = [frames[position] for position in positions]
        if kept or len(run) == 1:
            yield from _without_repeats(run)
        else:
            packages = dict.fromkeys(filter(None, map(_package, run)))
            yield plural(len(run), "frame") + (f" of {listed(packages, 4)}" if packages else "")


def _without_repeats(frames: Sequence[F]) -> Iterator[F | str]:
    for frame, equal in groupby(frames):
        yield frame
        if repeats := len(list(equal)) - 1:
            yield f"{plural(repeats, 'more frame')} like it"


def _package(frame: Frame | NativeFrame) -> str | None:
    found = _PACKAGE.match(
        frame.file if isinstance(frame, Frame) else (frame.library or "").rpartition("/")[2]
    )
    return found[found.lastindex or 0] if found else None
