"""Tells when sessions or repros may have come, gone or changed."""

import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

# A conclusion changes deep inside a session, and a mounted volume sends no events: so it also polls.
_POLL_SECONDS = 3
# With hundreds of sessions to list, it polls less often.
_IDLE_RATIO = 300
_STOP_CHECK_MS = 200


class FolderWatch:
    """Calls `changed` on a thread of its own, from its start until `stop`."""

    def __init__(self, folders: Sequence[Path], changed: Callable[[], object]) -> None:
        self._folders, self._changed = folders, changed
        self._next_poll = 0.0
        self._stopped = threading.Event()
        threading.Thread(target=self._run, name="triage-folder-watch").start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        while self._is_running():
            try:
                self._notify()
                self._watch(self._existing())
            # No inotify watches are left, or a folder has just gone.
            except (OSError, RuntimeError):
                self._stopped.wait(_POLL_SECONDS)

    def _watch(self, folders: set[Path]) -> None:
        """Never recursively: a live session's files change thousands of times a second."""
        from watchfiles import watch

        for changes in watch(
            *folders,
            watch_filter=None,
            recursive=False,
            debounce=_STOP_CHECK_MS,
            step=_STOP_CHECK_MS,
            rust_timeout=_POLL_SECONDS * 1000,
            yield_on_timeout=True,
            stop_event=self._stopped,
        ):
            if not self._is_running() or folders != self._existing():
                return
            if changes or time.monotonic() >= self._next_poll:
                self._notify()

    def _notify(self) -> None:
        began = time.thread_time()
        self._changed()
        self._next_poll = time.monotonic() + _IDLE_RATIO * (time.thread_time() - began)

    def _is_running(self) -> bool:
        return not self._stopped.is_set() and threading.main_thread().is_alive()

    def _existing(self) -> set[Path]:
        """A folder that does not exist yet is awaited in its parent."""
        return {
            next(each for each in (folder, *folder.absolute().parents) if each.is_dir())
            for folder in self._folders
        }
