"""Keeps the files that --collect names."""

import contextlib
import glob
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from triage.model.journal import TrialStarted
from triage.model.plan import Plan, fill
from triage.recorder.command import placeholders
from triage.recorder.disk import free_bytes
from triage.text.humanize import size


class ArtifactCollector:
    """It is made before the trial starts, to know the older files."""

    def __init__(self, plan: Plan, start: TrialStarted, folder: Path) -> None:
        arm = plan.arm(start.arm)
        values = placeholders(plan, arm, start.index, folder, start.device) if arm else {}
        self._patterns = [os.path.expanduser(fill(pattern, values, glob.escape)) for pattern in plan.collect]
        self._folder = folder
        self._before = dict(self._matches())

    def collect(self) -> list[str]:
        """Returns what could not be kept."""
        problems = []
        for path, (changed, length) in dict(self._matches()).items():
            if self._before.get(path) == (changed, length):
                continue
            name = path.relative_to(Path.cwd() if path.is_relative_to(Path.cwd()) else path.anchor)
            copy = self._folder / "collected" / name
            if length > free_bytes(self._folder) // 2:
                problems.append(f"{name} was not collected: its {size(length)} would fill the disk.")
                continue
            try:
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
            except OSError as error:
                problems.append(f"{name} was not collected: {error.strerror}.")
        return problems

    def _matches(self) -> Iterator[tuple[Path, tuple[int, int]]]:
        sessions = self._folder.parents[2]
        # Sessions may lie in the working directory itself, and then only this one is known to be one.
        kept_already = self._folder.parents[1] if Path.cwd().is_relative_to(sessions) else sessions
        for pattern in self._patterns:
            for match in (Path(os.path.abspath(name)) for name in glob.glob(pattern, recursive=True)):
                for path in match.rglob("*") if match.is_dir() else [match]:
                    with contextlib.suppress(OSError):
                        if path.is_file() and not path.is_relative_to(kept_already):
                            yield path, (path.stat().st_ctime_ns, path.stat().st_size)
