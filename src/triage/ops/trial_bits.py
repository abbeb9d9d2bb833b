"""What one trial's logs show by themselves."""

from __future__ import annotations

from pathlib import Path

import numpy as np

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
    has_gaps = False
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
        has_gaps |= log.stopped or len(log) < log.total
    nan = min(filter(None, nans), default=None)
    return TrialOps(
        count=count,
        hashed=hashed,
        digest=f"{digest % 2**64:016x}" if hashed else None,
        first_nan=nan.op if nan else None,
        notes=tuple(dict.fromkeys(notes)),
        has_gaps=has_gaps,
    )


def _digest(log: OpLog) -> int:
    """Only the order within a thread counts, since threads interleave by chance."""
    order = np.argsort(log.thread, kind="stable")
    threads = log.thread[order]
    positions = np.arange(len(log)) - np.searchsorted(threads, threads)
    ops = mixed(call_keys(log)[order], output_keys(log)[order], positions).sum(keepdims=True)
    return int(mixed(ops, text_keys([(log.rank, log.role)]))[0])
