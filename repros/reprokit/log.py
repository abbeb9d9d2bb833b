"""Heartbeats as they happen, and the receipt at the end."""

import contextlib
import json
import math
import os
import platform
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from reprokit.errors import SetupError


class Log:
    """Sends each heartbeat to stdout and to the JSONL file, and keeps what the receipt needs."""

    def __init__(self, jsonl: Path | None, receipt: Path | None) -> None:
        self._jsonl = _open_output(jsonl, "--jsonl")
        # Opened now, so that a bad path shows before the work; emptied only once there is work to record.
        self._receipt = _open_output(receipt, "--out")
        self._facts: dict[str, Any] | None = None
        self._results: list[dict[str, Any]] = []
        self._counters: Counter[str | None] = Counter()
        self._complete = False
        self.failed = False
        # Results too large for a heartbeat.
        self.details: dict[str, Any] = {}

    def open(self, **facts: Any) -> None:
        self._facts = {**facts, "python": platform.python_version()}
        self.event("open", **self._facts)

    def iteration(self, ms: float, case: str | None = None, **fields: Any) -> None:
        """Iterations are numbered from 0 within each case."""
        named = {} if case is None else {"case": case}
        self.failed |= "MISMATCH" in fields
        self.event("iter", **named, i=self._counters[case], ms=round(ms, 4), **fields)
        self._counters[case] += 1

    def finding(self, text: str, ok: bool = True, blocks: Sequence[Mapping[str, Any]] = ()) -> None:
        """Send the answer in one line, which heads triage's report, and the blocks that show it."""
        self.failed |= not ok
        self.details["finding"] = text
        self.event("finding", text=text, ok=ok, **({"blocks": blocks} if blocks else {}))

    def result(self, table: str, **columns: Any) -> None:
        """A row that is information, and cannot fail."""
        self.check(table, None, **columns)

    def check(self, table: str, failure: str | None, **columns: Any) -> None:
        """A row that passed, or else failed for the one-line reason given."""
        self.failed |= failure is not None
        reason = {} if failure is None else {"reason": failure}
        self._results.append({"table": table, **columns, "ok": failure is None, **reason})
        self.event("result", **self._results[-1])

    def done(self) -> None:
        self._complete = True
        self.event("done", iters=self._counters.total(), rc=int(self.failed))

    def event(self, kind: str, **fields: Any) -> None:
        line = json.dumps(_strict_json({"ev": kind, **fields, "t": round(time.time(), 4)})) + "\n"
        # One write a line, so that a runtime's own logging cannot land inside it.
        print(line, end="", flush=True)
        if self._jsonl:
            self._jsonl.write(line)
            _sync(self._jsonl)

    def close(self) -> None:
        if self._facts is not None:
            self._write_receipt()
            self.event("closed")
        for file in (self._jsonl, self._receipt):
            if file:
                file.close()

    def _write_receipt(self) -> None:
        if not self._receipt:
            return
        receipt = {
            "complete": self._complete,
            "ok": self._complete and not self.failed,
            "open": self._facts,
            "results": self._results,
            **self.details,
        }
        with contextlib.suppress(OSError):  # A pipe has nothing to empty.
            self._receipt.truncate(0)
        self._receipt.write(json.dumps(_strict_json(receipt), indent=1) + "\n")
        _sync(self._receipt)


def _open_output(path: Path | None, option: str) -> TextIO | None:
    if path is None:
        return None
    try:
        return path.open("a", encoding="utf-8")
    except OSError as error:
        raise SetupError(f"cannot write {path} ({error.strerror}); give {option} another path") from error


def _sync(file: TextIO) -> None:
    """A hang can take the host down with it, and the last line is the one that matters."""
    file.flush()
    with contextlib.suppress(OSError):  # Pipes and terminals cannot be synced.
        os.fsync(file.fileno())


def _strict_json(value: Any) -> Any:
    """JSON has no NaN or infinity, and here they are findings: they become "nan" and "inf"."""
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, Mapping):
        return {key: _strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict_json(item) for item in value]
    return str(value) if isinstance(value, Path) else value
