"""The op log of ttnn, on the stand-in."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from made_op_logs import AGENT
from workbench import FIXTURES

from triage.ops.checks.difference.process import compare_process
from triage.ops.checks.in_flight.find import ops_in_flight
from triage.ops.checks.nan import first_nan
from triage.ops.log.reader import read_log

PROGRAMS = Path(__file__).with_name("ttnn_programs.py")
SOURCE = [line.strip() for line in PROGRAMS.read_text().splitlines()]


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    @functools.cache
    def run(mode):
        folder, path = tmp_path_factory.mktemp(mode), f"{AGENT}:{FIXTURES / 'standin_ttnn'}"
        env = {**os.environ, "TRIAGE_OPS": mode, "TRIAGE_TRIAL_DIR": str(folder), "PYTHONPATH": path}
        done = subprocess.run([sys.executable, PROGRAMS], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return folder / "ops", json.loads(done.stderr)

    return lambda mode, name: [read_log(run(mode)[0], str(pid)) for pid in run(mode)[1][name]]


def calls(ops):
    return [(op.op, SOURCE[op.line - 1]) for op in ops]


@pytest.mark.parametrize(
    ("name", "candidates", "is_named"),
    [
        ("several", [("ttnn.add", "racy(x + x)"), ("ttnn.racy", "racy(x + x)")], False),
        ("synchronized", [], False),
        ("not_waiting", [("ttnn.Tensor.cpu", "x.cpu(blocking=False)")], False),
        ("other_device_and_queue", [("ttnn.add", "x + x")], True),
        ("event", [("ttnn.racy", "racy(x)")], True),
        ("trace", [("ttnn.add", "y = x + x"), ("ttnn.add", "z = y + x")], False),
        ("compiling", [], True),
    ],
)
def test_the_candidates_are_the_ops_since_the_last_synchronization(logs, name, candidates, is_named):
    (found,) = ops_in_flight(logs("log", name), "stall")
    assert (calls(found.unsynchronized), found.op is not None) == (candidates, is_named)


def test_closing_the_device_after_a_timeout_does_not_clear_the_op(logs):
    (found,) = ops_in_flight(logs("log", "timeout"), "device-error")
    assert calls([found.op]) == [("ttnn.add", "x + x")]


def test_hashing_waits_for_each_op_and_says_so(logs):
    (log,) = logs("hash", "several")
    assert ops_in_flight([log], "stall")[0].op.op == "ttnn.to_torch"
    assert "wait for the card after every op" in log.notes[0]


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("differs", ("ttnn.racy", "(racy(x + x) + x).cpu()")),
        (
            "differs_in_a_trace",
            ("ttnn.execute_trace", "ttnn.execute_trace(device, trace, cq_id=0, blocking=True)"),
        ),
    ],
)
def test_the_first_difference_is_named(logs, name, call):
    left, right = logs("hash", name)
    difference = compare_process(left, right, is_whole=True, by_line=True).found.difference
    assert (calls([difference.op]), difference.kind) == ([call], "equal-inputs")


def test_the_first_inf_is_named(logs):
    assert calls([first_nan(*logs("hash", "overflows")).op]) == [("ttnn.add", "(x + x + x).cpu()")]


def test_a_failure_of_ours_stops_the_log_and_not_the_script(logs):
    (log,) = logs("log", "defeats_the_log")
    assert log.stopped and "the script went on" in log.notes[0]


def test_a_freed_tensor_is_not_read(logs):
    (log,) = logs("hash", "freed")
    assert (log.op(0).op, list(log.inputs.state)) == ("ttnn.broken", [0])
