"""What one trial's logs show by themselves."""

from __future__ import annotations

from pathlib import Path

from triage.model.ops import TrialOps
from triage.ops.arrays import marked, mixed, text_keys
from triage.ops.difference.alignment import call_keys
from triage.ops.first_nan import first_nan
from triage.ops.log.model import OpLog
from triage.ops.log.reader import log_names, read_log
from triage.ops.tensors import is_known, output_keys


def trial_ops(folder: Path) -> TrialOps:
    """All but the ops in flight. `folder` holds the trial's op logs."""
    count = hashed = digest = 0
    nans = []
    notes: list[str] = []
    # One at a time, since there may be many ranks with long logs.
    for name in log_names(folder):
        log = read_log(folder, name)
        count += log.total
        hashed += int(marked(len(log), log.outputs.row[is_known(log.outputs)]).sum())
        digest += _digest(log)
        nans.append(first_nan(log))
        notes += log.notes
    nan = min(filter(None, nans), default=None)
    return TrialOps(
        count=count,
        hashed=hashed,
        digest=f"{digest % 2**64:016x}" if hashed else None,
        first_nan=nan.op if nan else None,
        notes=tuple(dict.fromkeys(notes)),
    )


def _digest(log: OpLog) -> int:
    ops = mixed(call_keys(log), output_keys(log), log.number).sum(keepdims=True)
    return int(mixed(ops, text_keys([(log.rank, log.role)]))[0])
