"""A launcher's or a shell's word on how one of its processes ended."""

import re
import signal
from typing import NamedTuple

from triage.text.margins import without_margin

_DESCRIPTIONS = {
    "segmentation fault": "SIGSEGV",
    "aborted": "SIGABRT",
    "bus error": "SIGBUS",
    "illegal instruction": "SIGILL",
    "floating point exception": "SIGFPE",
    "killed": "SIGKILL",
    "out of memory": "SIGKILL",
    "iot instruction": "SIGABRT",
    "abort": "SIGABRT",
}
_SAID = f"(?P<signal>(?i:{'|'.join(_DESCRIPTIONS)}))"
_TORCHRUN_ENTRY = r"rank +: (?P<rank>\d+).*\n.*exitcode +: -"
# The first that matches counts, so torchrun's root cause comes before its list of the other ranks.
DEATHS = (
    rf"Root Cause.*\n(?:.*\n){{1,4}}?.*{_TORCHRUN_ENTRY}(?P<signal>\d+)",
    r"failed \(exitcode: -(?P<signal>\d+)\) local_rank: (?P<rank>\d+)",
    rf"{_TORCHRUN_ENTRY}(?!15\b)(?P<signal>\d+)",
    r"process (?P<rank>\d+) terminated with signal (?P<signal>SIG\w+)",  # torch.multiprocessing
    r"process rank (?P<rank>\d+) with PID \d+ on node \S+ exited on\s+signal (?P<signal>\d+)",  # Open MPI
    rf"\] Signal: {_SAID}",  # Open MPI's handler
    r"(?:EXIT STRING: .*\(signal|KILLED BY SIGNAL:) (?P<signal>\d+)",  # MPICH
    rf"srun: error: \S+ tasks? (?P<rank>[\d,-]+): {_SAID}",
    r"exits with return code = -(?P<signal>\d+)",  # DeepSpeed
    r"died with <Signals\.(?P<signal>SIG\w+)",  # subprocess, as under accelerate
    rf"(?P<process>DataLoader worker) \(pid \d+\) is killed by signal: {_SAID}",
)
# A script's bash, zsh, and a shell at its prompt.
_SHELL = re.compile(
    rf"(?:: line \d+: +\d+ |^ [ +]+\d+ |^zsh: |^(?=.* \(core dumped\)$|Killed$|Segmentation fault$)){_SAID}\b"
)
FAILED_JOBS = (
    r"ChildFailedError|failed \(exitcode: ",  # torchrun
    r"ProcessRaisedException",  # torch.multiprocessing
    r"exits with return code = ",  # DeepSpeed
    r"BAD TERMINATION",  # MPICH
    r"Primary job +terminated normally|(?:mpirun|mpiexec|prterun)\S* (?:detected|noticed) that",  # Open MPI
    r"srun: error: \S+ tasks? [\d,-]+: (?!Terminated)",
)
_FAILED_JOB = re.compile("|".join(FAILED_JOBS))


class Death(NamedTuple):
    signal: str
    rank: str | None = None
    process: str | None = None


def death_in(text: str) -> Death | None:
    for pattern in DEATHS:
        if (found := re.search(pattern, text)) and (name := _signal_name(found["signal"])):
            return Death(name, *map(found.groupdict().get, ("rank", "process")))
    return None


def shell_death_in(text: str) -> Death | None:
    said = (_SHELL.search(without_margin(line[:2000])) for line in reversed(text.splitlines()))
    return next((Death(_DESCRIPTIONS[found["signal"].lower()]) for found in said if found), None)


def job_failure_in(text: str) -> str | None:
    """The line in which a launcher says that the job has failed."""
    found = _FAILED_JOB.search(text)
    return found and text[text.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0]


def _signal_name(said: str) -> str | None:
    if not said.isdecimal():
        return _DESCRIPTIONS.get(said.lower(), said)
    return next((each.name for each in signal.Signals if str(each.value) == said), None)
