"""The recorder's work: recover what was left open, run the plan on its workers, and say how it ended."""

import contextlib
import os
import re
import time
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path

from triage.analysis.answer.summary import summarise
from triage.model import journal
from triage.model.requests import Action
from triage.model.search_table import search_part
from triage.recorder.context import Halt, NeedsReset, RecorderContext
from triage.recorder.device.locks import DeviceLocks, holder_of
from triage.recorder.pool.dispatch import Dispatcher
from triage.recorder.pool.local import LocalLauncher
from triage.recorder.pool.recovery import recover_session
from triage.recorder.pool.slurm import SlurmLauncher
from triage.recorder.pool.workers import Pool
from triage.recorder.process.file_locks import is_same_file, own_lock_text
from triage.recorder.scheduler import ArmChooser, Sequel, has_trials_left
from triage.recorder.trial.shims import script_text
from triage.recorder.worker import enter_working_directory
from triage.session import layout
from triage.session.listing import remember_conclusion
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
    context.show_pulse()
    why: journal.EndReason
    try:
        layout.upgrade_header(context.folder)
        if context.plan.slurm and not is_new:
            SlurmLauncher(context).close()
        recover_session(context)
        reset_by_user = _cards_reset_by_user(context, earlier_ending)
        with _search_scheduler(context) as search:
            # A request can add trials while the workers leave.
            while has_trials_left(context.session):
                _run_workers(context, attended, reset_by_user, search)
            if isinstance(search, Sequel):
                search.go_on()
        if context.session.schedule.stopped and context.requests.counts["stop"]:
            why, text = "stopped", "Stopped on request."
        else:
            why, text = "finished", _finishing_text(context)
    except (Halt, UserError) as halt:
        why = "needs-reset" if isinstance(halt, NeedsReset) else "halted"
        text = f"{halt} Then go on with `triage resume {context.folder.name}`."
    except Exception as error:
        traceback.print_exc()
        why, text = "halted", f"The recorder failed ({one_line(repr(error))}); see {layout.RECORDER_LOG}."
        text = context.disk.trouble() or text
    if context.session.running_trials:
        with contextlib.suppress(Halt):
            recover_session(context)
    context.disk.give_up_reserve()
    context.journal.write(journal.RecorderEnded(time.time(), why, text))


@contextlib.contextmanager
def _search_scheduler(context: RecorderContext) -> Iterator[ArmChooser | None]:
    if context.plan.search is None:
        yield None
        return
    # Git keeps the folder that it was started in, also at a commit that has no such folder.
    enter_working_directory(context.plan.cwd)
    with contextlib.closing(search_part(context.plan.search.kind, "recording").scheduler(context)) as search:
        search.update()
        yield search


def _finishing_text(context: RecorderContext) -> str:
    if search := context.session.search:
        return "The search has reached its cap of trials." if search.is_open else "The search has ended."
    if pinned := context.session.schedule.pinned:
        return f"The plan has run out for {pinned}, on which the session stays."
    return "The plan has run out."


def _cards_reset_by_user(context: RecorderContext, earlier: journal.RecorderEnded | None) -> set[int]:
    """To go on after being asked for a reset is to say that it has been done."""
    if not (context.requests.counts["resume"] or context.requests.counts["release"]):
        return set()
    latest = {worker.start.card: worker.end for worker in context.session.workers.values() if worker.start}
    if not latest:
        # An older version recorded no workers.
        return {0} if earlier and earlier.why == "needs-reset" else set()
    return {card for card, ending in latest.items() if ending and ending.why == "needs-reset"}


def _run_workers(
    context: RecorderContext, attended: bool, reset_by_user: set[int], search: ArmChooser | None
) -> None:
    enter_working_directory(context.plan.cwd)
    with _lock_file(context):
        if has_trials_left(context.session):
            launcher = SlurmLauncher(context) if context.plan.slurm else LocalLauncher(context)
            with contextlib.closing(launcher):
                Dispatcher(Pool(context, launcher, attended), reset_by_user, search).run()


def _is_locked_by(command: Sequence[str], lock_file: str) -> bool:
    """Tell whether the command, or a script in it, plainly calls `flock` on this file."""
    text = "\n".join([" ".join(command), *map(script_text, command)])
    words = re.findall(r"[^\s\"'<>=;()]+", text)
    return "flock" in map(os.path.basename, words) and any(
        is_same_file(word, lock_file) for word in words if "\0" not in word
    )


@contextlib.contextmanager
def _lock_file(context: RecorderContext) -> Iterator[None]:
    """--lock-file is one for all workers. It is waited for until there is no trial left to run."""
    name = None if context.plan.no_lock else context.plan.lock_file
    if name and _is_locked_by(context.plan.command, name):
        raise Halt(own_lock_text(name))
    locks = DeviceLocks([Path(name)] if name else [])
    if busy := locks.take():
        text = f"Waiting for the device, which is locked by {holder_of(busy)}."
        with context.journal.waiting("device", text):
            context.requests.wait(lambda: not has_trials_left(context.session) or locks.take() is None)
    try:
        yield
    finally:
        locks.release()
