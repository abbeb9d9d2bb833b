"""`shrink` and `suspects` on real children."""

import os
import subprocess
import sys
import zipfile

from workbench import QUICK, is_gone, until

from triage.logs.open_any import read_summary
from triage.model.requests import Request
from triage.session.inbox import leave_request


def test_a_hang_that_comes_one_time_in_two_is_shrunk_past_other_failures(bench):
    (bench.folder / "repro.py").write_text(
        """import sys, time
batch, trial = int(sys.argv[1]), int(sys.argv[2])
print('{"iter": 0}')
if batch == 1:
    raise ValueError("too small")
if batch >= 4 and sys.argv[3:] == ["--fused"] and trial % 2:
    time.sleep(600)
if batch == 3 and trial == 1:
    time.sleep(600)
"""
    )
    options = ("--vary", "batch=1..6", "--vary", "fused=,--fused", "--jobs", "3")
    command = (sys.executable, "repro.py", "{batch}", "{trial}", "{fused}")
    summary = bench.json("shrink", *QUICK, *options, "--", *command)
    assert (summary["status"], summary["search"]["found"]) == (0, {"batch": "4", "fused": "--fused"})
    assert summary["search"]["command"].endswith("repro.py 4 1 --fused")
    folder = bench.folder / summary["session"]
    session = read_summary(folder).session
    assert session.search.failure == "hang at repro.py:7"
    assert "hang at repro.py:9" in session.search.notes[-1]
    assert {trial.start.worker for trial in session.trials} == {1, 2, 3}
    report = zipfile.ZipFile(f"{folder}.zip").read(f"{folder.name}/report.md").decode()
    assert "repro.py 4 1 --fused" in report
    assert "| batch=6,fused=--fused | the original |" in report


def test_a_search_goes_on_after_a_bad_start_and_its_cap_and_its_bundle_searches_again(bench):
    factors = ("--vary", "size=1..3", "--vary-env", "MODE=unset,a b", "--before", "echo {size} > built")
    summary = bench.json("shrink", *factors, "--trials", "3", "--confidence", "0.6", "--", "./check")
    assert summary["status"] == 125
    assert "cannot start ./check" in summary["conclusion"]["text"]
    folder = bench.folder / summary["session"]

    bench.tool("../check", 'test "$MODE" != "a b" || test "$(cat built)" -lt 2')
    capped = bench.json("resume", folder)
    assert (capped["status"], capped["search"]["found"], len(capped["trials"])) == (1, None, 3)
    assert "size=3" in capped["conclusion"]["text"]

    for request in (Request("toggle"), Request("add-value", text="size=9")):
        leave_request(folder, request)
    done = bench.json("resume", folder, "--trials", "100")
    assert (done["status"], done["search"]["found"]) == (0, {"size": "2", "MODE": "a b"})
    assert not any("size=9" in arm["name"] for arm in done["arms"])
    (bench.folder / "built").unlink()
    assert subprocess.run(done["search"]["command"], shell=True, cwd=bench.folder).returncode == 1
    assert (bench.folder / "built").read_text() == "2\n"

    again = bench.json("rerun", "--yes", done["bundle"])
    assert (again["search"]["found"], again["failure"]["same"]) == (done["search"]["found"], True)
    assert "varies the variable: MODE=unset,a b" in again["stderr"]


def test_suspects_names_what_matters_and_keeps_its_load_away_from_other_trials(bench):
    (bench.folder / "torch.py").write_text(
        "modes = []\nuse_deterministic_algorithms = lambda mode, **_: modes.append(mode)\n"
    )
    (bench.folder / "op.py").write_text(
        "import torch\nif torch.modes == [True]:\n"
        "    raise RuntimeError('put_ does not have a deterministic implementation, but you set it')\n"
    )
    # It fails one time in two, and prints the pids of the recorder's busy children.
    script = f"""
        recorder=$(cut -d' ' -f4 /proc/$PPID/stat)
        for pid in $(cat /proc/$recorder/task/$recorder/children); do
            grep -qsa triage-cpu-loa[d] /proc/$pid/cmdline && echo $pid
        done
        case $TRIAGE_ARM in deterministic*) exec {sys.executable} op.py;; esac
        test -n "$TT_METAL_WATCHER" && exit 127
        test -n "$TT_MM_THROTTLE_PERF" && exit 0
        test "$OMP_NUM_THREADS" != 1 && test $(({{trial}} % 2)) = 0 || echo FAILED
    """
    names = (
        "TORCH_COMPILE_DISABLE",
        "TT_METAL_CLEAR_L1",
        "TT_METAL_CLEAR_DRAM",
        "TT_METAL_LIGHTWEIGHT_KERNEL_ASSERTS",
    )
    on_already = dict.fromkeys(names, "1")
    options = ("--vendor", "tenstorrent", "--jobs", "2", "--confidence", "0.5", "--fail-on", "FAILED")
    summary = bench.json("suspects", *options, "--", "sh", "-c", script, **on_already, OMP_NUM_THREADS="2")
    assert summary["status"] == 0
    assert summary["search"]["found"] == ["throttling", "deterministic algorithms", "OMP_NUM_THREADS=1"]
    assert summary["search"]["command"].startswith("env TT_MM_THROTTLE_PERF=5 sh -c")
    assert "torch refuses put_" in summary["conclusion"]["text"]
    assert "'no torch.compile' is left out, since it is on already" in summary["stderr"]
    folder = bench.folder / summary["session"]
    session = read_summary(folder).session
    effects = [row.effect for row in session.search.suspects]
    assert effects[:2] + effects[-5:] == [
        *("cannot-run", "vanishes", "changes", "dropped", "dropped", "more-frequent", "dropped")
    ]
    implied = {row.name: row.implies for row in session.search.suspects}
    assert "never said that it took effect" in implied["the matmul stagger"]
    assert "no program cache" not in implied
    assert "di/dt" in session.search.suspects[1].implies
    for trial in filter(lambda trial: trial.valid, session.trials):
        printed = (folder / f"trials/{trial.number:04d}/stdout").read_text().split()
        busy = [int(word) for word in printed if word.isdecimal()]
        assert len(busy) == (len(os.sched_getaffinity(0)) if trial.arm == "CPU load" else 0)
        assert all(map(is_gone, busy))


def test_suspects_finds_the_order_of_a_set_and_leaves_out_torchs_switches(bench):
    command = bench.script("assert sys.flags.hash_randomization == 0")
    summary = bench.json("suspects", "--vendor", "none", "--", *command, PYTHONHASHSEED="random")
    assert summary["search"]["found"] == ["PYTHONHASHSEED=0"]
    assert "does not use torch: no torch.compile, deterministic" in summary["search"]["notes"][-1]
    assert "DataLoader workers off" not in {trial["arm"] for trial in summary["trials"]}


def test_the_load_dies_with_its_recorder():
    program = """import os, psutil
from triage.searches.suspects.load import CpuLoad
CpuLoad().start()
print(*(child.pid for child in psutil.Process().children()), flush=True)
os.kill(os.getpid(), 9)"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as recorder:
        busy = list(map(int, recorder.stdout.readline().split()))
    assert busy
    until(lambda: all(map(is_gone, busy)))
