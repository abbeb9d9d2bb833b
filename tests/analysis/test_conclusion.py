"""The conclusion hides no failure, no changed digest and no plan that was cut short."""

import time

import pytest
from workbench import functions_of, iterating, verdicts

OWN_DIGEST = ["sh", "-c", "echo Iteration 0: 1 ms hash=$(printf %08x $$)"]


def test_until_fail_stops_when_digests_differ_between_trials_and_every_view_agrees(bench):
    summary = bench.run("--until-fail", "--trials", "8", command=OWN_DIGEST)
    assert (verdicts(summary), summary["conclusion"]["kind"], summary["status"]) == (
        ["pass"] * 2,
        "digests-vary",
        1,
    )
    assert summary["conclusion"]["text"] in bench.triage("list").stdout


@pytest.mark.parametrize(
    ("flags", "kind", "status"), [((), "no-failures", 0), (("--same-digests",), "digests-vary", 1)]
)
def test_arms_must_agree_only_under_same_digests(bench, flags, kind, status):
    summary = bench.run("--vary", "x=aaaa,bbbb", *flags, command=["echo", "Iteration 0: 1 ms hash={x}"])
    assert (summary["conclusion"]["kind"], summary["status"]) == (kind, status)
    assert "aaaa on aaaa; bbbb on bbbb" in " ".join([summary["conclusion"]["text"], *summary["notes"]])


def test_the_one_failure_among_many_arms_leads(bench):
    values = ",".join(map(str, range(17, 33)))
    summary = bench.run(
        "--vary", f"batch={values}", "--until-fail", command=["sh", "-c", "test {batch} != 24"]
    )
    assert summary["conclusion"]["text"].startswith(
        "batch=24 failed in 1 of 1 trial (no failure in 7 other arms)"
    )


def test_a_failure_does_not_hide_digests_that_vary(bench):
    summary = bench.run("--trials", "3", command=[*OWN_DIGEST[:2], OWN_DIGEST[2] + "; test {trial} != 2"])
    assert "failed in 1 of 3" in summary["conclusion"]["text"]
    assert "the digests disagree" in summary["conclusion"]["text"]


@pytest.mark.parametrize("flags", ["--typo,--fused", "--fused,--typo"])
def test_an_arm_that_exits_before_its_first_heartbeat_is_setup_in_either_order(bench, flags):
    script = bench.script("if sys.argv[1] != '--fused':\n    sys.exit('no such flag')\nhealthy()")
    summary = bench.run("--vary", f"flag={flags}", command=[*script, "{flag}"])
    (typo,) = [trial for trial in summary["trials"] if trial["arm"] == "flag=--typo"]
    assert (typo["verdict"], typo["reason"]) == ("setup", "exit 1 before the first heartbeat: no such flag")
    assert summary["status"] == 125


def test_a_stop_after_silence_gets_a_stack_and_the_plan_is_said_to_be_cut_short(bench):
    script = bench.script("iterate(1)\nif sys.argv[1] == '2':\n    await_file('never')")
    viewer, folder = bench.start("--stall", "60", "--trials", "100", command=[*script, "{trial}"])
    iterating(folder, 3)
    # The silence itself is what is tested.
    time.sleep(1.2)
    viewer.terminate()
    summary = bench.finish(viewer)
    assert (
        summary["conclusion"]["headline"] == "The plan was cut short: it was stopped after 2 of 100 trials."
    )
    assert (viewer.returncode, verdicts(summary)) == (125, ["pass", "pass", "stopped"])
    assert functions_of(summary["trials"][2]["dumps"][0]["stacks"][0])[0] == "await_file"


def test_iterations_before_a_hang_are_counted_per_rank(bench):
    summary = bench.run(command=bench.script("for rank in range(3):\n    iterate(19, rank=rank)\nblock()"))
    assert summary["arms"][0]["iterations_before_hangs"] == [19]
