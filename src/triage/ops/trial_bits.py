"""What one trial's logs show by themselves."""

from __future__ import annotations

from pathlib import Path

from triage.model.ops import TrialOps


def trial_ops(folder: Path) -> TrialOps:
    """All but the ops in flight. `folder` holds the trial's op logs."""
    return TrialOps()
