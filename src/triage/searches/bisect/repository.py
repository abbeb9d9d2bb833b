"""What a bisect needs to know of the user's git repository."""

from __future__ import annotations

import json
import os
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from triage.devices.probe import ProbeError, run_probe
from triage.model.serialization import decode, encode
from triage.session.layout import write_atomically
from triage.text.errors import UserError
from triage.text.humanize import listed

SHORT_HASH = 10

_SECONDS = 120.0
_MOST_COMMITS = 50_000
# What each operation keeps in git's folder while it is under way.
_OPERATIONS = {
    "rebase-merge": "git rebase --abort",
    "rebase-apply": "git rebase --abort, or git am --abort",
    "MERGE_HEAD": "git merge --abort",
    "CHERRY_PICK_HEAD": "git cherry-pick --abort",
    "REVERT_HEAD": "git revert --abort",
    "BISECT_LOG": "git bisect reset",
}
_DEPARTURE = "triage-bisect.json"


@dataclass(frozen=True)
class Departure:
    """Where the checkout was before a bisect. It lies in git's folder, so that any later bisect sees it."""

    # Its folder.
    session: str
    # None if HEAD was detached.
    branch: str | None
    commit: str
    # The commits at which the bisect may have left HEAD.
    visiting: tuple[str, ...] = ()

    @property
    def home(self) -> str:
        return self.branch or self.commit[:SHORT_HASH]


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
        """The full hashes of GOOD..BAD. A missing end is HEAD, and GOOD becomes its merge base with BAD."""
        good_name, dots, bad_name = commits.partition("..")
        if not dots or bad_name.startswith("."):
            given = f", not {commits}" if commits else ""
            raise UserError(f"A bisect needs its commits as GOOD..BAD, such as v1.2..HEAD{given}.")
        good, bad = self.hash_of(good_name or "HEAD"), self.hash_of(bad_name or "HEAD")
        if good == bad:
            raise UserError(f"Both ends of {commits} are the same commit. Name an older one that passes.")
        count = int(self.git("rev-list", "--count", f"{good}..{bad}", "--"))
        if count > _MOST_COMMITS:
            raise UserError(f"{commits} holds {count} commits, and {_MOST_COMMITS} is the limit. Narrow it.")
        if not count:
            raise UserError(
                f"{commits} holds no commit, since its good end is the newer one. A bisect finds the commit "
                "that brought a failure: name the older commit, which passes, first."
            )
        try:
            # If the good end lies on another branch, the failure may have been mended there.
            return self.git("merge-base", good, bad), bad
        except ProbeError:
            raise UserError(
                f"The ends of {commits} share no history. In a shallow clone, run `git fetch --unshallow`."
            ) from None

    def hash_of(self, name: str) -> str:
        try:
            return self.git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        except ProbeError:
            remedy = "Check the name, or fetch it"
            if self.git("rev-parse", "--is-shallow-repository") == "true":
                remedy = "It is a shallow clone: run `git fetch --unshallow --tags`"
            raise UserError(f"The repository at {self.top} has no commit {name}. {remedy}.") from None

    def parents_between(self, good: str, bad: str) -> dict[str, list[str]]:
        lines = self.git("rev-list", "--parents", "--end-of-options", f"{good}..{bad}", "--").splitlines()
        return {commit: parents for commit, *parents in map(str.split, lines)}

    def subject_of(self, commit: str) -> str:
        return self.git("rev-list", "--max-count=1", "--format=%s", commit, "--").partition("\n")[2]

    def has_file(self, commit: str, path: str) -> bool:
        inside = Path(path).resolve().is_relative_to(self.top)
        return inside and bool(self.git("ls-tree", commit, "--", str(Path(path).resolve())))

    def head(self) -> tuple[str | None, str]:
        """The branch, if there is one, and the commit."""
        commit, name = self.git("rev-parse", "HEAD", "--symbolic-full-name", "HEAD").splitlines()
        return None if name == "HEAD" else name.removeprefix("refs/heads/"), commit

    def departure(self) -> Departure | None:
        """None unless the checkout still is where a bisect has left it."""
        try:
            found = decode(Departure, json.loads((self._own_folder / _DEPARTURE).read_bytes()))
        except (OSError, ValueError):
            return None
        branch, commit = self.head()
        return found if branch is None and commit in found.visiting else None

    def note_departure(self, departure: Departure | None) -> None:
        if departure is None:
            (self._own_folder / _DEPARTURE).unlink(missing_ok=True)
        else:
            write_atomically(self._own_folder / _DEPARTURE, json.dumps(encode(departure)).encode())

    @cached_property
    def _own_folder(self) -> Path:
        return Path(self.git("rev-parse", "--absolute-git-dir"))

    def changed_files(self) -> list[str]:
        """Only tracked files count, in submodules too."""
        status = self.git("status", "--porcelain", "--untracked-files=no", "--ignore-submodules=untracked")
        return [line[3:] for line in status.splitlines()]

    def stray_submodules(self) -> list[str]:
        """List the submodules of other commits, which git leaves in place where this commit has none."""
        untracked = self.git("ls-files", "-z", "--others", "--exclude-standard").split("\0")
        return [name for name in untracked if name.endswith("/") and (self.top / name / ".git").is_file()]

    def require_unchanged(self) -> None:
        if departure := self.departure():
            raise UserError(
                "Another bisect has this checkout, or was killed while it had. "
                f"`triage stop {shlex.quote(departure.session)}` puts it back on {departure.home}, as does "
                f"`git checkout {departure.home}` if that session is gone."
            )
        for name, remedy in _OPERATIONS.items():
            if (self._own_folder / name).exists():
                raise UserError(f"Git is in the middle of an operation. Finish it, or end it: {remedy}.")
        if changed := self.changed_files():
            raise UserError(
                f"A bisect checks out each commit in place, and there are local changes in "
                f"{listed(changed, 3)}. Commit them, or put them aside with `git stash`."
            )
