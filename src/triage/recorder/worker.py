"""A worker: it runs the trials that the recorder assigns, one at a time, on its own card."""

import gc
import os
import platform
import shutil
import signal
import time
import traceback
from collections import Counter

from triage.devices.allotment import Allotment, allot, warnings_about
from triage.devices.resets import wrong_resets
from triage.model.journal import WorkerEnded, WorkerEndReason
from triage.recorder.cleaner import Cleaner
from triage.recorder.context import Halt, NeedsReset, WorkerContext
from triage.recorder.device.monitor import Cards
from triage.recorder.messages import Assignment, Hello, Idle, Prepare, Ready
from triage.recorder.op_marks import make_marks, remove_marks
from triage.recorder.process.tree import adopt_orphans
from triage.recorder.provenance.environment import host_facts
from triage.recorder.provenance.observer import Observer
from triage.recorder.provenance.own_files import Copies
from triage.recorder.trial.attached import run_attached
from triage.recorder.trial.runner import run_trial
from triage.recorder.trial.state import TrialState
from triage.session.layout import OPS, trial_member
from triage.text.errors import UserError
from triage.text.sanitize import one_line

_MOST_PASSES_AN_ARM = 8


def run_worker(context: WorkerContext, allotment: Allotment | None) -> None:
    """With no allotment, it finds out what Slurm has given it."""
    adopt_orphans()
    _leave_at_signals(context)
    context.requests.take()
    why: WorkerEndReason = "finished"
    text = ""
    try:
        _work(context, allotment or allot(context.plan)[0])
    except (Halt, UserError) as halt:
        why, text = "needs-reset" if isinstance(halt, NeedsReset) else "halted", str(halt)
    except Exception as error:
        traceback.print_exc()
        why, text = "lost", f"it failed with {one_line(repr(error))}"
    if context.requests.eviction:
        why, text = "lost", context.requests.eviction
    elif why == "finished" and context.requests.is_recorder_silent:
        why, text = "lost", "it heard nothing more from the recorder"
    context.journal.write(WorkerEnded(time.time(), context.worker, why, text))


def _leave_at_signals(context: WorkerContext) -> None:
    def evict(*_: object) -> None:
        cause = "Slurm ended or suspended its job" if context.plan.slurm else "it was told to terminate"
        context.requests.eviction = cause

    # Slurm sends SIGCONT first, so the worker knows before its trial dies of SIGTERM. It also sends it after
    # a suspension, which would else look like a stall.
    for number in (signal.SIGINT, signal.SIGTERM, *([signal.SIGCONT] if context.plan.slurm else [])):
        signal.signal(number, evict)


def _work(context: WorkerContext, allotment: Allotment) -> None:
    plan = context.plan
    host = (os.environ.get("SLURMD_NODENAME") if plan.slurm else None) or platform.node()
    gaps, facts = (*allotment.survey.gaps, *allotment.survey.unchecked), host_facts(context.folder)
    context.send(Hello(host, os.getpid(), allotment.ids(allotment.cards), allotment.cards, gaps, facts))
    wrong = [text for _, text in wrong_resets(plan, allotment)]
    for warning in filter(None, [plan.defaults_note, *warnings_about(plan, allotment), *wrong[:1]]):
        context.journal.note(warning)
    enter_working_directory(context.plan.cwd)
    cards = Cards(plan, allotment, host)
    cleaner = Cleaner(context, cards)
    copies, spare_logs = Copies(context), SpareLogs(context)
    try:
        while task := context.requests.next_task():
            if isinstance(task, Prepare):
                context.send(_prepare(context, task, allotment, cleaner))
            else:
                spare_logs.remove_latest()
                _run_assignment(context, task, cards, cleaner, copies)
                context.send(Idle())
    finally:
        cards.locks.release()


def enter_working_directory(path: str) -> None:
    try:
        os.chdir(path)
    except OSError as error:
        raise Halt(f"Cannot enter the working directory {path}: {error.strerror}. Restore it.") from None


def _prepare(context: WorkerContext, order: Prepare, allotment: Allotment, cleaner: Cleaner) -> Ready | Idle:
    if not context.plan.job and not cleaner.prepare(order.user_has_reset):
        return Idle()
    ids = {arm.name: allotment.ids(allotment.of_arm(arm).cards) for arm in context.plan.arms}
    return Ready(cleaner.follows_dirty_exit, ids, allotment.env)


def _run_assignment(
    context: WorkerContext, order: Assignment, cards: Cards, cleaner: Cleaner, copies: Copies
) -> None:
    observer = Observer(context, copies, order.start, order.is_first)
    make_marks(order.start)
    try:
        trial = TrialState(context, cards, order.start, observer)
        if context.plan.job:
            run_attached(trial)
            return
        outcome = run_trial(trial, order.sends_heartbeats)
    finally:
        remove_marks(order.start)
    if context.requests.eviction:
        return
    cleaner.wrapper_locks.paths |= trial.wrapper_locks
    cleaner.outliving = outcome.outliving
    cleaner.after_trial(outcome.survivors, outcome.messages)
    if context.disk.failure():
        raise Halt(context.disk.trouble())
    context.forget_trials()
    # A trial's objects live long enough to escape Python's frequent collections, and would pile up.
    gc.collect()


class SpareLogs:
    """Removes op logs that tell nothing new, lest a night of passes fill the disk.

    Those of a trial that did not pass always stay.
    """

    def __init__(self, context: WorkerContext) -> None:
        self._context = context
        self._kept: set[str] = set()
        self._kept_by_arm: Counter[str] = Counter()

    def remove_latest(self) -> None:
        """Call it when the next trial is assigned: by then the recorder has compared the latest."""
        context = self._context
        trial = context.session.trials[-1] if context.session.trials else None
        if trial is None or trial.ops is None or trial.verdict != "pass":
            return
        # Without hashes, one passing log of an arm is as good as another.
        identity = trial.ops.digest or f"of {trial.arm}"
        if identity in self._kept or self._kept_by_arm[trial.arm] >= _MOST_PASSES_AN_ARM:
            shutil.rmtree(context.folder / trial_member(trial.number) / OPS, ignore_errors=True)
        else:
            self._kept.add(identity)
            self._kept_by_arm[trial.arm] += 1
