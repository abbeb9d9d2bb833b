"""The recorder compares trials' op logs. The repro calls the agent's writer, to spare importing torch."""

import json
import os

import pytest
from fake_cards import nvidia_host
from workbench import is_gone, recorder_of, session_when, until

from triage.logs.open_any import read_summary
from triage.model.requests import Request
from triage.recorder.client import submit

REPRO = """
from _triage_agent.oplog import writer
from _triage_agent.oplog.places import OpPlace
trial = int(os.path.basename(os.environ["TRIAGE_TRIAL_DIR"]))
log, source = writer.Log(writer.FOLDER, True, head=8, ring=4), -1
kind = log.tensor_type((4,), "float32", "cuda:0")
count, first_other = eval(sys.argv[1])
for number in range(1, count + 1):
    site = log.site("index_add_", 0, OpPlace(os.path.abspath("model.py"), number, "head"))
    call = log.enter(site, [(0, source, kind, int(source < 0))])
    source = log.leave(call, [(2 * number + (number >= first_other), -1, kind, 1)])
"""


def run(bench, ops, *options):
    """`ops` gives the number of ops, and the first whose bits are other than usual."""
    return bench.run("--ops", "hash", *options, command=[*bench.script(REPRO), ops])


def comparisons(bench, summary):
    trials = read_summary(bench.folder / summary["session"]).session.trials
    return [finding for trial in trials for finding in trial.findings if finding.pair]


def test_trials_that_differ_fail_and_the_op_is_named(bench):
    summary = run(bench, "5, 3 if trial in (3, 4) else 99", "--trials", "5")
    assert (summary["status"], summary["conclusion"]["kind"]) == (1, "digests-vary")
    said = "first differ in `index_add_`, in `head`, called at model.py:3, on equal inputs (trials 1 and 3)"
    assert said in summary["conclusion"]["text"]
    assert (summary["first_difference"]["line"], summary["first_difference"]["shape"]) == (3, [4])
    found = [(*each.trials, each.pair.compared, each.is_failure) for each in comparisons(bench, summary)]
    assert found == [(1, 2, 5, False), (1, 3, 5, True), (1, 4, 5, True), (1, 5, 5, False)]
    report = bench.triage("report", summary["bundle"]).stdout
    assert "use_deterministic_algorithms" in report.replace("\\", "")
    assert "0000000000000007" in report
    assert "Of 4 trials that were compared with an earlier one, 2 differed" in report


def test_an_arm_says_whether_its_op_hashes_vary(bench):
    ops = "5, 3 if trial > 2 and os.environ['A'] == '2' else 99"
    summary = run(bench, ops, "--vary-env", "A=1,2", "--trials", "2")
    assert [arm["digests"] for arm in summary["arms"]] == ["stable", "varies-across-trials"]


def test_a_nan_that_is_read_fails_the_run_and_has_its_iteration(bench):
    body = """
        from _triage_agent.oplog import writer
        from _triage_agent.oplog.layout import OpFlag, TensorState
        from _triage_agent.oplog.places import OpPlace
        log = writer.Log(writer.FOLDER, True)
        kind = log.tensor_type((), "float32", "cpu")
        for step in range(6):
            call = log.enter(log.site("div", 0, OpPlace("model.py", 3, function="mean_loss")), [])
            loss = log.leave(call, [(step, -1, kind, TensorState.KNOWN | TensorState.NAN * (step == 4))])
            log.leave(log.enter(log.site("item", OpFlag.HOST_READ), [(0, loss, kind, 0)]), [])
            send("iter", i=step)
    """
    summary = bench.run("--ops", "hash", command=bench.script(body))
    assert (summary["status"], summary["findings"][0]["iteration"]) == (1, 4)
    assert "through a library's `mean_loss` (trial 1, iteration 4)" in summary["conclusion"]["text"]


def test_until_fail_stops_at_the_first_difference(bench):
    summary = run(bench, "5, 3 if trial == 2 else 99", "--trials", "9", "--until-fail")
    assert (summary["status"], len(summary["trials"])) == (1, 2)


@pytest.mark.parametrize(("options", "status"), [((), 0), (("--same-digests",), 1)])
def test_arms_that_differ_fail_only_if_they_must_agree(bench, options, status):
    summary = run(bench, "5, {first}", "--vary", "first=2,99", "--trials", "1", *options)
    assert (summary["status"], summary["first_difference"]["line"]) == (status, 2)
    assert [each.pair.scope for each in comparisons(bench, summary)] == ["arms"]


@pytest.mark.parametrize("odd", "02")
def test_the_one_card_that_differs_is_named(bench, odd):
    nvidia_host(bench)
    ops = f"5, 3 if '{odd}' == '{{device}}' else 99"
    summary = run(bench, ops, "--devices", "all", "--trials", "4", "--same-digests")
    assert summary["status"] == 1
    assert f"ard {odd} alone gives other bits: the bits first differ in" in summary["conclusion"]["text"]


def test_a_difference_among_dropped_ops_is_not_called_the_first(bench):
    summary = run(bench, "30, 15 if trial == 2 else 99", "--trials", "2")
    assert summary["status"] == 1
    assert "first differ" not in summary["first_difference"]["text"]
    assert "equal inputs" not in summary["first_difference"]["text"]
    assert "dropped" in summary["first_difference"]["text"]


@pytest.mark.parametrize(
    ("ops", "status", "said"),
    [
        ("30, 15 if trial == 2 else 99", 1, "first differ between ops 8 and 30, which the logs dropped"),
        ("30 + trial, 15 if trial == 2 else 99", 0, "but the logs do not cover the whole run"),
    ],
)
def test_a_difference_in_one_dropped_op_is_found_or_the_answer_is_limited(bench, ops, status, said):
    command = [*bench.script(REPRO.replace("number >= first_other", "number == first_other")), ops]
    summary = bench.run("--ops", "hash", "--trials", "2", command=command)
    assert summary["status"] == status and said in summary["conclusion"]["text"]
    assert summary["arms"][0]["digests"] != "stable"


@pytest.mark.parametrize(
    ("ops", "said"),
    [("5, 99", "but the logs do not cover the whole run"), ("0, 0", "no bits were compared")],
)
def test_the_answer_says_what_was_not_compared(bench, ops, said):
    command = [*bench.script(f"{REPRO}\nif count: log.stop(OSError())"), ops]
    summary = bench.run("--ops", "hash", "--trials", "2", command=command)
    assert summary["status"] == (125 if ops == "0, 0" else 0)
    assert said in summary["conclusion"]["text"]


def test_a_resumed_session_and_a_bundle_are_compared_too(bench):
    usual = run(bench, "5, 2 if trial == 3 else 99", "--trials", "2")
    assert (usual["status"], usual["first_difference"]) == (0, None)
    assert "same bits in 5 compared ops" in usual["conclusion"]["text"]
    other = run(bench, "5, 4", "--trials", "1")
    compared = json.loads(bench.triage("compare", "--json", usual["bundle"], other["session"]).stdout)
    assert (compared["first_difference"]["line"], compared["ops_compared"]) == (4, 5)
    text = " ".join(bench.triage("compare", usual["session"], other["bundle"]).stdout.split())
    assert "Between A (trial 1) and B (trial 1), the bits first differ in `index_add_`" in text
    resumed = bench.json("resume", usual["session"], "--trials", "1")
    assert (resumed["status"], resumed["first_difference"]["line"]) == (1, 2)


def start_with_endless_comparison(bench, *options):
    """Only trial 3 differs. Trial 1's log is swapped for a pipe before that, so reading it blocks."""
    wait = 'if trial >= 2: await_file("go")'
    command = [*bench.script(f"{REPRO}\n{wait}"), "5, 3 if trial == 3 else 99"]
    process, folder = bench.start("--ops", "hash", "--stall", "60", *options, command=command)
    session_when(folder, lambda now: now.trial(1) and now.trial(1).end)
    (text,) = folder.glob("trials/0001/ops/*.jsonl")
    text.rename(bench.folder / "kept")
    os.mkfifo(text)
    (bench.folder / "go").touch()
    session_when(folder, lambda now: now.trial(3) and now.trial(3).ops)
    return process, folder, lambda: (bench.folder / "kept").replace(text)


def test_a_long_comparison_delays_no_other_worker_and_no_stop_and_is_made_on_resume(bench):
    process, folder, mend = start_with_endless_comparison(bench, "--jobs", "2", "--trials", "6")
    session = session_when(folder, lambda now: now.trial(6) and now.trial(6).end)
    assert session.trial(3).end is None
    submit(folder, Request("stop"), attended=False)
    assert "but 1 trial could not be compared" in bench.finish(process)["conclusion"]["text"]
    mend()
    assert bench.json("resume", folder)["first_difference"]["line"] == 3


def test_a_killed_recorders_comparison_is_made_on_resume(bench):
    _, folder, mend = start_with_endless_comparison(bench, "--trials", "3")
    recorder = recorder_of(folder)
    until(lambda: len(recorder.children()) == 2, "the comparison's fork")
    family = [recorder, *recorder.children()]
    recorder.kill()
    until(lambda: all(is_gone(member.pid) for member in family), "the recorder and its forks to end")
    mend()
    resumed = bench.json("resume", folder)
    assert (resumed["status"], len(resumed["trials"]), resumed["first_difference"]["line"]) == (1, 3, 3)
