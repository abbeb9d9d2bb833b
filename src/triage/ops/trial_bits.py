"""What one trial's logs show by themselves."""

from collections.abc import Iterable

import numpy as np

from triage.model.ops import TrialOps
from triage.ops.arrays import marked, mixed, text_keys
from triage.ops.log.model import OpLog
from triage.ops.log.tables import read_sums
from triage.ops.tensors import call_keys, is_known, output_keys


def trial_ops(logs: Iterable[OpLog]) -> TrialOps:
    """Count and digest the ops of a trial's logs."""
    count = hashed = digest = 0
    has_gaps = False
    notes: list[str] = []
    for log in logs:
        count += log.total
        hashed += int(marked(len(log), log.outputs.row[is_known(log.outputs)]).sum())
        digest += _digest(log)
        notes += log.notes
        has_dropped = log.head < log.total
        sums = read_sums(log.folder, log.name) if has_dropped else ()
        digest += sum(map(int, sums))
        has_gaps |= log.stopped or (has_dropped and not len(sums))
    return TrialOps(
        count=count,
        hashed=hashed,
        digest=f"{digest % 2**64:016x}" if hashed else None,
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
