"""Whether the stacks show a wait that nothing is going to end."""

import re

from triage.analysis.stacks.members import Member, members_of
from triage.model.evidence import Evidence
from triage.model.finding import ANSWER
from triage.model.stacks import ThreadStack

# Taking a lock leaves no frame, so only the line shows it.
_TAKES_A_LOCK = re.compile(r"\.acquire\(|^with [\w.]+(?:, *[\w.]+)*:")
_WAITING_FILE = re.compile(r"/(?:threading|selectors|subprocess)\.py$|/(?:multiprocessing|asyncio)/")
# A thread at one of these will wake by itself, or at a word from another host.
_MAY_WAKE = re.compile(
    r"sleep\(|timeout|\.(?:wait|join|result|acquire|get)\([^)]|/(?:socket|ssl)\.py|/httpcore/|/zmq/"
)


def is_asleep(evidence: Evidence) -> bool:
    return all(state.activity in ("blocked", "polling") for state in evidence.processes)


def waits_for_a_lock(member: Member) -> bool:
    return member.waits_for("lock", "thread") or _TAKES_A_LOCK.search(_own_line(member)) is not None


def cannot_go_on(member: Member) -> bool:
    """Tells whether it has left a child's pipe full, or has lost one of its asyncio tasks."""
    return member.unread_child is not None or any(thread.error for thread in member.stack.threads)


def is_deadlocked(earlier: Evidence, later: Evidence) -> bool:
    """Tells whether two looks agree that all processes only wait for each other."""
    members = members_of(later)
    places = [{stack.pid: stack.place for stack in look.stacks} for look in (earlier, later)]
    if not members or places[0] != places[1]:
        return False
    stuck = members[0]
    if _is_alone_with_its_lock(stuck) or (stuck.unread_child and not _may_wake(stuck)):
        return True
    if any(map(_may_wake, members)):
        return False
    # Ranks that are out of step may spin while they wait.
    if earlier.collectives and later.collectives:
        return earlier.collectives.text == later.collectives.text and later.collectives.priority == ANSWER
    # Nothing is known of a child in another language, such as `curl`.
    if any(state.pid not in places[1] and state.parent in places[1] for state in later.processes):
        return False
    threads = (thread for member in members for thread in member.stack.threads if thread.own_frame)
    is_waiting = cannot_go_on(stuck) or waits_for_a_lock(stuck) or stuck.waits_for("message", "loader")
    return is_waiting and all(map(_waits_for_another, threads)) and is_asleep(earlier) and is_asleep(later)


def _waits_for_another(thread: ThreadStack) -> bool:
    """In any other call, such as a library's pause before it tries again, it may be waiting for time."""
    innermost = thread.frames[0]
    is_known = _WAITING_FILE.search(innermost.file) or _TAKES_A_LOCK.search(innermost.source or "")
    return bool(is_known or thread.error)


def _is_alone_with_its_lock(member: Member) -> bool:
    """No other process can release a lock of threads, as one that was held at a fork is."""
    state, threads = member.state, member.stack.threads
    is_waiting = state is not None and "futex" in (state.waits_in or "") and not state.in_shared_wait
    is_alone = not any(thread.own_frame for thread in threads[1:])
    line = _own_line(member)
    return is_waiting and is_alone and bool(_TAKES_A_LOCK.search(line)) and not _MAY_WAKE.search(line)


def _own_line(member: Member) -> str:
    return (member.own_frames[0].source or "") if member.own_frames else ""


def _may_wake(member: Member) -> bool:
    living = [thread for thread in member.stack.threads if thread.frames and not thread.error]
    # What a library does in a thread of its own is not known.
    if any(not (thread.own_frame or thread.is_idle or thread.main) for thread in living):
        return True
    texts = (f"{thread.own_frame.source} {thread.frames[0].file}" for thread in living if thread.own_frame)
    is_serving = member.wait is not None and member.wait.call in ("serving", "socket")
    return any(map(_MAY_WAKE.search, texts)) or (is_serving and not cannot_go_on(member))
