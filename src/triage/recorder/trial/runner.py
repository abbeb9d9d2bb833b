"""One trial, from its `before` hook to its verdict."""

from __future__ import annotations

import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from triage.analysis.verdicts.ending import Ending
from triage.analysis.verdicts.judge import Judgement
from triage.devices.messages import MessageKind
from triage.devices.system import out_of_memory_kills
from triage.model.journal import ChildStarted
from triage.recorder.command import dump_folder, environment_with
from triage.recorder.process.terminate import Stopper, patience
from triage.recorder.process.tree import Child
from triage.recorder.trial.artifacts import ArtifactCollector
from triage.recorder.trial.state import TrialState
from triage.recorder.trial.stopping import bring_to_an_end, completed, with_ops
from triage.recorder.trial.verdict import record_unstarted, record_verdict
from triage.recorder.trial.watching import Watch
from triage.session.layout import trial_member
from triage.session.liveness import process_identity

_CANNOT_ENCODE = "this locale cannot encode a character of the command or its variables. Set LC_ALL=C.UTF-8"


@dataclass(frozen=True)
class TrialOutcome:
    """What the next trial depends on."""

    survivors: tuple[int, ...] = ()
    messages: Mapping[MessageKind, str] = field(default_factory=dict)


def run_trial(trial: TrialState, sends_heartbeats: bool) -> TrialOutcome:
    context, folder = trial.context, trial.context.folder / trial_member(trial.number)
    folder.mkdir(parents=True, exist_ok=True)
    context.journal.remember(trial.start)
    failure = None if trial.start.skips_before else trial.run_hook("before")
    trial.observer.before_launch()
    if trial.is_interrupted:
        return _unstarted(trial, Judgement("stopped", "startup", "stopped by the user before it started"))
    if failure:
        return _unstarted(trial, Judgement("setup", "startup", failure))
    collector, memory_kills = ArtifactCollector(context.plan, trial.start, folder), out_of_memory_kills()
    try:
        child = _launch(trial)
    except OSError as error:
        reason = f"cannot start {trial.start.command[0]}: {error.strerror}"
        return _unstarted(trial, Judgement("setup", "startup", reason))
    except UnicodeEncodeError:
        return _unstarted(trial, Judgement("setup", "startup", _CANNOT_ENCODE))
    stopper = Stopper(child.tree, trial.wait)
    ending, survivors = _see_to_its_end(trial, child, stopper)
    ending = replace(
        ending, sends_heartbeats=sends_heartbeats, out_of_memory=out_of_memory_kills() > memory_kills
    )
    trial.observer.report_loaded()
    for problem in collector.collect():
        trial.note(problem)
    record_verdict(trial, ending, killed_leftovers=bool(stopper.sent and not ending.signals_sent))
    return TrialOutcome(survivors, ending.messages)


def _unstarted(trial: TrialState, judgement: Judgement) -> TrialOutcome:
    record_unstarted(trial, judgement)
    return TrialOutcome()


def _launch(trial: TrialState) -> Child:
    context = trial.context
    shutil.rmtree(context.agent_folder, ignore_errors=True)
    dump_folder(context.agent_folder).mkdir(parents=True, exist_ok=True)
    child = trial.child = Child(
        trial.start.command,
        environment_with(trial.start.env),
        trial.watchdog.folder,
        traceable=not context.plan.no_stacks,
    )
    trial.watchdog.start(child)
    context.journal.write(ChildStarted(time.time(), trial.number, child.pid, process_identity(child.pid)))
    return child


def _see_to_its_end(trial: TrialState, child: Child, stopper: Stopper) -> tuple[Ending, tuple[int, ...]]:
    """Also returns the pids that survived SIGKILL."""
    try:
        Watch(trial, child).run()
        trial.observer.last_sample(child)
        ending = bring_to_an_end(trial, child, stopper)
    finally:
        survivors = tuple(process.pid for process in stopper.kill(patience(trial.context.plan)))
    left_by_itself = ending.exit_code is not None or ending.signal is not None
    signals_sent = frozenset(() if left_by_itself else stopper.sent)
    return with_ops(trial, replace(completed(trial, ending, child), signals_sent=signals_sent)), survivors
