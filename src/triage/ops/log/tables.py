"""A log's two binary tables. They may be growing, cut short, or made up by a stranger."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from triage.agent._triage_agent.oplog.layout import (
    BUCKETS,
    HEADER,
    MOST_SKETCHES,
    MOST_SUMS,
    OP_FIELDS,
    OPS,
    SKETCH_FIELDS,
    SKETCH_SOURCES,
    SKETCHES,
    SUMS,
    TENSOR_FIELDS,
    TENSORS,
)
from triage.ops.log.files import MOST_RECORDS, TableHeader, read_header
from triage.ops.log.model import Column

# Twice what the agent writes, so that a stranger's file cannot take all memory.
MOST_OPS, MOST_TENSORS = 1 << 21, 1 << 23


@dataclass(frozen=True, eq=False)
class RecordTable:
    header: TableHeader
    records: Column
    is_damaged: bool

    def slots(self, indices: Column) -> Column:
        """Where the records with these indices lie, or -1 for those that are not kept."""
        head, ring, count = self.header.head, self.header.ring, self.header.count
        slots = indices.astype(np.int64)
        late = np.flatnonzero(slots >= head)
        past = slots[late]
        slots[late] = np.where(past >= count - ring, head + (past - head) % max(ring, 1), -1)
        slots[(indices < 0) | (indices >= count) | (slots >= len(self.records))] = -1
        return slots

    def holds(self, first: Column, count: Column) -> Column:
        """Whether each run of records is kept whole."""
        first = first.astype(np.int64)
        last = first + count - 1
        gap = self.header.count - self.header.ring > self.header.head
        spans_gap = gap & (first < self.header.head) & (last >= self.header.head)
        whole: Column = (count == 0) | (self.slots(first) >= 0) & (self.slots(last) >= 0) & ~spans_gap
        return whole


def open_ops(folder: Path, name: str) -> RecordTable:
    return _open(folder / (name + OPS), OP_FIELDS, MOST_OPS)


def open_tensors(folder: Path, name: str) -> RecordTable:
    return _open(folder / (name + TENSORS), TENSOR_FIELDS, MOST_TENSORS)


def read_sums(folder: Path, name: str) -> Column:
    """Return the sum of the hashes in each block of ops. A log of an earlier release has none."""
    return np.array(_open(folder / (name + SUMS), {"sum": "Q"}, MOST_SUMS).records["sum"])


def open_sketches(folder: Path, name: str) -> Column:
    fields = {**SKETCH_FIELDS, "sources": f"{SKETCH_SOURCES}i", "figures": f"{BUCKETS + 3}f"}
    return _open(folder / "values" / (name + SKETCHES), fields, 2 * MOST_SKETCHES).records


def ops_in_order(ops: RecordTable, last: int | None = None) -> Column:
    """All kept ops, or the last ones. Those include the whole ring, in which a stuck op may lie anywhere."""
    records = ops.records
    if last is not None:
        records = records[max(min(len(records) - last, ops.header.head), 0) :]
    numbers = records["number"]
    valid = (numbers > 0) & (numbers < MOST_RECORDS)
    if valid.all() and (numbers[1:] > numbers[:-1]).all():
        return records
    rows = np.flatnonzero(valid)
    return records[rows[np.unique(numbers[rows], return_index=True)[1]]]


def _open(path: Path, fields: Mapping[str, str], most: int) -> RecordTable:
    record = np.dtype([(name, "<" + code) for name, code in fields.items()])
    header = read_header(path)
    if header is None:
        return RecordTable(TableHeader(), np.zeros(0, record), True)
    expected = min(header.count, header.head + header.ring)
    try:
        kept = min(expected, (path.stat().st_size - HEADER.size) // record.itemsize, most)
        records = np.asarray(np.memmap(path, record, "r", HEADER.size, kept)) if kept else np.zeros(0, record)
    except (OSError, ValueError):
        records = np.zeros(0, record)
    if len(records) < expected:
        header = TableHeader(min(header.head, len(records)), 0, header.count)
    return RecordTable(header, records, len(records) < expected)
