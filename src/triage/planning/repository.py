"""What a bisect needs to know of the user's git repository. Nothing here changes it."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from triage.devices.probe import ProbeError, run_probe
from triage.text.errors import UserError
from triage.text.humanize import listed

SHORT_HASH = 10

_SECONDS = 120.0
# What each operation keeps in git's folder while it is under way.
_OPERATIONS = {
    "rebase-merge": "git rebase --abort",
    "rebase-apply": "git rebase --abort, or git am --abort",
    "MERGE_HEAD": "git merge --abort",
    "CHERRY_PICK_HEAD": "git cherry-pick --abort",
    "REVERT_HEAD": "git revert --abort",
    "BISECT_LOG": "git bisect reset",
}


@dataclass(frozen=True)
class Repository:
    top: Path

    @classmethod
    def around(cls, folder: str) -> Repository:
        try:
            return cls(Path(cls(Path(folder)).git("rev-parse", "--show-toplevel")))
        except ProbeError as error:
            raise UserError(
                f"A bisect needs a git checkout, and found none at {os.path.abspath(folder)} ({error}). "
                "Run it inside the repository."
            ) from None

    def git(self, *words: str, seconds: float = _SECONDS) -> str:
        """Raises ProbeError."""
        command = ["git", "--no-optional-locks", "-c", "core.quotePath=false", "-C", str(self.top), *words]
        return run_probe(command, seconds, error_lines=4).rstrip("\n")

    def ends_of(self, commits: str) -> tuple[str, str]:
        """The full hashes of GOOD..BAD. As for git, an end that is left out is HEAD."""
        good_name, dots, bad_name = commits.partition("..")
        if not dots or bad_name.startswith("."):
            given = f", not {commits}" if commits else ""
            raise UserError(f"A bisect needs its commits as GOOD..BAD, such as v1.2..HEAD{given}.")
        good, bad = self.hash_of(good_name or "HEAD"), self.hash_of(bad_name or "HEAD")
        if good == bad:
            raise UserError(f"Both ends of {commits} are the same commit. Name an older one that passes.")
        if not self.git("rev-list", "--max-count=1", f"{good}..{bad}", "--"):
            raise UserError(
                f"{commits} holds no commit, since its good end is the newer one. A bisect finds the commit "
                "that brought a failure: name the older commit, which passes, first."
            )
        return good, bad

    def hash_of(self, name: str) -> str:
        try:
            return self.git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        except ProbeError:
            raise UserError(
                f"The repository at {self.top} has no commit {name}. Check the name, or fetch it."
            ) from None

    def changed_files(self) -> list[str]:
        """Only tracked files count, in submodules too."""
        status = self.git("status", "--porcelain", "--untracked-files=no", "--ignore-submodules=untracked")
        return [line[3:] for line in status.splitlines()]

    def require_unchanged(self) -> None:
        own_folder = Path(self.git("rev-parse", "--absolute-git-dir"))
        for name, remedy in _OPERATIONS.items():
            if (own_folder / name).exists():
                raise UserError(f"Git is in the middle of an operation. Finish it, or end it: {remedy}.")
        if changed := self.changed_files():
            raise UserError(
                f"A bisect checks out each commit in place, and there are local changes in "
                f"{listed(changed, 3)}. Commit them, or put them aside with `git stash`."
            )
