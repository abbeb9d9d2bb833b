"""What the agent logs of torch's ops on the CPU, and that the script behaves as it does bare."""

import pytest
from logged_scripts import line_of, output_of, rows_at, start

from triage.ops.log.model import OpFlag, OpState, TensorState
from triage.ops.log.reader import read_logs

FEATURES, PROCESSES = "features.py", "processes.py"


@pytest.fixture(scope="module")
def features(tmp_path_factory):
    folder = tmp_path_factory.mktemp("features")
    bare, hashed = map(output_of, [start(folder / str(ops), FEATURES, ops=ops) for ops in (None, "hash")])
    (log,) = read_logs(folder / "hash" / "ops")
    return bare, hashed, log


@pytest.fixture
def log(features):
    return features[2]


def ops_at(log, mark, op=None):
    return [log.op(row) for row in rows_at(log, FEATURES, mark, op)]


def test_bits_tracebacks_warnings_and_compiled_graphs_are_those_of_the_bare_run(features):
    bare, hashed, log = features
    assert hashed == bare
    assert not log.stopped


def test_a_backward_op_has_the_line_and_module_of_its_forward_op(log):
    found = {
        (op.module, op.backward, op.forward) for op in ops_at(log, "block", "native_layer_norm_backward")
    }
    assert found == {(f"blocks.0.norm{each}", True, "native_layer_norm") for each in (1, 2)}
    assert ("add", True) in [(op.op, op.backward) for op in ops_at(log, "custom forward")]


def test_the_arguments_that_an_op_changes_are_its_outputs(log):
    row = rows_at(log, FEATURES, "step", "_foreach_addcdiv_")[0]
    outputs, inputs = log.outputs.of(row), log.inputs.of(row)
    assert len(outputs) == 12
    assert (log.outputs.state[outputs] == TensorState.KNOWN | TensorState.REPLACES).all()
    assert log.outputs.source[outputs].tolist() == log.inputs.source[inputs][:12].tolist()


def test_a_reshape_that_copies_is_logged_in_inference_mode(log):
    assert [op.op for op in ops_at(log, "inference")] == ["clone", "_to_copy"]


def test_memory_that_numpy_shares_is_hashed_at_each_read(log):
    first, second = (log.inputs.start[row] for row in rows_at(log, FEATURES, "shared"))
    assert log.inputs.source[first] == -1
    assert log.inputs.hash[second] not in (0, log.outputs.hash[log.inputs.source[second]])


def test_a_threads_ops_are_logged_under_its_name(log):
    assert [log.threads[log.thread[row]] for row in rows_at(log, FEATURES, "thread")] == ["Helper"]


def test_a_compiled_graph_is_one_op_and_what_runs_between_graphs_is_seen(log):
    regions = [log.op(row) for row in range(len(log)) if log.op(row).op == "torch.compile region"]
    assert sum(op.backward for op in regions) == 4
    assert [op.op for op in ops_at(log, "between graphs") if not op.backward] == ["erf", "erf"]
    assert any("torch.compile" in note for note in log.notes)


def test_the_gradient_of_prod_is_the_bare_one_and_needs_no_note(log):
    assert not any("gradient of `prod`" in note for note in log.notes)


def test_an_op_that_raised_says_so(log):
    assert log.state[rows_at(log, FEATURES, "raises")].tolist() == [OpState.RAISED]


def test_the_hash_is_of_the_elements_whatever_their_layout_and_flags_nan_and_inf(tmp_path):
    child = start(tmp_path, "layouts.py", "cpu", "float32", "bfloat16", "uint8")
    cases = [line.split(",") for line in output_of(child).splitlines()]
    (log,) = read_logs(tmp_path / "ops")
    rows = rows_at(log, "layouts.py", "written", "copy_")
    assert len(rows) == len(cases) == 70
    for row, (*case, has_nan, has_inf) in zip(rows, cases, strict=True):
        written, source = log.outputs.start[row], log.inputs.source[log.inputs.start[row]]
        state = log.outputs.state[written]
        assert (str(bool(state & TensorState.NAN)), str(bool(state & TensorState.INF))) == (
            has_nan,
            has_inf,
        ), case
        if case[1] != "no element" and not log.inputs.state[log.inputs.start[row]]:
            assert log.outputs.hash[written] == log.outputs.hash[source], case


def test_the_hash_tells_swapped_rows_a_flipped_sign_and_two_one_ulp_changes(tmp_path):
    cases = output_of(start(tmp_path, "changes.py")).splitlines()
    (log,) = read_logs(tmp_path / "ops")
    hashes = [log.op(row).hash for row in rows_at(log, "changes.py", "written")]
    assert len(cases) == 135
    for case, found in zip(cases, hashes, strict=True):
        if case.startswith("original"):
            original = found
        assert (found == original) == case.startswith(("original", "same")), case


def test_workers_and_ranks_have_logs_of_their_own(tmp_path):
    output_of(start(tmp_path, PROCESSES))
    logs = read_logs(tmp_path / "ops")
    workers = [log for log in logs if rows_at(log, PROCESSES, "sample")]
    assert sorted(log.role[-8:] for log in workers) == ["worker 0", "worker 0", "worker 1"]
    ranks = [log for log in logs if log.rank]
    assert sorted(log.rank for log in ranks) == ["0", "1"]
    reduced = set()
    for log in ranks:
        (row,) = rows_at(log, PROCESSES, "collective")
        assert (log.flags[row], log.op(row).hash) == (OpFlag.COLLECTIVE, None)
        reduced.add(log.inputs.hash[log.inputs.start[rows_at(log, PROCESSES, "reduced", "sum")[0]]])
    assert len(reduced - {0}) == 1


def test_the_log_outlives_its_process_and_our_failure_spares_the_script(tmp_path):
    assert output_of(start(tmp_path, "endings.py")) == "6.0\n"
    killed, crashed, failed = read_logs(tmp_path / "ops")
    for log in (killed, crashed):
        assert log.state.tolist() == [OpState.RETURNED, OpState.ENTERED]
        assert (log.op(1).op, log.op(1).line, log.op(1).shape) == (
            "demo.end",
            line_of("endings.py", "last"),
            (2, 3),
        )
    assert failed.stopped
    assert "ZeroDivisionError" in failed.notes[0]
