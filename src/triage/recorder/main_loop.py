"""The recorder's main loop: one trial after another, until the plan runs out or must halt."""

from __future__ import annotations

import contextlib
import gc
import json
import os
import time
import traceback

from triage.analysis.summary import summarise
from triage.heartbeats.overrides import parse_overrides
from triage.model import journal
from triage.model.requests import Action
from triage.recorder.command import describe_trial
from triage.recorder.context import Halt, RecorderContext
from triage.recorder.device.locks import holder_of
from triage.recorder.device.monitor import Cards
from triage.recorder.device.reset import Cleaner, NeedsReset
from triage.recorder.process.orphans import orphans_of
from triage.recorder.process.sampling import name_processes
from triage.recorder.process.terminate import Stopper, patience
from triage.recorder.provenance.environment import read_environment
from triage.recorder.provenance.inputs import Inputs
from triage.recorder.scheduler import next_trial, settlement
from triage.recorder.trial.runner import TrialRun
from triage.session import layout
from triage.session.listing import remember_conclusion
from triage.session.reader import heartbeat_reader, interruption
from triage.text.errors import UserError
from triage.text.sanitize import one_line

# Any other request, such as a note, must not set an old session running.
_GO_ON: set[Action] = {"toggle", "alternate", "rerun", "resume", "release", "add-value", "set-trials"}


def run_session(context: RecorderContext, is_new: bool, attended: bool) -> None:
    earlier_ending = context.session.ending
    context.requests.take()
    is_to_close = earlier_ending is None and context.requests.counts["stop"]
    if not (is_new or is_to_close or _GO_ON & set(context.requests.counts)):
        return
    context.journal.write(journal.RecorderStarted(time.time(), os.getpid()))
    remember_conclusion(context.folder, summarise(context.session).conclusion.text, ended=False)
    why: journal.EndReason
    try:
        _close_interrupted_trial(context)
        was_told_to_reset = earlier_ending is not None and earlier_ending.why == "needs-reset"
        _run_on_the_device(context, attended, was_told_to_reset)
        is_cut_short = context.session.schedule.stopped and context.requests.counts["stop"]
        why, text = (
            ("stopped", "Stopped by the user.") if is_cut_short else ("finished", _finishing_text(context))
        )
    except (Halt, UserError) as halt:
        why = "needs-reset" if isinstance(halt, NeedsReset) else "halted"
        text = f"{halt} Then go on with `triage resume {context.folder.name}`."
    except Exception as error:
        traceback.print_exc()
        why, text = "halted", f"The recorder failed ({one_line(repr(error))}); see {layout.RECORDER_LOG}."
        text = context.disk.trouble() or text
        with contextlib.suppress(Halt):
            _close_interrupted_trial(context)
    context.disk.give_up_reserve()
    context.journal.write(journal.RecorderEnded(time.time(), why, text))


def _finishing_text(context: RecorderContext) -> str:
    pinned = context.session.schedule.pinned
    return (
        f"The plan has run out for {pinned}, on which the session stays."
        if pinned
        else "The plan has run out."
    )


def _close_interrupted_trial(context: RecorderContext) -> None:
    trial, plan = context.session.trials[-1] if context.session.trials else None, context.plan
    if trial is None or (trial.end and not context.session.dirty):
        return
    stopper = Stopper(lambda: orphans_of(trial), context.requests.wait)
    if orphans := name_processes(process.pid for process in orphans_of(trial)):
        context.journal.note(f"It still had {orphans} running, unwatched, which triage ended.", trial.number)
        stopper.interrupt_the_rest(patience(plan))
    survivors = stopper.kill(patience(plan)) if orphans else []
    if trial.end is None:
        reader = heartbeat_reader(context.folder, trial.number, parse_overrides(plan.map, plan.pattern))
        reader.finish()
        context.journal.write(interruption(trial, reader.snapshot()))
    if survivors:
        raise Halt(f"{name_processes(each.pid for each in survivors)} survived SIGKILL. Reboot the host.")


def _run_on_the_device(context: RecorderContext, attended: bool, was_told_to_reset: bool) -> None:
    if next_trial(context.session) is None:
        return
    try:
        os.chdir(context.plan.cwd)
    except OSError as error:
        raise Halt(
            f"Cannot enter the working directory {context.plan.cwd}: {error.strerror}. Restore it."
        ) from None
    cards = Cards(context.plan)
    try:
        if _take_locks(context, cards):
            _record_the_machine(context, cards)
            cleaner = Cleaner(context, cards, attended)
            if was_told_to_reset and (
                context.requests.counts["resume"] or context.requests.counts["release"]
            ):
                cleaner.accept_users_reset()
            cleaner.reset_if_dirty()
            _run_trials(context, cards, cleaner)
    finally:
        cards.locks.release()


def _take_locks(context: RecorderContext, cards: Cards) -> bool:
    if busy := cards.locks.take():
        with context.journal.waiting(
            "device", f"Waiting for the device, which is locked by {holder_of(busy)}."
        ):
            context.requests.wait(lambda: next_trial(context.session) is None or cards.locks.take() is None)
        if next_trial(context.session) is None:
            return False
    cards.locks.sign(context.folder)
    return True


def _record_the_machine(context: RecorderContext, cards: Cards) -> None:
    with contextlib.suppress(OSError), (context.folder / layout.ENVIRONMENTS).open("a") as file:
        file.write(json.dumps(dict(os.environ)) + "\n")
    earlier = context.session.environment
    current = read_environment(context.plan, context.folder, cards.devices, cards.gaps)
    changed = [
        name for name in ("git", "variables", "packages") if getattr(earlier, name) != getattr(current, name)
    ]
    if context.session.trials and changed:
        last = context.session.trials[-1].number
        context.journal.note(
            f"The environment changed after trial {last} ({', '.join(changed)}); the journal has both."
        )
    context.journal.write(journal.EnvironmentRecorded(time.time(), current))


def _run_trials(context: RecorderContext, cards: Cards, cleaner: Cleaner) -> None:
    plan, inputs = context.plan, Inputs(context)
    sends_heartbeats = plan.shipped or any("{jsonl}" in word for word in plan.command)
    while _may_start_a_trial(context, cleaner) and (queued := next_trial(context.session)):
        start = describe_trial(context.session, context.folder, queued, cleaner.follows_dirty_exit)
        outcome = TrialRun(context, cards, start, inputs.save(start.trial)).run(
            sends_heartbeats or context.session.sends_heartbeats
        )
        context.disk.note_trial(context.folder / layout.trial_member(start.trial))
        if settled := settlement(context.session):
            context.journal.write(journal.PlanSettled(time.time(), settled))
        remember_conclusion(context.folder, summarise(context.session).conclusion.text, ended=False)
        cleaner.after_trial(outcome.survivors, outcome.messages)
        # A trial's objects live long enough to escape Python's frequent collections, and would pile up.
        gc.collect()


def _may_start_a_trial(context: RecorderContext, cleaner: Cleaner) -> bool:
    context.requests.take()
    if context.session.schedule.paused and next_trial(context.session):
        with context.journal.waiting("pause", "Paused. The device stays locked."):
            context.requests.wait(lambda: not context.session.schedule.paused)
    if (trouble := context.disk.trouble()) and (next_trial(context.session) or context.disk.failure()):
        raise Halt(trouble)
    return next_trial(context.session) is not None and cleaner.prepare()
