"""How a finding names the process that it is about."""

from __future__ import annotations

from triage.model.ops import Op
from triage.ops.log.model import OpLog


def is_loader(log: OpLog) -> bool:
    return log.role.startswith("DataLoader worker")


def op_in_process(op: Op, log: OpLog) -> str:
    role = log.role if is_loader(log) or not log.rank else ""
    return ", ".join(filter(None, [op.phrase, role and f"in {role}", log.rank and f"on rank {log.rank}"]))
