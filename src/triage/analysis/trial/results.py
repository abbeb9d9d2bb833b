"""`result` rows, and a script's own JSON objects, as tables."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from triage.model.heartbeats import says_ok
from triage.model.trial_stats import TrialStats
from triage.text.sanitize import one_line

# The table of JSON objects that are no heartbeats. Nothing in it is checked.
PRINTED = "printed by the script"

ENVELOPE = ("ev", "t", "table")
_DEEPEST = 4

ResultRow = Mapping[str, Any]


@dataclass(frozen=True)
class ResultTable:
    name: str
    columns: tuple[str, ...]
    rows: tuple[ResultRow, ...]


def is_failure(row: ResultRow) -> bool:
    return not says_ok(row)


def cell_text(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "", True: "yes", False: "no"}[value]
    if isinstance(value, float):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    return one_line(value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False))


def tables_of(stats: TrialStats) -> tuple[ResultTable, ...]:
    named: dict[str, list[ResultRow]] = defaultdict(list)
    for fields in stats.results:
        row = {key: value for key, value in fields.items() if key not in ENVELOPE}
        named[cell_text(fields.get("table", "results"))].append(dict(_flattened(row)))
    # Objects with the same keys are rows of one table.
    printed: dict[tuple[str, ...], list[ResultRow]] = defaultdict(list)
    for fields in stats.objects:
        row = dict(_flattened(fields))
        printed[tuple(row)].append(row)
    return (
        *(_table(name, rows) for name, rows in named.items()),
        *(_table(PRINTED, _upright(rows)) for keys, rows in printed.items() if keys),
    )


def _table(name: str, rows: Sequence[ResultRow]) -> ResultTable:
    keys = dict.fromkeys(key for row in rows for key in row)
    # The long reason goes last, where it pushes no figure out of view.
    return ResultTable(name, tuple(sorted(keys, key=lambda key: key == "reason")), tuple(rows))


def _upright(rows: list[ResultRow]) -> list[ResultRow]:
    """One wide object reads better as a list of keys and values."""
    if len(rows) == 1 and len(rows[0]) > 8:
        return [{"key": key, "value": value} for key, value in rows[0].items()]
    return rows


def _flattened(fields: ResultRow, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            value = {str(position): item for position, item in enumerate(value)}
        if isinstance(value, Mapping) and value and depth < _DEEPEST:
            yield from _flattened(value, f"{prefix}{key}.", depth + 1)
        else:
            yield prefix + key, value
