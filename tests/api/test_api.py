import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from workbench import iterating, until

from triage import api
from triage.api import UserError, load, run
from triage.session.liveness import recorder_alive

EXAMPLES = Path(__file__).parents[2] / "sessions"
QUICK = {"stall": 0.5, "grace": 0.1, "startup": 60, "teardown": 60}
ENDLESS = """
    for i in range(10**9):
        print(f'{{"ev": "iter", "i": {i}, "ms": 10}}')
        time.sleep(0.01)
"""


@pytest.fixture
def here(bench, monkeypatch):
    monkeypatch.chdir(bench.folder)
    for name, value in bench.env.items():
        monkeypatch.setenv(name, value)
    return bench


def only_session(bench):
    return until(lambda: next(bench.folder.glob("sessions/*/journal.jsonl"), None)).parent


def test_a_run_from_a_thread_is_quiet_and_gives_what_the_command_gives(here, capfd):
    script = """
        for i in range(3):
            print(f'{{"ev": "iter", "i": {i}, "ms": {i + 0.5}}}')
        if sys.argv[1] == "2":
            time.sleep(600)
    """
    command = [*here.script(script), "{size}"]
    handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}
    with ThreadPoolExecutor() as pool:
        keywords = {"vary": {"size": np.arange(1, 3)}, "junit": Path("out/junit.xml"), "reset": None, **QUICK}
        result = pool.submit(run, command, **keywords).result()

    assert capfd.readouterr() == ("", "")
    assert handlers == {number: signal.getsignal(number) for number in handlers}
    assert [(trial.arm, trial.verdict) for trial in result.trials] == [("size=1", "pass"), ("size=2", "hang")]
    assert [(arm.factors, arm.failed) for arm in result.arms] == [({"size": "1"}, 0), ({"size": "2"}, 1)]
    assert result.exit_status == 1
    assert Path("out/junit.xml").is_file()
    printed = json.loads(here.triage("report", "--json", "--no-redact", result.path).stdout)
    assert printed == result.summary
    assert result.conclusion.text == printed["conclusion"]["text"]
    for loaded in (result, load(result.bundle), load(result.path.name)):
        assert loaded.trials[1].latencies_ms.tolist() == [0.5, 1.5, 2.5]


def test_an_event_stops_a_run_and_the_result_so_far_is_returned(here):
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, here.script(ENDLESS), trials=5, stop=stop)
        iterating(only_session(here))
        stop.set()
    assert [trial.verdict for trial in running.result().trials] == ["stopped"]
    assert running.result().bundle.is_file()


def test_an_interrupt_stops_the_plan_before_it_is_raised(here):
    program = f"""
import signal
from triage.api import run
signal.signal(signal.SIGINT, signal.default_int_handler)
run({here.script(ENDLESS)}, trials=5)
"""
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE, text=True) as caller:
        folder = only_session(here)
        iterating(folder)
        caller.send_signal(signal.SIGINT)
        assert caller.stderr.read().endswith("KeyboardInterrupt\n")
    assert not recorder_alive(folder)
    assert [trial.verdict for trial in load(folder).trials] == ["stopped"]


@pytest.mark.parametrize(
    ("repro", "keywords", "said"),
    [
        (["true"], {"trails": 3}, "nearest valid name is 'trials'"),
        (["true"], {"trials": 0}, "1 or more"),
        (["true"], {"junit": "."}, "Name a file"),
        (["true"], {"junit": "/dev/null/junit.xml"}, "Name a file"),
        ([], {}, "nothing to run"),
        ("missing.py", {}, "no script, plan or repro"),
    ],
)
def test_bad_input_names_its_remedy_and_starts_nothing(here, repro, keywords, said):
    with pytest.raises(UserError, match=said):
        run(repro, **keywords)
    assert not (here.folder / "sessions").exists()


def test_each_search_is_a_function_that_takes_its_operands_first(here):
    command = ["sh", "-c", "test {size} -lt 2"]
    assert api.shrink(command, vary={"size": ["1..2"]}).search.found == {"size": "2"}
    with pytest.raises(UserError, match="needs a git checkout"):
        api.bisect("v1..HEAD", ["true"])
    with pytest.raises(UserError, match="takes commits and a repro"):
        api.bisect(["true"])
    assert not hasattr(api, "guess")


def test_a_notebook_shows_the_report(bench):
    result = load(EXAMPLES / "example-h200-stall.zip")
    assert result._repr_markdown_() == bench.triage("report", result.path).stdout
    assert result._repr_html_().count("<") == 2
    assert "torch.cuda.synchronize()" in result._repr_html_()
    assert result.conclusion.text in repr(result)


def test_a_plain_log_is_read_with_a_pattern(tmp_path):
    (tmp_path / "night.log").write_text("round=1 wall=2\nround=2 wall=4\n")
    result = load(tmp_path / "night.log", pattern=r"round=(?P<i>\d+) wall=(?P<ms>\d+)")
    assert result.trials[0].latencies_ms.tolist() == [2, 4]
    assert result.bundle is None


def test_it_loads_no_console_and_leaves_the_environment_alone():
    program = """
import os, sys
before = dict(os.environ)
import triage.api
print(before == os.environ, "textual" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "True False\n"
