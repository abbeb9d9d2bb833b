"""Lays out a recorded session's inputs on this machine, so that its plan can run again."""

from __future__ import annotations

import hashlib
import os
import posixpath
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from triage.model.environment import InputFile
from triage.model.plan import Plan
from triage.planning.relocate import absolute, original_place, relocated
from triage.report.packing.members import is_program
from triage.report.redaction.identity import STAND_IN
from triage.report.redaction.redactor import SECRET_STAND_IN
from triage.session.layout import is_safe_member
from triage.session.model import Session
from triage.text.errors import UserError
from triage.text.source import FileSource


@dataclass(frozen=True)
class Restaged:
    plan: Plan
    # The file to copy or link to each path below the staging folder.
    copies: Mapping[Path, Path]
    links: Mapping[Path, Path]
    # Sentences: each way in which this run will not be the recorded one.
    warnings: tuple[str, ...]


def restage(session: Session, folder: Path, staging: Path) -> Restaged:
    """Writes nothing. The inputs in `folder` will lie below `staging` as they lay at first."""
    plan, cwd = session.plan, absolute(".", session.plan)
    files = _first_versions(session)
    here = {place: _on_this_machine(place, plan) for place in files}
    stored = {place: copy for place, file in files.items() if (copy := _copy_of(file, folder))}
    lacking = [place for place in stored if _sha256(here[place]) != files[place].sha256]
    # In a checkout that has the very same files, the script keeps whatever else lies around it.
    copied = stored if lacking else {}
    root = posixpath.commonpath([cwd, *map(posixpath.dirname, copied)])

    def staged(place: str) -> Path:
        return staging / posixpath.relpath(place, root)

    found = here | {place: staged(place) for place in copied}
    moved = relocated(plan, {place: str(path) for place, path in found.items()})
    # A script may open an attachment by a path that no argument shows, so it must run where that leads.
    moves_in = any(files[place].role == "attachment" for place in lacking)
    beside = [place for place in files if moves_in and place not in copied and _is_below(place, cwd)]
    copies = {staged(place): copy for place, copy in copied.items()}
    attach = tuple(path for path in moved.attach if Path(path) in copies or os.path.isfile(path))
    about_files = (_about_file(file, copied.get(place), here[place]) for place, file in files.items())
    return Restaged(
        plan=replace(moved, cwd=str(staged(cwd)) if moves_in else os.getcwd(), attach=attach),
        copies=copies,
        links={staged(place): here[place] for place in beside if os.path.isfile(here[place])},
        warnings=tuple(chain(*about_files, _about_stand_ins(moved), _about_variables(session))),
    )


def lay_out(restaged: Restaged) -> None:
    try:
        Path(restaged.plan.cwd).mkdir(parents=True, exist_ok=True)
        for target, source in restaged.copies.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
            target.chmod(0o700 if is_program(FileSource(target)) else 0o600)
        for target, source in restaged.links.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.symlink_to(source)
    except OSError as error:
        raise UserError(
            f"Cannot write {error.filename}: {error.strerror}. Name another folder with --sessions."
        ) from None


def _first_versions(session: Session) -> dict[str, InputFile]:
    """By original place. A file that has a copy wins over one that was only hashed."""
    files: dict[str, InputFile] = {}
    for file in sorted(session.inputs, key=lambda file: file.stored is None):
        files.setdefault(original_place(file, session.plan), file)
    return files


def _copy_of(file: InputFile, folder: Path) -> Path | None:
    if file.stored and is_safe_member(file.stored) and os.path.isfile(folder / file.stored):
        return folder / file.stored
    return None


def _is_below(place: str, folder: str) -> bool:
    return posixpath.commonpath([place, folder]) == folder


def _on_this_machine(place: str, plan: Plan) -> Path:
    """What lay below the working directory is looked for below this one, and likewise for the home folder."""
    if _is_below(place, absolute(".", plan)):
        return Path.cwd() / posixpath.relpath(place, absolute(".", plan))
    return Path(os.path.expanduser(re.sub(r"^/home/user-[0-9a-f]{6}(?=/)", "~", place)))


def _sha256(path: Path) -> str | None:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return None
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _about_file(file: InputFile, copy: Path | None, here: Path) -> Iterator[str]:
    digest = _sha256(copy or here)
    if digest is None:
        yield f"{file.path} is missing: the bundle has only its hash. Put it at {here}."
    elif digest != file.sha256:
        cause = "Redaction changed the bundle's copy." if copy else f"This run uses {here}."
        yield f"{file.path} has another hash: {digest[:16]}, not {file.sha256[:16]}. {cause}"


def _about_stand_ins(plan: Plan) -> Iterator[str]:
    values = [value or "" for arm in plan.arms for value in (*arm.values.values(), *arm.env.values())]
    # The interpreter is chosen anew.
    for text in dict.fromkeys([*plan.command[1:], *values, *plan.hooks.values()]):
        if re.search(SECRET_STAND_IN, text) or (re.search(STAND_IN, text) and not os.path.exists(text)):
            yield f"Redaction changed this part of the plan, which may keep it from working: {text}"


def _about_variables(session: Session) -> Iterator[str]:
    for name, value in session.environment.variables.items():
        if os.environ.get(name) != value and not re.search(f"{SECRET_STAND_IN}|{STAND_IN}", value):
            here = "has another value" if name in os.environ else "is not set"
            yield f"The recording inherited {name}={value}, which {here} here."
