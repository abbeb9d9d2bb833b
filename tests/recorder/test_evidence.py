"""Stacks and process states from children that did nothing to help, and that go on undisturbed."""

import sys

import pytest
from workbench import FAULTY, functions_of, iterating, session_when

from triage.logs.open_any import read_summary
from triage.model.requests import Request
from triage.recorder.client import submit
from triage.recorder.evidence.py_spy import find_py_spy


@pytest.mark.parametrize("fault", ["hang_in_loop", "hang_with_the_gil"])
def test_a_native_wait_gives_a_stack_with_source_and_raw_text(bench, fault):
    summary = bench.run(command=[sys.executable, FAULTY, fault])
    (stall,) = summary["trials"][0]["stalls"]
    (stack,) = stall["stacks"]
    assert (stack["method"], functions_of(stack)) == ("agent", ["block", fault, "<module>"])
    assert len(stack["threads"]) == 1
    assert stack["threads"][0]["frames"][0]["source"] == "libc.pthread_mutex_lock(mutex)"
    assert stall["processes"][0]["activity"] == "blocked"
    (raw,) = (bench.folder / summary["session"]).glob("trials/0001/stacks/*")
    assert f"in {fault}" in raw.read_text()


def test_a_launchers_stuck_worker_comes_first(bench):
    trial = bench.trial(command=[sys.executable, FAULTY, "hang_in_a_worker"])
    worker, launcher = trial["stalls"][0]["stacks"]
    assert (functions_of(worker)[0], launcher["pid"]) == ("block", trial["pid"])


def test_an_idle_forked_worker_does_not_take_the_blame(bench):
    body = "import multiprocessing\npool = multiprocessing.get_context('fork').Pool(1)\niterate(2)\nblock()"
    trial = bench.trial(command=bench.script(body))
    stuck, idle = trial["stalls"][0]["stacks"]
    assert (stuck["pid"], idle["method"]) == (trial["pid"], "agent")


@pytest.mark.parametrize("library", ["CDLL", "PyDLL"])
def test_a_dump_does_not_end_a_wait_that_any_signal_would(bench, library):
    command = bench.script(f"import ctypes\niterate(2)\nctypes.{library}(None).pause()\nsend('iter', i=2)")
    trial = bench.trial(command=command)
    assert (trial["verdict"], trial["iterations"]) == ("hang", 2)
    assert trial["stalls"][0]["stacks"][0]["method"] == "agent"


@pytest.mark.parametrize(("wait", "activity"), [("pass", "spinning"), ("time.sleep(0.01)", "polling")])
def test_spinning_is_told_from_polling(bench, wait, activity):
    trial = bench.trial(command=bench.script(f"iterate(2)\nwhile True:\n    {wait}"))
    assert trial["stalls"][0]["processes"][0]["activity"] == activity


def test_an_earlier_warning_is_brought_up(bench):
    body = """
        print("12:00:00 | warning | Metal | Allocating device buffers is unsafe during a trace")
        for line in range(500):
            print("ordinary line", line)
        iterate(1)
        block()
    """
    (stall,) = bench.trial(command=bench.script(body))["stalls"]
    assert stall["warnings"] == [
        "12:00:00 | warning | Metal | Allocating device buffers is unsafe during a trace"
    ]
    assert "ordinary line 499" in stall["last_lines"]


def test_hangs_are_grouped_by_place(bench):
    faults = "hang_in_loop,hang_while_logging,hang_in_loop"
    summary = bench.run("--trials", "3", command=[sys.executable, FAULTY, faults, "{trial}"])
    assert summary["trials"][2]["same_place"] == "Same place as 1 of the 2 earlier hangs."
    assert [place["trials"] for place in summary["places"]] == [[1, 3], [2]]


def test_another_sitecustomize_still_runs_and_the_path_is_as_it_was(bench):
    (bench.folder / "site").mkdir()
    (bench.folder / "site/sitecustomize.py").write_text("MARK = 'theirs'\n")
    body = "import sitecustomize\nsend('open', mark=sitecustomize.MARK, path=sys.path)\niterate(1)\nblock()"
    trial = bench.trial(command=bench.script(body), PYTHONPATH=str(bench.folder / "site"))
    assert trial["open"]["mark"] == "theirs"
    assert not any("triage/agent" in entry for entry in trial["open"]["path"])
    assert trial["stalls"][0]["stacks"]


def test_a_dump_never_lands_in_a_file_that_took_the_agents_descriptor(bench):
    body = """
        import ctypes
        os.closerange(3, 100)
        files = [open(f"own-{number}", "w") for number in range(5)]
        iterate(1)
        block(ctypes.PyDLL)
    """
    assert bench.trial(command=bench.script(body))["verdict"] == "hang"
    assert [file.read_text() for file in bench.folder.glob("own-*")] == [""] * 5


def test_without_an_agent_py_spy_is_tried_and_a_gap_is_said(bench):
    bench.tool("py-spy", "echo Permission denied >&2; exit 1")
    (stall,) = bench.trial(command=[sys.executable, "-I", FAULTY, "hang_in_loop"])["stalls"]
    assert (stall["stacks"], stall["processes"][0]["activity"]) == ([], "blocked")
    assert "python -I" in stall["gaps"][0]
    assert "py-spy may not read it" in stall["gaps"][0]


@pytest.mark.skipif(find_py_spy() is None, reason="py-spy is not installed")
def test_py_spy_gives_the_stack_of_an_isolated_interpreter(bench):
    (stall,) = bench.trial(command=[sys.executable, "-I", FAULTY, "hang_in_loop"])["stalls"]
    if any("ermission" in gap for gap in stall["gaps"]):
        pytest.skip("ptrace is not allowed here")
    assert (stall["stacks"][0]["method"], functions_of(stall["stacks"][0])[0]) == ("py-spy", "block")


def test_with_stacks_off_the_child_gets_no_thread_and_its_own_timer_serves(bench):
    body = "import faulthandler\nfaulthandler.dump_traceback_later(0.05)\niterate(1)\nblock()"
    trial = bench.trial("--no-stacks", command=bench.script(body))
    (stall,) = trial["stalls"]
    assert "PYTHONPATH" not in trial["env"]
    assert (stall["stacks"][0]["method"], functions_of(stall["stacks"][0])[0]) == ("output", "block")


def test_a_healthy_run_is_dumped_only_on_request_and_goes_on(bench):
    process, folder = bench.start("--stall", "60", command=bench.script("iterate(2)\nawait_file('go')"))
    assert not iterating(folder).trials[0].evidence
    submit(folder, Request("dump"))
    session_when(folder, lambda now: now.trials[0].dumps)
    (bench.folder / "go").touch()
    (trial,) = bench.finish(process)["trials"]
    assert (trial["verdict"], functions_of(trial["dumps"][0]["stacks"][0])[0]) == ("pass", "await_file")


def test_the_evidence_is_on_disk_before_the_hook_which_finds_the_child_alive(bench):
    hook = 'kill -0 "$TRIAGE_PID" && cat "$TRIAGE_TRIAL_DIR"/stacks/* && echo "$TRIAGE_ARM" "$TRIAGE_DEVICE"'
    options = ("--on-stall", hook, "--device", "3", "--vary", "fault=hang_in_loop")
    summary = bench.run(*options, command=[sys.executable, FAULTY, "{fault}"])
    (ran,) = summary["trials"][0]["hooks"]
    assert (ran["exit_code"], ran["last_line"]) == (0, "fault=hang_in_loop 3")
    assert "in hang_in_loop" in (bench.folder / summary["session"] / ran["log"]).read_text()


def test_what_answers_our_signal_is_told_from_the_rest_of_the_output(bench):
    (bench.folder / "ttnn.py").touch()
    body = "import ttnn\niterate(2)\nprint('before', end='', file=sys.stderr)\ntime.sleep(60)"
    session = read_summary(bench.folder / bench.run(command=bench.script(body))["session"]).session
    (trial,) = session.trials
    lines = (session.path / "trials/0001/stderr").read_text().splitlines()
    assert lines[0].startswith("before") and lines[-1] == "KeyboardInterrupt"
    assert trial.end.lines_after_signal == {"stderr": len(lines) - 1}
    assert session.provenance_of(trial).frameworks == ("ttnn",)
