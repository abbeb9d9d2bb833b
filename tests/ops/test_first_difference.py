"""The first difference and the first nan, in logs that the agent wrote of real torch programs."""

import json
import random
import shutil
from pathlib import Path

import pytest

from triage.model.ops import OpComparison
from triage.ops.checks import nan
from triage.ops.checks.difference.compare import compare_logs
from triage.ops.checks.difference.process import compare_process
from triage.ops.log.reader import read_logs
from triage.ops.trial_bits import trial_ops

SOURCE = Path(__file__).with_name("paired_runs.py").read_text().splitlines()


def marked_line(program):
    start = SOURCE.index(f"def {program}(run):")
    return next(number for number, line in enumerate(SOURCE[start:], start + 1) if line.endswith("# here"))


def compare(left, right, is_whole=True):
    return compare_logs(OpComparison("trials", 1, 2), left, right, is_whole)


def both_ways(folder, **options):
    return compare(folder / "0", folder / "1", **options), compare(folder / "1", folder / "0", **options)


@pytest.mark.parametrize(
    ("program", "op", "kind", "words"),
    [
        ("state_beside_a_result", "demo.racy_with_state", "equal-inputs", "a seed or a counter"),
        ("a_kernel_that_fills_a_buffer", "demo.racy_into", "equal-inputs", "buffer that it fills"),
        ("weights_loaded_in_parts", "demo.racy", "equal-inputs", "on equal inputs"),
        ("an_earlier_part_of_a_buffer", "demo.racy", "equal-inputs", "on equal inputs"),
        ("a_branch_on_bits_that_differ", "demo.racy", "equal-inputs", "on equal inputs"),
        ("extra_ops_and_then_a_race", "demo.racy", "equal-inputs", "on equal inputs"),
        ("a_background_thread", "demo.racy", "equal-inputs", "on equal inputs"),
        ("a_difference_that_is_absorbed", "demo.racy", "equal-inputs", "on equal inputs"),
        ("a_race_on_one_rank", "demo.racy", "equal-inputs", "on rank 1, on equal inputs"),
        ("one_weight_that_is_not_loaded", "randn", "unseeded", "random numbers"),
        ("unseeded_dropout", "bernoulli_", "unseeded", "random numbers"),
        ("a_draw_that_is_the_result", "normal_", "unseeded", "random numbers"),
        ("a_draw_that_the_script_reads", "uniform_", "unseeded", "random numbers"),
        ("a_shuffling_loader", "randperm", "unseeded", "random numbers"),
        ("unset_memory_that_is_read", "nansum", "outside", "left unset"),
        ("unset_memory_behind_a_stored_result", "sum", "outside", "left unset"),
        ("numpy_input", "add", "outside", "input came from outside torch"),
        ("numpy_changes_a_tensor", "add", "outside", "input came from outside torch"),
        ("a_python_number", "mul", "outside", "another number"),
        ("another_tensor_is_picked", "add", "outside", "or tensor"),
        ("another_slice_is_picked", "add", "outside", "slice"),
        ("a_step_that_only_the_second_run_takes", "cos", "path", "only one runs `cos`"),
    ],
)
def test_the_first_difference_that_matters_is_named(paired_logs, program, op, kind, words):
    for comparison in both_ways(paired_logs / program):
        found = comparison.difference
        assert (found.op.op, found.kind, found.op.line) == (op, kind, marked_line(program))
        assert words in found.op.text
        (first,) = [row for row in found.rows if row.state == "first"]
        assert (first.left or first.right).op == op
        assert kind == "equal-inputs" or found.remedy


@pytest.mark.parametrize("program", ["a_branch", "a_branch_at_the_end"])
def test_both_sides_of_a_branch_are_named(paired_logs, program):
    found = both_ways(paired_logs / program)[0].difference
    assert (found.kind, found.op.line) == ("path", marked_line(program))
    assert "one runs `cos`" in found.op.text
    assert "the other `tanh`" in found.op.text
    assert [row.right.op for row in found.rows if row.left is None] == ["tanh"]


def test_a_batch_that_differs_is_traced_into_the_loaders_worker(paired_logs):
    found = both_ways(paired_logs / "noise_in_a_loaders_worker")[0].difference
    assert (found.op.op, found.kind) == ("add", "outside")
    assert "in DataLoader worker 1" in found.op.text


def test_weights_that_a_broadcast_overwrites_are_passed_over(paired_logs):
    comparison = both_ways(paired_logs / "a_nan_on_one_rank")[0]
    assert (comparison.difference, comparison.passed_over) == (None, 2)


def test_a_run_that_was_cut_short_is_not_said_to_take_another_path(paired_logs):
    for comparison in both_ways(paired_logs / "a_branch", is_whole=False):
        assert (comparison.difference, comparison.compared, comparison.passed_over) == (None, 7, 0)
        assert "was cut short" in comparison.notes[0]


@pytest.mark.parametrize(
    ("program", "note"),
    [
        ("deterministic", None),
        ("a_pool_of_threads", None),
        ("processes_that_share_out_work", None),
        ("weights_that_a_checkpoint_overwrites", "Passed over"),
        ("weights_that_are_replaced", "Passed over"),
        ("partly_filled_buffers", "Passed over"),
        ("a_loader_in_order", "Passed over"),
        ("evaluation_at_other_steps", "Not compared: 54 ops"),
        ("a_run_that_is_longer", "Not compared: 10 ops"),
    ],
)
def test_what_no_result_depends_on_is_no_difference(paired_logs, program, note):
    for comparison in both_ways(paired_logs / program):
        assert comparison.difference is None
        assert comparison.compared > 5
        assert [each[: len(note)] for each in comparison.notes] == ([note] if note else [])


def test_a_planted_bit_is_blamed_on_its_op(paired_logs):
    folder = paired_logs / "planted"
    (clean,) = read_logs(folder / "0")
    named = []
    for number, name in json.loads((folder / "planted.json").read_text()).items():
        found = compare_process(
            clean, *read_logs(folder / number), is_whole=True, by_line=True
        ).found.difference
        assert (found.op.number, found.op.op, found.kind) == (int(number), name, "equal-inputs")
        named.append(found.op)
    assert len(named) > 0.9 * len(clean)
    assert min(sum(op.backward == backward for op in named) for backward in (False, True)) > 25
    (attention,) = [op for op in named if op.backward and "attention" in op.op]
    assert attention.text == (
        "the bits first differ in the backward pass of `scaled_dot_product_attention`, "
        f"in `block.self_attn`, called at paired_runs.py:{attention.line}, on equal inputs"
    )


def test_the_digest_tells_whether_the_bits_are_the_same(paired_logs):
    def digests(program):
        return {trial_ops(read_logs(paired_logs / program / run)).digest for run in "01"}

    assert len(digests("deterministic")) == 1
    assert len(digests("threads_in_another_order")) == 1
    assert len(digests("a_python_number")) == 2
    assert trial_ops(read_logs(paired_logs / "nothing")).digest is None


@pytest.mark.parametrize(
    ("program", "text"),
    [
        ("a_nan_on_one_rank", "the first nan comes from `sqrt`, called at {}, on rank 1, on finite inputs"),
        ("division_by_zero", "the first inf comes from `reciprocal`, called at {}, on finite inputs"),
        (
            "a_row_that_is_all_masked",
            "the first nan comes from `_softmax`, called at {}, which was given an inf",
        ),
        (
            "a_nan_in_the_backward_pass",
            "the first inf comes from `div` in the backward pass of `sqrt`, called at {}, on finite inputs",
        ),
        (
            "unset_memory_that_is_read",
            "the first nan is in an input of `sum`, called at {}, "
            "and came from memory that `empty` left unset",
        ),
        (
            "a_nan_in_the_data",
            "the first nan is in an input of `add`, called at {}, and came from outside torch",
        ),
    ],
)
def test_the_first_nan_or_inf_that_was_not_meant_is_named(paired_logs, program, text):
    (found,) = nan.check(read_logs(paired_logs / program / "0"))
    assert found.text == text.format(f"paired_runs.py:{marked_line(program)}")


@pytest.mark.parametrize("program", ["deterministic", "partly_filled_buffers", "scaled_gradients"])
def test_nans_that_are_unused_or_expected_are_not_named(paired_logs, program):
    assert not list(nan.check(read_logs(paired_logs / program / "0")))


@pytest.mark.parametrize("seed", range(10))
def test_damaged_logs_are_compared_without_an_error(paired_logs, tmp_path, seed):
    chance = random.Random(seed)
    program = chance.choice(sorted(each for each in paired_logs.iterdir() if (each / "1").is_dir()))
    damaged = shutil.copytree(program / "1", tmp_path / "ops")
    file = chance.choice(sorted(damaged.iterdir()))
    data = bytearray(file.read_bytes().rstrip(b"\0"))
    for _ in range(chance.choice([1, 5, 50])):
        data[chance.randrange(len(data))] = chance.choice([0, 1, 2, 255, chance.randrange(256)])
    with file.open("r+b") as opened:
        opened.write(data)
    for comparison in (compare(program / "0", damaged), compare(damaged, program / "0")):
        assert comparison.compared <= trial_ops(read_logs(damaged)).hashed
