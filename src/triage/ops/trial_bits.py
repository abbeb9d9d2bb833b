"""What one trial's logs show by themselves."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from triage.model.ops import TrialOps
from triage.ops.arrays import marked, mixed, text_keys
from triage.ops.difference.alignment import call_keys
from triage.ops.first_nan import first_nan
from triage.ops.log.model import OpLog
from triage.ops.log.reader import read_logs
from triage.ops.tensors import is_known, output_keys


def trial_ops(folder: Path) -> TrialOps:
    """All but the ops in flight. `folder` holds the trial's op logs."""
    logs = read_logs(folder)
    hashed = sum(int(marked(len(log), log.outputs.row[is_known(log.outputs)]).sum()) for log in logs)
    return TrialOps(
        count=sum(log.total for log in logs),
        hashed=hashed,
        digest=_digest(logs) if hashed else None,
        first_nan=first_nan(logs),
        notes=tuple(dict.fromkeys(note for log in logs for note in log.notes)),
    )


def _digest(logs: Sequence[OpLog]) -> str:
    """Processes start in any order, so theirs does not count."""
    sums = [mixed(call_keys(log), output_keys(log), log.number).sum() for log in logs]
    keys = mixed(np.array(sums, np.uint64), text_keys((log.rank, log.role) for log in logs))
    return f"{int(keys.sum()):016x}"
