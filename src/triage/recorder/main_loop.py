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
from triage.recorder.context import Desk, Halt
from triage.recorder.device.locks import holder_of
from triage.recorder.device.monitor import Cards
from triage.recorder.device.reset import Cleaner, NeedsReset
from triage.recorder.process.orphans import orphans_of
from triage.recorder.process.sampling import name_processes
from triage.recorder.process.terminate import Stopper, patience
from triage.recorder.provenance.environment import take_facts
from triage.recorder.provenance.inputs import Inputs
from triage.recorder.scheduler import next_trial, settlement
from triage.recorder.trial.command import describe_trial
from triage.recorder.trial.runner import TrialRun
from triage.session import layout
from triage.session.listing import remember_conclusion
from triage.session.reader import heartbeat_reader, interruption
from triage.text.errors import UserError
from triage.text.sanitize import one_line

# Any other request, such as a note, must not set an old session running.
_GO_ON: set[Action] = {"toggle", "alternate", "rerun", "resume", "release", "add-value", "set-trials"}


def run_campaign(desk: Desk, is_new: bool, attended: bool) -> None:
    earlier_ending = desk.session.ending
    desk.take_requests()
    is_to_close = earlier_ending is None and desk.asked["stop"]
    if not (is_new or is_to_close or _GO_ON & set(desk.asked)):
        return
    desk.write(journal.RecorderStarted(time.time(), os.getpid()))
    remember_conclusion(desk.folder, summarise(desk.session).conclusion.text, ended=False)
    why: journal.EndReason
    try:
        _close_interrupted_trial(desk)
        was_told_to_reset = earlier_ending is not None and earlier_ending.why == "needs-reset"
        _run_on_the_device(desk, attended, was_told_to_reset)
        is_cut_short = desk.session.course.stopped and desk.asked["stop"]
        why, text = (
            ("stopped", "Stopped by the user.") if is_cut_short else ("finished", _finishing_text(desk))
        )
    except (Halt, UserError) as halt:
        why = "needs-reset" if isinstance(halt, NeedsReset) else "halted"
        text = f"{halt} Then go on with `triage resume {desk.folder.name}`."
    except Exception as error:
        traceback.print_exc()
        why, text = "halted", f"The recorder failed ({one_line(repr(error))}); see {layout.RECORDER_LOG}."
        text = desk.disk.shortage() or text
        with contextlib.suppress(Halt):
            _close_interrupted_trial(desk)
    desk.disk.give_up_reserve()
    desk.write(journal.RecorderEnded(time.time(), why, text))


def _finishing_text(desk: Desk) -> str:
    pinned = desk.session.course.pinned
    return (
        f"The plan has run out for {pinned}, on which the session stays."
        if pinned
        else "The plan has run out."
    )


def _close_interrupted_trial(desk: Desk) -> None:
    trial, plan = desk.session.trials[-1] if desk.session.trials else None, desk.plan
    if trial is None or (trial.end and not desk.session.dirty):
        return
    stopper = Stopper(lambda: orphans_of(trial), desk.wait)
    if orphans := name_processes(process.pid for process in orphans_of(trial)):
        desk.notice(f"It still had {orphans} running, unwatched, which triage ended.", trial.number)
        stopper.interrupt_the_rest(patience(plan))
    survivors = stopper.kill(patience(plan)) if orphans else []
    if trial.end is None:
        reader = heartbeat_reader(
            desk.folder, trial.number, parse_overrides(plan.map, plan.pattern), keep_rows=False
        )
        reader.finish()
        desk.write(interruption(trial, reader.snapshot()))
    if survivors:
        raise Halt(f"{name_processes(each.pid for each in survivors)} survived SIGKILL. Reboot the host.")


def _run_on_the_device(desk: Desk, attended: bool, was_told_to_reset: bool) -> None:
    if next_trial(desk.session) is None:
        return
    try:
        os.chdir(desk.plan.cwd)
    except OSError as error:
        raise Halt(
            f"Cannot enter the working directory {desk.plan.cwd}: {error.strerror}. Restore it."
        ) from None
    cards = Cards(desk.plan)
    try:
        if _take_locks(desk, cards):
            _record_the_machine(desk, cards)
            cleaner = Cleaner(desk, cards, attended)
            if was_told_to_reset and (desk.asked["resume"] or desk.asked["release"]):
                cleaner.accept_users_reset()
            cleaner.reset_if_dirty()
            _run_trials(desk, cards, cleaner)
    finally:
        cards.locks.release()


def _take_locks(desk: Desk, cards: Cards) -> bool:
    if busy := cards.locks.take():
        with desk.waiting("device", f"Waiting for the device, which is locked by {holder_of(busy)}."):
            desk.wait(lambda: next_trial(desk.session) is None or cards.locks.take() is None)
        if next_trial(desk.session) is None:
            return False
    cards.locks.sign(desk.folder)
    return True


def _record_the_machine(desk: Desk, cards: Cards) -> None:
    with contextlib.suppress(OSError), (desk.folder / layout.ENVIRONMENTS).open("a") as file:
        file.write(json.dumps(dict(os.environ)) + "\n")
    earlier, facts = desk.session.facts, take_facts(desk.plan, desk.folder, cards.devices, cards.gaps)
    changed = [
        name for name in ("git", "variables", "packages") if getattr(earlier, name) != getattr(facts, name)
    ]
    if desk.session.trials and changed:
        last = desk.session.trials[-1].number
        desk.notice(
            f"The environment changed after trial {last} ({', '.join(changed)}); the journal has both."
        )
    desk.write(journal.FactsTaken(time.time(), facts))


def _run_trials(desk: Desk, cards: Cards, cleaner: Cleaner) -> None:
    plan, inputs = desk.plan, Inputs(desk)
    has_iterated = any(trial.end and trial.end.phase != "startup" for trial in desk.session.trials)
    sends_heartbeats = plan.shipped or has_iterated or any("{jsonl}" in word for word in plan.command)
    while _may_start_a_trial(desk, cleaner) and (asked := next_trial(desk.session)):
        start = describe_trial(desk.session, asked, cleaner.leaves_dirt)
        aftermath = TrialRun(desk, cards, start, inputs.save(start.trial)).run(sends_heartbeats)
        sends_heartbeats |= aftermath.sent_heartbeats
        desk.disk.note_trial(desk.folder / layout.trial_member(start.trial))
        if settled := settlement(desk.session):
            desk.write(journal.PlanSettled(time.time(), settled))
        remember_conclusion(desk.folder, summarise(desk.session).conclusion.text, ended=False)
        cleaner.after_trial(aftermath)
        # A trial's objects live long enough to escape Python's frequent collections, and would pile up.
        gc.collect()


def _may_start_a_trial(desk: Desk, cleaner: Cleaner) -> bool:
    desk.take_requests()
    if desk.session.course.paused and next_trial(desk.session):
        with desk.waiting("pause", "Paused. The device stays locked."):
            desk.wait(lambda: not desk.session.course.paused)
    if (shortage := desk.disk.shortage()) and (next_trial(desk.session) or desk.disk.is_full):
        raise Halt(f"{shortage} Free some space.")
    return next_trial(desk.session) is not None and cleaner.prepare()
