"""One process's op log, whatever the framework."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from itertools import starmap

from ..probe_table import PROBES, chosen_probes
from . import identity
from .layout import (
    FINISHED_WORD,
    FORMAT,
    OP,
    OPS,
    OPS_A_SUM,
    RETURN,
    SUM,
    TENSOR,
    TENSORS,
    OpState,
    TensorState,
)
from .places import NOWHERE, OpPlace
from .probing import Probe
from .sums import BlockSums
from .table import MappedTable
from .text import TextFile, claim_name

CHOSEN = chosen_probes(os.environ.get("TRIAGE_OPS")) or {}
FOLDER = os.path.join(os.environ.get("TRIAGE_TRIAL_DIR", ""), "ops")
# Differences are sought from the start of a log, and hangs at its end.
HEAD_OPS, RING_OPS = 1 << 20 if CHOSEN else 1 << 15, 1 << 14
TENSORS_AN_OP = 4
MOST_ENTRIES, MOST_NOTES = 0xFFFF, 50
RETURN_AT, STATE_AT = OP.size - RETURN.size, OP.size - 1
NO_SOURCE = -1
CAPTURED = OpState.CAPTURED


class Log:
    """A tensor is given as (hash, source, type, state). Its source is the index of an earlier output."""

    def __init__(self, folder: str, hashes: bool, head: int = HEAD_OPS, ring: int = RING_OPS) -> None:
        os.makedirs(folder, exist_ok=True)
        self.hashes, self.is_stopped = hashes, False
        self.name = claim_name(folder)
        stem = os.path.join(folder, self.name)
        self.text = TextFile(stem)
        # Those that have code around an op's call.
        self.probes: list[Probe] = []
        # Of each site.
        self.places: list[OpPlace] = []
        self._lock = threading.RLock()
        self._sites: dict[object, int] = {}
        self._types: dict[object, int] = {}
        self._notes: set[str] = set()
        self._thread = threading.local()
        self._threads = self._streams = self._graphs = 0
        self._captured: dict[int, list[tuple[int, int, int, int]]] = {}
        self._identity: tuple[str | None, str] = (None, "")
        self.text.add(
            "process", format=FORMAT, pid=os.getpid(), parent=os.getppid(), started=time.time(), hashed=hashes
        )
        self._tensors = MappedTable(stem + TENSORS, TENSOR, head * TENSORS_AN_OP, ring * TENSORS_AN_OP)
        self._ops = MappedTable(stem + OPS, OP, head, ring)
        self._sums = BlockSums(stem) if hashes else None
        self.tensor_type(None, None, None)
        # With `--ops hash=N`, the log leaves out the first N ops. Callers count this down.
        self.ops_to_skip = int(CHOSEN.get("hash") or 0)
        if self.ops_to_skip:
            self.note(f"The log begins after the first {self.ops_to_skip:,} ops, and counts from there.")

    def site(
        self, op: str, flags: int = 0, place: OpPlace = NOWHERE, framework: str = "torch", arguments: str = ""
    ) -> int:
        key = (op, flags, place, arguments)
        with self._lock:
            if key not in self._sites:
                if self.text.is_full and place != NOWHERE:
                    self.note("There were too many distinct ops to keep the lines of all.")
                    return self.site(op, flags, NOWHERE, framework)
                self._update_identity()
                more = {"arguments": arguments} if arguments else {}
                self.text.add("site", op=op, flags=flags, framework=framework, **place._asdict(), **more)
                self.places.append(place)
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
    ) -> tuple[int, ...]:
        """Records an op before it is called. The result is for `leave`."""
        return self.enter_packed(site, list(starmap(TENSOR.pack, inputs)), arguments, seed, graph)

    def leave(
        self,
        call: tuple[int, ...],
        outputs: Sequence[tuple[int, int, int, int]] = (),
        state: int = OpState.RETURNED,
        stream: int = 0,
        mark: int = 0,
    ) -> int:
        """Gives the first output's index. The op has finished once its stream's count has reached `mark`."""
        return self.leave_packed(call, list(starmap(TENSOR.pack, outputs)), state, stream, mark)

    def enter_packed(
        self, site: int, inputs: list[bytes], arguments: int, seed: int, graph: int
    ) -> tuple[int, ...]:
        """The second number of the result is the first input's index."""
        try:
            thread = self._thread.number
        except AttributeError:
            thread = self._add_thread()
        ops = self._ops
        with self._lock:
            first = self._tensors.append(b"".join(inputs))
            if ops.count >= ops.capacity and not ops.memory[ops.position + STATE_AT]:
                self._pass_entered_ops()
            number, offset, count = ops.count + 1, ops.position, len(inputs) & MOST_ENTRIES
            if not number % OPS_A_SUM and self._sums:
                self._sums.begin_block(first)
            ops.append(OP.pack(number, first, count, site, thread, arguments, seed, graph, 0, 0, 0, 0, 0))
        return number, first, site, graph, offset + RETURN_AT

    def leave_packed(
        self, call: tuple[int, ...], outputs: list[bytes], state: int, stream: int, mark: int
    ) -> int:
        with self._lock:
            first = self._tensors.append(b"".join(outputs))
            RETURN.pack_into(
                self._ops.memory, call[4], first, len(outputs) & MOST_ENTRIES, stream, mark, state
            )
            if not stream or state == CAPTURED:
                self._ops.header[FINISHED_WORD] += 1
                if self._sums and outputs:
                    self._sums.add(first, sum(SUM.unpack_from(record)[0] for record in outputs))
                number, _, site, graph, _ = call
                if state == CAPTURED and graph in self._captured:
                    self._captured[graph].append((number, site, stream, mark))
        return first

    def set_hashes(self, hashes: Sequence[tuple[int, int, int]]) -> None:
        """For those that come after their op has returned: each tensor's index, hash and state."""
        tensors = self._tensors
        with self._lock:
            for index, value, state in hashes:
                if tensors.holds(index):
                    offset = tensors.offset(index)
                    if self._sums and not tensors.memory[offset + TENSOR.size - 1] & TensorState.KNOWN:
                        self._sums.add(index, value)
                    tensors.memory[offset : offset + 8] = value.to_bytes(8, "little")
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

    def _pass_entered_ops(self) -> None:
        """The ring keeps an op that one thread is stuck in, however many ops the others call."""
        ops = self._ops
        for _ in range(ops.ring):
            if ops.memory[ops.position + STATE_AT] != OpState.ENTERED:
                return
            ops.append(ops.memory[ops.position : ops.position + OP.size])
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
                # Not sooner, since a probe may import torch, and with it this module.
                classes = {
                    name: getattr(import_module(f"...probes.{name}", __name__), PROBES[name][0])
                    for name in CHOSEN
                }
                _logs[pid] = log = Log(FOLDER, any(probe.needs_hashes for probe in classes.values()))
                for name, probe in classes.items():
                    if hasattr(probe, "around"):
                        os.makedirs(folder := os.path.join(FOLDER, name), exist_ok=True)
                        log.probes.append(probe(CHOSEN[name], os.path.join(folder, log.name), log.note))
    return _logs[pid]


def _forget_parents_log() -> None:
    global _opening
    _opening = threading.RLock()
    _logs.clear()


os.register_at_fork(after_in_child=_forget_parents_log)
