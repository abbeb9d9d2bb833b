"""The real cause behind a launcher. A saved log and a live run that prints it get the same verdict."""

import pytest
from workbench import verdicts

from triage.analysis.output.tests import pytest_error
from triage.logs.open_any import read_summary

LOOP = "".join(f"Iteration {i}: 1 ms\n" for i in range(3))


def traceback(message, tag=""):
    lines = [
        "Traceback (most recent call last):",
        '  File "train.py", line 9, in <module>',
        "    step()",
        message,
    ]
    return [f"{tag}{line}\n" for line in lines]


def shuffled(one, other):
    return "".join(line for pair in zip(one, other, strict=True) for line in pair)


def torchrun(code, rank=1):
    return (
        f"E0105 09:00:30.0 42 api.py:882] failed (exitcode: {code}) local_rank: {rank} (pid: 7)\n"
        + "".join(traceback("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: "))
        + "==========\ntrain.py FAILED\n----------\nRoot Cause (first observed failure):\n[0]:\n"
        + f"  host      : node01\n  rank      : {rank} (local_rank: {rank})\n"
        + f"  exitcode  : {code} (pid: 7)\n==========\n"
    )


REAL, VICTIM = "ValueError: the real cause", "RuntimeError: Connection closed by peer"
DUMP = ["Fatal Python error: Aborted", "", "Thread 0x01 (most recent call first):", "  <no Python frame>", ""]
DUMP += ["Thread 0x02 (most recent call first):", '  File "/src/linear.py", line 153 in forward']
# Each with its exit status, its verdict and a part of its reason.
ENDINGS = {
    "a DataLoader passes on its worker's exception": (
        "".join(
            [
                *traceback("KeyError: Caught KeyError in DataLoader worker process 0."),
                "Original ",
                *traceback("KeyError: 'label'"),
            ]
        ),
        1,
        "error",
        "DataLoader worker: KeyError: 'label'",
    ),
    "torchrun": (LOOP + "".join(traceback(REAL)) + torchrun(1), 1, "error", REAL),
    "victim first": (LOOP + "".join(traceback(VICTIM) + traceback(REAL)) + torchrun(1, 0), 1, "error", REAL),
    "ranks interleaved": (
        shuffled(traceback(REAL, "[rank1]: "), traceback("KeyError: 3", "[rank0]: ")) + torchrun(1),
        1,
        "error",
        f"rank 1: {REAL}",
    ),
    "signal": (LOOP + torchrun(-11), 1, "crash", "rank 1 died of SIGSEGV"),
    "killed, and a victim": (LOOP + "".join(traceback(VICTIM)) + torchrun(-9), 1, "crash", "SIGKILL"),
    "missing module": (
        "".join(traceback("ModuleNotFoundError: No module named 'x'", "[rank0]: ")) + torchrun(1),
        1,
        "setup",
        "No module",
    ),
    "sys.exit": (LOOP + "the batch is too large\n" + torchrun(1), 1, "error", "the batch is too large"),
    "spawn": (
        "".join(traceback("torch.multiprocessing.spawn.ProcessRaisedException: "))
        + "\n-- Process 1 terminated:\n"
        + "".join(traceback(REAL)),
        1,
        "error",
        REAL,
    ),
    "Open MPI in mid-line": (
        "".join(traceback("ValueError[1,1]<stderr>:: the real cause", "[1,1]<stderr>:"))
        + "mpirun detected that one or more processes exited with non-zero status\n",
        1,
        "error",
        REAL,
    ),
    "Open MPI signal": (
        "process rank 2 with PID 0 on node a exited on signal 11 (Segmentation fault).\n",
        139,
        "crash",
        "rank 2 died of SIGSEGV",
    ),
    "MPICH": (
        "".join(traceback(REAL, "[3] ")) + "=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES\n",
        1,
        "error",
        REAL,
    ),
    "srun kills the rest": (
        "".join(traceback(REAL, "1: "))
        + "srun: error: a: task 1: Exited with exit code 1\nsrun: error: a: task 0: Killed\n",
        137,
        "error",
        REAL,
    ),
    "srun signal": (
        LOOP + "srun: error: a: task 1: Segmentation fault (core dumped)\n",
        139,
        "crash",
        "SIGSEGV",
    ),
    "DeepSpeed": (
        LOOP + "[ERROR] [launch.py:322:sigkill_handler] ['python'] exits with return code = -9\n",
        247,
        "crash",
        "SIGKILL",
    ),
    "a logger's prefix": (
        "".join(traceback(REAL, "(Worker pid=71) ERROR 01-05 09:00:00 ")),
        1,
        "error",
        REAL,
    ),
    "zsh": (LOOP + "zsh: segmentation fault (core dumped)  ./repro\n", 139, "crash", "SIGSEGV"),
    "error before an abort": (
        "[rank0]:watchdog thread terminated with exception: CUDA error: an illegal memory access\n"
        + shuffled([f"[rank0]:{line}\n" for line in DUMP], ["[rank1]:\n"] * len(DUMP)),
        134,
        "crash",
        "linear.py:153 in forward; it said: watchdog",
    ),
    "watcher": (
        "Watcher stopped the device due to bad NOC\nterminate called after throwing\n  what():  no\n",
        134,
        "crash",
        "Watcher stopped",
    ),
    "collective": (
        LOOP + "[E] Watchdog caught collective operation timeout: ALLREDUCE\n" + torchrun(-6),
        1,
        "hang",
        "ALLREDUCE",
    ),
    "time limit": (
        LOOP + "slurmstepd: error: *** JOB 1 ON a CANCELLED AT 13:00 DUE TO TIME LIMIT ***\n",
        143,
        "interrupted",
        "TIME LIMIT",
    ),
    "wedged card": (
        "".join(traceback("RuntimeError: Timed out waiting for ETH heartbeat")),
        1,
        "setup",
        "ETH heartbeat",
    ),
    "timeout at open": (
        "".join(traceback("RuntimeError: Memory barrier timed out after 5")),
        1,
        "setup",
        "Memory barrier",
    ),
    "timeout in the loop": (
        LOOP + "".join(traceback("RuntimeError: Memory barrier timed out after 5")),
        1,
        "hang",
        "Memory barrier",
    ),
    "gtest": (
        "[ RUN      ] A.b/0\n[  FAILED  ] A.b/0 (4 ms)\n"
        "[ RUN      ] A.c\n[       OK ] A.c\n[  PASSED  ] 1 test.\n",
        1,
        "error",
        "FAILED A.b/0",
    ),
    "gtest passes": (
        "[ RUN      ] A.b\n[       OK ] A.b (4 ms)\n[  PASSED  ] 1 test.\n",
        0,
        "pass",
        "1 test",
    ),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_a_saved_log_gives_the_cause(tmp_path, name):
    text, _, verdict, said = ENDINGS[name]
    (tmp_path / "run.log").write_text(text)
    (trial,) = read_summary(tmp_path / "run.log").session.trials
    assert trial.verdict == verdict, trial.end.reason
    assert said in trial.end.reason


def test_a_live_run_gives_the_same(bench):
    for number, (text, status, _, _) in enumerate(ENDINGS.values()):
        (bench.folder / f"{number}.sh").write_text(f"cat >&2 <<'END'\n{text}END\nexit {status}\n")
    # Without a heartbeat, an early exit would be `setup`, since other trials send some.
    replay = """echo '{"ev": "result"}' >&2; exec sh {trial}.sh"""
    summary = bench.run("--trials", str(len(ENDINGS)), command=["sh", "-c", replay])
    assert verdicts(summary) == [verdict for _, _, verdict, _ in ENDINGS.values()]
    for trial, (_, _, _, said) in zip(summary["trials"], ENDINGS.values(), strict=True):
        assert said in trial["reason"]
        assert "also" not in trial["reason"]


def test_py_spys_dump_gives_the_place_of_a_hang(tmp_path):
    dump = 'Process 42: server\nPython v3.12.3 (/usr/bin/python)\n\nThread 42 (idle): "MainThread"\n'
    dump += "    wait (threading.py:320)\n    receive (demo/pipeline.py:71)\n\n"
    dump += "Scheduler watchdog timeout (300 s)\n"
    (tmp_path / "run.log").write_text(dump)
    (trial,) = read_summary(tmp_path / "run.log").session.trials
    assert (trial.verdict, trial.evidence[0].stacks[0].pid) == ("hang", 42)
    assert "pipeline.py:71 in receive" in trial.end.reason


def test_a_module_that_pytest_cannot_collect_is_named():
    text = "____ ERROR collecting test_a.py ____\nimport file mismatch:\nERROR test_a.py\n1 error in 0.59s\n"
    assert pytest_error(text) == "ERROR collecting test_a.py: import file mismatch"
