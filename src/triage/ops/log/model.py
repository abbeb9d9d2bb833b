"""One process's op log, as columns. There is no Python object for each op, since there may be a million."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from triage.agent._triage_agent.oplog.layout import TEXT, OpFlag, OpState, TensorState
from triage.model.ops import Op

__all__ = ["Column", "Graph", "OpFlag", "OpLog", "OpState", "Site", "TensorState", "TensorType", "Tensors"]

Column = NDArray[Any]


@dataclass(frozen=True)
class Site:
    """An op and the place that calls it. For a backward op, that is the place of its forward op."""

    op: str = "unknown op"
    file: str | None = None
    line: int | None = None
    module: str | None = None
    backward: bool = False
    # For a backward op, the name of its forward op.
    forward: str | None = None
    flags: int = 0
    framework: str = "torch"
    # The function of a library that called it.
    function: str | None = None
    # Of a ttnn op, one on each line.
    arguments: str | None = None


@dataclass(frozen=True)
class TensorType:
    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    device: str | None = None


@dataclass(frozen=True, eq=False)
class Tensors:
    """The inputs or the outputs of all ops. Row r has those from `start[r]` up to `start[r + 1]`."""

    start: Column
    type: Column
    # An input has a hash of its own only if its source's hash cannot stand for it.
    hash: Column
    state: Column
    # An index into the log's outputs, or -1. For an input, it is the output that last wrote its storage.
    # For an output, it is the one that wrote there before, which still shows in part unless REPLACES is set.
    source: Column

    def __len__(self) -> int:
        return len(self.type)

    @cached_property
    def row(self) -> Column:
        return np.repeat(np.arange(len(self.start) - 1, dtype=np.int32), np.diff(self.start))

    def of(self, row: int) -> range:
        return range(self.start[row], self.start[row + 1])


@dataclass(frozen=True, eq=False)
class Graph:
    """The ops of a CUDA graph or a ttnn trace, in the order of their capture."""

    number: Column
    site: Column
    # Whether the card has passed the op in the replay that it began last.
    finished: Column


@dataclass(frozen=True, eq=False)
class OpLog:
    folder: Path
    name: str
    pid: int
    started: float
    rank: str | None
    # Empty for a main process, else such as "DataLoader worker 0".
    role: str
    hashed: bool
    # Whether the log ended before its process did, so that its last op says nothing about a hang.
    stopped: bool
    # It has ops on a card, and nothing that tells which of them finished.
    lacks_marks: bool
    notes: tuple[str, ...]
    # The ops that the process called, kept or not.
    total: int
    # Rows up to here are its first ops, with none missing.
    head: int

    sites: tuple[Site, ...]
    types: tuple[TensorType, ...]
    threads: tuple[str, ...]
    # Stream 0 is the host, and ttnn. It has no completion marks.
    streams: tuple[str, ...]
    graphs: Mapping[int, Graph]

    number: Column
    site: Column
    thread: Column
    stream: Column
    state: Column
    # It has returned or raised, and the card has passed its mark if it has one.
    finished: Column
    # Its place in its stream's queue, from 1. Threads may queue ops in another order than they enter them.
    mark: Column
    # The graph that it was captured into or that it replays, or 0.
    graph: Column
    # A digest of the arguments that are not tensors, and of the inputs' offsets and strides.
    arguments: Column
    # For a RANDOM op, a digest of its generator's state. 0 if that is not known.
    seed: Column
    inputs: Tensors
    outputs: Tensors

    def __len__(self) -> int:
        return len(self.number)

    @cached_property
    def flags(self) -> Column:
        return np.array([site.flags & 0xFFFF for site in self.sites], np.uint16)[self.site]

    def site_of(self, row: int) -> Site:
        return self.sites[int(self.site[row])]

    def op(self, row: int, output: int = 0) -> Op:
        """It has the shape of the given output or, if there is none, of the first input."""
        outputs, inputs = self.outputs.of(row), self.inputs.of(row)
        shown = TensorType()
        if output < len(outputs):
            shown = self.types[self.outputs.type[outputs[output]]]
        elif inputs:
            shown = self.types[self.inputs.type[inputs[0]]]
        return self._op(self.site[row], self.number[row], shown, self._hash(outputs))

    def records(self, probe: str) -> Iterator[dict[str, Any]]:
        """Yield what a probe recorded in this process. Each record has its op's `number`."""
        if (path := self.folder / probe / (self.name + TEXT)).exists():
            with path.open("rb") as file:
                yield from (json.loads(line) for line in file if line.endswith(b"\n"))

    def op_at(self, number: int, site: int, output: int = 0) -> Op:
        """Return the op of a probe's record. One that the log has dropped has no shape."""
        row = int(np.searchsorted(self.number, number))
        if row < len(self) and self.number[row] == number:
            return self.op(row, output)
        return self._op(min(site, len(self.sites) - 1), number, TensorType(), None)

    def captured_op(self, graph: int, position: int) -> Op:
        captured = self.graphs[graph]
        return self.op_at(captured.number[position], captured.site[position])

    def _op(self, site_index: int, number: int, shown: TensorType, digest: str | None) -> Op:
        site = self.sites[site_index]
        return Op(
            op=site.op,
            file=site.file,
            line=site.line,
            module=site.module,
            backward=site.backward,
            forward=site.forward,
            shape=shown.shape,
            dtype=shown.dtype,
            number=int(number),
            rank=self.rank,
            hash=digest,
            arguments=site.arguments,
        )

    def _hash(self, outputs: range) -> str | None:
        known = [int(self.outputs.hash[i]) for i in outputs if self.outputs.state[i] & TensorState.KNOWN]
        combined = sum(value * (2 * position + 1) for position, value in enumerate(known))
        return f"{combined % 2**64:016x}" if known else None


def is_loader(log: OpLog) -> bool:
    return log.role.startswith("DataLoader worker")


def op_in_process(op: Op, log: OpLog) -> str:
    role = log.role if is_loader(log) or not log.rank else ""
    return ", ".join(filter(None, [op.phrase, role and f"in {role}", log.rank and f"on rank {log.rank}"]))
