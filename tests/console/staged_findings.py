"""Staged sessions with op logs and searches."""

from dataclasses import replace

from console.staging import PLAN, Stage
from made_op_logs import compared, stopped_in

from triage.model import journal
from triage.model.ops import Op, OpComparison, OpDifference, OpPair, OpsInFlight, TrialOps
from triage.model.plan import Arm
from triage.model.search import Belief, Factor, Search, SearchState, SuspectResult

TRAINING = replace(
    PLAN,
    name="train",
    command=("python", "train.py"),
    arms=(Arm("default"),),
    trials=2,
    reset=None,
    ops="hash",
)
_NAMES = (
    "native_layer_norm",
    "addmm",
    "view",
    "_scaled_dot_product_efficient_attention_backward",
    "mm",
    "sum",
)


def ops(name="", count=18):
    return [
        Op(
            name + _NAMES[at % 6],
            f"/job/{name}train.py",
            48 + at,
            f"{name}transformer.h.11.attn",
            shape=(16, 1024, 768),
            dtype="float32",
            number=4090 + at,
            hash=f"{(at + 1) * 0x9E3779B97F4A7C15 % 2**64:016x}",
        )
        for at in range(count)
    ]


def first_difference(name=""):
    """At op 4099. Op 4096 differs too, but is never used."""
    states = ["equal"] * 6 + ["unused", "equal", "equal", "first"] + ["differs"] * 8
    rows = tuple(
        OpPair(op, op if state == "equal" else replace(op, hash=op.hash[::-1]), state)
        for op, state in zip(ops(name), states, strict=True)
    )
    text = (
        f"the bits first differ in the backward pass of `{name}scaled_dot_product_attention`, "
        "in `transformer.h.11.attn`, called at train.py:57, on equal inputs"
    )
    remedy = "Call torch.use_deterministic_algorithms(True)."
    difference = OpDifference(replace(rows[9].left, text=text, backward=True), "equal-inputs", remedy, rows)
    return OpComparison(
        "trials", 1, 2, 9120, difference, (f"A compiled {name}region counts as one op.",), passed_over=1
    )


def differing_trials(folder, comparison=None, plan=TRAINING):
    stage = Stage(folder, plan)
    for _ in range(2):
        stage.begin("default")
        stage.record(journal.OpsRead(stage.now, stage.number, TrialOps(9120)))
        stage.end()
    stage.record(compared(comparison or first_difference(), stage.now))
    stage.finish()
    return stage


def stuck_in_an_op(folder):
    stage, each = Stage(folder, replace(TRAINING, ops="log", trials=1)), ops()
    text = "the op in flight is `mm`, called at train.py:58, with 3 ops queued behind it"
    found = OpsInFlight(replace(each[10], text=text), tuple(each[2:10]), tuple(each[11:14]), text=text)
    stage.begin("default")
    stage.iterate(40)
    stage.stall()
    stage.record(stopped_in(found, 1, stage.now))
    stage.end("hang", "no progress for 90 s after iteration 39, at repro.py:97 in replay")
    stage.finish()
    return stage


def peak(name, at, spread, first="1", last="64", best=None):
    weights = [1 / (1 + (abs(bin - at) / spread) ** 3) for bin in range(64)]
    chances = tuple(weight / sum(weights) for weight in weights)
    return Belief(name, chances, first, last, best or str(at + 1), chances[at])


def flag(name, needed):
    best = f"--{name}" if needed > 0.5 else ""
    labels = ("", f"--{name}")
    return Belief(name, (1 - needed, needed), *labels, best, max(needed, 1 - needed), labels)


_OPEN = SearchState("searching", "", 0.41, failure="hang at repro.py:97", trials_left=35, seconds_left=260)
SEARCHES = {
    "shrink": replace(
        _OPEN,
        text="So far the smallest setting that fails is batch=24 with --fused",
        arm="batch=24,fused=--fused",
        values={"batch": "24", "fused": "--fused", "amp": ""},
        beliefs=(peak("batch", 23, 2), flag("amp", 0.2), flag("fused", 0.98)),
    ),
    "bisect": replace(
        _OPEN,
        text="So far the likeliest first bad commit is 5e1f0c2a9b",
        commit="5e1f0c2a9b" * 4,
        arm="5e1f0c2a9b",
        subject="Reuse the staging buffer",
        beliefs=(peak("commit", 40, 3, "a41c09e7d2", "f09b3318c4", "5e1f0c2a9b"),),
    ),
    "suspects": replace(
        _OPEN,
        text="So far the failure vanishes with blocking launches",
        start_failed=6,
        start_valid=11,
        suspects=(
            SuspectResult("one thread", "OMP_NUM_THREADS=1", "dropped", 4, 7, "Threads on the CPU race."),
            SuspectResult("no compile", "TORCH_COMPILE_DISABLE=1", "open", 1, 5),
            SuspectResult("blocking launches", "CUDA_LAUNCH_BLOCKING=1", "vanishes", 0, 14, "Streams race."),
        ),
    ),
}


def _arm(kind, at):
    if kind == "shrink":
        batch = str(24 + at * 17 % 41 + at // 41 * 41)
        return Arm(f"batch={batch},fused=--fused", {"batch": batch, "fused": "--fused", "amp": ""})
    if kind == "bisect":
        return Arm(f"{(at + 1) * 0x9E3779B97F % 2**40:010x}")
    return Arm(["baseline", *(each.name for each in SEARCHES[kind].suspects)][at % 4])


def searching(folder, kind, state=None, trials=12):
    """In a shrink or a bisect, each trial had an arm of its own. Every third one hung."""
    every = [_arm(kind, at) for at in range(trials)]
    factors = (Factor("batch", ("1..256",)), Factor("fused", ("", "--fused"))) if kind == "shrink" else ()
    search = Search(kind, factors=factors)
    stage = Stage(folder, replace(TRAINING, ops=None, arms=(every[0],), trials=2000, search=search))
    for at, arm in enumerate(every):
        if at and arm not in every[:at]:
            stage.record(journal.ArmAdded(stage.now, arm))
        stage.begin(arm.name)
        stage.end(*(("hang", "no progress for 90 s") if at % 3 == 0 else ()))
    stage.record(journal.SearchUpdated(stage.now, state or SEARCHES[kind]))
    return stage
