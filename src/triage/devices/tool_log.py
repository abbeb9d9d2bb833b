"""Runs a debugger or a vendor's tool, and keeps what it prints also if it fails or is cut short."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

from triage.devices.probe import ProbeError, await_helper, spawn_helper
from triage.text.sanitize import one_line
from triage.text.source import FileSource

_LARGEST_LOG = 16 << 20
# No init file, no script that comes with a library, and no debug information from a server.
GDB_OPTIONS = (
    *("-nx", "-batch"),
    *("-iex", "set auto-load off"),
    *("-iex", "set debuginfod enabled off"),
    # Arguments may hold secrets. Only gdb 9 and later know the shorter form.
    *("-iex", "set print frame-arguments none"),
    *("-iex", "set print frame-arguments presence"),
    *("-iex", "set filename-display absolute"),
)
# A line of `backtrace`. Its groups are the address, the function, the file and the line.
GDB_FRAME = r"(?m)^#\d+ +(?:0x([0-9a-f]+) in )?(.*?) \([^()\n]*\)(?: at (.+):(\d+)| from .+)?$"


@dataclass(frozen=True)
class Deadline:
    seconds: float
    cancelled: Event = field(default_factory=Event)
    began: float = field(default_factory=time.monotonic)

    @property
    def has_passed(self) -> bool:
        return self.cancelled.is_set() or time.monotonic() > self.began + self.seconds

    @property
    def text(self) -> str:
        return "was stopped" if self.cancelled.is_set() else f"did not finish in {self.seconds:g} s"


@dataclass(frozen=True)
class ToolOutput:
    text: str
    # What to say if the text turns out to hold no answer.
    failure: str


def debugger_environment() -> dict[str, str]:
    """Without servers of debug information, and without what would mislead gdb's own Python."""
    left_out = ("DEBUGINFOD_URLS", "PYTHONPATH", "PYTHONHOME")
    return {name: value for name, value in os.environ.items() if name not in left_out} | {"LC_ALL": "C.UTF-8"}


def run_logged(words: Sequence[str], log: Path, deadline: Deadline, env: Mapping[str, str]) -> ToolOutput:
    """Appends both its streams to `log`. Raises ProbeError if it cannot be started."""
    name, source = Path(words[0]).name, FileSource(log)
    start = source.size()
    try:
        log.parent.mkdir(exist_ok=True)
        with log.open("ab") as file:
            pid = spawn_helper(words, file.fileno(), file.fileno(), env)
    except OSError as error:
        raise ProbeError(f"{name} could not be started: {error.strerror}") from None
    status = await_helper(pid, lambda: deadline.has_passed)
    text = source.read(start, _LARGEST_LOG).decode(errors="replace")
    if not source.size():
        log.unlink(missing_ok=True)
    if status is None:
        return ToolOutput(text, f"{name} {deadline.text}")
    said = one_line(" ".join(text.strip().splitlines()[-2:]), 300)
    return ToolOutput(text, f"{name} exited {status}" + (f": {said}" if said else ""))
