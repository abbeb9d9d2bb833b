"""`why` on real children that need no torch."""

import re
import sys
import zipfile

import pytest
from fake_cards import tenstorrent_host
from workbench import QUICK, session_when

from triage.model.requests import Request
from triage.recorder.client import submit
from triage.searches.why.planning import budget_of
from triage.text.errors import UserError

CRASHES_UNLESS_SEEDED = """
    iterate(2)
    if os.path.exists("has-run"):
        await_file("resumed")
    open("has-run", "w").close()
    if sys.flags.hash_randomization:
        os.kill(os.getpid(), 11)
"""


def questions(summary):
    return [row["question"] for row in summary["search"]["data"]["experiments"]]


def test_it_follows_its_next_steps_and_goes_on_after_a_stop(bench):
    command = bench.script(CRASHES_UNLESS_SEEDED)
    process, folder = bench.start(
        "--env", "OMP_NUM_THREADS=1", "--teardown", "0.5", command=command, kind="why"
    )
    session_when(folder, lambda now: now.search and len(now.search.data["experiments"]) == 2)
    submit(folder, Request("stop"))
    stopped = bench.finish(process)
    assert (process.returncode, stopped["search"]["status"]) == (0, "searching")
    assert stopped["conclusion"]["text"].startswith("It crashed in 1 of 1 trial: died of SIGSEGV")

    (bench.folder / "resumed").touch()
    summary = bench.json("resume", folder)
    assert (summary["status"], summary["search"]["status"]) == (0, "found")
    assert questions(summary) == ["Run it as it is", "Find a switch that makes it go away"]
    assert "The failure vanishes with PYTHONHASHSEED=0" in summary["conclusion"]["text"]
    with zipfile.ZipFile(bench.folder / summary["bundle"]) as bundle:
        (report,) = (name for name in bundle.namelist() if "/experiments/" in name)
        assert b"PYTHONHASHSEED=0" in bundle.read(report)
    assert "Find a switch that makes it go away" in bench.triage("report", summary["bundle"]).stdout


def test_with_no_cause_it_ends_at_its_budget_and_exits_1(bench):
    summary = bench.json("why", "--budget", "2", "--", *bench.script("iterate(1)\nawait_file('never')"))
    assert summary["status"] == 1
    assert summary["conclusion"]["text"].startswith("No cause was found in 1 experiment. Its budget of 2")


def test_after_a_hang_on_a_card_with_no_reset_it_stops_and_says_why(bench):
    tenstorrent_host(bench)
    summary = bench.json("why", *QUICK, "--", *bench.script("iterate(2)\nblock()"))
    assert (summary["status"], questions(summary)) == (0, ["Run it as it is"])
    assert "`why` runs no reset but yours" in summary["notes"][0]


def test_a_child_whose_pipe_is_full_is_named_with_the_line_that_waits_for_it(bench):
    script = "iterate(2)\nimport subprocess\nsubprocess.Popen(['yes'], stdout=subprocess.PIPE).wait()"
    summary = bench.json("why", *QUICK, "--", *bench.script(script))
    assert (summary["status"], questions(summary)) == (0, ["Run it as it is"])
    assert "its child `yes` waits to write to a full pipe" in summary["conclusion"]["text"]


def test_a_join_before_the_queue_is_read_is_the_parents_fault(bench):
    script = """
        import multiprocessing
        iterate(2)
        context = multiprocessing.get_context("fork")
        child = context.Process(target=context.Queue().put, args=[bytes(1 << 20)])
        child.start()
        child.join()
    """
    text = bench.run(command=bench.script(script))["conclusion"]["text"]
    assert re.search(r"stuck at repro.py:\d+; its child `python[\d.]*` waits to write to a full queue", text)


def test_a_hang_names_the_exception_that_had_ended_a_thread(bench):
    script = "iterate(2)\nimport threading\nthreading.Thread(target=lambda: {}['text']).start()\nblock()"
    text = bench.run(command=bench.script(script))["conclusion"]["text"]
    assert re.search(r"; a thread had died of KeyError: 'text', at repro.py:\d+ in <lambda>\.", text)


def test_a_nan_of_numpy_is_placed_by_its_warning(bench):
    script = "import numpy\nfor n in (3, 2, 1, 0, -1):\n    print(f'step {3 - n} loss {n * numpy.log(n)}')"
    text = bench.run(command=bench.script(script))["conclusion"]["text"]
    assert re.search(r"NumPy had warned at repro.py:\d+: invalid value encountered in scalar multiply", text)


@pytest.mark.parametrize(("error", "steps"), [("RuntimeError", ["extract"]), ("KeyError", [])])
def test_an_error_that_ttnn_may_have_raised_leads_to_a_repro(bench, error, steps):
    (bench.folder / "ttnn.py").touch()
    summary = bench.run(command=bench.script(f"import ttnn\niterate(2)\nraise {error}('no')"))
    assert [step["command"].split()[1] for step in summary["next_steps"]] == steps


def test_a_failure_with_no_line_and_no_words_is_no_cause(bench):
    summary = bench.json("why", "--", *bench.script("iterate(2)\nos._exit(3)"))
    assert summary["status"] == 1
    assert summary["conclusion"]["text"].startswith("No cause was found in 1 experiment. It failed in 2 of 2")


def test_a_test_that_passes_alone_leads_to_the_earlier_one_that_it_needs(bench):
    tests = "seen = []\ndef test_a(): pass\ndef test_b(): seen.append(1)\ndef test_c(): assert not seen\n"
    (bench.folder / "test_state.py").write_text(tests)
    pytest_alone = ["--env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", "--", sys.executable, "-m", "pytest"]
    summary = bench.json("why", *pytest_alone, "test_state.py")
    assert questions(summary)[1:] == ["Run only that test", "Find the earlier tests that it needs"]
    assert "test_c fails after test_state.py::test_b in 4 of 4" in summary["conclusion"]["text"]


def test_a_command_that_cannot_start_is_no_cause(bench):
    summary = bench.json("why", "--", *bench.script("import missing_module"))
    assert summary["status"] == 125
    assert "missing_module" in summary["conclusion"]["text"]


def test_a_budget_is_read_as_people_write_it():
    assert [budget_of({"budget": text}) for text in ("90", "5m", "1.5 H")] == [90, 300, 5400]
    with pytest.raises(UserError, match="such as 5m"):
        budget_of({"budget": "5 days"})
