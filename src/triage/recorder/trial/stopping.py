"""Takes a trial's last evidence, asks it to leave, and gathers how it ended."""

from __future__ import annotations

import time
from dataclasses import replace

from triage.analysis.verdicts.ending import Ending
from triage.model.journal import StallRecovered
from triage.recorder.process.sampling import name_processes
from triage.recorder.process.terminate import Stopper, patience
from triage.recorder.process.tree import Child, signal_name
from triage.recorder.trial.state import TrialState
from triage.text.humanize import duration

# A user who stops a trial that has been silent for this long may well think it stuck.
_NOTABLE_SILENCE = 1.0


def bring_to_an_end(trial: TrialState, child: Child, stopper: Stopper) -> Ending:
    """Returns how things stood before any signal."""
    context, watchdog = trial.context, trial.watchdog
    trial.look()
    trial.is_stopping = True
    ending = watchdog.before_stopping()
    if child.status is not None:
        if leftovers := [process.pid for process in child.tree()]:
            trial.note(f"It left {name_processes(leftovers)} running, which triage ended.")
            stopper.interrupt_the_rest(patience(context.plan))
        return _with_status(ending, child)
    is_healthy = watchdog.stall is None and not context.disk.failure()
    if is_healthy and watchdog.silent_seconds >= _NOTABLE_SILENCE:
        trial.evidence.examine(child, "request", trial.look)
    if ending.stall and not ending.stall.waiting and not context.disk.failure():
        _look_inside(trial, child, stopper)
    _interrupt(trial, child, stopper, is_healthy)
    return replace(ending, stopped_by_user=trial.is_interrupted)


def _look_inside(trial: TrialState, child: Child, stopper: Stopper) -> None:
    """The verdict is final, and a held trial has been released."""
    orders, stops = trial.context.requests, max(trial.stops(), 1)
    if trial.ops:
        trial.ops.read_before_signals(child, trial.suspects)
    # A debugger or a dump can end it before our first signal does, and that is no finding either.
    stopper.sent.add("SIGINT")
    trial.evidence.look_inside(
        child, lambda: trial.look_then(lambda: trial.stops() > stops or orders.eviction is not None)
    )


def _interrupt(trial: TrialState, child: Child, stopper: Stopper, is_healthy: bool) -> None:
    context, stops = trial.context, max(trial.stops(), 1)
    has_time = is_healthy and not context.requests.eviction
    seconds = context.plan.allowance("teardown") if has_time else patience(context.plan)
    text = f"Stopping trial {trial.number}: it has {duration(seconds)} to clean up and exit."
    with context.journal.waiting("stopping", text + (" Stop again to kill it." if has_time else "")):
        stopper.interrupt(child.pid, seconds, give_up=lambda: trial.stops() > stops)
        if child.status is not None:
            stopper.interrupt_the_rest(patience(context.plan))
        elif is_healthy:
            trial.evidence.examine(child, "request", trial.look)


def completed(trial: TrialState, ending: Ending, child: Child) -> Ending:
    """With what can be known only once its processes are gone."""
    child.reap()
    stall = ending.stall
    if ending.exit_code is not None or ending.signal is not None:
        # It left by itself, so its stall was no hang; a wait for the device may still explain it.
        if stall and ending.exit_code == 0:
            trial.context.journal.write(StallRecovered(time.time(), trial.number))
        stall = stall if stall and stall.waiting and ending.exit_code else None
        trial.evidence.read_fault_dumps()
    elif stall:
        trial.evidence.take_own_dump()
    return replace(
        trial.watchdog.finish(_with_status(ending, child)),
        stall=stall,
        stuck_at=trial.evidence.stuck_at,
        evidence=trial.evidence.latest,
        peak_memory_bytes=child.peak_memory_bytes,
    )


def _with_status(ending: Ending, child: Child) -> Ending:
    if child.status is not None and child.status < 0:
        return replace(ending, signal=signal_name(-child.status))
    return replace(ending, exit_code=child.status)
