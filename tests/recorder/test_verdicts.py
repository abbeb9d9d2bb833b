"""Every ending of a real child gets its verdict, its phase and a reason that quotes the evidence."""

import sys

import pytest
from fixtures.faulty import VERDICTS
from workbench import FAULTY, FIXTURES, functions_of, is_gone, session_when, verdicts

REASONS = {
    "healthy": "exit 0 after 5 iterations",
    "hang_in_loop": "after iteration 149, at faulty.py",
    "hang_with_the_gil": "in block: `libc.pthread_mutex_lock(mutex)`",
    "hang_while_logging": "after iteration 2",
    "device_timeout": "TIMEOUT: device timeout, potential hang detected",
    "killed": "died of SIGKILL",
    "changed_bits": "AAAAAAAA at iteration 0 is the odd one out",
    "failing_result": "off by 0.5",
    "exception": "exit 1 after iteration 1: ValueError: shape [3, 4] is not tiled, at faulty.py:",
    "missing_module": "No module named 'a_module_that_nobody_has'",
    "no_card": "No chips detected",
}


def test_each_fault_gets_its_verdict(bench):
    summary = bench.run("--vary", f"fault={','.join(REASONS)}", command=[sys.executable, FAULTY, "{fault}"])
    for fault, trial in zip(REASONS, summary["trials"], strict=True):
        assert (trial["verdict"], trial["phase"]) == VERDICTS[fault], fault
        assert REASONS[fault] in trial["reason"]
        assert trial["dirty"] == (trial["verdict"] in ("hang", "crash"))
        assert is_gone(trial["pid"])
    assert summary["status"] == 1


def test_a_debug_variable_that_hides_the_hang_can_be_an_arm(bench):
    command = bench.script("iterate(150)\nif 'WATCHER' not in os.environ:\n    block()")
    summary = bench.run("--vary-env", "WATCHER=1,unset", command=command, WATCHER="inherited")
    assert verdicts(summary) == ["pass", "hang"]
    assert (summary["trials"][1]["last_iteration"], summary["trials"][1]["env"]["WATCHER"]) == (149, None)


def test_a_hang_after_done_is_counted_apart(bench):
    faults = "hang_in_teardown,hang_in_loop"
    summary = bench.run(
        "--trials", "2", "--teardown", "0.5", command=[sys.executable, FAULTY, faults, "{trial}"]
    )
    failures = {(each["phase"], each["count"]) for each in summary["arms"][0]["failures"]}
    assert failures == {("teardown", 1), ("loop", 1)}


def test_a_start_that_is_slower_than_the_loops_allowance_is_no_stall(bench):
    trial = bench.trial(command=bench.script("send('open')\ntime.sleep(1)\nhealthy()"))
    assert (trial["verdict"], trial["stalls"]) == ("pass", [])


def test_a_stall_that_recovers_is_a_note(bench):
    command = bench.script("iterate(3)\nawait_file('go')\nsend('iter', i=3, ms=900)\nsend('done')")
    trial = bench.trial("--grace", "60", "--on-stall", "touch go", command=command)
    assert (trial["verdict"], trial["dirty"], trial["stalls"][0]["recovered"]) == ("pass", False, True)
    assert any("after iteration 2 (loop) recovered" in note for note in trial["notes"])


def test_without_heartbeats_output_is_progress_but_the_scripts_own_dumps_are_not(bench):
    body = """
        import faulthandler
        for line in range(25):
            print("compiling", line)
            time.sleep(0.1)
        faulthandler.dump_traceback_later(0.1, repeat=True)
        block()
    """
    trial = bench.trial("--startup", "2", command=bench.script(body))
    assert (trial["verdict"], trial["phase"]) == ("hang", "startup")
    assert "compiling 24" in trial["stalls"][-1]["last_lines"]


@pytest.mark.parametrize("shell", [[], ["sh", "-c", '"$@"; exit $?', "sh"]])
def test_a_segfault_is_a_crash_with_its_stack(bench, shell):
    trial = bench.trial("--reset", "touch was-reset", command=[*shell, sys.executable, FAULTY, "segfault"])
    assert (trial["verdict"], trial["dirty"], trial["exit_code"]) == ("crash", True, 139 if shell else None)
    assert "SIGSEGV" in trial["reason"]
    assert "segfault" in functions_of(trial["dumps"][0]["stacks"][0])
    assert (bench.folder / "was-reset").exists()


def test_a_kill_for_memory_is_a_crash_with_its_peak(bench):
    counters = bench.folder / "root/proc/vmstat"
    counters.parent.mkdir(parents=True)
    counters.write_text("oom_kill 0\n")
    body = f"""
        leak = b"x" * 150_000_000
        iterate(2)
        open({str(counters)!r}, "w").write("oom_kill 1")
        os.kill(os.getpid(), signal.SIGKILL)
    """
    trial = bench.trial(command=bench.script(body))
    assert trial["verdict"] == "crash"
    assert "out of memory" in trial["reason"]
    assert "peak memory 1" in trial["reason"]
    assert trial["peak_memory_bytes"] > 150e6


def test_real_ttnn_output_gets_its_verdict_and_its_decisive_line(bench):
    expected = {
        "clean-eth 0": ("pass", "exit 0"),
        "device-timeout 1": ("hang", "the device is unrecoverable"),
        "eth-on-blackhole 1": ("setup", "No core coordinate found at location"),
        "no-card 1": ("setup", "No chips detected in the cluster"),
        "slow-dispatch 1": ("setup", "Not supported for slow dispatch"),
        "no-torch 1": ("setup", "No module named 'torch'"),
        "segfault 139": ("crash", "repro_grid_sample_eth.py:79 in body"),
        "abort-in-cpp-thread 134": ("crash", "Watcher read invalid watcher.enable"),
    }
    replay = 'set -- $1; cat "$0/$1.stdout" 2>/dev/null; cat "$0/$1.stderr" >&2; exit $2'
    command = ["sh", "-c", replay, FIXTURES / "ttnn_output", "{sample}"]
    summary = bench.run("--vary", f"sample={','.join(expected)}", command=command)
    for (verdict, quoted), trial in zip(expected.values(), summary["trials"], strict=True):
        assert trial["verdict"] == verdict, trial["reason"]
        assert quoted in trial["reason"]


def test_an_arm_that_cannot_open_the_device_has_no_rate(bench):
    summary = bench.run("--vary", "fault=no_card,healthy", command=[sys.executable, FAULTY, "{fault}"])
    assert [summary["arms"][0][key] for key in ("valid", "failed", "interval")] == [0, 0, None]
    assert (summary["conclusion"]["kind"], summary["status"]) == ("no-valid-trials", 125)


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        (["no-such-program"], "setup"),
        (["sh", "-c", "no-such-program"], "setup"),
        (["sh", "-c", "exit 3", "{jsonl}"], "setup"),
        (["sh", "-c", "exit 3"], "error"),
    ],
)
def test_an_early_exit_is_setup_only_where_that_is_known(bench, command, verdict):
    assert bench.trial(command=command)["verdict"] == verdict


def test_a_reason_names_the_other_verdicts_that_apply(bench):
    trial = bench.trial(command=bench.script("iterate(3)\nsend('iter', i=3, digest='bb')\nblock()"))
    assert trial["verdict"] == "hang"
    assert "also mismatch: digest bb at iteration 3" in trial["reason"]


def test_a_failing_results_own_reason_outranks_the_digests_that_differ(bench):
    body = "iterate(2)\nsend('iter', i=2, digest='bb')\nsend('result', ok=False, reason='512: 2960 differ')"
    assert bench.trial(command=bench.script(body))["reason"] == "512: 2960 differ"


def test_a_wait_for_the_chips_lock_is_no_hang_and_gets_no_reset(bench):
    command = [sys.executable, FAULTY, "lock_wait"]
    process, folder = bench.start("--reset", "touch was-reset", command=command)
    session_when(folder, lambda now: now.running and now.running.open_stall)
    assert bench.triage("stop").returncode == 0
    (trial,) = bench.finish(process)["trials"]
    assert (trial["verdict"], trial["dirty"]) == ("setup", False)
    assert trial["reason"].startswith("waiting for the device, held by pid ")
    assert not (bench.folder / "was-reset").exists()


def test_a_lock_that_was_had_does_not_excuse_a_later_hang(bench):
    command = bench.script("print('Waiting for KMD lock')\niterate(3)\nblock()")
    assert bench.trial(command=command)["verdict"] == "hang"


def test_a_rank_that_stops_is_named_while_the_other_goes_on(bench):
    body = """
        import json
        rank = os.environ.get("RANK")
        if rank is None:
            ranks = [subprocess.Popen(["env", f"RANK={each}", sys.executable, __file__]) for each in "01"]
            [each.wait() for each in ranks]
        for i in range(5 if rank == "1" else 10**6):
            beat = json.dumps(dict(ev="iter", i=i, ms=1, digest=rank * 8))
            os.write(1, f"[rank{rank}]: {beat}\\n".encode())
            time.sleep(0.02)
        block()
    """
    trial = bench.trial("--stall", "1", command=bench.script(body))
    stall = trial["stalls"][-1]
    assert (trial["verdict"], stall["ranks"], stall["last_iteration"]) == ("hang", ["1"], 4)
    assert trial["reason"].startswith("rank 1: ")
    assert "mismatch" not in trial["reason"]
    assert (stall["processes"][0]["rank"], functions_of(stall["stacks"][0])[0]) == ("1", "block")


PYTEST = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "test_card.py"]


def test_pytest_that_captures_its_output_is_warned_of_before_and_after(bench):
    bench.script("def test_it():\n    iterate(3)\n    block()", "test_card.py")
    summary = bench.run("--startup", "2", command=PYTEST, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    for text in (summary["stderr"].splitlines()[0], summary["trials"][0]["reason"]):
        assert "add -s" in text
        assert "{jsonl}" in text


def test_pytest_that_skips_everything_is_setup(bench):
    bench.script("import pytest\ndef test_it():\n    pytest.skip('no card')", "test_card.py")
    trial = bench.trial(command=[*PYTEST, "-s"], PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert (trial["verdict"], trial["exit_code"]) == ("setup", 0)
    assert trial["reason"] == "nothing ran: pytest says 1 skipped"
