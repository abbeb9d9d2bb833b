"""Asks the thread that the agent's `stacks.py` parked in a process for a dump."""

from __future__ import annotations

import ast
import contextlib
import ctypes
import platform
import re
import signal
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from triage.model.stacks import Frame, Stack, ThreadStack, parse_dumps
from triage.recorder.process.tree import has_signal
from triage.text.source import FileSource

_END_OF_DUMP = b"\nend of dump\n"
_DUMP_SIGNAL = signal.SIGRTMAX - 3
_ANSWER_SECONDS = 0.3
_LONGEST_DUMP_SECONDS = 2.0
_LOOK_SECONDS = 0.02
_TGKILL_CALLS = {"x86_64": 234, "aarch64": 131, "riscv64": 131, "ppc64le": 250}


@dataclass(frozen=True)
class _Agent:
    pid: int
    thread: int


class _DumpAnswer:
    """What is appended to a file from now on."""

    def __init__(self, path: Path) -> None:
        self._source = FileSource(path)
        self._start = self._source.size()

    def read(self) -> bytes:
        return self._source.read(self._start, self._source.size())


def dump_through_agents(
    pids: list[int], folder: Path, details: dict[int, dict[str, Any]] | None = None
) -> dict[int, Stack]:
    """Asks all at once, so that their stacks show one moment. What else each says is added to `details`."""
    answers = {agent: _DumpAnswer(folder / str(agent.pid)) for agent in _agents_of(pids, folder)}
    answers = {agent: answer for agent, answer in answers.items() if _signal_thread(agent, _DUMP_SIGNAL)}
    _await_answers(list(answers.values()))
    texts = {
        agent.pid: answer.read() or _dump_by_handler(agent, answer, folder)
        for agent, answer in answers.items()
    }
    stacks = {}
    for pid, text in texts.items():
        dump, _, rest = text.partition(b"\ndetails ")
        said: dict[str, Any] = {}
        tasks: tuple[ThreadStack, ...] = ()
        # The script can write to that file too.
        with contextlib.suppress(
            SyntaxError, ValueError, TypeError, KeyError, AttributeError, RecursionError
        ):
            said = dict(ast.literal_eval(rest.partition(b"\n")[0].decode()))
            tasks = tuple(map(_task, said.get("tasks", ())))
        if (found := parse_dumps(dump.decode(errors="replace"))) and found[0].threads:
            threads = found[0].threads + tasks
            stacks[pid] = replace(found[0], threads=threads, pid=pid, method="agent", rank=_rank_in(dump))
            if details is not None:
                details[pid] = said
    return stacks


def _task(row: dict[str, Any]) -> ThreadStack:
    frames = tuple(Frame(str(file), int(line or 0), str(function)) for file, line, function in row["frames"])
    error = row["error"] and str(row["error"])
    return ThreadStack(
        frames, None, str(row["name"]), is_task=True, awaits_tasks=bool(row["awaits_tasks"]), error=error
    )


def _rank_in(answer: bytes) -> str | None:
    found = re.search(rb"(?m)^rank (\d+)$", answer)
    return found[1].decode() if found else None


def without_agent(pids: list[int], folder: Path) -> set[int]:
    return set(pids) - {agent.pid for agent in _agents_of(pids, folder)}


def release_last_thread(pid: int, folder: Path) -> None:
    """Lets a process end whose main thread has exited, if only the agent's is left."""
    fields = FileSource(f"/proc/{pid}/stat").read(0, 4096).rpartition(b")")[2].split()
    if fields[:1] == [b"Z"] and fields[17] == b"2":
        for agent in _agents_of([pid], folder):
            _signal_thread(agent, _DUMP_SIGNAL)


def _dump_by_handler(agent: _Agent, own_answer: _DumpAnswer, folder: Path) -> bytes:
    """No answer means that the GIL is stuck. Then no frame moves, and a signal handler can read them safely.

    The handlers of all processes write to one file, so they are asked in turn.
    """
    answer = _DumpAnswer(folder / "signalled")
    if _handler_is_ours(agent, folder / "signalled") and _signal_thread(agent, signal.SIGURG):
        _await_answers([answer], has_end_marker=False)
    return answer.read() or own_answer.read()


def _agents_of(pids: list[int], folder: Path) -> list[_Agent]:
    """After an exec, the later of a process's threads counts."""
    source = FileSource(folder / "threads")
    threads = dict(re.findall(rb"(?m)^(\d+) (\d+)$", source.read(0, source.size())))
    return [_Agent(pid, int(threads[key])) for pid in pids if (key := b"%d" % pid) in threads]


def _signal_thread(agent: _Agent, number: int) -> bool:
    """False once the thread is gone, as it is after an exec."""
    libc = ctypes.CDLL(None)
    if hasattr(libc, "tgkill"):
        return bool(libc.tgkill(agent.pid, agent.thread, number) == 0)
    call = _TGKILL_CALLS.get(platform.machine())
    return call is not None and libc.syscall(call, agent.pid, agent.thread, number) == 0


def _handler_is_ours(agent: _Agent, file: Path) -> bool:
    """Else the dump could land in whatever file of the script's now has that descriptor."""
    try:
        is_caught = has_signal(agent.pid, "SigCgt", signal.SIGURG)
        descriptors = Path(f"/proc/{agent.pid}/fd").iterdir()
        return is_caught and any(each.exists() and file.samefile(each) for each in descriptors)
    except OSError:
        return False


def _await_answers(answers: list[_DumpAnswer], has_end_marker: bool = True) -> None:
    """A dump from the signal handler has no end marker, so it is over when it stops growing."""
    began, texts = time.monotonic(), [b""] * len(answers)
    while answers and time.monotonic() - began < _LONGEST_DUMP_SECONDS:
        time.sleep(_LOOK_SECONDS)
        earlier, texts = texts, [answer.read() for answer in answers]
        is_due = time.monotonic() - began >= _ANSWER_SECONDS or (not has_end_marker and all(texts))
        if (texts == earlier and is_due) or all(text.endswith(_END_OF_DUMP) for text in texts):
            return
