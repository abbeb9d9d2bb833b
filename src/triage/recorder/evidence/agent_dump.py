"""Asks the thread that `_triage_agent/sitecustomize.py` parked in a process for a dump."""

from __future__ import annotations

import ctypes
import platform
import re
import signal
import time
from dataclasses import dataclass, replace
from pathlib import Path

from triage.model.stacks import Stack, parse_dumps

_END_OF_DUMP = b"\nend of dump\n"
_ANSWER_SECONDS = 0.3
_LONGEST_DUMP_SECONDS = 2.0
_LOOK_SECONDS = 0.02
_TGKILL_CALLS = {"x86_64": 234, "aarch64": 131, "riscv64": 131, "ppc64le": 250}


@dataclass(frozen=True)
class _Agent:
    pid: int
    thread: int
    descriptor: int
    file: Path
    # Where the file ended before we asked.
    start: int

    def answer(self) -> bytes:
        with self.file.open("rb") as file:
            file.seek(self.start)
            return file.read()


def dump_through_agents(pids: list[int], folder: Path) -> dict[int, Stack]:
    """All are asked at once, so that their stacks show one moment."""
    found = filter(None, (_agent_of(pid, folder) for pid in pids))
    agents = [agent for agent in found if _signal_thread(agent, signal.SIGRTMAX - 3)]
    _await_answers(agents)
    # No answer means that the GIL is stuck. Then no frame moves, and a signal handler can read them safely.
    silent = [agent for agent in agents if not agent.answer() and _handler_is_ours(agent)]
    _await_answers([agent for agent in silent if _signal_thread(agent, signal.SIGURG)])
    dumps = {agent.pid: parse_dumps(agent.answer().decode(errors="replace")) for agent in agents}
    return {
        pid: replace(each[0], pid=pid, method="agent")
        for pid, each in dumps.items()
        if each and each[0].threads
    }


def _agent_of(pid: int, folder: Path) -> _Agent | None:
    file = folder / str(pid)
    try:
        with file.open("rb") as opened:
            thread, descriptor = map(int, opened.readline().split())
        return _Agent(pid, thread, descriptor, file, file.stat().st_size)
    except (OSError, ValueError):
        return None


def _signal_thread(agent: _Agent, number: int) -> bool:
    """False once the thread is gone, as it is after an exec."""
    libc = ctypes.CDLL(None)
    if hasattr(libc, "tgkill"):
        return bool(libc.tgkill(agent.pid, agent.thread, number) == 0)
    call = _TGKILL_CALLS.get(platform.machine())
    return call is not None and libc.syscall(call, agent.pid, agent.thread, number) == 0


def _handler_is_ours(agent: _Agent) -> bool:
    """Else the dump could land in whatever file of the script's now has that descriptor."""
    try:
        caught = re.search(rb"SigCgt:\s*(\w+)", Path(f"/proc/{agent.pid}/status").read_bytes())
        is_caught = caught is not None and int(caught[1], 16) >> (signal.SIGURG - 1) & 1 == 1
        return is_caught and agent.file.samefile(f"/proc/{agent.pid}/fd/{agent.descriptor}")
    except OSError:
        return False


def _await_answers(agents: list[_Agent]) -> None:
    """A dump from the signal handler has no end marker, so it is over when it stops growing."""
    began, answers = time.monotonic(), [b""] * len(agents)
    while agents and time.monotonic() - began < _LONGEST_DUMP_SECONDS:
        time.sleep(_LOOK_SECONDS)
        earlier, answers = answers, [agent.answer() for agent in agents]
        is_still = answers == earlier and time.monotonic() - began >= _ANSWER_SECONDS
        if is_still or all(answer.endswith(_END_OF_DUMP) for answer in answers):
            return
