"""Which code each trial ran, and which variables that code read."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from triage.model.environment import InputFile
from triage.model.provenance import Interpreter
from triage.session.model import Session, Trial


@dataclass(frozen=True)
class CodeVersion:
    trials: tuple[Trial, ...]
    commit: str | None
    changes: InputFile | None
    interpreters: tuple[Interpreter, ...]
    # Only those of which the session has several versions.
    files: tuple[InputFile, ...]
    other_changes: int


def code_versions(session: Session) -> list[CodeVersion]:
    """A trial that never started, or still runs, has yet to show what it loads, and is left out."""
    versions = Counter((file.role, file.path) for file in session.inputs)
    groups: dict[object, list[Trial]] = defaultdict(list)

    def version_of(trials: list[Trial]) -> CodeVersion:
        ran = session.provenance_of(trials[0])
        interpreters = tuple(filter(None, map(session.interpreters.get, ran.interpreters)))
        files = tuple(file for file in ran.files if versions[file.role, file.path] > 1)
        return CodeVersion(tuple(trials), ran.commit, ran.changes, interpreters, files, ran.other_changes)

    for trial in session.trials:
        if trial.provenance and trial.child and trial.end:
            ran = session.provenance_of(trial)
            groups[ran.commit, ran.changes, ran.interpreters, version_of([trial]).files].append(trial)
    return [version_of(trials) for trials in groups.values()]


def representative_trial(session: Session) -> Trial | None:
    """The one whose files stand for the session: the first to fail, or else the first."""
    return min(session.trials, key=lambda trial: not trial.failed, default=None)


def files_of(session: Session) -> list[InputFile]:
    """One version of each input, that of `representative_trial` if it had one."""
    trial = representative_trial(session)
    files: dict[tuple[str, str], InputFile] = {}
    for file in (*(session.provenance_of(trial).files if trial else ()), *session.inputs):
        files.setdefault((file.role, file.path), file)
    return list(files.values())


def variables_read(session: Session, trials: Iterable[Trial]) -> dict[str, str | None]:
    """A secret's value is None."""
    numbers = dict.fromkeys(trial.provenance for trial in trials)
    read = (session.provenances[number].variables for number in numbers if number in session.provenances)
    return {name: value for variables in read for name, value in variables.items()}


def inherited_and_read(session: Session, arm: str) -> dict[str, str | None]:
    read = variables_read(session, (trial for trial in session.trials if trial.arm == arm))
    own = session.plan.arm(arm)
    return {name: value for name, value in read.items() if not (own and name in own.env)}
