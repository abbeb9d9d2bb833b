"""The files that a session ran with: the script and its helpers as they were, and hashes of the rest."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from triage.model.environment import InputFile
from triage.model.journal import InputsSaved
from triage.model.plan import Plan, fill
from triage.planning.script_imports import imports_of
from triage.recorder.context import RecorderContext
from triage.session.layout import INPUTS
from triage.text.humanize import listed

InputRole = Literal["script", "helper", "argument", "attachment"]


class Inputs:
    def __init__(self, context: RecorderContext) -> None:
        self._context = context
        self._sources = list(_sources(context.plan))
        # An argument may be a file that every trial writes, so these are looked at once.
        self._unseen = list(_other_files(context.plan, {path for _, _, path in self._sources}))

    def save(self, trial: int) -> dict[Path, Path]:
        """Stores what is new or has changed. Returns where each source's copy lies."""
        context = self._context
        known = {(each.role, each.path): each for each in context.session.inputs}
        fresh, copies = [], {}
        for role, name, path in [*self._sources, *self._unseen]:
            with contextlib.suppress(OSError):
                file = known.get((role, name))
                if file is None or file.sha256 != sha256_of(path):
                    file = self._stored(role, name, path, f"{INPUTS}/from-trial-{trial}" if file else INPUTS)
                    fresh.append(file)
                if file.stored:
                    copies[path] = context.folder / file.stored
        self._unseen = []
        if fresh:
            context.journal.write(InputsSaved(time.time(), tuple(fresh)))
        if changed := [each.path for each in fresh if (each.role, each.path) in known]:
            context.journal.note(
                f"{listed(changed)} changed before trial {trial}, so the trials did not all run the same."
            )
        return copies

    def _stored(self, role: InputRole, name: str, path: Path, folder: str) -> InputFile:
        if role == "argument":
            return InputFile(name, role, path.stat().st_size, sha256_of(path))
        member = f"{folder}/attached/{_inside(name)}" if role == "attachment" else f"{folder}/script/{name}"
        if role == "script":
            member = f"{folder}/script/{path.name}"
        copy = self._context.folder / member
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
        return InputFile(name, role, copy.stat().st_size, sha256_of(copy), member)


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while piece := file.read(1 << 18):
            digest.update(piece)
    return digest.hexdigest()


def _sources(plan: Plan) -> Iterator[tuple[InputRole, str, Path]]:
    if plan.script is None:
        return
    script = Path(plan.script).resolve()
    as_typed = (word for word in plan.command if "\0" not in word and os.path.abspath(word) == plan.script)
    yield "script", next(as_typed, plan.script), script
    helpers = [
        *imports_of(script).helpers,
        *(Path(os.path.normpath(script.parent / name)) for name in plan.files),
    ]
    for helper in dict.fromkeys(helpers):
        if helper.is_relative_to(script.parent):
            yield "helper", str(helper.relative_to(script.parent)), helper


def _other_files(plan: Plan, sources: set[Path]) -> Iterator[tuple[InputRole, str, Path]]:
    yield from (("attachment", name, Path(name).resolve()) for name in plan.attach)
    listed_already = sources | {Path(name).resolve() for name in plan.attach}
    words = (fill(word, arm.factors) for arm in plan.arms for word in plan.command[1:])
    for name in dict.fromkeys(name for word in words for name in (word, word.partition("=")[2])):
        is_input = os.path.isfile(name) and not name.startswith(("/proc/", "/dev/"))
        if is_input and (path := Path(name).resolve()) not in listed_already:
            yield "argument", name, path


def _inside(name: str) -> str:
    """A relative path keeps its layout. Any other is told from its namesakes by a hash of its path."""
    normal = os.path.normpath(name)
    if os.path.isabs(normal) or normal.startswith(".."):
        return f"{hashlib.sha256(os.fsencode(normal)).hexdigest()[:8]}/{os.path.basename(normal)}"
    return normal
