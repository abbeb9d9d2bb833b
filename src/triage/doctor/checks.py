"""The doctor's checks. None opens a device or runs a tool that could disturb one."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from select import select

from triage.devices.cuda_dump import find_cuda_gdb
from triage.devices.probe import Background, ProbeError
from triage.devices.tool_log import Deadline
from triage.devices.vendor import Vendor
from triage.devices.vendors import VENDORS, survey_cards
from triage.model.environment import Device
from triage.planning.interpreters import choose_python, describe_interpreter, find_nvcc, known_pythons
from triage.recorder.command import agent_variables
from triage.recorder.device.holders import name_holders
from triage.recorder.device.monitor import PROBE_SECONDS
from triage.recorder.disk import free_bytes
from triage.recorder.evidence.agent_dump import dump_through_agents
from triage.recorder.evidence.debuggers import find_debuggers
from triage.recorder.evidence.native_stacks import NATIVE_SECONDS
from triage.recorder.evidence.py_spy import dump_through_py_spy, find_py_spy
from triage.recorder.process.tree import ptrace_permission
from triage.text.humanize import listed, size

_FRAMEWORKS = ("numpy", "torch", "ttnn")
_COMFORTABLE_BYTES = 1 << 30
_START_SECONDS = 30.0
_USES = {
    "py-spy": "the Python stack of a process that has no agent",
    "eu-stack": "the native stacks of a hang, and quicker than gdb",
    "gdb": "the native stacks of a hang, where eu-stack gives none",
    "cuda-gdb": "the kernel that an NVIDIA card is running, with --device-dump",
}


@dataclass(frozen=True)
class Finding:
    text: str
    # Only a problem has one.
    remedy: str | None = None


def check_machine(python: str | None, sessions: Path) -> Iterator[tuple[str, Iterator[Finding]]]:
    chosen = choose_python(python, ())
    yield "Interpreters", _interpreters([chosen] if python else known_pythons())
    yield "Devices", _devices()
    yield "Tools", _tools()
    yield "Stack capture", _stack_capture(chosen)
    yield "Vendor variables", _variables()
    yield "Disk", _disk(sessions)


def _interpreters(pythons: list[str]) -> Iterator[Finding]:
    seen: set[str] = set()
    for python in pythons:
        try:
            version, packages, _ = describe_interpreter(python)
        except ProbeError as error:
            yield Finding(f"{python}: {error}", "Mend it, or name another with --python.")
            continue
        has = [f"{name} {packages[name]}" for name in _FRAMEWORKS if name in packages]
        seen |= packages.keys()
        yield Finding(f"{python}: Python {version}, with {listed(has) or 'no numpy, torch or ttnn'}")
    if "torch" not in seen:
        yield Finding("none has torch, which all shipped repros but the demo need", "pip install torch")


def _devices() -> Iterator[Finding]:
    vendors = [vendor for vendor in VENDORS.values() if vendor.is_installed()]
    if not vendors:
        remedy = (
            "Load the card's driver, or pass the card into this container. The demo and CPU repros need none."
        )
        yield Finding("no Tenstorrent or NVIDIA card is in sight", remedy)
    for vendor in vendors:
        survey = survey_cards(vendor, may_disturb=False)
        if not survey.devices:
            yield Finding(
                f"{vendor.name}: {'; '.join(survey.gaps) or 'no card'}", "Check the driver, or reboot."
            )
        yield from (_card(vendor, card, bool(survey.unchecked)) for card in survey.devices)
        yield from (Finding(gap, "Upgrade the driver.") for gap in survey.unchecked)


def _card(vendor: Vendor, card: Device, has_old_driver: bool) -> Finding:
    try:
        Background(lambda: vendor.check_alive(card)).result("the driver", PROBE_SECONDS)
        holders = Background(lambda: vendor.holders(card)).result("the driver", PROBE_SECONDS)
    except ProbeError as error:
        return Finding(f"{card.title}: {error}", "Reset the card.")
    if holders:
        return Finding(
            f"{card.title}: held by {name_holders(holders)}", "Wait for that, or pick another --device."
        )
    state = "no fault or holder in sight" if has_old_driver else "alive, and held by nobody"
    return Finding(f"{card.title}: {state}")


def _tools() -> Iterator[Finding]:
    has_card = {name: vendor.is_installed() for name, vendor in VENDORS.items()}
    tools = (
        ("py-spy", find_py_spy(), True, "pip install py-spy, for stacks of a process that has no agent"),
        (
            "eu-stack",
            shutil.which("eu-stack"),
            not shutil.which("gdb"),
            "Install elfutils, for the C and C++ frames of every thread of a hang.",
        ),
        (
            "gdb",
            shutil.which("gdb"),
            not shutil.which("eu-stack"),
            "Install gdb, which gives the same frames as eu-stack, more slowly.",
        ),
        (
            "cuda-gdb",
            find_cuda_gdb(),
            has_card["nvidia"],
            "Install it, so that --device-dump names a kernel.",
        ),
        ("git", shutil.which("git"), True, "Install git, so that a session records its commit."),
        ("tt-smi", shutil.which("tt-smi"), has_card["tenstorrent"], "pip install tt-smi, to reset a card"),
        (
            "nvidia-smi",
            shutil.which("nvidia-smi"),
            os.path.exists("/dev/nvidiactl"),
            "Put it on PATH, for telemetry.",
        ),
        ("sbatch", shutil.which("sbatch"), False, "Run on a cluster's login node, for --slurm."),
        ("nvcc", find_nvcc(), has_card["nvidia"], "Install the CUDA toolkit, to build the NAF kernel."),
    )
    for name, path, is_wanted, remedy in tools:
        if path or is_wanted:
            use = f", for {_USES[name]}" if name in _USES else ""
            yield Finding(f"{name}: {path}{use}") if path else Finding(f"{name} is not on PATH", remedy)
        elif name in _USES:
            yield Finding(f"{name} is not on PATH; it is for {_USES[name]}")


def _stack_capture(python: str) -> Iterator[Finding]:
    """Tried on a process of our own."""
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


def _dumps_of(pid: int, python: str, folder: Path) -> Iterator[Finding]:
    if dump_through_agents([pid], folder):
        yield Finding(f"the agent dumped a stack under {python}")
    else:
        yield Finding(f"the agent gave no stack under {python}", "It needs Linux, and CPython 3.8 or later.")
    if find_py_spy():
        try:
            dump_through_py_spy(pid)
            yield Finding("py-spy, the fallback, dumped one too")
        except ProbeError as error:
            remedy = "It needs ptrace: sysctl kernel.yama.ptrace_scope=0, or docker run --cap-add SYS_PTRACE."
            yield Finding(f"py-spy, the fallback, gave none: {error}", remedy)


def _native_stacks_of(pid: int, folder: Path) -> Iterator[Finding]:
    for debugger in find_debuggers():
        try:
            debugger.threads_of(pid, folder, Deadline(NATIVE_SECONDS))
            yield Finding(f"{debugger.name} gave native frames")
        except ProbeError as error:
            yield Finding(f"{debugger.name} gave no native frames", f"{error}.")


def _variables() -> Iterator[Finding]:
    effects = {name: effect for vendor in VENDORS.values() for name, effect in vendor.hang_variables.items()}
    present = [name for name in effects if name in os.environ]
    for name in present:
        value = os.environ[name]
        yield Finding(
            f"{name}={value} {effects[name]}", f"Unset it, or compare: --vary-env {name}={value},unset"
        )
    if not present:
        yield Finding("none is set that is known to change a hang")


def _disk(sessions: Path) -> Iterator[Finding]:
    existing = next(folder for folder in (sessions, *sessions.absolute().parents) if folder.exists())
    free = free_bytes(existing)
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        yield Finding(
            f"{sessions} cannot be written", "Name another folder with --sessions or TRIAGE_SESSIONS."
        )
    else:
        remedy = (
            "Free some space, or name another folder with --sessions." if free < _COMFORTABLE_BYTES else None
        )
        yield Finding(f"{size(free)} is free for {sessions}", remedy)
