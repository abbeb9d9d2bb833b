"""Which thread or task of a process is stuck, if its main thread only waits for them."""

import re
from dataclasses import replace

from triage.analysis.stacks.waits import wait_of
from triage.model.stacks import Stack, ThreadStack
from triage.text.humanize import listed

# A task in one of these has nothing to do.
_IDLE_TASK = re.compile(
    r"asyncio/(?:queues\.py:get|tasks\.py:(?:sleep|_?wait\w*)|base_events\.py:serve_forever)$"
)
_JOINS = re.compile(
    r"threading\.py:(?:join|_shutdown)|futures/_base\.py:(?:result|wait|as_completed)|pool\.py:get"
)


def stuck_thread_first(stack: Stack) -> Stack:
    """Puts first the thread or task that the main thread waits for. Ties go by place, to be repeatable."""
    wait = wait_of(replace(stack, threads=stack.threads[:1]))
    if not wait or not stack.threads[0].main or not (wait.kind == "thread" or wait.call == "serving"):
        return stack
    main, *others = stack.threads
    stuck = [thread for thread in others if _may_be_stuck(thread, _is_joining(main))]
    first = min(stuck, key=_order, default=None)
    if first is None:
        return stack
    return replace(stack, threads=(first, main, *(thread for thread in others if thread is not first)))


def threads_text(stack: Stack) -> str | None:
    """Tells of a main thread that only waits, of other stuck threads, and of a dead task."""
    first, *others = stack.threads or (None,)
    clauses = []
    if first and not first.main and not first.is_task and any(thread.main for thread in others):
        main = next(thread for thread in others if thread.main).own_frame
        clauses.append(f"that is in a thread, and the main one waits{f' at {main.location}' if main else ''}")
        stuck = (thread.own_frame for thread in others if not thread.main and _may_be_stuck(thread, False))
        if places := sorted({frame.location for frame in stuck if frame and frame != first.own_frame}):
            clauses.append(f"other threads are at {listed(places, 3)}")
    elif first and first.main and _is_joining(first):
        awaited = (thread.own_frame for thread in others if not thread.is_task)
        if places := sorted({frame.location for frame in awaited if frame}):
            clauses.append(f"its other threads are at {listed(places, 3)}")
    if dead := min((thread for thread in stack.threads if thread.error), key=_order, default=None):
        place = f" at {dead.own_frame.location}" if dead.own_frame else ""
        clauses.append(f"an asyncio task has died unseen{place}, of {dead.error}")
    return "; ".join(clauses) or None


def _is_joining(thread: ThreadStack) -> bool:
    return any(_JOINS.search(f"{frame.file}:{frame.function}") for frame in thread.live_frames)


def _may_be_stuck(thread: ThreadStack, is_joined: bool) -> bool:
    """A thread that sleeps is more likely a monitor, unless the main thread is waiting for one to end."""
    own = thread.own_frame
    if own is None or thread.error or thread.awaits_tasks:
        return False
    if thread.is_task:
        return not _IDLE_TASK.search(f"{thread.frames[0].file}:{thread.frames[0].function}")
    return not thread.is_idle and (is_joined or "sleep(" not in (own.source or ""))


def _order(thread: ThreadStack) -> tuple[bool, bool, str, int]:
    """A thread comes before a task, which may be waiting for it."""
    own = thread.own_frame
    is_sleeping = own is not None and "sleep(" in (own.source or "")
    return thread.is_task, is_sleeping, own.file if own else "", (own and own.line) or 0
