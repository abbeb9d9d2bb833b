"""A log's text file. Entries count by their position, so a damaged line ends the reading."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from triage.agent._triage_agent.oplog.layout import FORMAT, STREAMS
from triage.model.serialization import decode
from triage.ops.log.model import Column, Site, TensorType

MOST_BYTES, LONGEST_LINE = 64 << 20, 16 << 20
MOST_LINES = 500_000


@dataclass(frozen=True)
class ProcessRecord:
    format: int = FORMAT
    pid: int = 0
    started: float = 0.0
    hashed: bool = False


@dataclass(frozen=True)
class IdentityRecord:
    rank: str | None = None
    role: str = ""


@dataclass(frozen=True)
class StreamRecord:
    name: str = "host"
    slot: int = 0


@dataclass
class Text:
    process: ProcessRecord = ProcessRecord()
    identity: IdentityRecord = IdentityRecord()
    sites: list[Site] = field(default_factory=list)
    types: list[TensorType] = field(default_factory=list)
    threads: list[str] = field(default_factory=list)
    streams: list[StreamRecord] = field(default_factory=lambda: [StreamRecord()])
    # A row for each op: its number, site, stream and mark.
    graphs: dict[int, Column] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    stopped: bool = False
    is_damaged: bool = False


def read_text(path: Path) -> Text:
    text = Text()
    try:
        with path.open("rb") as file:
            for count, line in enumerate(iter(lambda: file.readline(LONGEST_LINE), b"")):
                if file.tell() > MOST_BYTES or count > MOST_LINES or len(line) == LONGEST_LINE:
                    raise ValueError("too long")
                # A last line without its end is still being written.
                if line.endswith(b"\n"):
                    _add(text, json.loads(line))
    except (OSError, ValueError, KeyError, TypeError, OverflowError, RecursionError):
        text.is_damaged = True
    return text


def _add(text: Text, entry: Any) -> None:
    match entry["record"]:
        case "process":
            text.process = decode(ProcessRecord, entry)
        case "identity":
            text.identity = decode(IdentityRecord, entry)
        case "site":
            text.sites.append(decode(Site, entry))
        case "type":
            text.types.append(decode(TensorType, entry))
        case "thread":
            text.threads.append(decode(str, entry["name"]))
        case "stream":
            stream = decode(StreamRecord, entry)
            text.streams.append(StreamRecord(stream.name, stream.slot % STREAMS))
        case "graph":
            text.graphs[decode(int, entry["graph"])] = np.array(entry["ops"], np.int64).reshape(-1, 4)
        case "note" | "stop":
            text.notes.append(decode(str, entry["text"]))
            text.stopped |= entry["record"] == "stop"
