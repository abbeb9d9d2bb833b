"""The Python interpreters on this machine, and what each has. None is made to import a framework."""

import json
import os
import shutil
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from triage.devices.probe import ProbeError, run_probe
from triage.text.errors import UserError

HARDWARE_NEEDS = ("cuda", "nvcc")

_SECONDS = 30.0
_MARK = "triage:"
# A file in the working directory, such as json.py, must not stand in for the standard library.
_PRELUDE = "import sys; sys.path[:] = [entry for entry in sys.path if entry]; import json\n"
_FIND_MODULES = """
import importlib.util, os, re
specs = {name: importlib.util.find_spec(name.partition(".")[0]) for name in sys.argv[1:]}
answer = [name for name, spec in specs.items() if spec]
if "torch" in answer and specs["torch"].origin:
    version = os.path.join(os.path.dirname(specs["torch"].origin), "version.py")
    if os.path.exists(version) and re.search(r"(?m)^cuda\\b.*= None", open(version).read()):
        answer.append("torch without cuda")
"""
_LIST_PACKAGES = """
from importlib import metadata
sys.path[:] = sys.argv[1:] or sys.path
packages = {}
for each in metadata.distributions():
    fields = each.metadata
    if fields and fields["Name"]:
        packages.setdefault(fields["Name"], fields["Version"] or "")
answer = [sys.version.split()[0], dict(sorted(packages.items(), key=lambda item: item[0].lower())), sys.path]
"""


def active_python() -> str | None:
    prefixes = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    return next(filter(None, (shutil.which(f"{prefix}/bin/python") for prefix in prefixes)), None)


def known_pythons() -> list[str]:
    """One for each environment, the likeliest first."""
    on_path = (shutil.which("python3", path=folder) for folder in os.get_exec_path())
    found = [
        active_python(),
        shutil.which("python"),
        *on_path,
        shutil.which(".venv/bin/python"),
        sys.executable,
    ]
    by_folder: dict[Path, str] = {}
    for python in map(os.path.abspath, filter(None, found)):
        by_folder.setdefault(Path(python).parent.resolve(), python)
    return list(by_folder.values())


def choose_python(given: str | None, needs: Sequence[str]) -> str:
    if given is not None:
        path = os.path.expanduser(given)
        found = shutil.which(path) or shutil.which(f"{path}/bin/python")
        if found is None:
            raise UserError(f"There is no interpreter {given}. Give --python the path of one.")
        # Not resolved: a venv's python is a link, and is known by where the link lies.
        return os.path.abspath(found)
    if active := active_python():
        return active
    pythons = known_pythons()
    complete = (python for python in pythons if not missing_modules(python, needs))
    return next(complete, None) or min(pythons, key=lambda python: len(missing_modules(python, needs)))


def unmet_needs(python: str, needs: Sequence[str]) -> list[str]:
    """Each in words that follow `needs`."""
    unmet = missing_modules(python, needs)
    if "cuda" in needs and not _has_nvidia_card():
        unmet.append("a CUDA GPU")
    elif "cuda" in needs and "torch without cuda" in _modules_found(python, ("torch",)):
        unmet.append("a CUDA build of torch")
    if "nvcc" in needs and find_nvcc() is None:
        unmet.append("nvcc")
    return unmet


def missing_modules(python: str, needs: Sequence[str]) -> list[str]:
    modules = tuple(need for need in needs if need not in HARDWARE_NEEDS)
    return [module for module in modules if module not in _modules_found(python, modules)]


def describe_interpreter(
    python: str, import_path: Sequence[str] = ()
) -> tuple[str, dict[str, str], list[str]]:
    """Its version, its packages and its import path, which is its own unless given. Raises ProbeError."""
    version, packages, searched = _ask(python, _LIST_PACKAGES, *import_path)
    return version, packages, searched


def find_nvcc() -> str | None:
    toolkit = os.environ.get("CUDA_HOME") or "/usr/local/cuda"
    return shutil.which("nvcc") or shutil.which(f"{toolkit}/bin/nvcc")


def _has_nvidia_card() -> bool:
    has_driver = os.path.exists("/dev/nvidiactl") or os.path.exists("/dev/dxg")
    return has_driver and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")


@cache
def _modules_found(python: str, modules: tuple[str, ...]) -> list[str]:
    try:
        return list(_ask(python, _FIND_MODULES, *modules))
    except ProbeError:
        return []


def _ask(python: str, program: str, *arguments: str) -> Any:
    # A sitecustomize may print too.
    said = run_probe(
        [python, "-c", f"{_PRELUDE}{program}print({_MARK!r} + json.dumps(answer))", *arguments], _SECONDS
    )
    try:
        return json.JSONDecoder().raw_decode(said, said.index(_MARK) + len(_MARK))[0]
    except ValueError:
        raise ProbeError(f"{python} gave no answer that could be read") from None
