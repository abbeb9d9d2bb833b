"""The state of the user's git repository. Nothing here takes git's locks, which could trip a bisect."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from triage.devices.probe import ProbeError, run_probe

_SECONDS = 10.0


@dataclass(frozen=True)
class GitState:
    top: Path
    commit: str
    # From that commit to the tracked files. None if git did not tell.
    patch: str | None


def read_checkout(folders: Iterable[Path]) -> GitState | None:
    """That of the first folder that lies in a repository."""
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
