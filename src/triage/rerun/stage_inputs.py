"""Lays out a recorded session's inputs and variables on this machine, so that its plan can run again."""

import os
import posixpath
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path, PurePosixPath

from triage.analysis.trial.code_versions import (
    files_of,
    inherited_and_read,
    representative_trial,
    variables_read,
)
from triage.model.environment import InputFile
from triage.model.plan import Arm, Plan
from triage.planning.relocate import absolute, original_place, relocated
from triage.report.packing.members import is_program
from triage.report.redaction.identity import STAND_IN
from triage.report.redaction.redactor import SECRET_STAND_IN
from triage.session.layout import is_safe_member
from triage.session.model import Session
from triage.text.errors import UserError
from triage.text.hashing import sha256_of_file
from triage.text.humanize import listed
from triage.text.source import FileSource

_SEARCH_PATHS = ("PYTHONPATH", "LD_LIBRARY_PATH")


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
    if plan.job:
        plan = replace(plan, job=None, no_lock=False, no_reset=False)
    if plan.search:
        plan = replace(plan, arms=plan.arms[:1])
    is_bisect = plan.arms[0].commit is not None
    files = _by_place(session)
    here = {place: _on_this_machine(place, plan) for place in files}
    made = _made_by_the_hook(session)
    if is_bisect:
        files = _lacking_for_a_bisect(files, here, cwd)
    elif made and all(os.path.isfile(here[place]) for place in made):
        # Copies would give every arm the same code.
        files = {place: file for place, file in files.items() if file.role in ("argument", "attachment")}
    stored = {place: copy for place, file in files.items() if (copy := _copy_of(file, folder))}
    lacking = [place for place in stored if _sha256(here[place]) != files[place].sha256]
    # In a checkout that has the very same files, the script keeps whatever else lies around it.
    copied = stored if lacking else {}
    root = posixpath.commonpath([cwd, *map(posixpath.dirname, copied)])

    def staged(place: str) -> Path:
        return staging / posixpath.relpath(place, root)

    # A file may be opened by a path that no argument shows, so the trial must run where that leads.
    moves_in = not is_bisect and any(_is_found_from_cwd(files[place], plan) for place in lacking)
    folders = {str(each): str(staged(str(each))) for place in copied for each in _folders_of(place, root)}
    found = {place: str(staged(place) if place in copied else path) for place, path in here.items()}
    moved = relocated(plan, {**folders, **found} if moves_in else found, folders)
    moved = with_variables(moved, session, folders)
    beside = [place for place in files if moves_in and place not in copied and _is_below(place, cwd)]
    copies = {staged(place): copy for place, copy in copied.items()}
    attach = tuple(path for path in moved.attach if Path(path) in copies or os.path.isfile(path))
    about_files = (_about_file(file, copied.get(place), here[place]) for place, file in files.items())
    warnings = chain(
        _about_versions(session, made & set(copied)),
        *about_files,
        _about_stand_ins(moved),
        variable_warnings(moved, session),
    )
    return Restaged(
        plan=replace(moved, cwd=str(staged(cwd)) if moves_in else os.getcwd(), attach=attach),
        copies=copies,
        links={staged(place): here[place] for place in beside if os.path.isfile(here[place])},
        warnings=tuple(warnings),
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


def _by_place(session: Session) -> dict[str, InputFile]:
    """A file that has a copy wins over one that was only hashed."""
    files: dict[str, InputFile] = {}
    for file in sorted(files_of(session), key=lambda file: file.stored is None):
        files.setdefault(original_place(file, session.plan), file)
    return files


def _made_by_the_hook(session: Session) -> set[str]:
    """The places of the files that differed between trials, if a `before` hook may have seen to that."""
    code = (file for file in session.inputs if file.role not in ("argument", "attachment"))
    versions = Counter(original_place(file, session.plan) for file in code)
    return {place for place, count in versions.items() if count > 1 and session.plan.before}


def _lacking_for_a_bisect(
    files: Mapping[str, InputFile], here: Mapping[str, Path], cwd: str
) -> dict[str, InputFile]:
    """Each commit brings its own files. A copy of a script would not find the modules that lay beside it."""
    given = (place for place, file in files.items() if file.role in ("script", "argument", "attachment"))
    lacking = {place: files[place] for place in given if not os.path.isfile(here[place])}
    for place, file in lacking.items():
        if file.role == "script" and _is_below(place, cwd):
            raise UserError(
                f"The bisect ran {file.path}, which is not here. Run it in a clone of the repository. "
                f"If git does not track it, copy {file.stored or 'it'} from the bundle to {here[place]}."
            )
    return lacking


def _is_found_from_cwd(file: InputFile, plan: Plan) -> bool:
    """Only Python finds a script's modules beside it, wherever it runs."""
    is_python = (plan.script or "").endswith(".py") and "-m" not in plan.command
    is_module = is_python and file.path.endswith(".py")
    return file.role in ("attachment", "loaded") or (file.role == "helper" and not is_module)


def _folders_of(place: str, root: str) -> list[PurePosixPath]:
    return [folder for folder in PurePosixPath(place).parents if folder.is_relative_to(root)]


def _about_versions(session: Session, places: set[str]) -> Iterator[str]:
    if places and (trial := representative_trial(session)):
        names = listed(sorted(map(posixpath.basename, places)), 3)
        yield (
            f"{names} differed between trials, and this run starts from the files of trial {trial.number}. "
            "If the before hook needs a checkout, rerun in one."
        )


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
    return sha256_of_file(path)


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


def with_variables(plan: Plan, session: Session, moved_folders: Mapping[str, str]) -> Plan:
    """They become part of each arm, so that they are shown before the run and hold after a resume."""

    def completed(arm: Arm) -> Arm:
        read = inherited_and_read(session, arm.name)
        lacking = {
            name: value for name, value in read.items() if name not in os.environ and _is_intact(value)
        }
        return replace(arm, env={**lacking, **_search_paths(session, moved_folders), **arm.env})

    return replace(plan, arms=tuple(map(completed, plan.arms)))


def _search_paths(session: Session, moved_folders: Mapping[str, str]) -> dict[str, str]:
    """The entries that led to the user's own files lead to their copies."""
    paths = {}
    for name in _SEARCH_PATHS:
        entries = filter(None, session.environment.variables.get(name, "").split(":"))
        places = (posixpath.normpath(absolute(entry, session.plan)) for entry in entries)
        if moved := [moved_folders[place] for place in places if place in moved_folders]:
            paths[name] = ":".join(filter(None, [*moved, os.environ.get(name)]))
    return paths


def variable_warnings(plan: Plan, session: Session) -> Iterator[str]:
    read = variables_read(session, session.trials)
    for name, value in {**session.environment.variables, **read}.items():
        if any(name in arm.env for arm in plan.arms):
            continue
        if _is_intact(value) and os.environ.get(name) != value:
            here = "has another value" if name in os.environ else "is not set"
            yield f"The recording inherited {name}={value}, which {here} here."
        elif name in read and name not in os.environ:
            yield f"The code read {name}, whose value is not in the bundle. Set it if it matters."


def _is_intact(value: str | None) -> bool:
    return value is not None and not re.search(f"{SECRET_STAND_IN}|{STAND_IN}", value)
