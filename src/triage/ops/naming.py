"""How a finding names the process that it is about."""

from __future__ import annotations

from triage.model.ops import Op
from triage.ops.log.model import OpLog


def op_in_process(op: Op, log: OpLog) -> str:
    return ", ".join(
        filter(None, [op.phrase, log.role and f"in {log.role}", log.rank and f"on rank {log.rank}"])
    )
