"""Other processes that have a worker's card open. They are never ours to end."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

from triage.devices.system import read_value
from triage.recorder.process.sampling import name_processes
from triage.text.humanize import listed

# The driver's pid for a process in another pid namespace.
_OUTSIDE = 0
# The kernel keeps this much of a process's name.
_LONGEST_NAME = 15


def name_holders(pids: Collection[int]) -> str:
    names = [name_processes([pid]) for pid in sorted(pids) if pid != _OUTSIDE]
    return listed([*names, *(["a process outside this container"] if _OUTSIDE in pids else [])])


def is_allowed(pid: int, allowed: Sequence[str]) -> bool:
    """By --allow-holder."""
    return str(pid) in allowed or _name(pid) in [name[:_LONGEST_NAME] for name in allowed]


def allowing(pids: Collection[int]) -> str:
    """The options that would allow them."""
    return " ".join(f"--allow-holder {pid}" for pid in sorted(pids))


def _name(pid: int) -> str | None:
    return read_value(Path(f"/proc/{pid}/comm"))
