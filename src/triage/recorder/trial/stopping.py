"""Takes a trial's last evidence, asks it to leave, and gathers how it ended."""

import signal
import time
from dataclasses import replace

from triage.analysis.verdicts.ending import Ending
from triage.devices.system import out_of_memory_kills
from triage.model.journal import StallRecovered
from triage.recorder.evidence.deaths import child_deaths, hidden_fatal_stack
from triage.recorder.process.sampling import name_processes
from triage.recorder.process.terminate import Stopper, patience
from triage.recorder.process.tree import Child, signal_name
from triage.recorder.trial.state import TrialState
from triage.session.layout import STDERR
from triage.text.humanize import duration

# A user who stops a trial that has been silent for this long may well think it stuck.
_NOTABLE_SILENCE = 1.0
# timeout(1)'s own status, death by SIGALRM, and what a shell makes of SIGKILL, SIGALRM and SIGTERM.
_TIME_LIMIT_STATUSES = (124, -signal.SIGALRM, 137, 142, 143)


def bring_to_an_end(trial: TrialState, child: Child, stopper: Stopper) -> Ending:
    """Returns how things stood before any signal."""
    context, watchdog = trial.context, trial.watchdog
    trial.look()
    trial.is_stopping = True
    if trial.may_be_hung and _has_met_time_limit(trial, child):
        trial.call_hung("time-limit")
    ending = replace(
        watchdog.with_final_stall(watchdog.before_stopping()),
        missed_lock=trial.missed_lock,
        deaths=child_deaths(context.agent_folder),
        hidden_stack=hidden_fatal_stack(context.agent_folder),
    )
    if child.status is not None:
        if leftovers := [process.pid for process in child.tree()]:
            trial.note(f"It left {name_processes(leftovers)} running, which triage ended.")
            stopper.interrupt_the_rest(patience(context.plan))
        return _with_status(ending, child)
    trial.evidence.find_workload(child.tree())
    is_healthy = watchdog.stall is None and not (context.disk.failure() or trial.missed_lock)
    if is_healthy and watchdog.silent_seconds >= _NOTABLE_SILENCE:
        trial.evidence.examine(child, "silence" if watchdog.is_silent else "request", trial.look)
    if is_healthy and watchdog.is_silent and trial.ops:
        trial.ops.read_before_signals(child, trial.suspects)
    if ending.stall and not ending.stall.waiting and not context.disk.failure():
        _look_inside(trial, child, stopper)
    _interrupt(trial, child, stopper, is_healthy)
    return replace(watchdog.with_final_stall(ending), stopped_by_user=trial.is_interrupted)


def _has_met_time_limit(trial: TrialState, child: Child) -> bool:
    """Tell whether it has exited as wrappers do at their limit, with no scheduler or OOM killer to blame."""
    output = trial.watchdog.output
    if not child.status or trial.context.requests.eviction or "scheduler" in output.scanner.messages:
        return False
    if child.status in _TIME_LIMIT_STATUSES:
        return out_of_memory_kills() == trial.memory_kills
    # A Python wrapper's exception quotes the end of our command. The script's own is about some helper.
    last_line = output.tail(STDERR).rstrip().rpartition("\n")[2]
    return last_line.startswith("subprocess.TimeoutExpired") and f"'{trial.start.command[-1]}']" in last_line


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
        calls_of_hung = context.requests.watch("hung")
        if stopper.interrupt(child.pid, seconds, lambda: trial.stops() > stops or calls_of_hung() > 0):
            stopper.interrupt_the_rest(patience(context.plan))
        elif has_time and trial.watchdog.is_silent:
            trial.call_hung("kill")
        elif is_healthy and calls_of_hung():
            trial.watchdog.call_hung("user")
            trial.evidence.examine(child, "stall", trial.look)
        elif is_healthy:
            trial.evidence.examine(child, "request", trial.look)


def completed(trial: TrialState, ending: Ending, child: Child) -> Ending:
    """With what can be known only once its processes are gone."""
    child.reap()
    stall = ending.stall
    if not ending.ended_by and (ending.exit_code is not None or ending.signal is not None):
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
