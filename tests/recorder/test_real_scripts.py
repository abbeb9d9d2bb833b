"""Scripts that nobody shaped for triage, under tqdm, pytest and torchrun."""

import socket
import subprocess
import sys

import pytest
from workbench import functions_of, verdicts

from triage.logs.open_any import read_summary

PYTEST = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "test_card.py"]
NO_PLUGINS = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


def test_a_bar_that_stops_is_a_hang_although_a_monitor_logs(bench):
    body = """
        import logging, threading, tqdm
        def monitor():
            for rss in range(10**6):
                logging.warning("mem: rss=%d MB", rss)
                time.sleep(0.05)
        threading.Thread(target=monitor, daemon=True).start()
        for n in tqdm.trange(40, mininterval=0):
            if n == 19:
                block()
    """
    trial = bench.trial(command=bench.script(body))
    assert (trial["verdict"], trial["phase"], trial["last_iteration"]) == ("hang", "loop", 19)
    assert "Progress is inferred" in trial["notes"][0]


@pytest.mark.parametrize("options", ["mininterval=0", "leave=False"])
def test_the_silence_after_a_bar_is_no_stall(bench, options):
    body = f"import tqdm\nfor _ in tqdm.trange(5, {options}):\n    time.sleep(0.06)\ntime.sleep(1)"
    trial = bench.trial(command=bench.script(body))
    assert (trial["verdict"], trial["stalls"]) == ("pass", [])


def test_a_rising_retry_counter_spares_the_trial_until_its_timeout(bench):
    body = "print('Iteration 0: 1 ms')\nfor n in range(10**6):\n    print('retry', n)\n    time.sleep(0.02)"
    trial = bench.trial("--timeout", "2.5", command=bench.script(body))
    assert (trial["verdict"], trial["dirty"], len(trial["stalls"])) == ("hang", True, 1)
    assert trial["reason"].startswith(
        "still running at its --timeout of 2.5 s after iteration 0, at repro.py"
    )
    assert "still rises in lines like `retry N`" in trial["notes"][0]


def test_a_timeout_ends_a_trial_that_makes_progress(bench):
    body = "for i in range(10**6):\n    send('iter', i=i)\n    time.sleep(0.01)"
    trial = bench.trial("--stall", "60", "--timeout", "1", command=bench.script(body))
    assert (trial["verdict"], functions_of(trial["stalls"][0]["stacks"][0])[-1]) == ("hang", "<module>")


def test_a_printed_failure_and_a_nan_are_notes_until_fail_on_names_them(bench):
    command = ["sh", "-c", r"echo 'step 1 loss=nan 3 ms'; printf 'PCC 0.71 \033[31mFAILED\n' >&2"]
    trial = bench.trial(command=command)
    assert (trial["verdict"], ["--fail-on" in note for note in trial["notes"]]) == ("pass", [True, True])
    trial = bench.trial("--fail-on", "never", "--fail-on", r"\d FAILED$", command=command)
    assert (trial["verdict"], trial["reason"]) == ("mismatch", "--fail-on matches: PCC 0.71 FAILED")


@pytest.mark.parametrize(
    ("noise", "lines"),
    [("'Waiting for core (x=1,y=2), still'", 30_000), ('\'{"level": "warn", "id": "%x"}\' % n', 10_000)],
)
def test_a_flood_does_not_hide_a_hang(bench, noise, lines):
    body = f"iterate(3)\nfor n in range({lines}):\n    os.write(1, (({noise}) + '\\n').encode())\nblock()"
    trial = bench.trial(command=bench.script(body))
    assert (trial["verdict"], trial["iterations"]) == ("hang", 3)


def test_a_clean_run_may_mention_a_runtimes_message(bench):
    command = ["echo", "self-check: no potential hang detected\nwe handle 'TIMEOUT: device timeout' too"]
    assert bench.trial(command=command)["verdict"] == "pass"


@pytest.mark.parametrize("lock", ["NON_MMIO_0_PCIe", "CHIP_IN_USE_0"])
def test_a_wait_for_a_lock_that_the_trial_holds_itself_is_a_hang(bench, lock):
    said = f"Waiting for lock '{lock}' which is currently held by thread TID: 1, PID: {{os.getpid()}}"
    trial = bench.trial(command=bench.script(f'iterate(3)\nprint(f"{said}")\nblock()'))
    assert (trial["verdict"], lock in trial["reason"]) == ("hang", True)


def test_what_our_own_signals_cause_is_no_finding(bench):
    body = """
        def die(*_):
            print("srun: error: a: task 0: Killed", file=sys.stderr)
            os.kill(os.getpid(), signal.SIGKILL)
        signal.signal(signal.SIGINT, die)
        iterate(1)
        await_file("never")
    """
    trial = bench.trial(command=bench.script(body))
    assert (trial["verdict"], "crash" in trial["reason"]) == ("hang", False)


SUITE = """
    import pytest
    @pytest.mark.parametrize("dtype", ["bf16", "fp 32"])
    def test_kernel(dtype):
        if dtype != "bf16":
            {}
    def test_after():
        pass
"""


def test_captured_pytest_names_the_test_that_hangs(bench):
    bench.script(SUITE.format("block()"), "test_card.py")
    trial = bench.trial(command=[*PYTEST, "-q"], **NO_PLUGINS)
    assert (trial["verdict"], trial["phase"], trial["test"]) == (
        "hang",
        "loop",
        "test_card.py::test_kernel[fp 32]",
    )
    assert "in test_card.py::test_kernel[fp 32], at faulty.py" in trial["reason"]


def test_pytest_names_the_test_that_fails_and_prints_what_it_does_bare(bench):
    bench.script(SUITE.format("assert 0.71 > 0.99"), "test_card.py")
    summary = bench.run("--stall", "60", command=[*PYTEST, "-W", "error"], **NO_PLUGINS)
    (trial,) = summary["trials"]
    assert (trial["verdict"], trial["test"]) == ("error", "test_card.py::test_kernel[fp 32]")
    assert trial["reason"].endswith(
        "[fp 32] - AssertionError: assert 0.71 > 0.99, at test_card.py:12 in test_kernel"
    )
    again = subprocess.run(
        [*PYTEST, "--co"], cwd=bench.folder, env=NO_PLUGINS, capture_output=True, text=True
    )
    assert again.returncode == 0, "pytest has collected the session's copy of the test"
    assert "triage_pytest" not in (bench.folder / summary["session"] / "trials/0001/stdout").read_text()


@pytest.mark.parametrize("style", ["--tb=auto", "--tb=short", "--tb=native", "--timeout-method=thread"])
def test_pytest_timeout_is_a_dirty_hang_with_a_place_live_and_in_the_log(bench, style):
    bench.script(SUITE.format("time.sleep(60)"), "test_card.py")
    summary = bench.run(
        "--stall", "60", command=[*PYTEST, "-p", "pytest_timeout", "--timeout=0.3", style], **NO_PLUGINS
    )
    (trial,), (place,) = summary["trials"], summary["places"]
    assert (trial["verdict"], trial["dirty"], trial["test"]) == (
        "hang",
        True,
        "test_card.py::test_kernel[fp 32]",
    )
    assert (place["frame"]["function"], place["frame"]["source"]) == ("test_kernel", "time.sleep(60)")
    saved = read_summary(bench.folder / summary["session"] / "trials/0001/stdout")
    assert (saved.session.trials[0].verdict, saved.places[0].frame.function) == ("hang", "test_kernel")


def test_torchrun_does_not_hide_the_ranks_exception_or_signal(bench):
    body = """
        print("Iteration 0: 1 ms")
        if os.environ["RANK"] == "1":
            raise ValueError("the real cause") if sys.argv[1] == "0" else os.kill(os.getpid(), 9)
        time.sleep(60)
    """
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = ["--master-addr", "127.0.0.1", "--master-port", str(probe.getsockname()[1])]
    python, script = bench.script(body)
    command = [python, "-m", "torch.distributed.run", "--nproc-per-node", "2", *address, script, "{trial}"]
    summary = bench.run("--stall", "60", "--trials", "2", command=command)
    assert verdicts(summary) == ["error", "crash"]
    assert "ValueError: the real cause" in summary["trials"][0]["reason"]
    assert summary["trials"][1]["reason"].startswith("rank 1 died of SIGKILL")
