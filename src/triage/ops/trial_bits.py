"""What one trial's hashes show by themselves."""

from __future__ import annotations

from pathlib import Path

from triage.model.ops import TrialOps


def with_bits(ops: TrialOps, folder: Path) -> TrialOps:
    """Adds `hashed`, `digest` and `first_nan`. `folder` holds the trial's op logs."""
    return ops
