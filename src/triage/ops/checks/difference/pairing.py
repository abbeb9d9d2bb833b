"""Pairs the processes of two trials: ranks, DataLoader workers and pools."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from triage.ops.log.model import Column, OpFlag, OpLog, Tensors, is_loader
from triage.ops.log.reader import read_log, read_logs


class Identity(NamedTuple):
    rank: str
    role: str
    # How many such processes had started by then. 0 for processes that are compared as one.
    ordinal: int


def processes_in(folder: Path) -> dict[Identity, list[str]]:
    """The names of the logs that have hashes. Processes that may share out work have one identity."""
    names: dict[Identity, list[str]] = {}
    seen: Counter[tuple[str, str]] = Counter()
    for log in read_logs(folder, last=1):
        if not (log.hashed and log.total):
            continue
        rank, has_peers = log.rank or "", any(site.flags & OpFlag.COLLECTIVE for site in log.sites)
        # multiprocessing numbers its processes as they are made, which only counts if nothing else tells.
        keeps_number = is_loader(log) or (has_peers and not rank)
        role = log.role if keeps_number else re.sub(r"[-:\d]+$", "", log.role)
        is_distinct = is_loader(log) or has_peers
        seen[rank, role] += is_distinct
        names.setdefault(Identity(rank, role, seen[rank, role] if is_distinct else 0), []).append(log.name)
    return names


def read_as_one(folder: Path, names: Sequence[str], role: str) -> OpLog:
    """As if the processes were threads of one. Only the columns that a comparison reads are merged."""
    logs = [read_log(folder, name) for name in names]
    if len(logs) == 1:
        return logs[0]
    return replace(
        logs[0],
        role=role,
        total=sum(log.total for log in logs),
        head=sum(len(log) for log in logs),
        # The sums of processes that share out work cannot be paired, so what they dropped stays unseen.
        name="",
        stopped=any(log.stopped or log.head < log.total for log in logs),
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
