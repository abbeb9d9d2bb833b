import json
import re

import pytest
import torch

from triage.model.blocks import Table
from triage.model.serialization import decode

STAGES = ["sinusoid", "mlp", "projection", "gather", "norm", "residual", "final"]
PROMISED_EXACT = {"sinusoid", "gather", "norm", "residual"}
SMALL = ("--hidden", 48, "--embedding", 32, "--rows", 24)

FLIP_ONE_BIT = """
    from drift.chain import flatten
    from drift.conditioning import provider
    from reprokit.bits import as_bits

    def flipped(context):
        outputs = [tensor.clone() for tensor in flatten(provider.{stage}(context))]
        as_bits(outputs[-1]).view(-1)[5] ^= 1
        return outputs

    CANDIDATES = {{"{stage}": flipped}}
"""


@pytest.fixture
def replay(run, write):
    """The provider as every stage's candidate, except where the source given says otherwise."""

    def replay(source, *arguments):
        candidate = write("candidate.py", source)
        return run("stage_drift.py", *SMALL, "--base", "provider", "--candidate", candidate, *arguments)

    return replay


def first_drifts(outcome):
    (row,) = outcome.rows("drift")
    return row["first_drift"], row["first_isolated_drift"]


def weights(hidden=16, embedding=8, inner=12):
    linears = {
        "time_embedder.linear_1": (inner, 256),
        "time_embedder.linear_2": (embedding, inner),
        "transformer_blocks.0.adaln_proj.linear": (18 * hidden, embedding),
        "norm_out.linear": (2 * hidden, embedding),
    }
    generator = torch.Generator().manual_seed(0)
    tensors = {
        f"{norm}.weight": torch.ones(hidden) for norm in ("transformer_blocks.0.norm1", "norm_out.norm")
    }
    for layer, shape in linears.items():
        tensors[f"{layer}.weight"] = 0.05 * torch.randn(shape, generator=generator)
        tensors[f"{layer}.bias"] = torch.zeros(shape[0])
    return tensors


def test_the_shipped_candidate_drifts_only_where_it_made_no_promise(run, tmp_path):
    outcome = run("stage_drift.py", "--out", "out.json")
    assert (outcome.status, outcome.opened["device"], outcome.opened["tf32"]) == (0, "cpu", False)
    assert "CPU" in outcome.opened["note"]
    rows = outcome.rows("stages")
    assert [row["stage"] for row in rows] == STAGES
    assert {row["stage"] for row in rows if row["promised_exact"]} == PROMISED_EXACT
    assert first_drifts(outcome) == ("mlp", "mlp")
    assert outcome.finding().startswith("Stage `mlp` is the first of 7 to drift")
    ladder = decode(Table, outcome.block())
    assert ladder.rows[min(ladder.failing)] == ("mlp", "first drift", "first drift")
    gradients = outcome.rows("gradients")
    assert [row["mode"] for row in gradients] == ["candidate"] * 6 + ["fused"] * 6 + ["provider"] * 6
    assert all(row["repeats"] and 0 < row["relative_error"] < 0.05 for row in gradients)
    receipt = json.loads((tmp_path / "out.json").read_text())
    assert receipt["stages"][1]["isolated_vs_provider"]["bitwise_equal"] is False
    assert receipt["stages"][1]["chained_vs_golden"]["within_tolerance"] is True


def test_a_candidate_equal_to_the_provider_never_drifts(replay):
    outcome = replay("CANDIDATES = {}")
    assert (outcome.status, first_drifts(outcome)) == (0, (None, None))


@pytest.mark.parametrize("stage", STAGES)
def test_one_planted_bit_is_named_as_the_first_isolated_drift(replay, stage):
    outcome = replay(FLIP_ONE_BIT.format(stage=stage), "--no-backward")
    assert first_drifts(outcome) == (stage, stage)
    assert [row["stage"] for row in outcome.rows("stages") if row["isolated_drift"]] == [stage]
    failed = [row["stage"] for row in outcome.rows("stages") if not row["ok"]]
    assert (failed, outcome.status) == (([stage], 1) if stage in PROMISED_EXACT else ([], 0))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("+ 1e-6 * next(calls)", "gave other bits when repeated"),
        ("+ 1e-3", "the candidate is up to 1.0e-03 from the golden"),
        ("* float('nan')", "the candidate is up to nan from the golden"),
    ],
)
def test_a_broken_promise_is_a_mismatch(replay, change, reason):
    source = f"""
        import itertools
        from drift.conditioning import provider
        calls = itertools.count()
        CANDIDATES = {{"mlp": lambda context: provider.mlp(context) {change}}}
    """
    outcome = replay(source, "--no-backward")
    assert outcome.status == 1
    assert outcome.failures()[0].startswith("stage mlp: ")
    assert reason in outcome.failures()[0]


def test_a_gradient_that_changes_when_repeated_is_a_mismatch(replay):
    source = """
        import itertools
        from drift.conditioning import candidate
        calls = itertools.count(1)

        def fused(context):
            outputs = candidate.fused(context)
            outputs[0].register_hook(lambda gradient: gradient * next(calls))
            return outputs

        CANDIDATES = {"fused": fused}
    """
    outcome = replay(source)
    assert outcome.status == 1
    assert {row["mode"] for row in outcome.events("result") if not row["ok"]} == {"fused"}


def test_a_candidate_that_works_in_place_cannot_spoil_the_other_paths(replay):
    source = """
        from drift.conditioning.provider import table_rows

        def residual(context):
            gates = context.tensors("projection")[2][table_rows(context)]
            return context.inputs["hidden"].add_(context.inputs["sublayer"].mul_(gates))

        CANDIDATES = {"residual": residual}
    """
    outcome = replay(source, "--no-backward")
    assert (outcome.status, first_drifts(outcome)) == (0, (None, None))


def test_a_chain_of_the_users_own_tells_negative_zero_from_zero(run, write):
    source = """
        import torch
        from drift.chain import Chain, Stage

        def double(context):
            return 2 * context.tensor("negate")

        def build_chain(settings):
            stages = [
                Stage("negate", lambda c: -c.inputs["x"], lambda c: 0 - c.inputs["x"], False, 0, 0),
                Stage("double", double, double, True, 0, 0),
            ]
            return Chain(stages, {"x": torch.arange(4.0)})
    """
    outcome = run("stage_drift.py", "--chain", write("chain.py", source))
    rows = [(row["stage"], row["drift"], row["isolated_drift"]) for row in outcome.rows("stages")]
    assert (outcome.status, rows) == (0, [("negate", True, True), ("double", True, False)])


def test_the_examples_in_the_manual_do_what_it_says(run, write, repros):
    manual = (repros.parent / "docs" / "repros.md").read_text()
    kernels, chain = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    outcome = run("stage_drift.py", *SMALL, "--base", "provider", "--candidate", write("kernels.py", kernels))
    (reason,) = outcome.failures()
    assert reason.startswith("stage residual: promised the provider's bits")
    outcome = run("stage_drift.py", "--chain", write("chain.py", chain))
    assert (outcome.status, outcome.rows("drift")[0]["first_isolated_drift"]) == (0, "total")


def test_a_weights_file_sets_the_sizes(run, tmp_path):
    torch.save(weights(), tmp_path / "model.pt")
    outcome = run("stage_drift.py", "--weights", "model.pt")
    assert (outcome.status, outcome.opened["hidden"], outcome.opened["embedding"]) == (0, 16, 8)


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        ([1, 2], "holds a list"),
        (weights() | {"norm_out.linear.bias": None}, "no floating-point tensor norm_out.linear.bias"),
        (weights() | {"norm_out.linear.bias": torch.zeros(3)}, "has shape [3]"),
    ],
    ids=["list", "missing", "shape"],
)
def test_wrong_weights_get_one_line(run, tmp_path, stored, cause):
    torch.save(stored, tmp_path / "model.pt")
    assert cause in run("stage_drift.py", "--weights", "model.pt").refusal()


@pytest.mark.parametrize(
    ("option", "text", "cause"),
    [
        ("--weights", "some text", "is not a weights file"),
        ("--candidate", "def (", "SyntaxError"),
        ("--candidate", "", "does not define CANDIDATES"),
        ("--candidate", "CANDIDATES = {'softmax': print}", "names no stage: 'softmax'"),
        ("--chain", "def build_chain(settings): return []", "return a drift.chain.Chain"),
    ],
)
def test_a_bad_file_gets_one_line(run, write, option, text, cause):
    sizes = () if option == "--weights" else SMALL
    assert cause in run("stage_drift.py", *sizes, option, write("given", text)).refusal()


def test_a_candidate_of_the_wrong_shape_ends_the_replay_at_its_stage(replay):
    outcome = replay("CANDIDATES = {'mlp': lambda context: context.tensor('sinusoid')}")
    assert [row["ok"] for row in outcome.rows("stages")] == [True, False]
    assert "stage mlp gave shapes [[4, 256]], the provider [[4, 32]]" in outcome.stderr
