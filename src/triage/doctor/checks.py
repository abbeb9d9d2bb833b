"""The doctor's checks. None opens a device or runs a tool that could disturb one."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from select import select

from triage.devices.cuda_dump import find_cuda_gdb
from triage.devices.probe import Background, ProbeError, run_probe
from triage.devices.tool_log import Deadline
from triage.devices.vendor import Vendor
from triage.devices.vendors import VENDORS, survey_cards
from triage.model.command import OPS_VARIABLE
from triage.model.environment import Device
from triage.ops.log.reader import read_logs
from triage.planning.defaults import defaults_path, read_defaults
from triage.planning.interpreters import (
    choose_python,
    describe_interpreter,
    find_nvcc,
    known_pythons,
    missing_modules,
)
from triage.recorder.command import TRIAL_MARKER, agent_variables
from triage.recorder.device.monitor import PROBE_SECONDS, name_holders
from triage.recorder.disk import free_bytes
from triage.recorder.evidence.agent_dump import dump_through_agents
from triage.recorder.evidence.debuggers import find_debuggers
from triage.recorder.evidence.native_stacks import NATIVE_SECONDS
from triage.recorder.evidence.py_spy import dump_through_py_spy, find_py_spy
from triage.recorder.op_marks import new_marks_path
from triage.recorder.process.tree import ptrace_permission
from triage.session.layout import OPS
from triage.text.errors import UserError
from triage.text.humanize import listed, size

_FRAMEWORKS = ("numpy", "torch", "ttnn")
_COMFORTABLE_BYTES = 1 << 30
_START_SECONDS = 30.0
_IMPORT_SECONDS = 120.0


@dataclass(frozen=True)
class Diagnosis:
    text: str
    # Only a problem has one.
    remedy: str | None = None


def check_machine(python: str | None, sessions: Path) -> Iterator[tuple[str, Iterator[Diagnosis]]]:
    chosen = choose_python(python, ())
    yield "Interpreters", _interpreters([chosen] if python else known_pythons())
    yield "Devices", _devices()
    yield "Tools", _tools()
    yield "Stack capture", stack_capture(chosen)
    yield "Op logs", op_log(choose_python(python, ("torch",)))
    yield "Vendor variables", _variables()
    yield "Defaults", _defaults()
    yield "Disk", _disk(sessions)


def _interpreters(pythons: list[str]) -> Iterator[Diagnosis]:
    seen: set[str] = set()
    for python in pythons:
        try:
            version, packages, _ = describe_interpreter(python)
        except ProbeError as error:
            yield Diagnosis(f"{python}: {error}", "Mend it, or name another with --python.")
            continue
        has = [f"{name} {packages[name]}" for name in _FRAMEWORKS if name in packages]
        seen |= packages.keys()
        yield Diagnosis(f"{python}: Python {version}, with {listed(has) or 'no numpy, torch or ttnn'}")
    if "torch" not in seen:
        yield Diagnosis("none has torch, which all shipped repros but the demo need", "pip install torch")


def _devices() -> Iterator[Diagnosis]:
    vendors = [vendor for vendor in VENDORS.values() if vendor.is_installed()]
    if not vendors:
        remedy = (
            "Load the card's driver, or pass the card into this container. The demo and CPU repros need none."
        )
        yield Diagnosis("no Tenstorrent or NVIDIA card is in sight", remedy)
    for vendor in vendors:
        survey = survey_cards(vendor, may_disturb=False)
        if not survey.devices:
            yield Diagnosis(
                f"{vendor.name}: {'; '.join(survey.gaps) or 'no card'}", "Check the driver, or reboot."
            )
        yield from (_card(vendor, card, bool(survey.unchecked)) for card in survey.devices)
        yield from (Diagnosis(gap, "Upgrade the driver.") for gap in survey.unchecked)


def _card(vendor: Vendor, card: Device, has_old_driver: bool) -> Diagnosis:
    try:
        Background(lambda: vendor.check_alive(card)).result("the driver", PROBE_SECONDS)
        holders = Background(lambda: vendor.holders(card)).result("the driver", PROBE_SECONDS)
    except ProbeError as error:
        return Diagnosis(f"{card.title}: {error}", "Reset the card.")
    if holders:
        return Diagnosis(
            f"{card.title}: held by {name_holders(holders)}", "Wait for that, or pick another --device."
        )
    state = "no fault or holder in sight" if has_old_driver else "alive, and held by nobody"
    return Diagnosis(f"{card.title}: {state}")


def _tools() -> Iterator[Diagnosis]:
    has_nvidia, has_tenstorrent = (VENDORS[name].is_installed() for name in ("nvidia", "tenstorrent"))
    eu_stack, gdb = shutil.which("eu-stack"), shutil.which("gdb")

    remedy = "pip install py-spy, for stacks of a process that has no agent"
    yield from _tool("py-spy", True, remedy, "the Python stack of a process that has no agent", find_py_spy)
    remedy = "Install elfutils, for the C and C++ frames of every thread of a hang."
    yield from _tool("eu-stack", not gdb, remedy, "the native stacks of a hang, and quicker than gdb")
    remedy = "Install gdb, which gives the same frames as eu-stack, more slowly."
    yield from _tool("gdb", not eu_stack, remedy, "the native stacks of a hang, where eu-stack gives none")
    use = "the kernel that an NVIDIA card is running, with --device-dump"
    remedy = "Install it, so that --device-dump names a kernel."
    yield from _tool("cuda-gdb", has_nvidia, remedy, use, find_cuda_gdb)
    remedy = "Install git, to record commits and to bisect."
    yield from _tool("git", True, remedy, "each trial's commit, and `triage bisect`")
    yield from _tool("tt-smi", has_tenstorrent, "pip install tt-smi, to reset a card")
    yield from _tool("nvidia-smi", os.path.exists("/dev/nvidiactl"), "Put it on PATH, for telemetry.")
    yield from _tool("sbatch", is_wanted=False)
    yield from _tool("nvcc", has_nvidia, "Install the CUDA toolkit, to build the NAF kernel.", find=find_nvcc)


def _tool(
    name: str, is_wanted: bool, remedy: str = "", use: str = "", find: Callable[[], str | None] | None = None
) -> Iterator[Diagnosis]:
    if path := find() if find else shutil.which(name):
        yield Diagnosis(f"{name}: {path}" + (use and f", for {use}"))
    elif is_wanted:
        yield Diagnosis(f"{name} is not on PATH", remedy)
    elif use:
        yield Diagnosis(f"{name} is not on PATH; it is for {use}")


def _variables() -> Iterator[Diagnosis]:
    effects = {name: effect for vendor in VENDORS.values() for name, effect in vendor.hang_variables.items()}
    present = [name for name in effects if name in os.environ]
    for name in present:
        value = os.environ[name]
        yield Diagnosis(
            f"{name}={value} {effects[name]}", f"Unset it, or compare: --vary-env {name}={value},unset"
        )
    if not present:
        yield Diagnosis("none is set that is known to change a hang")


def _defaults() -> Iterator[Diagnosis]:
    try:
        keys = ", ".join(f"--{key}" for key in read_defaults())
    except UserError as error:
        yield Diagnosis(str(error), "No plan runs until that is mended.")
    else:
        yield Diagnosis(
            f"{defaults_path()} gives every plan {keys}" if keys else f"none in {defaults_path()}"
        )


def _disk(sessions: Path) -> Iterator[Diagnosis]:
    existing = next(folder for folder in (sessions, *sessions.absolute().parents) if folder.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        remedy = "Name another folder with --sessions or TRIAGE_SESSIONS."
        yield Diagnosis(f"{sessions} cannot be written", remedy)
        return
    free, remedy = free_bytes(existing), "Free some space, or name another folder with --sessions."
    yield Diagnosis(f"{size(free)} is free for {sessions}", remedy if free < _COMFORTABLE_BYTES else None)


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
