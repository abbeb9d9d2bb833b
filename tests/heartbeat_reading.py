"""Reads bytes as a trial's streams, and flattens the result so that two readings can be compared."""

from __future__ import annotations

import json
from pathlib import Path

from triage.heartbeats.overrides import parse_overrides
from triage.heartbeats.reader import HeartbeatReader
from triage.model.heartbeats import Heartbeats
from triage.text.source import BytesSource

FIXTURES = Path(__file__).parent / "fixtures" / "heartbeats"


def jsonl(*records: object) -> str:
    return "".join(json.dumps(record) + "\n" for record in records)


def beat(i: int, **fields: object) -> dict[str, object]:
    return {"ev": "iter", "i": i, "ms": 10.0 + i % 7, **fields}


def read(data: bytes | str, *maps: str, pattern: str | None = None, piece: int = 1 << 30) -> Heartbeats:
    source = BytesSource(data.encode() if isinstance(data, str) else data)
    reader = HeartbeatReader({"stdout": source}, parse_overrides(maps, pattern))
    while reader.poll(piece):
        pass
    reader.finish()
    return reader.snapshot()


def everything_in(heartbeats: Heartbeats) -> dict[str, object]:
    """Floats are given as their text, so that NaN equals NaN."""
    series = [
        {
            **vars(each),
            "columns": {name: list(map(repr, column.tolist())) for name, column in _arrays(each.columns)},
            "texts": {
                key: (text.rows.tolist(), text.codes.tolist(), text.values)
                for key, text in each.columns.texts.items()
            },
        }
        for each in heartbeats.series
    ]
    return {**vars(heartbeats), "series": series, "events": list(map(repr, heartbeats.events))}


def _arrays(columns: object) -> list[tuple[str, object]]:
    return [(name, column) for name, column in vars(columns).items() if name != "texts"]
