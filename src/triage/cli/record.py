"""The detached processes: the recorder, which runs a session and bundles it, and a worker under Slurm."""

from __future__ import annotations

import os
import signal
import time
from pathlib import Path
from typing import TYPE_CHECKING

from triage.analysis.trial.lean_numpy import import_lean_numpy

if TYPE_CHECKING:
    from triage.recorder.context import RecorderContext


def main(folder_name: str, lock_descriptor: str, age: str, attendance: str) -> None:
    """Started by `recorder.client`, which hands it the session's lock."""
    import_lean_numpy()
    from triage.recorder.process.tree import adopt_orphans
    from triage.session.inbox import waiting_requests
    from triage.session.liveness import take_recorder_lock

    folder, is_new = Path(folder_name), age == "new"
    lock: int | None = int(lock_descriptor)
    adopt_orphans()
    while lock is not None:
        os.set_inheritable(lock, False)
        folder = _record(folder, is_new, attendance == "attended")
        is_new = False
        if not waiting_requests(folder):
            os.close(lock)
            # Whoever left a request just now found the lock held, and started no recorder.
            lock = take_recorder_lock(folder) if waiting_requests(folder) else None


def work(folder_name: str, first_worker: str) -> None:
    """Started by Slurm, as one task of the array that `recorder.pool.slurm` submits."""
    import_lean_numpy()
    from triage.recorder.channel import Wakeup, worker_folder
    from triage.recorder.context import WorkerContext
    from triage.recorder.worker import run_worker

    folder, worker = Path(folder_name), int(first_worker) + int(os.environ["SLURM_ARRAY_TASK_ID"])
    if not worker_folder(folder, worker).is_dir():
        raise SystemExit(f"This node cannot see {worker_folder(folder, worker)}.")
    _restore_signals()
    run_worker(WorkerContext(folder, worker, Wakeup(), None), None)


def _record(folder: Path, is_new: bool, attended: bool) -> Path:
    """Returns where the folder lies now."""
    from triage.recorder.context import RecorderContext
    from triage.recorder.main_loop import run_session

    context = RecorderContext(folder)
    try:
        _restore_signals()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: context.requests.add_stop())
        run_session(context, is_new, attended)
        _write_bundle(context)
        return context.folder
    finally:
        context.close()


def _restore_signals() -> None:
    """A child inherits what is ignored or blocked, as SIGINT is under `nohup ... &`, but no handler."""
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, lambda *_: None)


def _write_bundle(context: RecorderContext) -> None:
    from triage.logs.open_any import read_summary
    from triage.model.journal import NoteAdded
    from triage.report.bundle import write_bundle
    from triage.session.listing import remember_conclusion

    if context.session.ending is None:
        return
    context.disk.give_up_reserve()
    try:
        write_bundle(context.folder)
    # Whatever went wrong, the session itself is whole, and its reader must learn why there is no bundle.
    except Exception as error:
        context.journal.write(
            NoteAdded(time.time(), f"The bundle was not written; `triage bundle` tries again. {error}")
        )
    remember_conclusion(context.folder, read_summary(context.folder).conclusion.text, ended=True)
