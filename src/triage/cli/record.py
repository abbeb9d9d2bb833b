"""The recorder process: runs the campaign, writes the bundle, and exits."""

from __future__ import annotations

import os
import signal
import time
from pathlib import Path
from typing import TYPE_CHECKING

from triage.analysis.lean_numpy import import_lean_numpy

if TYPE_CHECKING:
    from triage.recorder.context import Desk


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
        _record(folder, is_new, attendance == "attended")
        is_new = False
        if not waiting_requests(folder):
            os.close(lock)
            # Whoever left a request just now found the lock held, and started no recorder.
            lock = take_recorder_lock(folder) if waiting_requests(folder) else None


def _record(folder: Path, is_new: bool, attended: bool) -> None:
    from triage.recorder.context import Desk
    from triage.recorder.main_loop import run_campaign

    desk = Desk(folder)
    try:
        _take_over_signals(desk)
        run_campaign(desk, is_new, attended)
        _write_bundle(desk)
    finally:
        desk.close()


def _take_over_signals(desk: Desk) -> None:
    """A child inherits what is ignored or blocked, as SIGINT is under `nohup ... &`, but no handler."""
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, lambda *_: None)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: desk.ask_to_stop())


def _write_bundle(desk: Desk) -> None:
    from triage.logs.open_any import read_summary
    from triage.model.journal import Noticed
    from triage.report.bundle import write_bundle
    from triage.session.listing import remember_conclusion

    if desk.session.ending is None:
        return
    desk.disk.give_up_reserve()
    try:
        write_bundle(desk.folder)
    # Whatever went wrong, the session itself is whole, and its reader must learn why there is no bundle.
    except Exception as error:
        desk.write(Noticed(time.time(), f"The bundle was not written; `triage bundle` tries again. {error}"))
    remember_conclusion(desk.folder, read_summary(desk.folder).conclusion.text, ended=True)
