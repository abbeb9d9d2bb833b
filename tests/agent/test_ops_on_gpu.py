"""Completion marks and the hash kernel, on a real NVIDIA GPU."""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from logged_scripts import line_of, output_of, rows_at, start

from triage.ops.log.files import finished_by
from triage.ops.log.model import OpFlag, OpState, TensorState
from triage.ops.log.reader import read_logs

pytestmark = pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="needs an NVIDIA GPU")
FAULTS, FEATURES = "cuda_faults.py", "cuda_features.py"
both_modes = pytest.mark.parametrize("ops", ["log", "hash"])


@pytest.fixture
def marks():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


def first_unfinished(log):
    return log.op(int(np.argmin(log.finished)))


def log_once_stuck(folder, marks, fault, ops, is_stuck):
    child = start(folder, FAULTS, fault, ops=ops, marks=marks)
    try:
        assert child.stdout.readline(), child.stderr.read()
        while not is_stuck(log := read_logs(folder / "ops", marks)[0]):
            assert child.poll() is None, log.notes
            time.sleep(0.05)
        return log, finished_by(folder / "ops", log.name, marks)
    finally:
        child.kill()
        child.communicate()


def test_the_cards_hashes_and_flags_are_those_of_the_cpu(tmp_path, marks):
    children = {name: start(tmp_path / name, "layouts.py", name, marks=marks) for name in ("cpu", "cuda")}
    found = {}
    for name, child in children.items():
        cases = output_of(child).splitlines()
        (log,) = read_logs(tmp_path / name / "ops", marks)
        assert not log.stopped, log.notes
        outputs = log.outputs.start[rows_at(log, "layouts.py", "written", "copy_")]
        assert (log.outputs.state[outputs] & TensorState.KNOWN).all()
        found[name] = list(zip(cases, log.outputs.hash[outputs], log.outputs.state[outputs], strict=True))
    assert [each for each in found["cuda"] if each not in found["cpu"]] == []


@both_modes
def test_a_long_kernel_is_unfinished_with_the_ops_behind_it(tmp_path, marks, ops):
    def is_stuck(log):
        return log.finished[rows_at(log, FAULTS, "before")].all()

    log, finished = log_once_stuck(tmp_path, marks, "long", ops, is_stuck)
    assert (first_unfinished(log).op, first_unfinished(log).line) == ("cumsum", line_of(FAULTS, "long"))
    assert log.finished[rows_at(log, FAULTS, "after")].tolist() == [True, True, False, False]
    assert finished == log.finished.sum()


@both_modes
def test_another_stream_goes_on_beside_a_long_kernel(tmp_path, marks, ops):
    def is_stuck(log):
        return log.finished[rows_at(log, FAULTS, "before") + rows_at(log, FAULTS, "other stream")].all()

    log, _ = log_once_stuck(tmp_path, marks, "streams", ops, is_stuck)
    assert first_unfinished(log).op == "cumsum"
    assert log.streams == ("host", "cuda:0 default stream", "cuda:0 stream 2")


@both_modes
def test_a_long_kernel_is_found_inside_a_replay(tmp_path, marks, ops):
    log, _ = log_once_stuck(tmp_path, marks, "graph", ops, lambda log: log.graphs[1].finished[1])
    assert first_unfinished(log).line == line_of(FAULTS, "replay")
    assert log.graphs[1].finished.tolist() == [True, True, False, False, False]
    assert (log.captured_op(1, 2).op, log.captured_op(1, 2).line) == ("cumsum", line_of(FAULTS, "long"))


@both_modes
def test_the_op_of_a_device_side_assert_is_the_first_unfinished(tmp_path, marks, ops):
    _, errors = start(tmp_path, FAULTS, "assert", ops=ops, marks=marks).communicate()
    assert "device-side assert" in errors
    (log,) = read_logs(tmp_path / "ops", marks)
    assert (first_unfinished(log).op, first_unfinished(log).line) == ("index", line_of(FAULTS, "assert"))
    assert (log.state[-1], log.stopped) == (OpState.RAISED, False)


def test_torchs_features_give_the_bits_that_they_give_bare(tmp_path, marks):
    children = [start(tmp_path / str(ops), FEATURES, ops=ops, marks=marks) for ops in (None, "log", "hash")]
    bare, logged, hashed = map(output_of, children)
    assert bare == logged == hashed
    log = read_logs(tmp_path / "hash" / "ops", marks)[0]
    assert not log.stopped, log.notes
    assert log.finished.all()
    backward = [log.op(row) for row in rows_at(log, FEATURES, "forward", "gelu_backward")]
    assert [(op.module, op.backward) for op in backward] == [("2", True)] * 4
    assert [log.op(row).module for row in rows_at(log, FEATURES, "checkpoint", "gelu_backward")] == ["2"]
    assert len({log.op(row).hash for row in rows_at(log, FEATURES, "replay")} - {None}) == 3
    assert log.op(rows_at(log, FEATURES, "triton")[0]).op == "triton.double"
    assert log.flags[rows_at(log, FEATURES, "thread")].tolist() == [0, OpFlag.HOST_READ]
    assert sum(log.sites[site].op == "torch.compile region" for site in log.site) == 16


def test_the_cards_sketches_and_comparisons_are_those_of_the_cpu(tmp_path, marks):
    assert "agree" in output_of(start(tmp_path, "numbers_on_gpu.py", ops="log", marks=marks))
