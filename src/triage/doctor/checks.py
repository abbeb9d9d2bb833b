"""The doctor's checks. None opens a device or runs a tool that could disturb one."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from triage.devices.cuda_dump import find_cuda_gdb
from triage.devices.probe import Background, ProbeError
from triage.devices.vendor import Vendor
from triage.devices.vendors import VENDORS, survey_cards
from triage.doctor.agent import op_log, stack_capture
from triage.doctor.diagnosis import Diagnosis
from triage.model.environment import Device
from triage.planning.interpreters import choose_python, describe_interpreter, find_nvcc, known_pythons
from triage.recorder.device.holders import name_holders
from triage.recorder.device.monitor import PROBE_SECONDS
from triage.recorder.disk import free_bytes
from triage.recorder.evidence.py_spy import find_py_spy
from triage.text.humanize import listed, size

_FRAMEWORKS = ("numpy", "torch", "ttnn")
_COMFORTABLE_BYTES = 1 << 30
_USES = {
    "py-spy": "the Python stack of a process that has no agent",
    "eu-stack": "the native stacks of a hang, and quicker than gdb",
    "gdb": "the native stacks of a hang, where eu-stack gives none",
    "git": "each trial's commit, and `triage bisect`",
    "cuda-gdb": "the kernel that an NVIDIA card is running, with --device-dump",
}


def check_machine(python: str | None, sessions: Path) -> Iterator[tuple[str, Iterator[Diagnosis]]]:
    chosen = choose_python(python, ())
    yield "Interpreters", _interpreters([chosen] if python else known_pythons())
    yield "Devices", _devices()
    yield "Tools", _tools()
    yield "Stack capture", stack_capture(chosen)
    yield "Op logs", op_log(choose_python(python, ("torch",)))
    yield "Vendor variables", _variables()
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
        ("git", shutil.which("git"), True, "Install git, to record commits and to bisect."),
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
            yield Diagnosis(f"{name}: {path}{use}") if path else Diagnosis(f"{name} is not on PATH", remedy)
        elif name in _USES:
            yield Diagnosis(f"{name} is not on PATH; it is for {_USES[name]}")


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


def _disk(sessions: Path) -> Iterator[Diagnosis]:
    existing = next(folder for folder in (sessions, *sessions.absolute().parents) if folder.exists())
    free = free_bytes(existing)
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        yield Diagnosis(
            f"{sessions} cannot be written", "Name another folder with --sessions or TRIAGE_SESSIONS."
        )
    else:
        remedy = (
            "Free some space, or name another folder with --sessions." if free < _COMFORTABLE_BYTES else None
        )
        yield Diagnosis(f"{size(free)} is free for {sessions}", remedy)
