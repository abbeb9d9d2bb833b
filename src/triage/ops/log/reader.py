"""From a log's files to an `OpLog`. Whatever they hold, every index in the result is within its table."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from triage.agent._triage_agent.oplog.layout import FORMAT, LATE_HASHES_AT, MARKS_BYTES, STREAMS, TEXT
from triage.ops.log.files import log_names, read_marks
from triage.ops.log.model import Column, Graph, OpLog, OpState, Site, Tensors, TensorState, TensorType
from triage.ops.log.tables import RecordTable, open_ops, open_tensors, ops_in_order
from triage.ops.log.text import Text, read_text


def read_logs(folder: Path, marks_folder: Path | None = None, last: int | None = None) -> list[OpLog]:
    logs = [read_log(folder, name, marks_folder, last) for name in log_names(folder)]
    return sorted(logs, key=lambda log: log.started)


def read_log(folder: Path, name: str, marks_folder: Path | None = None, last: int | None = None) -> OpLog:
    """With `last`, it reads at least that many of the latest ops, and may leave out the earlier ones."""
    # In this order, all that a running process's ops refer to has been written.
    table = open_ops(folder, name)
    records = ops_in_order(table, last)
    ops = {field: records[field].copy() for field in records.dtype.names or ()}
    total, is_damaged = table.header.count, table.is_damaged
    # Unmapping the file halves the peak of memory.
    del table, records
    marks = read_marks(folder, marks_folder, name, MARKS_BYTES)
    tensors = open_tensors(folder, name)
    text = read_text(folder / (name + TEXT))
    if text.process.format != FORMAT:
        ops = {field: column[:0] for field, column in ops.items()}
    is_whole = _drop_missing_tensors(ops, tensors)
    inputs, outputs = _read_tensors(ops, tensors, len(text.types), marks)
    number = ops["number"].view(np.int64)
    in_head = is_whole & (number == np.arange(1, len(number) + 1))
    head = len(number) if in_head.all() else int(in_head.argmin())
    stream = _within(ops["stream"], len(text.streams), 0)
    is_queued = (ops["state"] == OpState.RETURNED) & ~_passed(text, marks, stream, ops["mark"])
    is_damaged |= tensors.is_damaged or text.is_damaged
    lacks_marks = not marks and bool(stream.any())
    return OpLog(
        folder=folder,
        name=name,
        pid=text.process.pid,
        started=text.process.started,
        rank=text.identity.rank,
        role=text.identity.role,
        hashed=text.process.hashed,
        stopped=text.stopped or is_damaged,
        lacks_marks=lacks_marks,
        notes=(*text.notes, *_notes(text, is_damaged, lacks_marks, total if last is None else head, head)),
        total=total,
        head=head,
        # The last entry of each stands in for those that a damaged log lacks.
        sites=(*text.sites, Site()),
        types=(*text.types, TensorType()),
        threads=(*text.threads, ""),
        streams=tuple(each.name for each in text.streams),
        graphs={graph: _graph(text, marks, rows) for graph, rows in text.graphs.items()},
        number=number,
        site=_within(ops["site"], len(text.sites)),
        thread=_within(ops["thread"], len(text.threads)),
        stream=stream,
        state=ops["state"],
        finished=(ops["state"] != OpState.ENTERED) & ~is_queued,
        mark=ops["mark"],
        graph=ops["graph"],
        arguments=ops["arguments"],
        seed=ops["seed"],
        inputs=inputs,
        outputs=outputs,
    )


def _notes(text: Text, is_damaged: bool, lacks_marks: bool, total: int, head: int) -> list[str]:
    if text.process.format != FORMAT:
        return ["The op log is in a newer format. Upgrade triage to read it."]
    notes = []
    if is_damaged:
        notes.append("The op log is damaged or cut short, so only a part of it was read.")
    elif text.process.hashed and head < total:
        notes.append(
            f"Of {total:,} ops, the log keeps the first {head:,} and the latest. The rest were dropped."
        )
    if lacks_marks:
        notes.append("The op log has no completion marks, so it cannot tell which ops the card finished.")
    return notes


def _within(column: Column, size: int, otherwise: int | None = None) -> Column:
    unknown = size if otherwise is None else otherwise
    return np.where((column >= 0) & (column < size), column.astype(np.int32), np.int32(unknown))


def _passed(text: Text, marks: bytes, stream: Column, mark: Column) -> Column:
    if not marks:
        return np.ones(len(stream), bool)
    counts = np.frombuffer(marks, "<u4", STREAMS)[[each.slot for each in text.streams]]
    # The counts wrap around.
    passed: Column = (stream == 0) | ((counts[stream] - mark.astype(np.uint32)).view(np.int32) >= 0)
    return passed


def _graph(text: Text, marks: bytes, rows: Column) -> Graph:
    number, site, stream, mark = rows.T
    stream = _within(stream, len(text.streams), 0)
    return Graph(number, _within(site, len(text.sites)), _passed(text, marks, stream, mark))


def _drop_missing_tensors(ops: dict[str, Column], tensors: RecordTable) -> Column:
    """An op whose tensors are no longer all kept is given none. Returns which ops have theirs."""
    is_whole: Column = tensors.holds(ops["first_input"], ops["inputs"])
    is_whole &= tensors.holds(ops["first_output"], ops["outputs"])
    # No record belongs to two ops, so a made-up log cannot ask for more memory than its size.
    claimed = np.cumsum((ops["inputs"].astype(np.int64) + ops["outputs"]) * is_whole)
    is_whole &= claimed <= len(tensors.records)
    ops["inputs"][~is_whole] = ops["outputs"][~is_whole] = 0
    return is_whole


def _read_tensors(
    ops: dict[str, Column], table: RecordTable, types: int, marks: bytes
) -> tuple[Tensors, Tensors]:
    outputs, output_at = _gather(table, ops.pop("first_output"), ops["outputs"], types, marks)
    inputs, _ = _gather(table, ops.pop("first_input"), ops["inputs"], types, marks)
    return _linked(inputs, output_at, outputs.row), _linked(outputs, output_at, outputs.row)


def _gather(
    table: RecordTable, first: Column, count: Column, types: int, marks: bytes
) -> tuple[Tensors, Column]:
    """The sources are still slots. The second result has each slot's position, and -1 at the end."""
    start = np.concatenate([[0], np.cumsum(count, dtype=np.int64)]).astype(np.int32)
    indices = np.repeat(first.view(np.int64) - start[:-1], count)
    indices += np.arange(len(indices), dtype=np.int32)
    slots = table.slots(indices).astype(np.int32)
    del indices
    position = np.full(len(table.records) + 1, -1, np.int32)
    position[slots] = np.arange(len(slots), dtype=np.int32)
    position[-1] = -1
    records = table.records
    source = table.slots(records["source"][slots]).astype(np.int32)
    kinds = _within(records["type"][slots], types)
    tensors = Tensors(start, kinds, records["hash"][slots], records["state"][slots], source)
    if marks:
        _add_late_hashes(tensors, table, position, marks)
    return tensors, position


def _add_late_hashes(tensors: Tensors, table: RecordTable, position: Column, marks: bytes) -> None:
    """These are the hashes that the card has delivered and the process has not yet copied."""
    hashes, tags = np.frombuffer(marks, "<u8", offset=LATE_HASHES_AT).reshape(-1, 2).T
    found = position[table.slots((tags >> np.uint64(8)).astype(np.int64) - 1)]
    states = tags.astype(np.uint8)
    usable = (found >= 0) & (states & TensorState.KNOWN != 0)
    tensors.hash[found[usable]] = hashes[usable]
    tensors.state[found[usable]] |= states[usable]


def _linked(tensors: Tensors, output_at: Column, output_row: Column) -> Tensors:
    """A source is always of an earlier row, so following sources comes to an end."""
    source = output_at[tensors.source]
    source[np.append(output_row, np.int32(0))[source] >= tensors.row] = -1
    return replace(tensors, source=source)
