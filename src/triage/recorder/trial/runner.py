"""One trial, from its `before` hook to its verdict."""

import os
import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import psutil

from triage.analysis.stacks.collectives import at_its_step
from triage.analysis.trial.stats import measure
from triage.analysis.verdicts.ending import Ending
from triage.analysis.verdicts.judge import Judgement, judge
from triage.analysis.verdicts.ops import stop_cause
from triage.devices.messages import MessageKind
from triage.devices.system import out_of_memory_kills
from triage.model.failure import FAILED, Verdict
from triage.model.finding import ANSWER, DETAIL
from triage.model.journal import ChildStarted, Found, TestsRan, TrialMeasured
from triage.planning.jobs import with_descendants
from triage.recorder.command import dump_folder, environment_with
from triage.recorder.disk import sync_files
from triage.recorder.evidence.snapshot import compare_collectives
from triage.recorder.process.sampling import name_processes
from triage.recorder.process.terminate import Stopper, patience
from triage.recorder.process.tree import Child, ptrace_permission
from triage.recorder.trial.artifacts import ArtifactCollector
from triage.recorder.trial.shims import through_wrappers
from triage.recorder.trial.state import TrialState
from triage.recorder.trial.stopping import bring_to_an_end, completed
from triage.recorder.trial.watching import Watch
from triage.session.git_guard import says_git_clean, sparing_git
from triage.session.layout import trial_member
from triage.session.liveness import process_identity
from triage.text.sanitize import one_line

_TESTS_A_RECORD = 1000
_CANNOT_ENCODE = "this locale cannot encode a character of the command or its variables. Set LC_ALL=C.UTF-8"


@dataclass(frozen=True)
class TrialOutcome:
    """What the next trial depends on."""

    survivors: tuple[int, ...] = ()
    messages: Mapping[MessageKind, str] = field(default_factory=dict)
    # A container's processes, which are not ours to end.
    outliving: tuple[psutil.Process, ...] = ()


def run_trial(trial: TrialState, sends_heartbeats: bool) -> TrialOutcome:
    context, folder = trial.context, trial.context.folder / trial_member(trial.number)
    folder.mkdir(parents=True, exist_ok=True)
    context.journal.remember(trial.start)
    failure = None if trial.start.skips_before else trial.run_hook("before")
    trial.observer.before_launch()
    if trial.is_interrupted:
        return _unstarted(trial, "stopped by the user before it started", "stopped")
    if failure:
        return _unstarted(trial, failure)
    collector = ArtifactCollector(context.plan, trial.start, folder)
    trial.memory_kills = out_of_memory_kills()
    try:
        child = _launch(trial)
    except OSError as error:
        return _unstarted(trial, f"cannot start {trial.start.command[0]}: {error.strerror}")
    except UnicodeEncodeError:
        return _unstarted(trial, _CANNOT_ENCODE)
    stopper = Stopper(child.tree, trial.wait)
    ending, survivors = _see_to_its_end(trial, child, stopper)
    ending = replace(
        ending, sends_heartbeats=sends_heartbeats, out_of_memory=out_of_memory_kills() > trial.memory_kills
    )
    trial.observer.report_loaded()
    for problem in collector.collect():
        trial.note(problem)
    if outliving := tuple(with_descendants(trial.evidence.workload)):
        context.journal.note(
            f"Trial {trial.number}'s workload, "
            f"{name_processes(process.pid for process in outliving)}, outlived its client. "
            "triage did not start it and does not end it, so the card counts as held."
        )
    record_verdict(trial, ending, killed_leftovers=bool(stopper.sent and not ending.signals_sent))
    return TrialOutcome(survivors, ending.messages, outliving)


def _unstarted(trial: TrialState, reason: str, verdict: Verdict = "setup") -> TrialOutcome:
    judgement = _by_cause(trial, Judgement(verdict, "startup", reason))
    trial.context.journal.write(judgement.record(time.time(), trial.number))
    return TrialOutcome()


def _launch(trial: TrialState) -> Child:
    context = trial.context
    shutil.rmtree(context.agent_folder, ignore_errors=True)
    dump_folder(context.agent_folder).mkdir(parents=True, exist_ok=True)
    command, env = trial.start.command, trial.start.env
    if step := os.environ.get("SLURM_STEP_ID"):
        env = {**env, "TRIAGE_SLURM_STEP": step}
    if trial.ops or not context.plan.no_stacks:
        ours = {**env, **({} if context.plan.no_stacks else ptrace_permission()[0])}
        command = tuple(through_wrappers(command, ours, context.agent_folder / "shims"))
    variables = environment_with(env)
    if says_git_clean(trial.start.command):
        variables["PATH"] = sparing_git(context.folder, variables.get("PATH", os.defpath))
    child = trial.child = Child(command, variables, trial.watchdog.folder, not context.plan.no_stacks)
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
    if error := child.drain():
        trial.context.disk.note_refused_write(error)
    trial.context.disk.check_logs(trial.number)
    left_by_itself = ending.exit_code is not None or ending.signal is not None
    signals_sent = frozenset(() if left_by_itself else stopper.sent)
    ending = replace(completed(trial, ending, child), signals_sent=signals_sent)
    if trial.ops:
        at_stop, hashed = trial.ops.read_at_end(stop_cause(ending), trial.suspects)
        ending = replace(ending, ops=at_stop, hashed_ops=hashed)
    return ending, survivors


def record_verdict(trial: TrialState, ending: Ending, killed_leftovers: bool) -> None:
    judgement, context = _by_cause(trial, judge(ending)), trial.context
    fault = _card_fault(trial, judgement.verdict != "pass" and not (ending.stall or trial.is_interrupted))
    context.disk.check_quota()
    if (failure := context.disk.failure()) and judgement.verdict not in ("crash", "mismatch"):
        reason = f"{failure}, so its output may be incomplete"
        judgement = Judgement("interrupted", judgement.phase, reason, judgement.dirty)
    if judgement.verdict in FAILED and ending.stall is None:
        place = trial.evidence.take_exit_evidence(judgement.stack)
        if place and judgement.failure and judgement.verdict in ("hang", "crash"):
            judgement = replace(judgement, failure=replace(judgement.failure, frame=place))
    if judgement.verdict in FAILED:
        judgement = _with_collectives(trial, ending, judgement)
    sync_files(context.folder / trial_member(trial.number))
    stats = replace(measure(ending.heartbeats), results=(), objects=())
    context.journal.write(TrialMeasured(time.time(), trial.number, stats))
    _record_tests(trial, ending, judgement)
    end = replace(
        judgement.record(time.time(), trial.number),
        exit_code=ending.exit_code,
        signal=ending.signal,
        dirty=not context.plan.job and (judgement.dirty or killed_leftovers or fault is not None),
        peak_memory_bytes=ending.peak_memory_bytes,
        sent_heartbeats=ending.sent_heartbeats,
        lines_after_signal=trial.watchdog.output.lines_after_end(),
        memory=trial.memory.samples,
        tests_left=ending.tests.left,
        goes_on=judgement.verdict in ("hang", "crash") and _may_go_on(trial, ending),
    )
    context.journal.write(end)


def _with_collectives(trial: TrialState, ending: Ending, judgement: Judgement) -> Judgement:
    """Record which rank was out of step: at the stall, at the last silence, or as the ranks exited."""
    context, look = trial.context, ending.evidence if ending.stall else None
    found = look.collectives if look else compare_collectives((), context.agent_folder)
    if not (found or look) and trial.watchdog.is_silent and trial.evidence.at_silence:
        found = trial.evidence.at_silence.collectives
    if found is None:
        return judgement
    found = at_its_step(replace(found, trials=(trial.number,)), ending.heartbeats)
    is_cause = found.priority == ANSWER
    ranked = found if is_cause else replace(found, priority=DETAIL)
    context.journal.write(Found(time.time(), "collectives", (ranked,), trial.number))
    if not (is_cause and judgement.failure):
        return judgement
    failure = replace(judgement.failure, rank=found.rank or judgement.failure.rank)
    return replace(judgement, reason=one_line(f"{found.text}; {judgement.reason}", 900), failure=failure)


def _record_tests(trial: TrialState, ending: Ending, judgement: Judgement) -> None:
    invoked, place = ending.tests.invoked, judgement.failure.frame if judgement.failure else None
    results = [
        replace(result, frame=result.frame or place) if result.id == judgement.test else result
        for result in ending.tests.results(judgement.verdict, trial.watchdog.output.between)
    ]
    for start in range(0, len(results), _TESTS_A_RECORD):
        some = tuple(results[start : start + _TESTS_A_RECORD])
        record = TestsRan(time.time(), trial.number, some, invoked.paths, invoked.root, invoked.cwd)
        trial.context.journal.write(record)


def _may_go_on(trial: TrialState, ending: Ending) -> bool:
    """Say whether the tests after the one that ended this trial are still wanted."""
    plan, tests = trial.context.plan, ending.tests
    is_over = plan.search or plan.until_fail or tests.invoked.stops_early or ending.timeout is not None
    return bool(tests.running and tests.left and not (is_over or trial.is_interrupted))


def _by_cause(trial: TrialState, judgement: Judgement) -> Judgement:
    """What Slurm or the plan's answer has cut short is not the repro's doing, nor the user's."""
    orders = trial.context.requests
    if orders.eviction and not trial.has_hung and judgement.verdict != "mismatch":
        reason = f"its worker was lost: {orders.eviction}"
        return Judgement("interrupted", judgement.phase, reason, dirty=trial.child is not None)
    if judgement.verdict == "stopped" and orders.is_settled and not trial.interruptions():
        return replace(judgement, reason="stopped, since another trial gave the plan its answer")
    return judgement


def _card_fault(trial: TrialState, needs_poll: bool) -> str | None:
    """A card may say that it needs a reset. After a stall, it has been asked already."""
    trial.await_poll()
    if needs_poll:
        trial.cards.start_poll(at_once=True)
        trial.await_poll()
    if fault := trial.cards.fault:
        trial.note(f"The card is dirty: {fault}.")
    return fault
