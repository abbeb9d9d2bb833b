"""Logs from the agent's own writer: whole, wrapped round, trimmed and damaged."""

import random

import numpy as np
import pytest
from made_op_logs import MadeLog

from triage.ops.log.files import finished_by
from triage.ops.log.model import OpState
from triage.ops.log.reader import read_logs
from triage.ops.log.trimming import trimmed


@pytest.fixture
def writer(tmp_path):
    return MadeLog(tmp_path, hashes=True, head=300, ring=100).log


def write_chain(writer, count):
    """Each op reads the one before, and its hash is its place in the chain."""
    site, kind, source = writer.site("add"), writer.tensor_type((2,), "float32", "cpu"), -1
    for number in range(1, count + 1):
        source = writer.leave(writer.enter(site, [(0, source, kind, 0)] * 3), [(number, -1, kind, 1)])


def test_a_log_within_its_bounds_is_whole(tmp_path, writer):
    write_chain(writer, 400)
    (log,) = read_logs(tmp_path)
    assert (len(log), log.head, log.notes, finished_by(tmp_path, log.name)) == (400, 400, (), 400)
    assert log.inputs.source[::3].tolist() == list(range(-1, 399))


def test_a_long_log_keeps_its_first_and_latest_ops_in_bounded_files(tmp_path, writer):
    write_chain(writer, 5000)
    (log,) = read_logs(tmp_path)
    assert log.number.tolist() == log.outputs.hash.tolist() == [*range(1, 301), *range(4901, 5001)]
    assert log.inputs.source[log.inputs.start[[299, 300, 301]]].tolist() == [298, -1, 300]
    assert "Of 5,000 ops, the log keeps the first 300" in log.notes[0]
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 60_000
    assert read_logs(tmp_path, last=10)[0].number.tolist() == list(range(4901, 5001))


def test_the_ring_keeps_an_op_that_never_returned_and_those_of_a_graph(tmp_path, writer):
    write_chain(writer, 450)
    graph = writer.begin_graph()
    writer.leave(writer.enter(writer.site("captured"), graph=graph), state=OpState.CAPTURED)
    writer.end_graph(graph)
    writer.enter(writer.site("stuck"))
    write_chain(writer, 1000)
    (log,) = read_logs(tmp_path)
    assert [log.op(row).op for row in np.flatnonzero(~log.finished)] == ["stuck"]
    assert log.captured_op(graph, 0).op == "captured"


@pytest.mark.parametrize("count", [70, 390, 5000])
def test_a_trimmed_log_has_its_first_and_last_ops_with_their_hashes(tmp_path, writer, count):
    write_chain(writer, count)
    for name, data in trimmed(tmp_path, writer.name, 20, 30).items():
        (tmp_path / name).unlink()
        (tmp_path / name).write_bytes(data)
    (log,) = read_logs(tmp_path)
    assert log.number.tolist() == log.outputs.hash.tolist() == [*range(1, 21), *range(count - 29, count + 1)]
    assert (log.head, log.total, log.stopped) == (20, count, False)


def test_whatever_the_files_hold_every_index_is_within_its_table(tmp_path, writer):
    write_chain(writer, 600)
    originals = {path: path.read_bytes() for path in sorted(tmp_path.iterdir())}
    folder, rng = tmp_path / "damaged", random.Random(0)
    folder.mkdir()
    for _ in range(150):
        for path, original in originals.items():
            data = bytearray(original[: rng.randrange(len(original))] if rng.random() < 0.1 else original)
            for _ in range(rng.choice([0, 1, 30]) if data else 0):
                data[rng.randrange(min(len(data), rng.choice([40, 1 << 20])))] = rng.choice(b"\0\1\x7f\xff9")
            (folder / path.name).write_bytes(data)
        (log,) = read_logs(folder)
        for tensors in (log.inputs, log.outputs):
            linked = tensors.source >= 0
            assert (log.outputs.row[tensors.source[linked]] < tensors.row[linked]).all()
        assert all(log.op(row).number for row in range(0, len(log), 37))
        assert len(log.flags) == len(log)
        trimmed(folder, writer.name, 20, 30)
