"""Removes op logs that tell nothing new, so that a night of passing trials does not fill the disk."""

from __future__ import annotations

import shutil
from collections import Counter

from triage.recorder.context import WorkerContext
from triage.session.layout import OPS, trial_member

_MOST_PASSES_AN_ARM = 8


class SpareLogs:
    """One for each worker. Those of a trial that did not pass always stay."""

    def __init__(self, context: WorkerContext) -> None:
        self._context = context
        self._kept: set[str] = set()
        self._kept_by_arm: Counter[str] = Counter()

    def remove_latest(self) -> None:
        """Call it when the next trial is assigned: by then the recorder has compared the latest."""
        context = self._context
        trial = context.session.trials[-1] if context.session.trials else None
        if trial is None or trial.ops is None or trial.verdict != "pass":
            return
        # Without hashes, one passing log of an arm is as good as another.
        identity = trial.ops.digest or f"of {trial.arm}"
        if identity in self._kept or self._kept_by_arm[trial.arm] >= _MOST_PASSES_AN_ARM:
            shutil.rmtree(context.folder / trial_member(trial.number) / OPS, ignore_errors=True)
        else:
            self._kept.add(identity)
            self._kept_by_arm[trial.arm] += 1
