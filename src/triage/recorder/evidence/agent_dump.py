"""Asks the thread that the agent's `stacks.py` parked in a process for a dump."""

import ast
import contextlib
import ctypes
import platform
import re
import signal
import time
from dataclasses import replace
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


class _DumpAnswer:
    """What is appended to a file from now on."""

    def __init__(self, path: Path) -> None:
        self._source = FileSource(path)
        self._start = self._source.size()

    def read(self) -> bytes:
        return self._source.read(self._start, self._source.size())


def dump_through_agents(pids: list[int], folder: Path) -> dict[int, tuple[Stack, dict[str, Any]]]:
    """Ask all at once, so that their stacks show one moment. Return each one's, and what else it said."""
    threads = _agent_threads(pids, folder)
    answers = {pid: _DumpAnswer(folder / str(pid)) for pid in threads}
    answers = {pid: answers[pid] for pid in threads if _signal_thread(pid, threads[pid], _DUMP_SIGNAL)}
    _await_answers(list(answers.values()))
    dumps = {}
    for pid, answer in answers.items():
        text = answer.read() or _dump_by_handler(pid, threads[pid], folder) or answer.read()
        dump, _, rest = text.partition(b"\ndetails ")
        said, tasks = _details(rest.partition(b"\n")[0])
        if (found := parse_dumps(dump.decode(errors="replace"))) and found[0].threads:
            stack = replace(found[0], threads=found[0].threads + tasks, pid=pid, method="agent")
            dumps[pid] = replace(stack, rank=_rank_in(dump)), said
    return dumps


def _details(line: bytes) -> tuple[dict[str, Any], tuple[ThreadStack, ...]]:
    """The script can write to that file too, so the line may hold anything."""
    with contextlib.suppress(SyntaxError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
        said = dict(ast.literal_eval(line.decode()))
        return said, tuple(map(_task, said.get("tasks", ())))
    return {}, ()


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
    return set(pids) - _agent_threads(pids, folder).keys()


def release_last_thread(pid: int, folder: Path) -> None:
    """Lets a process end whose main thread has exited, if only the agent's is left."""
    fields = FileSource(f"/proc/{pid}/stat").read(0, 4096).rpartition(b")")[2].split()
    if fields[:1] == [b"Z"] and fields[17] == b"2":
        for thread in _agent_threads([pid], folder).values():
            _signal_thread(pid, thread, _DUMP_SIGNAL)


def _dump_by_handler(pid: int, thread: int, folder: Path) -> bytes:
    """No answer means that the GIL is stuck. Then no frame moves, and a signal handler can read them safely.

    The handlers of all processes write to one file, so they are asked in turn.
    """
    answer = _DumpAnswer(folder / "signalled")
    if _handler_is_ours(pid, folder / "signalled") and _signal_thread(pid, thread, signal.SIGURG):
        _await_answers([answer], has_end_marker=False)
    return answer.read()


def _agent_threads(pids: list[int], folder: Path) -> dict[int, int]:
    """Return the agent's thread in each process that has one. After an exec, the later one counts."""
    source = FileSource(folder / "threads")
    threads = dict(re.findall(rb"(?m)^(\d+) (\d+)$", source.read(0, source.size())))
    return {pid: int(threads[key]) for pid in pids if (key := b"%d" % pid) in threads}


def _signal_thread(pid: int, thread: int, number: int) -> bool:
    """False once the thread is gone, as it is after an exec."""
    libc = ctypes.CDLL(None)
    if hasattr(libc, "tgkill"):
        return bool(libc.tgkill(pid, thread, number) == 0)
    call = _TGKILL_CALLS.get(platform.machine())
    return call is not None and libc.syscall(call, pid, thread, number) == 0


def _handler_is_ours(pid: int, file: Path) -> bool:
    """Else the dump could land in whatever file of the script's now has that descriptor."""
    try:
        is_caught = has_signal(pid, "SigCgt", signal.SIGURG)
        descriptors = Path(f"/proc/{pid}/fd").iterdir()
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
