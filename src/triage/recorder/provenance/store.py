"""Puts what the workers have observed into the session, each distinct thing once."""

import contextlib
import os
import re
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from triage.model import journal
from triage.model.environment import InputFile
from triage.model.provenance import Provenance
from triage.recorder.context import RecorderContext
from triage.recorder.messages import Observed, PythonSeen
from triage.recorder.provenance.interpreters import Interpreters
from triage.session.layout import INPUTS
from triage.text.hashing import sha256_of
from triage.text.humanize import listed

T = TypeVar("T")

# A later `pytest` in the folder above would collect such a copy, and refuse the original for its equal name.
_COLLECTED_BY_PYTEST = re.compile(r"test_.*\.py|.*_test\.py|conftest\.py")
_KEEPS_PYTEST_OUT = "# This is no environment. pytest passes over a folder that has this file.\n"


class ProvenanceStore:
    def __init__(self, context: RecorderContext) -> None:
        self._context = context
        self.interpreters = Interpreters()

    def add(self, observed: Observed) -> None:
        context = self._context
        self._note_changes(observed)
        files = self._store([*observed.files, *observed.data], observed.trial)[: len(observed.files)]
        provenance = Provenance(
            observed.commit,
            observed.changes and self._kept(observed.changes, INPUTS),
            tuple(dict.fromkeys(map(self._interpreter_number, observed.pythons))),
            tuple(files),
            observed.variables,
            observed.frameworks,
            observed.patched,
            observed.other_changes,
        )
        number = _number_in(context.session.provenances, provenance)
        if number not in context.session.provenances:
            context.journal.write(journal.ProvenanceRecorded(time.time(), number, provenance))
        context.journal.write(journal.ProvenanceAssigned(time.time(), observed.trial, number))

    def _store(self, files: Sequence[InputFile], trial: int) -> list[InputFile]:
        inputs = self._context.session.inputs
        known = {(each.role, each.path, each.sha256): each for each in inputs}
        names, fresh = {(each.role, each.path) for each in inputs}, []
        for file in files:
            if (key := (file.role, file.path, file.sha256)) not in known:
                known[key] = self._kept(file, f"{INPUTS}/from-trial-{trial}" if key[:2] in names else INPUTS)
                fresh.append(known[key])
        if fresh:
            self._context.journal.write(journal.InputsSaved(time.time(), tuple(fresh)))
        return [known[file.role, file.path, file.sha256] for file in files]

    def _kept(self, file: InputFile, folder: str) -> InputFile:
        """If the disk refuses the copy, the hash remains."""
        member = f"{folder}/{_member(file)}"
        copy = self._context.folder / member
        with contextlib.suppress(OSError):
            if file.stored and not (file.role == "changes" and copy.exists()):
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self._context.folder / file.stored, copy)
                if _COLLECTED_BY_PYTEST.fullmatch(copy.name):
                    (self._context.folder / "pyvenv.cfg").write_text(_KEEPS_PYTEST_OUT)
            return replace(file, stored=file.stored and member)
        return replace(file, stored=None)

    def _note_changes(self, observed: Observed) -> None:
        """With a `before` hook, arms may be meant to differ, so only a change within an arm is news."""
        session = self._context.session
        earlier: Sequence[InputFile] = session.inputs
        trial = session.trial(observed.trial)
        if trial and (arm := session.plan.arm(trial.arm)) and arm.commit:
            # A bisect changes the code on purpose.
            return
        if session.plan.before and trial:
            newest_first = (each for each in reversed(session.trials) if each.arm == trial.arm)
            of_arm = map(session.provenance_of, newest_first)
            latest = next((each for each in of_arm if each.files), Provenance())
            earlier = [*latest.files, *(each for each in earlier if each.role in ("argument", "attachment"))]
        names, known = {(each.role, each.path) for each in earlier}, {each.sha256 for each in earlier}
        seen_before = (file for file in (*observed.files, *observed.data) if (file.role, file.path) in names)
        if changed := [file.path for file in seen_before if file.sha256 not in known]:
            when = f"{listed(changed)} changed before trial {observed.trial}"
            self._context.journal.note(f"{when}, so the trials did not all run the same.")

    def _interpreter_number(self, python: PythonSeen) -> int:
        context, interpreter = self._context, self.interpreters.describe_or_name(python)
        number = _number_in(context.session.interpreters, interpreter)
        if number not in context.session.interpreters:
            context.journal.write(journal.InterpreterRecorded(time.time(), number, interpreter))
        return number


def _number_in(known: Mapping[int, T], item: T) -> int:
    """The next unused one, if the item is new."""
    return next((number for number, each in known.items() if each == item), max(known, default=0) + 1)


def _member(file: InputFile) -> str:
    match file.role:
        case "script":
            return f"script/{os.path.basename(os.path.realpath(file.path))}"
        case "helper":
            return f"script/{file.path}"
        case "changes":
            return f"changes/{file.sha256[:12]}.diff"
        case "loaded":
            return f"loaded/{_inside(file.path)}"
    return f"attached/{_inside(file.path)}"


def _inside(name: str) -> str:
    """A relative path keeps its layout. Any other is told from its namesakes by a hash of its path."""
    normal = os.path.normpath(name)
    if os.path.isabs(normal) or normal.startswith(".."):
        return f"{sha256_of([os.fsencode(normal)])[:8]}/{os.path.basename(normal)}"
    return normal
