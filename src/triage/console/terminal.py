"""The terminal around the console: where keys come from, its title, and what to do when it goes away."""

import os
import select
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from triage.text.errors import UserError
from triage.text.sanitize import one_line

_SAVE_TITLE, _RESTORE_TITLE = b"\x1b[22;0t", b"\x1b[23;0t"
_EXIT_DEADLINE = 3.0


def title_sequence(title: str) -> str:
    return f"\x1b]2;{one_line(title, 100)}\x07"


@contextmanager
def attached(leave: Callable[[], None]) -> Iterator[None]:
    """Calls `leave`, from any thread, on a hang-up or SIGTERM, and then exits as that signal would."""
    _take_keys_from_terminal()
    watch = _ExitWatch(leave)
    previous = {number: signal.signal(number, watch.on_signal) for number in (signal.SIGHUP, signal.SIGTERM)}
    _write(_SAVE_TITLE)
    try:
        yield
    finally:
        # Not every terminal can restore a title, and an empty one is better than a stale "STALLED".
        _write(title_sequence("").encode() + _RESTORE_TITLE)
        watch.stop()
        for number, handler in previous.items():
            signal.signal(number, handler)
    if watch.ended_by:
        sys.exit(128 + watch.ended_by)


class _ExitWatch:
    """Under nohup no signal tells of a hang-up, and Textual would read the dead terminal for ever."""

    def __init__(self, leave: Callable[[], None]) -> None:
        self.ended_by = 0
        self._leave = leave
        self._wake_read, self._wake_write = os.pipe()
        self._thread = threading.Thread(target=self._wait, name="triage-terminal", daemon=True)
        self._thread.start()

    def on_signal(self, number: int, _frame: object) -> None:
        self.ended_by = number
        os.write(self._wake_write, b"!")

    def stop(self) -> None:
        os.write(self._wake_write, b"!")
        if not self.ended_by:
            self._thread.join()

    def _wait(self) -> None:
        poller = select.poll()
        poller.register(0, 0)
        poller.register(self._wake_read, select.POLLIN)
        # macOS cannot poll a terminal, and says so at once.
        while (events := dict(poller.poll())).get(0, 0) & select.POLLNVAL:
            poller.unregister(0)
        if 0 in events:
            self.ended_by = signal.SIGHUP
            _redirect_to_null()
        if self.ended_by:
            self._leave()
            # A write to a terminal that has stopped reading can block the app's own exit.
            time.sleep(_EXIT_DEADLINE)
            os._exit(128 + self.ended_by)


def _take_keys_from_terminal() -> None:
    """A log on standard input is already being read through a descriptor of its own."""
    if os.isatty(0):
        return
    try:
        terminal = os.open("/dev/tty", os.O_RDWR)
    except OSError:
        raise UserError(
            "The console needs a terminal. Without one, use `triage report` or --headless."
        ) from None
    os.dup2(terminal, 0)
    os.close(terminal)


def _redirect_to_null() -> None:
    """Reads and writes no longer fail, so the app can close in good order."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (2, 1, 0):
        os.dup2(nowhere, descriptor)


def _write(data: bytes) -> None:
    with suppress(OSError):
        os.write(2, data)
