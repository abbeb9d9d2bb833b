"""The first sentence names the cause, on output that no table knows."""

import pytest
from heartbeat_reading import read

from triage.analysis.output.scanner import OutputScanner
from triage.logs.open_any import read_summary
from triage.logs.split_runs import split_runs


def loop(template="step {n} loss 2.{n}", numbers=range(12), **fields):
    rows = (template.format(n=n, **{key: value(n) for key, value in fields.items()}) for n in numbers)
    return "".join(f"{row}\n" for row in rows)


def raised(message, prefix=""):
    lines = ["Traceback (most recent call last):", '  File "job.py", line 9, in run', "    step()", message]
    return "".join(f"{prefix}{line}\n" for line in lines)


def turning(at, name="loss", numbers=range(12), value="nan"):
    return loop(f"step {{n}} {name} {{x}}", numbers, x=lambda n: value if n >= at else "0.5")


USUAL = loop("step {n} loss 2.5\nWARNING: cache miss, retrying after an error")
GTEST = "[ RUN      ] A.b\n[       OK ] A.b (1 ms)\n[ RUN      ] A.c\n"
# Each with its verdict, and parts of its first sentence.
LOGS = {
    "just stops": (loop("step {n}: 20 ms"), None, ["after iteration 11, at 20 ms each"]),
    "odd line": (
        loop() + "pool: no space for 3 pages;\n  dropping the batch\nsyncing\n",
        None,
        ["odd line: pool: no space for 3 pages; dropping the batch."],
    ),
    "usual trouble is no news": (USUAL + "saving\n", None, ["its last line: saving."]),
    "open test": (GTEST, None, ["stops in A.c"]),
    "open test in CI": ("2026-02-27T14:44:34.89Z t.py::test_a[3] \n", None, ["stops in t.py::test_a[3]"]),
    "a handler's lines are no cause": (
        "access fault at 0x17\n[pc:21] Signal: Aborted (6)\n",
        "crash",
        ["at 0x17"],
    ),
    "open bar": (loop("Epoch 3: 10%|#  | {n}/50 [00:01<00:09, 5.00it/s]"), None, ["`Epoch 3` at 11/50"]),
    "Ctrl-C": (loop() + raised("KeyboardInterrupt"), None, ["job.py:9"]),
    "clean-up follows": (loop() + raised("OSError: gone") + "Total time: 3 s\n", "error", ["OSError: gone"]),
    "handled": (loop() + raised("OSError: gone") + "Retrying in 5 s\n", None, ["OSError: gone"]),
    "several lines": (raised("AssertionError: not close!\n\nMismatched: 3 / 8"), "error", ["Mismatched: 3"]),
    "pytest's own crash": (
        raised("KeyError: 1", "INTERNALERROR> ") + "=== 2 passed in 0.1s ===\n",
        "error",
        ["KeyError"],
    ),
    "a child's exception, then a kill": (
        loop() + raised("ValueError: no slot") + "Killed\n",
        "crash",
        ["no slot"],
    ),
    "before a signal": (
        loop() + "arena: header is corrupt\nAborted (core dumped)\n",
        "crash",
        ["is corrupt"],
    ),
    "a launcher's list is no loop": (
        raised("MemoryError: full") + loop("[{n}]:\n  rank      : {n} (local_rank: {n})"),
        "error",
        ["MemoryError: full"],
    ),
    "nan": (turning(7), "mismatch", ["`loss` is nan from iteration 7 on"]),
    "nan far from the end": (turning(3001, numbers=range(40_000)), "mismatch", ["from iteration 3001 on"]),
    "never finite": (turning(0, "train_loss", value="inf"), "mismatch", ["`train_loss` is inf"]),
    "another value": (turning(6, "reward"), "mismatch", ["`reward` is nan"]),
    "a table's column": (
        loop("{n}/99 3.2G {x} 640", x=lambda n: "nan" if n > 5 else 0.1),
        "mismatch",
        ["nan"],
    ),
    "beside the loop": (turning(99) + loop("layer iou {x}", x=lambda n: "nan" if n else 1), None, ["stops"]),
    "what it was doing": (loop() + "Writing the checkpoint\nKilled\n", "crash", ["Writing the checkpoint"]),
    "the process that failed first": (
        raised("OSError: gone", "web-1  | (Core pid=4) ERROR 10:00 ")
        + raised("DeadError: see above", "web-1  | (Api pid=3) "),
        "error",
        ["trial: Core: OSError: gone"],
    ),
    "a skipped step": (turning(11, "grad_norm", value="inf"), None, ["stops after"]),
    "a nan that passes": (turning(3, numbers=range(5)) + loop(numbers=range(5, 9)), None, ["stops after"]),
    "not yet set": (loop("step {n} loss 0.5 val_loss nan best inf auc nan"), None, ["stops after"]),
    "slows down on a busy machine": (
        loop("step {n}: {ms} ms", range(50), ms=lambda n: (10, 30, 55, 45, 90)[n // 10]),
        None,
        ["slows down"],
    ),
    "slows down": (loop("step {n}: {ms} ms", range(40), ms=lambda n: 50 + 3 * n), None, ["slows down"]),
}


@pytest.mark.parametrize("name", LOGS)
def test_a_logs_first_sentence(tmp_path, name):
    text, verdict, parts = LOGS[name]
    (tmp_path / "run.log").write_text(text)
    summary = read_summary(tmp_path / "run.log")
    assert summary.session.trials[-1].verdict == verdict, summary.conclusion.text
    assert all(part in summary.conclusion.headline for part in parts), summary.conclusion.text


def test_a_live_run_quotes_the_same_and_an_early_exception_is_a_failure(bench):
    body = """
        if sys.argv[1] == "0":
            raise ValueError("the first step")
        for step in range(6):
            print(f"step {step} loss {'nan' if step > 3 and sys.argv[1] == '2' else 0.5}")
        if sys.argv[1] == "1":
            print("ring 3: the peer refused our frame")
            block()
    """
    early, hung, wrong = bench.run("--trials", "3", command=[*bench.script(body), "{trial}"])["trials"]
    assert (early["verdict"], hung["verdict"], wrong["verdict"]) == ("error", "hang", "mismatch")
    assert hung["reason"].endswith("it said: ring 3: the peer refused our frame")


@pytest.mark.parametrize(("losses", "is_found"), [("1 2", True), ("1 1", False)])
def test_printed_losses_that_differ_between_trials_are_a_finding_and_no_failure(bench, losses, is_found):
    line = 'shift $0; for n in 1 2 3 4; do echo "step $n loss 0.$((n > 1 ? $1 : 9))"; done'
    summary = bench.run("--trials", "2", command=["sh", "-c", line, "{trial}", *losses.split()])
    found = "`loss` differs between trials from iteration 2 on" in summary["conclusion"]["headline"]
    assert (found, summary["status"]) == (is_found, 0)


def test_one_line_over_again_is_no_output():
    scanner = OutputScanner()
    lines = [b"12:00:01 waiting\n", b"12:00:02 waiting\n", b"loss 0.5\n", b"loss 0.4\n"]
    assert [scanner.feed("stdout", line).has_output for line in lines] == [True, False, True, True]


def test_a_repeated_line_that_is_read_in_pieces_is_no_new_output():
    scanner = OutputScanner()
    pieces = [b"07:00:01 waiting\n", b"07:00:02", b" ", b"waiting", b"\n07:00:03", b" ready"]
    assert [scanner.feed("stdout", piece).has_output for piece in pieces] == [True, *[False] * 4, True]


@pytest.mark.parametrize(
    ("text", "runs"),
    [
        (loop() * 2, [12, 12]),
        ("step 1: x 1, 9 ms\nstep 0: y 4, 9 ms\n" + loop("step {n}: x 2, 9 ms", range(1, 9)), [10]),
        (loop("s:{n} trl:3.1"), [12]),
        (loop("rank 0 step {n} loss 2.5rank 1 step {n} loss 2.4\n", range(300)), [600]),
        (loop("Decode, #token: {n}00, usage: 0.4"), [0]),
        (loop("loader: - kv {n}: general.name str = model"), [0]),
    ],
)
def test_what_counts_as_an_iteration_and_as_a_run(text, runs):
    assert [run.heartbeats.iterations for run in split_runs(read(text))] == runs


def test_the_latency_is_that_of_the_lines_that_it_names():
    train, test = "Epoch: [1][{n}/12] Time 0.200 Loss 2.1", "Test: [{n}/12] Time 0.050 Loss 2.1"
    heartbeats = read(loop(train) + loop(test))
    assert "Epoch" in heartbeats.mapping["iterations"] and set(heartbeats.series[0].columns.ms) == {200}


def test_a_time_too_long_for_one_step_is_that_of_all_since_the_last_line():
    (series,) = read(loop("iter: {n}00 loss: 3.0 time(s): 300.0 s", range(1, 9))).series
    assert set(series.columns.ms) == {3000}


def test_no_break_spaces_in_a_traceback_change_nothing(tmp_path):
    text = 'step 1\nTraceback (most recent call last):\n  File "a.py", line 3, in f\n    g()\nKeyError: 1\n'
    (tmp_path / "run.log").write_text(text.replace(" ", "\xa0"))
    assert "KeyError: 1, at a.py:3" in read_summary(tmp_path / "run.log").conclusion.text
