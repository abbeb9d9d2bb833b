"""What one trial ran: the state of the code after its `before` hook, and what it then loaded and read."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from triage.model.environment import InputFile


@dataclass(frozen=True)
class Interpreter:
    path: str
    # None if it did not answer.
    version: str | None = None
    packages: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Provenance:
    # None outside a repository.
    commit: str | None = None
    # The patch from that commit to the tracked files that the trial used, or could have built from.
    changes: InputFile | None = None
    # Their numbers in the session.
    interpreters: tuple[int, ...] = ()
    files: tuple[InputFile, ...] = ()
    # Those that the user's code read. A secret's value is None.
    variables: Mapping[str, str | None] = field(default_factory=dict)
    # Of torch and ttnn, those that it imported.
    frameworks: tuple[str, ...] = ()
    # The files in that patch, and how many other tracked files had changes.
    patched: tuple[str, ...] = ()
    other_changes: int = 0
