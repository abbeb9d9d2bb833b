"""What real trials are taken to show."""

import subprocess

from warm_triage import warm_command
from workbench import QUICK, verdicts

from triage.model.heartbeats import DigestGroup
from triage.model.journal import TrialMeasured
from triage.session.journal_file import JournalReader


def test_one_of_ten_against_none_does_not_call_the_other_arm_fixed(bench):
    command = ["sh", "-c", "[ {arm}{trial} != a4 ]"]
    summary = bench.run("--vary", "arm=a,b", "--trials", "10", command=command)
    conclusion = summary["conclusion"]
    assert conclusion["kind"] == "inconclusive"
    assert "b needs 29 clean trials to rule out a 10% rate" in conclusion["text"]
    assert conclusion["text"] in bench.triage("report", summary["bundle"]).stdout


def test_identical_arms_on_a_machine_that_slows_with_every_launch_have_no_winner(bench):
    body = """
        launches = int(os.environ["TRIAGE_TRIAL_DIR"][-4:])
        for i in range(20):
            send("iter", i=i, ms=10 + launches)
    """
    summary = bench.run("--vary", "arm=a,b", "--trials", "6", command=[*bench.script(body), "{arm}"])
    assert [ratio["winner"] for ratio in summary["latency"]] == [None]
    assert any("drifts across the session" in note for note in summary["notes"])


def test_the_first_digest_can_be_the_odd_one(bench):
    summary = bench.run(command=bench.script("from faulty import changed_bits\nchanged_bits()"))
    (trial,) = summary["trials"]
    assert [(each["value"][0], each["count"]) for each in trial["digests"]] == [("A", 1), ("B", 4)]
    assert (trial["verdict"], summary["arms"][0]["digests"]) == ("mismatch", "varies-within-trial")


def test_rotating_inputs_are_compared_within_their_case(bench):
    body = "for i in range(6):\n    send('iter', i=i, ms=1, case=f'shape{i % 3}', digest=f'{i % 3}' * 8)"
    summary = bench.run(command=bench.script(body))
    assert (verdicts(summary), summary["arms"][0]["digests"]) == (["pass"], "stable")


def test_digests_that_vary_across_trials_fail_the_run_and_one_check_is_unchecked(bench):
    command = [
        *bench.script("send('iter', i=0, ms=1, digest='bb' if sys.argv[1] == '0' else 'aa')"),
        "{trial}",
    ]
    assert bench.run(command=command)["arms"][0]["digests"] == "unchecked"
    summary = bench.run("--trials", "3", command=command)
    assert (summary["conclusion"]["kind"], summary["status"]) == ("digests-vary", 1)
    assert "trial 1 is the odd one out" in summary["conclusion"]["text"]


def test_two_hosts_with_equal_outputs_and_different_references(bench):
    body = "send('iter', i=0, ms=1, digest='aaaa1111', reference_sha256=os.environ['OMP_NUM_THREADS'] * 8)"
    bundles = [bench.run(command=bench.script(body), OMP_NUM_THREADS=threads)["bundle"] for threads in "12"]
    sections = bench.json("compare", *bundles)
    hashes = {row["name"]: row["differs"] for row in sections["hashes"]}
    assert sorted(hashes.items()) == [("default: digest", False), ("default: reference_sha256", True)]
    assert [row["name"] for row in sections["environment"]] == ["variables.OMP_NUM_THREADS"]


def test_an_exported_variable_is_really_unset_in_its_arm(bench):
    command = bench.script("send('open', seen=os.environ.get('CUBLAS_WORKSPACE_CONFIG', 'absent'))")
    options = ("--vary-env", "CUBLAS_WORKSPACE_CONFIG=:4096:8,unset")
    summary = bench.run(*options, command=command, CUBLAS_WORKSPACE_CONFIG="exported")
    assert [trial["open"]["seen"] for trial in summary["trials"]] == [":4096:8", "absent"]


def test_until_decided_stops_early_and_factors_get_their_own_rates(bench):
    summary = bench.run("--vary", "x=true,false", "--until-decided", "--trials", "50", command=["{x}"])
    assert (summary["conclusion"]["kind"], len(summary["trials"])) == ("differ", 14)
    crossed = bench.run("--vary", "x=true,false", "--vary-env", "Y=1,2", command=["{x}"])
    rates = {(each["factor"], each["value"]): each["failed"] for each in crossed["factors"]}
    assert rates == {("x", "true"): 0, ("x", "false"): 2, ("Y", "1"): 1, ("Y", "2"): 1}


def test_git_bisect_skips_a_commit_that_cannot_run_and_finds_the_first_hang(bench):
    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        done = subprocess.run(
            ["git", *identity, *words], cwd=bench.folder, env=bench.env, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode().strip()

    git("init")
    bodies = ["healthy()"] * 3 + ["import not_written_yet", "healthy()"] + ["iterate(3)\nblock()"] * 2
    commits = []
    for number, body in enumerate(bodies):
        command = bench.script(f"{body}  # {number}")
        git("add", "repro.py")
        git("commit", "-m", f"commit {number}")
        commits.append(git("rev-parse", "HEAD"))
    git("bisect", "start", commits[-1], commits[0])
    git("bisect", "run", *warm_command(), "run", *QUICK, "--", *command)
    assert git("rev-parse", "refs/bisect/bad") == commits[5]
    assert f"git bisect skip {commits[3]}" in git("bisect", "log")


def test_the_journal_has_each_trials_statistics_and_digests(bench):
    summary = bench.run(
        command=bench.script("print('Iteration 0: 2 ms hash=abcd\\nIteration 1: 4 ms hash=abcd')")
    )
    records = JournalReader(bench.folder / summary["session"] / "journal.jsonl").read_new()
    (stats,) = [record.stats for record in records if isinstance(record, TrialMeasured)]
    assert (stats.iterations, stats.latency.p50, stats.series[0].digests) == (
        2,
        3,
        (DigestGroup("abcd", 2, 0),),
    )
