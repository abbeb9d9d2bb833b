"""Tries the agent on processes of our own: its stacks, and its op log."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from select import select

from triage.devices.probe import ProbeError, run_probe
from triage.devices.tool_log import Deadline
from triage.doctor.diagnosis import Diagnosis
from triage.model.command import OPS_VARIABLE
from triage.ops.log.reader import read_logs
from triage.planning.interpreters import (
    missing_modules,
)
from triage.recorder.command import TRIAL_MARKER, agent_variables
from triage.recorder.evidence.agent_dump import dump_through_agents
from triage.recorder.evidence.debuggers import find_debuggers
from triage.recorder.evidence.native_stacks import NATIVE_SECONDS
from triage.recorder.evidence.py_spy import dump_through_py_spy, find_py_spy
from triage.recorder.op_marks import new_marks_path
from triage.recorder.process.tree import ptrace_permission
from triage.session.layout import OPS

_START_SECONDS = 30.0
_IMPORT_SECONDS = 120.0


def stack_capture(python: str) -> Iterator[Diagnosis]:
    with tempfile.TemporaryDirectory(prefix="triage-") as folder:
        env = {**os.environ, **agent_variables(Path(folder), os.environ.get("PYTHONPATH"))}
        env |= ptrace_permission()[0]
        words = [python, "-uc", "import sys; print(); sys.stdin.read()"]
        pipe = subprocess.PIPE
        with subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=env) as child:
            try:
                select(list(filter(None, [child.stdout])), [], [], _START_SECONDS)
                yield from _dumps_of(child.pid, python, Path(folder))
                yield from _native_stacks_of(child.pid, Path(folder))
            finally:
                child.kill()


def _dumps_of(pid: int, python: str, folder: Path) -> Iterator[Diagnosis]:
    if dump_through_agents([pid], folder):
        yield Diagnosis(f"the agent dumped a stack under {python}")
    else:
        yield Diagnosis(
            f"the agent gave no stack under {python}", "It needs Linux, and CPython 3.8 or later."
        )
    if find_py_spy():
        try:
            dump_through_py_spy(pid)
            yield Diagnosis("py-spy, the fallback, dumped one too")
        except ProbeError as error:
            remedy = "It needs ptrace: sysctl kernel.yama.ptrace_scope=0, or docker run --cap-add SYS_PTRACE."
            yield Diagnosis(f"py-spy, the fallback, gave none: {error}", remedy)


def _native_stacks_of(pid: int, folder: Path) -> Iterator[Diagnosis]:
    for debugger in find_debuggers():
        try:
            debugger.threads_of(pid, folder, Deadline(NATIVE_SECONDS))
            yield Diagnosis(f"{debugger.name} gave native frames")
        except ProbeError as error:
            yield Diagnosis(f"{debugger.name} gave no native frames", f"{error}.")


def op_log(python: str) -> Iterator[Diagnosis]:
    """On the CPU, so that no card is opened."""
    if missing_modules(python, ("torch",)):
        yield Diagnosis(f"not tried, since {python} has no torch")
    elif problem := _op_log_problem(python):
        yield Diagnosis(
            f"--ops does not work under {python}: {problem}", "It needs a working torch 2.4 or later."
        )
    else:
        yield Diagnosis(f"--ops hashed a torch op on the CPU under {python}")
    if not os.access(marks := Path(new_marks_path()).parent, os.W_OK):
        remedy = "Mount a tmpfs there, so that --ops can tell which op an NVIDIA card has not finished."
        yield Diagnosis(f"{marks} cannot be written", remedy)


def _op_log_problem(python: str) -> str | None:
    with tempfile.TemporaryDirectory(prefix="triage-") as folder:
        env = {**os.environ, **agent_variables(None, os.environ.get("PYTHONPATH"))}
        env |= {OPS_VARIABLE: "hash", TRIAL_MARKER: folder, "CUDA_VISIBLE_DEVICES": ""}
        try:
            run_probe([python, "-c", "import torch; torch.ones(2).neg()"], _IMPORT_SECONDS, env)
        except ProbeError as error:
            return str(error)
        logs = read_logs(Path(folder) / OPS)
        if any(len(log) and log.op(len(log) - 1).hash and not log.stopped for log in logs):
            return None
        return " ".join(note for log in logs for note in log.notes) or "no op was logged"
