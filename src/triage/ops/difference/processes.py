"""Pairs the processes of two trials: ranks, DataLoader workers and pools."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from triage.ops.log.model import Column, OpFlag, OpLog, Tensors
from triage.ops.naming import is_loader

# A process's rank, its role, and how many such started before it.
Identity = tuple[str, str, int]



def by_identity(logs: Sequence[OpLog]) -> dict[Identity, OpLog]:
    """`logs` are in the order of their start. Processes that may share out work become one log."""
    groups: dict[Identity, list[OpLog]] = {}
    seen: Counter[tuple[str, str]] = Counter()
    for log in logs:
        if not (log.hashed and len(log)):
            continue
        rank, has_peers = log.rank or "", bool((log.flags & OpFlag.COLLECTIVE).any())
        # multiprocessing numbers its processes as they are made, which only counts if nothing else tells.
        keeps_number = is_loader(log) or (has_peers and not rank)
        role = log.role if keeps_number else re.sub(r"[-:\d]+$", "", log.role)
        seen[rank, role] += is_loader(log) or has_peers
        groups.setdefault((rank, role, seen[rank, role]), []).append(log)
    return {identity: _merged(group, identity[1]) for identity, group in groups.items()}


def _merged(logs: Sequence[OpLog], role: str) -> OpLog:
    """As if the processes were threads of one. Only the columns that a comparison reads are merged."""
    if len(logs) == 1:
        return logs[0]
    head = sum(len(log) for log in logs)
    return replace(
        logs[0],
        role=role,
        total=sum(log.total for log in logs),
        head=head,
        sites=tuple(site for log in logs for site in log.sites),
        types=tuple(each for log in logs for each in log.types),
        threads=tuple(name for log in logs for name in log.threads),
        site=_shifted([log.site for log in logs], [len(log.sites) for log in logs]),
        thread=_shifted([log.thread for log in logs], [len(log.threads) for log in logs]),
        number=np.concatenate([log.number for log in logs]),
        arguments=np.concatenate([log.arguments for log in logs]),
        seed=np.concatenate([log.seed for log in logs]),
        inputs=_merged_tensors(logs, [log.inputs for log in logs]),
        outputs=_merged_tensors(logs, [log.outputs for log in logs]),
    )


def _merged_tensors(logs: Sequence[OpLog], parts: Sequence[Tensors]) -> Tensors:
    return Tensors(
        start=np.append(0, _shifted([part.start[1:] for part in parts], [len(part) for part in parts])),
        type=_shifted([part.type for part in parts], [len(log.types) for log in logs]),
        hash=np.concatenate([part.hash for part in parts]),
        state=np.concatenate([part.state for part in parts]),
        source=_shifted([part.source for part in parts], [len(log.outputs) for log in logs]),
    )


def _shifted(columns: Sequence[Column], sizes: Sequence[int]) -> Column:
    """Indices into tables of these sizes, as indices into the tables joined."""
    offsets = np.cumsum([0, *sizes[:-1]]).tolist()
    return np.concatenate(
        [np.where(column < 0, -1, column + offset) for column, offset in zip(columns, offsets, strict=True)]
    )
