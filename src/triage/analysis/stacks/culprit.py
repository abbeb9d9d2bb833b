"""Which process holds up the others. Where the stacks allow two readings, none is blamed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from triage.analysis.stacks.members import LOADER_WORKER, Member, members_of
from triage.model.evidence import Evidence
from triage.model.stacks import Stack

# These wait for their own children or threads, and so never for a peer.
_INWARD_WAITS = ("loader", "children", "thread")
_JOINT_WAITS = ("collective", "device")


def find_culprit(evidence: Evidence, ranks_behind: Sequence[str] = ()) -> int | None:
    """Its pid. `ranks_behind` are those whose heartbeats stopped at the lowest iteration."""
    members = members_of(evidence)
    if len(members) < 2:
        return None
    peers = _ranks(members) or [member for member in members if member.parent is None]
    if len(peers) == 1:
        found = _within(peers[0])
    else:
        odd = _odd_one(peers, ranks_behind, is_complete=not _lacks_a_rank(evidence, members))
        found = odd and _blame_within(odd)
    return found.stack.pid if found else None


def culprit_of(evidence: Evidence | None) -> Stack | None:
    if evidence is None or evidence.culprit is None:
        return None
    return next((stack for stack in evidence.stacks if stack.pid == evidence.culprit), None)


def most_telling_first(evidence: Evidence) -> Evidence:
    """The first stack gives a hang its place, so ties go by place, which is the same in the next trial."""
    members = {member.stack.pid: member for member in members_of(evidence)}

    def order(stack: Stack) -> tuple[object, ...]:
        member, place = members.get(stack.pid), stack.place
        where = (not place.own, place.file, place.line or 0) if place else (True, "", 0)
        return stack.pid != evidence.culprit, _distance(member), *where

    stacks = sorted(evidence.stacks, key=order)
    positions = {stack.pid: position for position, stack in enumerate(stacks)}
    processes = sorted(evidence.processes, key=lambda state: positions.get(state.pid, len(positions)))
    return replace(evidence, stacks=tuple(stacks), processes=tuple(processes))


def stuck_pids(evidence: Evidence) -> list[int]:
    """Returns those of this host, without launchers, services and idle workers, as far as stacks tell."""
    stuck = [each.stack.pid for each in members_of(evidence) if not (each.is_launcher or each.is_idle)]
    known = {stack.pid for stack in evidence.stacks}
    parents = {state.parent for state in evidence.processes}
    without_stack = [
        state.pid
        for state in evidence.processes
        if state.pid not in known and state.pid not in parents and state.activity != "exited"
    ]
    others = without_stack if known else [state.pid for state in evidence.processes]
    pids = [evidence.culprit, *stuck, *others]
    elsewhere = {state.pid for state in evidence.processes if state.host}
    return [pid for pid in dict.fromkeys(pids) if pid and pid not in elsewhere]


def _distance(member: Member | None) -> int:
    """How far from the cause it is likely to be."""
    if member is None or member.is_idle:
        return 5
    if member.is_launcher:
        return 4
    if not _is_awaited(member):
        return 3
    if member.wait is None or (member.waits_for("thread") and not member.children):
        return 0
    return 1 if member.waits_for("lock", *_JOINT_WAITS) else 2


def _is_awaited(member: Member) -> bool:
    """False for a child that runs beside its parent's work, such as a monitor."""
    parent = member.parent
    if parent is None or member.is_rank or member.waits_for("collective"):
        return True
    if parent.waits_for("loader"):
        return member.worker == LOADER_WORKER
    return parent.waits_for("message", *_INWARD_WAITS) and member.worker != LOADER_WORKER


def _ranks(members: Sequence[Member]) -> list[Member]:
    """With those that run the same code as a rank: one that holds the GIL cannot tell its number."""

    def entry(member: Member) -> object:
        return member.parent, *((frame.file, frame.function) for frame in member.own_frames[-1:])

    entries = {entry(member) for member in members if member.is_rank}
    return [each for each in members if each.is_rank or (not each.worker and entry(each) in entries)]


def _lacks_a_rank(evidence: Evidence, members: Sequence[Member]) -> bool:
    numbered = {state.rank for state in evidence.processes} - {None}
    return not numbered <= {member.rank for member in members}


def _within(top: Member) -> Member | None:
    """The culprit among a process and its children, where no other process waits for it."""
    if any(child.waits_for("collective") for child in top.children):
        peers = [top, *top.children] if top.waits_for("collective") else top.children
        odd = _odd_one([peer for peer in peers if peer.worker != LOADER_WORKER])
        return odd if odd is top or odd is None else _blame_within(odd)
    if top.unread_child:
        return top
    if top.wait is None:
        # It may be polling for a child that is at work.
        return top if all(child.is_idle for child in top.children) else None
    awaited = [child for child in top.children if _is_awaited(child)]
    if len(awaited) == 1 and awaited[0].children:
        return _within(awaited[0])
    odd = _odd_one(awaited)
    return odd and _blame_within(odd)


def _blame_within(member: Member) -> Member:
    """It holds up its peers, but may itself be waiting for one of its workers."""
    odd = _odd_one([child for child in member.children if _is_awaited(child) and not child.is_rank])
    return _blame_within(odd) if odd else member


def _odd_one(
    peers: Sequence[Member], ranks_behind: Sequence[str] = (), is_complete: bool = True
) -> Member | None:
    peers = [_doing_its_work(peer) for peer in peers]
    free = [peer for peer in peers if _is_free(peer)]
    outside = [peer for peer in peers if not peer.waits_for("collective")]
    if not free and len(peers) > len(outside) == 1 and outside[0].waits_for("lock"):
        return outside[0]
    if len(free) == 1:
        return free[0]
    alone = [group[0] for group in _by_place(peers) if len(group) == 1]
    if behind := [peer for peer in alone if peer in free and [peer.rank] == list(ranks_behind)]:
        return behind[0] if len(behind) == 1 else None
    if not is_complete or len(alone) != 1 or len(_by_place(peers)) != 2:
        return None
    odd, other = alone[0], next(peer for peer in peers if peer is not alone[0])
    if len(free) == len(peers):
        return odd
    # Two calls of one collective would have met, so then something else is wrong.
    are_joint = odd.waits_for(*_JOINT_WAITS) and other.waits_for(*_JOINT_WAITS)
    return odd if are_joint and odd.wait != other.wait else None


def _doing_its_work(member: Member) -> Member:
    """A wrapper script stands for the one child that it waits for."""
    is_wrapper = member.waits_for("children") and len(member.children) == 1 and not member.children[0].is_rank
    return _doing_its_work(member.children[0]) if is_wrapper else member


def _is_free(member: Member) -> bool:
    """Whether it waits for none of its peers."""
    is_suspended = member.state is not None and member.state.activity == "suspended"
    return is_suspended or member.wait is None or member.waits_for(*_INWARD_WAITS)


def _by_place(members: Sequence[Member]) -> list[list[Member]]:
    groups: dict[object, list[Member]] = defaultdict(list)
    for member in members:
        groups[member.stack.place, member.wait].append(member)
    return list(groups.values())
