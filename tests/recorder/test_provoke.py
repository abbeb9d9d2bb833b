"""`provoke`, `--provoke` and `shrink --tests` on real children."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from triage.analysis.answer.tests import only_these_tests
from triage.model.journal import TestsRan
from triage.planning.build import make_plan
from triage.recorder.command import agent_variables
from triage.text.errors import UserError

# The main thread reads what a thread sets at line 4, and gives it a head start in place of a join.
RACE = """import threading, time
state = {}
def load():
    state["batch"] = 1
threading.Thread(target=load).start()
time.sleep(0.06)
print(state["batch"])
"""
PYTHON = [sys.executable, "-B"]


def test_a_race_is_made_frequent_and_placed_and_its_command_shows_it(bench):
    (bench.folder / "race.py").write_text(RACE)
    summary = bench.json("provoke", "--", *PYTHON, "race.py")
    assert summary["status"] == 0
    assert summary["search"]["found"] == [{"way": "pause", "file": "race.py", "line": 4}]
    assert "ms before race.py:4, and in" in summary["conclusion"]["text"]
    again = bench.json(*shlex.split(summary["search"]["command"])[1:])
    assert (again["status"], again["trials"][0]["failure"]["type"]) == (1, "KeyError")


def test_a_timeout_that_our_pause_trips_is_no_finding(bench):
    (bench.folder / "sound.py").write_text(
        "import queue, threading\nitems = queue.Queue()\ndef load(): items.put(1)\n"
        "threading.Thread(target=load).start()\nitems.get(timeout=0.05)\n"
    )
    summary = bench.json("provoke", "--trials", "5", "--", *PYTHON, "sound.py")
    assert (summary["status"], summary["search"]["found"]) == (1, None)
    # If the thread had ended before line 5, there is less to try, and the search ends within its cap.
    said = " ".join([summary["conclusion"]["text"], *summary["search"]["notes"]])
    assert "tripped a timeout of the script's own, at sound.py:5" in said
    forced = bench.run("--provoke", "pause=0.4s/thread", command=[*PYTHON, "sound.py"])
    assert "timeout of the script's own at sound.py:5" in forced["conclusion"]["text"]


def test_pauses_make_no_stall_and_hide_no_hang(bench):
    command = bench.script("""
        import threading
        def poll():
            while True: time.sleep(0.001)
        healthy()
        if sys.argv[1:]: threading.Thread(target=poll, daemon=True).start(); block()
    """)
    (bench.folder / "slow.py").write_text("for step in range(3):\n    print(f'step {step}')\n")
    quick = ("--startup", "0.5", "--teardown", "0.5")
    hung = bench.trial("--provoke", "pause=20ms/thread", "--teardown", "0.3", command=[*command, "hang"])
    assert hung["verdict"] == "hang"
    slow = bench.trial("--provoke", "pause=0.7s@slow.py:2", *quick, command=[*PYTHON, "slow.py"])
    assert slow["verdict"] == "pass"


def test_provoked_bits_are_held_against_an_unprovoked_trial(bench):
    command = bench.script(
        """
        import threading
        state = {}
        def load(): state["batch"] = 1
        threading.Thread(target=load).start()
        time.sleep(0.06)
        for i in range(2): print('{"i": %d, "ms": 1, "digest": "d%s"}' % (i, state.get("batch")))
        """
    )
    summary = bench.run("--provoke", "pause=300ms/thread", "--same-digests", command=command)
    assert (summary["status"], summary["conclusion"]["kind"], len(summary["trials"])) == (
        1,
        "digests-vary",
        2,
    )
    missed = bench.run("--provoke", "pause@gone.py:3", command=[*PYTHON, "-c", "pass"])
    assert missed["status"] == 125
    assert "changed nothing" in missed["conclusion"]["text"]


def acted_on(folder, source, spec, name="job.py"):
    """Run a script under the agent alone, and return its log."""
    (folder / name).write_text(source)
    env = {
        **os.environ,
        **agent_variables(None, None),
        "TRIAGE_PROVOKE": spec,
        "TRIAGE_TRIAL_DIR": str(folder),
    }
    (folder / "provoke.log").write_text("")
    subprocess.run([*PYTHON, name], cwd=folder, env=env, check=True)
    return [json.loads(line) for line in (folder / "provoke.log").read_text().splitlines()]


def test_a_spec_follows_its_line_through_edits(tmp_path):
    source = "def save():\n    a = 1\n    b = 'x'\n    c = 3\ndef other():\n    b = 'x'\nsave(); other()\n"
    (anchor,) = {record[-1] for record in acted_on(tmp_path, source, "none") if record[5:7] == [3, "save"]}
    spec = f"pause=1ms@job.py:3:save:{anchor}"
    edits = {
        source: 1,
        "\n\n" + source.replace("'x'\n    c", '"x"  # why\n    c'): 1,
        source.replace("b = 'x'\n    c", "renamed = 'x'\n    c"): 3,
        "\n" + source.replace("save", "store").replace("other():\n    b", "other():\n    d"): 1,
    }
    assert [len(acted_on(tmp_path, text, spec)) for text in edits] == [*edits.values()]
    (tmp_path / "job.py").unlink()
    assert len(acted_on(tmp_path, source, spec, "moved.py")) == 1


def test_poison_reaches_only_unset_memory(tmp_path):
    source = "import numpy as n\na = n.empty(3)\nb = n.empty(3, int); b[0] = 7\nassert n.isnan(a).all()\n"
    assert len(acted_on(tmp_path, source + "assert b[0] == 7 and b[1] > 2**60", "empty")) == 2


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"provoke": "sleep@a.py:3"}, "with a way of side-stream"),
        ({"provoke": "pause@a.py"}, "a.py is not FILE:LINE"),
        ({"provoke": "pause/worker"}, "takes one of /main, /thread"),
        ({"provoke": "empty=5ms"}, "takes no amount"),
        ({"provoke": "noc"}, "takes one of /read"),
        ({"provoke": "empty", "search": "provoke"}, "Leave out --provoke"),
        ({"search": "shrink", "tests": True, "vary": {"n": ["1..9"]}}, "one after the other"),
    ],
)
def test_wrong_usage_names_its_cause(settings, said):
    with pytest.raises(UserError, match=said):
        make_plan({"command": ["echo", "{n}"], **settings})


def test_shrink_finds_the_test_that_another_needs(bench):
    (bench.folder / "test_suite.py").write_text(
        "seen = []\ndef test_a(): seen.append(1)\ndef test_b(): pass\ndef test_c(): assert not seen\n"
    )
    command = [*PYTHON, "-m", "pytest", "-q", "--assert=plain", "test_suite.py"]
    summary = bench.json(
        "shrink", "--tests", "--trials", "3", "--", *command, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"
    )
    assert "test_c seems to need test_suite.py::test_a." in summary["conclusion"]["text"]
    assert [len(trial["tests"]) for trial in summary["trials"]] == [3, 1, 2]
    words = only_these_tests(["pytest", "-n", "2", "tests"], TestsRan(0, 1, (), ("tests",)), ["b::x", "a::y"])
    assert words == ("pytest", "-n", "2", "-n0", "b::x", "a::y")
