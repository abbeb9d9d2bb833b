"""Which files are the user's, and what a session calls each."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from triage.model.environment import InputRole
from triage.model.plan import Plan, fill
from triage.model.stacks import Frame
from triage.planning.script_imports import imports_of

_OURSELVES = Path(__file__).parents[2]
_SYSTEM = re.compile(r"/(?:usr/(?!src/)|lib\w*/|s?bin/|etc/|proc/|sys/|dev/|opt/(?:conda|nvidia|rocm))")


@dataclass(frozen=True)
class NamedFile:
    role: InputRole
    name: str
    path: Path


def sources(plan: Plan) -> Iterator[NamedFile]:
    """The script, and the helpers that can be told without running it."""
    if plan.script is None:
        return
    script = Path(plan.script).resolve()
    as_typed = (word for word in plan.command if "\0" not in word and os.path.abspath(word) == plan.script)
    yield NamedFile("script", next(as_typed, plan.script), script)
    helpers = [
        *imports_of(script).helpers,
        *(Path(os.path.normpath(script.parent / name)) for name in plan.files),
    ]
    for helper in dict.fromkeys(helpers):
        if helper.is_relative_to(script.parent):
            yield NamedFile("helper", str(helper.relative_to(script.parent)), helper)


def data_files(plan: Plan, known: set[Path]) -> Iterator[NamedFile]:
    yield from (NamedFile("attachment", name, Path(name).resolve()) for name in plan.attach)
    listed_already = known | {Path(name).resolve() for name in plan.attach}
    words = (fill(word, arm.factors) for arm in plan.arms for word in plan.command[1:])
    for name in dict.fromkeys(name for word in words for name in (word, word.partition("=")[2])):
        is_input = os.path.isfile(name) and not name.startswith(("/proc/", "/dev/"))
        if is_input and (path := Path(name).resolve()) not in listed_already:
            yield NamedFile("argument", name, path)


def loaded_file(path: Path, plan: Plan, roots: Iterable[Path], session_folder: Path) -> NamedFile | None:
    """None unless it lies below one of `roots`, and belongs to no installed package, cache or session."""
    root = max((each for each in roots if path.is_relative_to(each)), default=None)
    if root is None or not os.path.isfile(path) or not Frame(str(path), None, "").own:
        return None
    if _SYSTEM.match(str(path)) or path.is_relative_to(_OURSELVES) or path.is_relative_to(session_folder):
        return None
    between = [folder for folder in path.parents if root in folder.parents]
    if any(folder.name.startswith(".") or _is_installation(folder) for folder in between):
        return None
    if _is_installation(root) and path.relative_to(root).parts[0] in ("bin", "lib"):
        return None
    if plan.script and path.is_relative_to(beside := Path(plan.script).resolve().parent):
        return NamedFile("helper", str(path.relative_to(beside)), path)
    return NamedFile("loaded", os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path), path)


def _is_installation(folder: Path) -> bool:
    return any(os.path.lexists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta", "bin/python3"))
