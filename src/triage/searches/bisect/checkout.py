"""Moves the user's checkout from commit to commit, and back. It never forces."""

import contextlib
import glob
import os
import time
from dataclasses import replace

from triage.devices.probe import ProbeError
from triage.recorder.context import Halt
from triage.searches.bisect.repository import SHORT_HASH, Departure, Repository
from triage.text.humanize import listed

# A submodule may have to be fetched.
_SECONDS = 3600.0


class Checkout:
    def __init__(self, repository: Repository, session: str) -> None:
        self._repository, self._session = repository, session
        departure = repository.departure()
        # Not None after a recorder was killed.
        self.departure = departure if departure and departure.session == session else None
        self.commit: str | None = None

    def visit(self, commit: str) -> None:
        """Raises Halt or UserError if the user has changed something, since it would be tested or lost."""
        try:
            if self.commit is None:
                self._leave()
            else:
                self._require_untouched()
            if commit != self.commit:
                self._move_to(commit)
        except (ProbeError, OSError) as error:
            raise Halt(f"Cannot check out {commit[:SHORT_HASH]}: {error}. Put that right.") from None

    def restore(self) -> str | None:
        """Returns what the user must know, if the checkout is not as it was."""
        departure, self.departure, self.commit = self.departure, None, None
        if departure is None:
            return None
        try:
            if self._repository.departure() is None:
                self._repository.note_departure(None)
                if self._repository.head() == (departure.branch, departure.commit):
                    return None
                return f"The checkout was moved meanwhile, so it was not put back on {departure.home}."
            self._check_out(*([departure.branch] if departure.branch else ["--detach", departure.commit]))
            self._repository.note_departure(None)
        except (ProbeError, OSError) as error:
            return f"The checkout was not put back ({error}). Do so with `git checkout {departure.home}`."
        return None

    def _leave(self) -> None:
        repository = self._repository
        if trouble := self.restore():
            raise Halt(trouble)
        repository.require_unchanged()
        self.departure = Departure(self._session, *repository.head())

    def _require_untouched(self) -> None:
        if self._repository.head() != (None, self.commit):
            raise Halt("Another commit or branch was checked out during the bisect. Finish that work.")
        if changed := self._repository.changed_files():
            raise Halt(
                f"The bisect has halted, because tracked files changed while it ran: {listed(changed, 3)}. "
                "Commit or stash them. If the build or the repro writes them, make it undo that."
            )

    def _move_to(self, commit: str) -> None:
        assert self.departure is not None
        # Both, since a kill may come before the checkout or after it.
        self.departure = replace(self.departure, visiting=(self.commit or self.departure.commit, commit))
        self._repository.note_departure(self.departure)
        self._check_out("--detach", commit)
        self.commit = commit

    def _check_out(self, *target: str) -> None:
        git, began = self._repository.git, time.time()
        # By default, git overwrites ignored files without a word.
        flags = ("--quiet", "--no-overwrite-ignore", "--no-recurse-submodules")
        git("checkout", *flags, *target, "--", seconds=_SECONDS)
        if (self._repository.top / ".gitmodules").exists():
            git("submodule", "--quiet", "update", "--checkout", "--recursive", seconds=_SECONDS)
        self._remove_bytecode(since=began - 1)

    def _remove_bytecode(self, since: float) -> None:
        """Python knows a source by its size and the second it changed in, which two commits can share."""
        for name in self._repository.git("ls-files", "-z", "--recurse-submodules", "*.py").split("\0")[:-1]:
            source = self._repository.top / name
            with contextlib.suppress(OSError):
                if os.stat(source).st_mtime >= since:
                    for cached in source.parent.glob(f"__pycache__/{glob.escape(source.stem)}.*.pyc"):
                        cached.unlink()
