"""Closes what a dead worker or an earlier recorder has left open."""

import contextlib
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from triage.heartbeats.overrides import parse_overrides
from triage.model import journal
from triage.recorder.channel import Channel
from triage.recorder.command import HOOK_MARKER, TRIAL_MARKER
from triage.recorder.context import Halt, RecorderContext
from triage.recorder.op_comparison import STOPPED, Comparer
from triage.recorder.op_marks import remove_marks
from triage.recorder.process.sampling import name_processes
from triage.recorder.process.terminate import Stopper, Wait, patience
from triage.recorder.process.tree import is_living
from triage.recorder.scheduler import settlement
from triage.session import layout
from triage.session.journal_file import JournalReader
from triage.session.liveness import still_running
from triage.session.model import Trial
from triage.session.reader import RECORDER_DIED, heartbeat_reader, interruption


def copy_record(context: RecorderContext, record: journal.Record) -> None:
    """Copy a worker's record into the journal. A trial's end must have waited for `Comparer.is_done`."""
    if isinstance(record, journal.NoteAdded) and record.trial is None:
        # Every worker may notice the same thing.
        context.journal.note(record.text)
        return
    context.journal.write(record)
    trial = context.session.trial(record.trial) if isinstance(record, journal.TrialEnded) else None
    if trial and (settled := settlement(context.session, trial)):
        context.journal.write(journal.PlanSettled(time.time(), settled))


def recover_session(context: RecorderContext) -> None:
    """Call it only while no worker lives."""
    workers = [number for number, worker in context.session.workers.items() if worker.end is None]
    comparer = Comparer(context)

    def compare(record: object) -> None:
        while not comparer.is_done(record):
            context.show_pulse()
            context.requests.sleep()

    for record in _unread_records(context, workers) if workers else ():
        compare(record)
        copy_record(context, record)
    for trial in context.session.trials:
        if trial.finding(STOPPED):
            compare(trial.end)
    for number in workers:
        if context.session.workers[number].end is None:
            context.journal.write(journal.WorkerEnded(time.time(), number, "lost", RECORDER_DIED))
    shutil.rmtree(context.folder / layout.WORKERS, ignore_errors=True)
    # A trial that has ended dirty may have left survivors.
    dirty = context.session.dirty.values()
    trials = [trial for trial in context.session.trials if trial.end is None or trial.number in dirty]
    close_trials(context, trials, RECORDER_DIED, context.requests.wait)


def _unread_records(context: RecorderContext, workers: Sequence[int]) -> Iterator[journal.Record]:
    """Yield what the recorder never heard, such as the end of a trial."""
    records = JournalReader(context.folder / layout.JOURNAL).read_all()
    copied = {(type(record), record.t) for record in records}
    for number in workers:
        for message in Channel.to_worker(context.folder, number).receive():
            if isinstance(message, journal.Record) and (type(message), message.t) not in copied:
                yield message


def close_trials(context: RecorderContext, trials: Sequence[Trial], cause: str, wait: Wait) -> None:
    """Ends their processes on this host. Raises Halt if one survives."""
    plan = context.plan
    unwatched = [trial for trial in trials if _note_orphans(context, trial)]
    stopper = Stopper(lambda: [process for trial in unwatched for process in orphans_of(trial)], wait)
    stopper.interrupt_the_rest(patience(plan))
    survivors = stopper.kill(patience(plan))
    for trial in trials:
        remove_marks(trial.start)
        if trial.end is None:
            reader = heartbeat_reader(context.folder, trial.number, parse_overrides(plan.map, plan.pattern))
            reader.finish()
            context.journal.write(interruption(trial, reader.snapshot(), cause))
    if survivors:
        raise Halt(f"{name_processes(each.pid for each in survivors)} survived SIGKILL. Reboot the host.")


def _note_orphans(context: RecorderContext, trial: Trial) -> bool:
    if orphans := name_processes(process.pid for process in orphans_of(trial)):
        context.journal.note(f"It still had {orphans} running, unwatched, which triage ended.", trial.number)
    return bool(orphans)


def orphans_of(trial: Trial) -> list[psutil.Process]:
    """Known by the pid and start time in the journal, or by the mark in their environment; never by name."""
    found: set[psutil.Process] = set()
    if trial.child and still_running(trial.child):
        with contextlib.suppress(psutil.Error):
            child = psutil.Process(trial.child.pid)
            found |= {child, *child.children(recursive=True)}
    mark = trial.start.env.get(TRIAL_MARKER)
    # A server that a hook has left is meant to stay, but not a `before` hook that is still at work.
    is_in_hook = trial.child is None and trial.end is None
    for pid in psutil.pids() if mark else ():
        with contextlib.suppress(psutil.Error, OSError):
            is_own = Path(f"/proc/{pid}").stat().st_uid == os.getuid() and pid != os.getpid()
            variables = psutil.Process(pid).environ() if is_own else {}
            if variables.get(TRIAL_MARKER) == mark and (is_in_hook or HOOK_MARKER not in variables):
                found.add(psutil.Process(pid))
    return list(filter(is_living, found))
