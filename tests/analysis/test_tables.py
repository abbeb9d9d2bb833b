"""Every row of the tables of runtime messages and of launchers has a sample."""

import re

import pytest
from workbench import FIXTURES

from triage.analysis.output import launchers
from triage.analysis.output.scanner import OutputScanner
from triage.devices.messages import MESSAGES
from triage.logs.open_any import read_summary

LINES = (FIXTURES / "runtime-messages.txt").read_text().splitlines()
MESSAGE_SAMPLES = [line.split("\t") for line in LINES if "\t" in line]
# Captured from a job of two ranks, whose rank 1 raises or dies of SIGSEGV.
JOBS = sorted((FIXTURES / "launchers").iterdir())
# Captured from torch.multiprocessing, Open MPI 4, DeepSpeed, subprocess, a DataLoader and bash.
DEATHS = [
    "torch.multiprocessing.spawn.ProcessExitedException: process 1 terminated with signal SIGSEGV",
    "[node1:13857] Signal: Segmentation fault (11)",
    "[ERROR] [launch.py:259:sigkill_handler] ['python', 'die.py'] exits with return code = -11",
    "subprocess.CalledProcessError: Command '['sh', '-c', 'kill -SEGV $$']' died with <Signals.SIGSEGV: 11>.",
    "RuntimeError: DataLoader worker (pid 16877) is killed by signal: Segmentation fault. ",
    's.sh: line 1: 13841 Segmentation fault      sh -c "kill -SEGV \\$\\$"',
]


@pytest.mark.parametrize(("kind", "line"), MESSAGE_SAMPLES)
def test_a_runtimes_message_is_taken_for_its_kind(kind, line):
    scanner = OutputScanner()
    scanner.feed("stderr", f"{line}\n".encode())
    assert kind in scanner.messages


def test_every_message_has_a_sample():
    for text, meaning in MESSAGES.items():
        assert any(text in line and kind == meaning for kind, line in MESSAGE_SAMPLES), text


@pytest.mark.parametrize("log", JOBS, ids=lambda log: log.stem)
def test_a_launchers_log_gives_the_ranks_own_failure(log):
    failure = read_summary(log).session.trials[0].end.failure
    if log.stem.endswith("raise"):
        assert (failure.type, failure.message, failure.place) == ("ValueError", "the real cause", "die.py:6")
    else:
        assert (failure.signal, failure.rank) == ("SIGSEGV", None if "mpich" in log.stem else "1")


@pytest.mark.parametrize("line", DEATHS)
def test_a_death_is_read_from_one_line(line):
    assert (launchers.death_in(line) or launchers.shell_death_in(line)).signal == "SIGSEGV"


def test_every_launcher_has_a_sample():
    texts = [
        *(log.read_text() for log in JOBS),
        *DEATHS,
        "torch.multiprocessing.spawn.ProcessRaisedException: ",
    ]
    for pattern in (*launchers.DEATHS, *launchers.FAILED_JOBS):
        assert any(re.search(pattern, text) for text in texts), pattern
