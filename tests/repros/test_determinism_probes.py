import json
from collections import Counter

import pytest

from triage.model.blocks import Chart, Point
from triage.model.serialization import decode

DIVERGENCE = "grid_sample_divergence.py"

# Runs the real script, with one gradient damaged on its way out of PyTorch.
DAMAGE_ONE_GRADIENT = """
    import itertools, runpy, sys, torch
    real, calls = torch.autograd.grad, itertools.count()

    def grad(*arguments):
        (gradient,) = real(*arguments)
        damaged, values = next(calls) == {call}, gradient.view(-1)
        {damage}
        return (gradient,)

    torch.autograd.grad = grad
    runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""

# The cuBLAS probe's comparison on the CPU, with one product of one stream damaged.
DAMAGE_ONE_PRODUCT = """
    import itertools, torch
    from probes.cublas import compare_runs
    from reprokit.launch import launch
    from reprokit.options import Parser
    left, calls = torch.randn(8, 8, generator=torch.Generator().manual_seed(0)), itertools.count()

    def multiply():
        products = {"stream 0": left @ left, "stream 1": left @ left}
        products["stream 1"].view(torch.int32)[2, 3] ^= next(calls) == 7
        return products

    launch(Parser(None), lambda options, log: compare_runs(multiply, torch.device("cpu"), 20, log))
"""


@pytest.fixture
def run_damaged(run, write, repros):
    def run_damaged(damage, *arguments, call):
        wrapper = write("damage.py", DAMAGE_ONE_GRADIENT.format(damage=damage, call=call))
        return run(wrapper, repros / DIVERGENCE, *arguments, path=[repros])

    return run_damaged


def test_the_whole_protocol_is_exact_on_the_cpu_with_the_reference_inputs(run, tmp_path):
    outcome = run(DIVERGENCE, "--out", "out.json")
    assert (outcome.status, outcome.opened["device"]) == (0, "cpu")
    assert "CPU" in outcome.opened["note"]
    assert outcome.opened["image_sha256"].startswith("a025713fe0b1573d")
    assert outcome.opened["grid_16_sha256"].startswith("7ad106a6af2e2933")
    assert outcome.opened["output_gradient_512_sha256"].startswith("f001288bbbf4ae34")
    sizes = [16, 32, 64, 128, 256, 512]
    rows = [(row["size"], row["pairs"], row["exact_pairs"], row["of"]) for row in outcome.rows("divergence")]
    assert rows == [(size, 435, 435, 3072) for size in sizes]
    assert decode(Chart, outcome.block()).points == tuple(Point(size, 0, label="identical") for size in sizes)
    assert Counter(beat["case"] for beat in outcome.events("iter")) == {f"size {size}": 30 for size in sizes}
    assert outcome.rows("deterministic_mode")[0]["outcome"] == "completed"
    assert all(row["ok"] for row in outcome.events("result"))
    assert json.loads((tmp_path / "out.json").read_text())["pair_differences"]["512"] == [0] * 435


def test_a_flipped_gradient_bit_is_counted_in_every_pair_that_holds_it(run_damaged):
    outcome = run_damaged("values.view(torch.int32)[100] ^= damaged", "--sizes", "16,32", call=40)
    clean, flipped = outcome.rows("divergence")
    assert (outcome.status, clean["ok"], flipped["ok"]) == (1, True, False)
    assert (flipped["exact_pairs"], flipped["coordinates"]) == (435 - 29, 1)
    assert 0 < flipped["max_difference"] < 1e-6
    assert outcome.finding() == "up to 1 of 3,072 coordinates differ between runs at size 32"
    assert flipped["reason"].startswith("size 32: up to 1 of 3072 coordinates")
    assert f"{flipped['max_difference']:.1e}" in flipped["reason"]


@pytest.mark.parametrize(
    ("value", "exact_pairs", "difference"),
    [("-0.0 if damaged else 0.0", 1, 0), ("torch.nan if damaged else 0.0", 1, "nan"), ("torch.nan", 3, 0)],
)
def test_runs_are_compared_as_bits(run_damaged, value, exact_pairs, difference):
    (row,) = run_damaged(f"values[0] = {value}", "--sizes", 16, "--runs", 3, call=3).rows("divergence")
    assert (row["exact_pairs"], row["max_difference"]) == (exact_pairs, difference)


def test_a_refusal_in_deterministic_mode_is_a_finding(run_damaged):
    refuse = "if torch.are_deterministic_algorithms_enabled(): raise RuntimeError('no deterministic kernel')"
    outcome = run_damaged(refuse, "--sizes", 16, "--runs", 2, call=0)
    (row,) = outcome.rows("deterministic_mode")
    assert (outcome.status, row["outcome"], row["message"]) == (0, "raised", "no deterministic kernel")


def test_the_loaded_arm_really_multiplies_in_the_background(run):
    outcome = run(DIVERGENCE, "--condition", "loaded", "--sizes", 16, "--runs", 3)
    (load,) = outcome.rows("background_load")
    assert outcome.status == 0
    assert load["products"] >= load["lanes"] == 4


def test_a_flipped_bit_in_any_stream_fails_the_cublas_comparison(run, write, repros):
    outcome = run(write("damage.py", DAMAGE_ONE_PRODUCT), path=[repros])
    rows = [(row["stream"], row["pairs"], row["exact_pairs"], row["ok"]) for row in outcome.rows("cublas")]
    assert rows == [("stream 0", 190, 190, True), ("stream 1", 190, 190 - 19, False)]
    assert outcome.finding().endswith("coordinates differ between runs on stream 1")
    assert outcome.status == 1
