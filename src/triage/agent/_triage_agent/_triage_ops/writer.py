"""One process's op log, whatever the framework."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from . import identity
from .layout import FINISHED_AT, FORMAT, OP, OPS, RETURN, TENSOR, TENSORS, OpState
from .places import NOWHERE, Place
from .table import COUNT, Table
from .text import TextFile

HASHES = os.environ.get("TRIAGE_OPS") == "hash"
FOLDER = os.path.join(os.environ.get("TRIAGE_TRIAL_DIR", ""), "ops")
# Differences are sought from the start of a log, and hangs at its end.
HEAD_OPS, RING_OPS = 1 << 20 if HASHES else 1 << 15, 1 << 14
TENSORS_AN_OP = 4
MOST_ENTRIES, MOST_NOTES = 0xFFFF, 50
RETURN_AT, STATE_AT = OP.size - RETURN.size, OP.size - 1
NO_SOURCE = -1


class Log:
    """A tensor is given as (hash, source, type, state). Its source is the index of an earlier output."""

    def __init__(self, folder: str, hashes: bool, head: int = HEAD_OPS, ring: int = RING_OPS) -> None:
        os.makedirs(folder, exist_ok=True)
        self.hashes, self.is_stopped = hashes, False
        self.text = TextFile(folder)
        self.name = self.text.name
        self._lock = threading.RLock()
        self._sites: dict[object, int] = {}
        self._types: dict[object, int] = {}
        self._notes: set[str] = set()
        self._thread = threading.local()
        self._threads = self._streams = self._graphs = self._finished = 0
        self._captured: dict[int, list[tuple[int, int, int, int]]] = {}
        self._identity: tuple[str | None, str] = (None, "")
        self.text.add(
            "process", format=FORMAT, pid=os.getpid(), parent=os.getppid(), started=time.time(), hashed=hashes
        )
        stem = os.path.join(folder, self.name)
        self._tensors = Table(stem + TENSORS, TENSOR, head * TENSORS_AN_OP, ring * TENSORS_AN_OP)
        self._ops = Table(stem + OPS, OP, head, ring)
        self.tensor_type(None, None, None)

    def site(self, op: str, flags: int = 0, place: Place = NOWHERE, framework: str = "torch") -> int:
        key = (op, flags, place)
        with self._lock:
            if key not in self._sites:
                if self.text.is_full and place != NOWHERE:
                    self.note("There were too many distinct ops to keep the lines of all.")
                    return self.site(op, flags, NOWHERE, framework)
                self._update_identity()
                self.text.add("site", op=op, flags=flags, framework=framework, **place._asdict())
                self._sites[key] = len(self._sites)
            return self._sites[key]

    def tensor_type(self, shape: tuple[int, ...] | None, dtype: str | None, device: str | None) -> int:
        key = (shape, dtype, device)
        with self._lock:
            if key not in self._types:
                if len(self._types) >= MOST_ENTRIES and shape is not None:
                    self.note("There were too many distinct shapes to keep all.")
                    return self.tensor_type(None, dtype, device)
                self.text.add("type", shape=shape, dtype=dtype, device=device)
                self._types[key] = len(self._types)
            return self._types[key]

    def add_stream(self, name: str, slot: int) -> int:
        """`slot` is where the marks file counts its finished ops. Stream 0 is the host's, and has none."""
        with self._lock:
            self.text.add("stream", name=name, slot=slot)
            self._streams += 1
            return self._streams

    def enter(
        self,
        site: int,
        inputs: Sequence[tuple[int, int, int, int]] = (),
        arguments: int = 0,
        seed: int = 0,
        graph: int = 0,
    ) -> tuple[int, int, int, int]:
        """Records an op before it is called. Gives its number, first input's index, site and graph."""
        try:
            thread = self._thread.number
        except AttributeError:
            thread = self._add_thread()
        ops = self._ops
        with self._lock:
            first = self._add_tensors(inputs)
            offset = ops.next_offset()
            if ops.count >= ops.capacity:
                offset = self._pass_entered_ops(offset)
            ops.count = number = ops.count + 1
            count = len(inputs) & MOST_ENTRIES
            OP.pack_into(
                ops.memory, offset, number, first, count, site, thread, arguments, seed, graph, 0, 0, 0, 0, 0
            )
            ops.publish()
        return number, first, site, graph

    def leave(
        self,
        call: tuple[int, int, int, int],
        outputs: Sequence[tuple[int, int, int, int]] = (),
        state: int = OpState.RETURNED,
        stream: int = 0,
        mark: int = 0,
    ) -> int:
        """Gives the first output's index. The op has finished once its stream's count has reached `mark`."""
        number, _, site, graph = call
        ops = self._ops
        with self._lock:
            first = self._add_tensors(outputs)
            offset = ops.offset(number - 1) + RETURN_AT
            RETURN.pack_into(ops.memory, offset, first, len(outputs) & MOST_ENTRIES, stream, mark, state)
            if state == OpState.CAPTURED and graph in self._captured:
                self._captured[graph].append((number, site, stream, mark))
            if not stream or state == OpState.CAPTURED:
                self._finished += 1
                COUNT.pack_into(ops.memory, FINISHED_AT, self._finished)
        return first

    def set_hashes(self, hashes: Sequence[tuple[int, int, int]]) -> None:
        """For those that come after their op has returned: each tensor's index, hash and state."""
        tensors = self._tensors
        with self._lock:
            for index, value, state in hashes:
                if tensors.holds(index):
                    offset = tensors.offset(index)
                    COUNT.pack_into(tensors.memory, offset, value)
                    tensors.memory[offset + TENSOR.size - 1] |= state

    def begin_graph(self) -> int:
        """Enter its ops with this number and leave them as CAPTURED. Enter each replay with it too."""
        with self._lock:
            self._graphs += 1
            self._captured[self._graphs] = []
            return self._graphs

    def end_graph(self, graph: int) -> None:
        """Its ops are kept with the text, where the ring cannot drop them."""
        with self._lock:
            ops = self._captured.pop(graph, None)
            if self.text.is_full:
                self.note("There were too many captured graphs to keep the ops of all.")
            elif ops:
                self.text.add("graph", graph=graph, ops=ops)

    def note(self, text: str) -> None:
        with self._lock:
            if text not in self._notes and len(self._notes) < MOST_NOTES:
                self._notes.add(text)
                self.text.add("note", text=text)

    def stop(self, error: BaseException) -> None:
        """For a failure of ours. It never raises, and callers log nothing once `is_stopped` is set."""
        if not self.is_stopped:
            self.is_stopped = True
            with suppress(Exception):
                cause = f"{type(error).__name__}: {error}".splitlines()[0][:300]
                text = f"The op log stopped after {self._ops.count:,} ops, and the script went on ({cause})."
                self.text.add("stop", text=text)

    def _add_tensors(self, tensors: Sequence[tuple[int, int, int, int]]) -> int:
        table = self._tensors
        first = table.count
        for tensor in tensors:
            offset = table.next_offset()
            TENSOR.pack_into(table.memory, offset, *tensor)
            table.count += 1
        table.publish()
        return first

    def _pass_entered_ops(self, offset: int) -> int:
        """The ring keeps an op that one thread is stuck in, however many ops the others call."""
        ops = self._ops
        for _ in range(ops.ring):
            if ops.memory[offset + STATE_AT] != OpState.ENTERED:
                return offset
            ops.count += 1
            offset = ops.next_offset()
        raise OverflowError("too many ops are under way at once")

    def _add_thread(self) -> int:
        with self._lock:
            if self._threads < MOST_ENTRIES:
                self.text.add("thread", name=identity.thread_name())
                self._threads += 1
            self._thread.number = self._threads - 1
            return self._threads - 1

    def _update_identity(self) -> None:
        """A process may learn its rank and its role after its first op."""
        found = (identity.rank() or self._identity[0], identity.role())
        if found != self._identity:
            self._identity = found
            self.text.add("identity", rank=found[0], role=found[1])


_logs: dict[int, Log] = {}
_opening = threading.RLock()


def current() -> Log:
    """The log is opened at the first op, so a process that calls none leaves no file. May raise OSError."""
    pid = os.getpid()
    if pid not in _logs:
        with _opening:
            if pid not in _logs:
                _logs[pid] = Log(FOLDER, HASHES)
    return _logs[pid]


def _forget_parents_log() -> None:
    global _opening
    _opening = threading.RLock()
    _logs.clear()


os.register_at_fork(after_in_child=_forget_parents_log)
