"""Reads what the agent's `deaths.py` has recorded of a trial's child processes."""

import re
from pathlib import Path

from triage.analysis.output.launchers import Death
from triage.analysis.stacks.members import LOADER_WORKER
from triage.model.stacks import Stack, parse_dumps
from triage.recorder.process.tree import signal_name
from triage.text.source import FileSource

_LONGEST = 1 << 20
# Parents end their children with the others.
_OF_A_FAULT = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGILL", "SIGFPE", "SIGKILL")


def child_deaths(agent_folder: Path) -> tuple[Death, ...]:
    """Return the deaths in the order in which their parents learned of them."""
    text = _tail(agent_folder / "deaths")
    loaders = set(re.findall(r"(?m)^loader (\d+) ", text))
    deaths = (
        Death(signal_name(int(number)), process=LOADER_WORKER if pid in loaders else "child process")
        for pid, number in re.findall(r"(?m)^died (\w+) (\d{1,3})$", text)
    )
    return tuple(death for death in deaths if death.signal in _OF_A_FAULT)


def hidden_fatal_stack(agent_folder: Path) -> Stack | None:
    """Return that of a process whose stderr does not lead to the trial's."""
    return next(iter(parse_dumps(_tail(agent_folder / "fatal"))), None)


def _tail(path: Path) -> str:
    source = FileSource(path)
    return source.read(max(source.size() - _LONGEST, 0), source.size()).decode(errors="replace")
