"""A log with its middle left out, for a bundle that has no room for all of it."""

from pathlib import Path

import numpy as np

from triage.agent._triage_agent.oplog.layout import HEADER, MAGIC, OPS, TENSORS
from triage.ops.log.model import Column, OpState
from triage.ops.log.tables import RecordTable, open_ops, open_tensors, ops_in_order


def trimmed(folder: Path, name: str, first: int, last: int) -> dict[str, bytes]:
    """The two tables by their file names, with the first and last ops and those that never returned."""
    table = open_ops(folder, name)
    ops = ops_in_order(table)
    early, rest = ops[:first], ops[first:]
    middle, late = np.split(rest, [max(len(rest) - last, 0)])
    kept = np.concatenate([early, middle[middle["state"] == OpState.ENTERED], late])
    header = HEADER.pack(MAGIC, len(kept), 0, table.header.count, table.header.finished)
    return {
        name + OPS: header + kept.tobytes(),
        name + TENSORS: _tensors_of(early, late, open_tensors(folder, name)),
    }


def _tensors_of(early: Column, late: Column, table: RecordTable) -> bytes:
    count = table.header.count
    in_head = count if count <= len(table.records) else min(table.header.head, len(table.records))
    ends = np.maximum(early["first_output"] + early["outputs"], early["first_input"] + early["inputs"])
    head = min(int(ends.max(initial=0)), in_head)
    oldest_kept = 0 if in_head == count else count - table.header.ring
    ring = count - min(max(int(late["first_input"].min(initial=count)), head, oldest_kept), count)
    latest = table.records[table.slots(np.arange(count - ring, count))]
    in_ring_order = np.roll(latest, (count - head) % max(ring, 1))
    return HEADER.pack(MAGIC, head, ring, count, 0) + table.records[:head].tobytes() + in_ring_order.tobytes()
