"""A command in a pseudo-terminal of its own, as over ssh."""

from __future__ import annotations

import fcntl
import os
import select
import struct
import subprocess
import termios
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from triage.text.sanitize import ESCAPE_SEQUENCE

_PATIENCE = 60
# setsid(1) starts a session, and -c makes its standard input that session's terminal.
_WITH_TERMINAL = ("setsid", "-c")


class RealTerminal:
    def __init__(self, command: Sequence[str | Path], size: tuple[int, int] = (160, 48)) -> None:
        self.written = b""
        self._master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", size[1], size[0], 0, 0))
        environment = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")}
        environment |= {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
        self.process = subprocess.Popen(
            [*_WITH_TERMINAL, *command], stdin=slave, stdout=slave, stderr=slave, env=environment
        )
        os.close(slave)

    def __enter__(self) -> RealTerminal:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        self.hang_up()

    @property
    def cpu_seconds(self) -> float:
        """Of all its threads, and not of its children."""
        return sum(psutil.Process(self.process.pid).cpu_times()[:2])

    def press(self, keys: str) -> None:
        """What was drawn before is forgotten."""
        self.written = b""
        os.write(self._master, keys.encode())

    def sees(self, *phrases: str) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not all(phrase in self._text() for phrase in phrases):
            if time.monotonic() > deadline or not self.read(1):
                raise AssertionError(f"{phrases} never came. The last of it:\n{self._text()[-3000:]}")

    def read(self, seconds: float) -> bool:
        """Waits so long at most for more, and says whether the program still has the terminal."""
        try:
            if select.select([self._master], [], [], seconds)[0]:
                self.written += os.read(self._master, 1 << 20)
        except OSError:
            return False
        return True

    def exit_status(self) -> int:
        deadline = time.monotonic() + _PATIENCE
        while self._master >= 0 and self.read(1) and time.monotonic() < deadline:
            pass
        return self.process.wait(_PATIENCE)

    def hang_up(self) -> None:
        with suppress(OSError):
            os.close(self._master)
        self._master = -1

    def _text(self) -> str:
        return ESCAPE_SEQUENCE.sub("", self.written.decode(errors="replace"))
