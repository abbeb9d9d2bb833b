"""The values that one program computed, as `--ops values` sketched them, and which came from which."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from triage.agent._triage_agent.oplog.layout import BUCKETS, MOST_SKETCHES, SKETCHES
from triage.model.ops import Op
from triage.ops.log.model import Column, OpLog
from triage.ops.log.reader import read_logs
from triage.ops.log.tables import open_sketches
from triage.session.layout import OPS, trial_member
from triage.session.model import Session, Trial

# Ops that do the same work have one name, whatever the framework.
_FAMILIES = {
    "move": r"to_copy|clone|copy|pin_memory|lift_fresh\w*|(from|to)_(torch|device)|cpu"
    r"|to_(layout|memory_config|dtype)|\w+_to_(interleaved|sharded)"
    r"|typecast|(un)?tilize\w*|reshape\w*|permute|transpose|(un)?squeeze\w*|view|move|reallocate",
    "matmul": r"(add|badd)?b?mm|matmul|linear|(add)?mv|(mkldnn_|cudnn_)?conv(olution|\dd)",
    "optimizer": r"(foreach_)?addcdiv|fused_ada\w+",
    "attention": r"\w*(scaled_dot_product|multi_head)\w*(?<!backward)",
    "softmax": r"(safe_|scale_mask_)?softmax(_in_place)?",
    "add": r"add|sub|rsub|subtract|addcmul",
    "mul": r"mul|multiply",
    "mask": r"masked_fill|where",
    "layer_norm": r"(native_)?layer_norm",
    "grid_sample": r"grid_sampler?(_\dd)?",
    "pool": r"\w*pool\dd(_with_indices)?",
}
_LEAST_EPS, _MOST_EPS = 2e-5, 2.0**-7


@cache
def family_of(op: str) -> str:
    name = op.rpartition(".")[2].strip("_")
    return next((family for family, pattern in _FAMILIES.items() if re.fullmatch(pattern, name)), name)


@dataclass(frozen=True, eq=False)
class Values:
    """Each value has a row for each of its forms. The lists have an entry for each value, sources first."""

    logs: list[OpLog]
    records: Column
    value_of_row: Column
    first_row: Column
    log_of: Column
    sources: list[list[int]]
    family: list[str]
    is_backward: list[bool]

    def __len__(self) -> int:
        return len(self.sources)

    @cached_property
    def count(self) -> list[int]:
        """Return each one's elements, or 0 if it has no sketch."""
        return list(self.records["count"][self.first_row].tolist())

    @cached_property
    def buckets(self) -> Column:
        return self.records["figures"][:, :BUCKETS]

    @cached_property
    def row_norm(self) -> Column:
        norms: Column = np.sqrt(np.abs(self.records["figures"][:, BUCKETS + 1], dtype=float))
        return norms

    @cached_property
    def row_spread(self) -> Column:
        """Return the norm without the mean. Rounding leaves a constant some spread, so it has a floor."""
        means = self.records["figures"][:, BUCKETS].astype(float) ** 2 / np.maximum(self.records["count"], 1)
        spreads: Column = np.sqrt(np.maximum(self.row_norm**2 - means, (0.05 * self.row_norm) ** 2))
        return spreads

    @cached_property
    def norm(self) -> list[float]:
        return list(self.row_norm[self.first_row].tolist())

    @cached_property
    def rms(self) -> list[float]:
        return [norm / max(count, 1) ** 0.5 for norm, count in zip(self.norm, self.count, strict=True)]

    @cached_property
    def is_given(self) -> list[bool]:
        """Tell which are inputs, weights and constants, or were made from one of those alone."""
        given: list[bool] = []
        for sources, family in zip(self.sources, self.family, strict=True):
            is_joined = family in ("cat", "concat", "join")
            mixed = not is_joined and sum(self.count[source] != 1 for source in sources) > 1
            given.append(not mixed and all(given[source] for source in sources))
        return given

    @cached_property
    def eps(self) -> list[float]:
        """Return the eps of the shortest format on the way to each. Below bfloat16, a loss is reported."""
        found: list[float] = np.clip(self.records["eps"][self.first_row], _LEAST_EPS, _MOST_EPS).tolist()
        for value, sources in enumerate(self.sources):
            for source in sources:
                found[value] = max(found[value], found[source])
        return found

    @cached_property
    def readers(self) -> list[list[int]]:
        readers: list[list[int]] = [[] for _ in self.sources]
        for value, sources in enumerate(self.sources):
            for source in sources:
                readers[source].append(value)
        return readers

    @property
    def is_whole(self) -> bool:
        """Tell whether all that it computed was sketched."""
        is_full = np.bincount(self.log_of[self.value_of_row]).max() >= MOST_SKETCHES
        return not (is_full or any(log.stopped for log in self.logs))

    def lost(self, is_paired: list[bool]) -> list[bool]:
        """Tell which have no pair, and lead to none."""
        is_lost = [True] * len(self)
        for value in reversed(range(len(self))):
            is_lost[value] = not is_paired[value] and all(is_lost[reader] for reader in self.readers[value])
        return is_lost

    def forms(self, value: int) -> dict[int, int]:
        """Return the first of its rows for each number of elements, which padding and shards make several."""
        end = self.first_row[value + 1] if value + 1 < len(self) else len(self.records)
        counts = self.records["count"]
        return {int(counts[row]): row for row in reversed(range(self.first_row[value], end)) if counts[row]}

    def is_constant(self, value: int) -> bool:
        return bool(self.row_spread[self.first_row[value]] <= 0.051 * self.norm[value])

    def total(self, value: int) -> float:
        return float(self.records["figures"][self.first_row[value], BUCKETS])

    def has_nan(self, value: int) -> bool:
        return bool(self.records["figures"][self.first_row[value], BUCKETS + 2] > 0)

    def op(self, value: int) -> Op:
        record = self.records[self.first_row[value]]
        return self.logs[int(self.log_of[value])].op_at(
            int(record["number"]), int(record["site"]), max(record["output"], 0)
        )


def sketched_trial(session: Session, folder: Path, side: str) -> Trial | None:
    """Return the trial of a recorded session to stand for a side. An earlier diff has one of that name."""
    sketched = (
        trial
        for trial in session.trials
        if any((folder / trial_member(trial.number) / OPS).glob(f"values/*{SKETCHES}"))
    )
    return min(sketched, key=lambda trial: (trial.arm != side, trial.verdict != "pass"), default=None)


def read_values(folder: Path) -> Values:
    """Read all processes as one. Whatever the files hold, each source is an earlier value."""
    logs = read_logs(folder)
    tables = [open_sketches(folder, log.name) for log in logs]
    records = np.concatenate([open_sketches(folder, ""), *tables])
    log_of_row = np.repeat(np.arange(len(logs)), [len(table) for table in tables])
    starts = np.searchsorted(log_of_row, log_of_row)
    del tables
    np.nan_to_num(records["figures"], False, 0, 0, 0)
    np.nan_to_num(records["eps"], False, 0, 0, 0)
    records["count"][(records["figures"][:, -1] < 0) | (records["count"] >> np.uint64(48) > 0)] = 0
    is_first = (records["form"] == 0) | (np.arange(len(records)) == starts)
    first_row, value_of_row = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    links = records["sources"][first_row].astype(np.int64)
    rows = links + starts[first_row, None]
    sources = np.where(
        (links >= 0) & (rows < first_row[:, None]), value_of_row[rows.clip(0, len(records) - 1)], -1
    )
    numbers, outputs, counts = (records[field][first_row].tolist() for field in ("site", "output", "count"))
    tables_of_sites = (logs[log].sites for log in log_of_row[first_row].tolist())
    sites = [
        table[min(number, len(table) - 1)] for table, number in zip(tables_of_sites, numbers, strict=True)
    ]
    families = [
        "join" if not count else "move" if output < 0 else family_of(site.op)
        for site, output, count in zip(sites, outputs, counts, strict=True)
    ]
    lists = [[source for source in row if source >= 0] for row in sources.tolist()]
    are_backward = [site.backward for site in sites]
    return Values(
        logs, records, value_of_row, first_row, log_of_row[first_row], lists, families, are_backward
    )
