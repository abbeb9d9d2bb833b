"""The machine and the user's git repository. What cannot be read is marked, and stops nothing."""

import contextlib
import getpass
import json
import os
import platform
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from triage.devices.probe import ProbeError, run_probe
from triage.devices.system import read_value
from triage.devices.vendors import VENDORS
from triage.model.environment import Environment
from triage.model.journal import EnvironmentRecorded
from triage.model.plan import Plan
from triage.planning.jobs import variables_of
from triage.recorder.context import RecorderContext
from triage.recorder.disk import free_bytes
from triage.recorder.messages import Hello, PythonSeen
from triage.recorder.provenance.interpreters import Interpreters
from triage.session.layout import ENVIRONMENTS
from triage.text.humanize import duration, size
from triage.text.secret_names import is_secret_name

_PREFIXES = (
    *(prefix for vendor in VENDORS.values() for prefix in vendor.variable_prefixes),
    *("OMP_", "MKL_", "OPENBLAS_", "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONHASHSEED", "PYTHONPATH"),
)
_CREDENTIAL = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|_KEY\b")
_SECONDS = 10.0


def record_the_machine(
    context: RecorderContext, workers: Sequence[Hello], interpreters: Interpreters
) -> None:
    variables = _variables_of(context.plan)
    with contextlib.suppress(OSError), (context.folder / ENVIRONMENTS).open("a") as file:
        file.write(json.dumps(variables) + "\n")
    earlier, current = (
        context.session.environment,
        _environment(context.plan, workers, variables, interpreters),
    )
    # A bisect moves the checkout itself.
    parts = ("variables", "packages") if context.plan.arms[0].commit else ("git", "variables", "packages")
    changed = [name for name in parts if getattr(earlier, name) != getattr(current, name)]
    if context.session.trials and changed:
        last = context.session.trials[-1].number
        context.journal.note(
            f"The environment changed after trial {last} ({', '.join(changed)}); the journal has both."
        )
    context.journal.write(EnvironmentRecorded(time.time(), current))


def _environment(
    plan: Plan, workers: Sequence[Hello], variables: Mapping[str, str], interpreters: Interpreters
) -> Environment:
    """The host is the first worker's, which under Slurm is not the recorder's."""
    first, gaps = workers[0], list(workers[0].gaps)
    on_host = (device for worker in workers if worker.host == first.host for device in worker.devices)
    devices = tuple({device.bus or device.id: device for device in on_host}.values())
    interpreter: dict[str, str | None] = {"path": plan.python, "version": None} if plan.python else {}
    packages: Mapping[str, str] = {}
    try:
        if plan.python:
            found = interpreters.describe(PythonSeen(plan.python))
            interpreter["version"], packages = found.version, found.packages
    except ProbeError as error:
        gaps.append(f"the repro's interpreter did not list its packages: {error}")
    source = Path(plan.script).parent if plan.script and not plan.shipped else Path(plan.cwd)
    telling = {name: variables[name] for name in sorted(variables) if _is_telling(name)}
    return Environment(first.host_facts, interpreter, packages, _git(source), devices, telling, tuple(gaps))


def _is_telling(name: str) -> bool:
    return name.startswith(_PREFIXES) and not is_secret_name(name) and not _CREDENTIAL.search(name)


def _variables_of(plan: Plan) -> dict[str, str]:
    """Returns ours, which the trials inherit, or those of the job that is attached to."""
    for pid in plan.job.processes if plan.job else ():
        with contextlib.suppress(psutil.Error):
            return variables_of(psutil.Process(int(pid)))
    return {} if plan.job else dict(os.environ)


def host_facts(folder: Path) -> dict[str, str | None]:
    release = re.search(r'PRETTY_NAME="?([^"\n]*)', read_value(Path("/etc/os-release")) or "")
    processor = re.search(r"model name\s*: (.*)", read_value(Path("/proc/cpuinfo")) or "")
    return {
        "name": platform.node(),
        "user": _user(),
        "home": os.path.expanduser("~"),
        "os": release[1] if release else None,
        "kernel": f"{platform.release()} {platform.machine()}",
        "cpu": processor[1] if processor else None,
        "cores": str(os.cpu_count()),
        "memory": size(psutil.virtual_memory().total),
        "load": f"{os.getloadavg()[0]:.2f}",
        "uptime": duration(time.time() - psutil.boot_time()),
        "free disk": size(free_bytes(folder)),
    }


def _user() -> str | None:
    with contextlib.suppress(KeyError, OSError):
        return getpass.getuser()
    return None


def _git(folder: Path) -> dict[str, str | None]:
    """Empty outside a repository."""
    checkout = read_checkout([folder])
    if checkout is None:
        return {}
    dirty = "yes" if checkout.patch else "no"
    return {"commit": checkout.commit, "dirty": None if checkout.patch is None else dirty}


@dataclass(frozen=True)
class GitState:
    top: Path
    commit: str
    # From that commit to the tracked files. None if git did not tell.
    patch: str | None


def read_checkout(folders: Iterable[Path]) -> GitState | None:
    """Reads the first folder that lies in a repository, without git's locks, which could trip a bisect."""
    for folder in dict.fromkeys(folders):
        git = ["git", "--no-optional-locks", "-C", str(folder)]
        with contextlib.suppress(ProbeError):
            answer = run_probe([*git, "rev-parse", "--show-toplevel", "HEAD"], _SECONDS)
            top, _, commit = answer.strip().rpartition("\n")
            return GitState(Path(top), commit, _patch(git))
    return None


def _patch(git: list[str]) -> str | None:
    with contextlib.suppress(ProbeError):
        # `git diff` would rewrite the index.
        return run_probe([*git, "diff-index", "--patch", "HEAD", "--"], _SECONDS)
    return None
