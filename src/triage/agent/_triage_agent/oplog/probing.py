"""How a probe wraps one op's call, on torch and on ttnn alike."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any, NamedTuple

from .text import TextFile


class OpCall(NamedTuple):
    # "torch" or "ttnn".
    framework: str
    name: str
    flags: int
    # Its place in the log.
    number: int
    # torch's overload, ttnn's operation, or what runs an opaque region. No call that a probe makes is logged.
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # Its index in the log's `places`.
    site: int


class Probe:
    """Each process makes its own at its first op. If one raises, the log stops and the script goes on."""

    needs_hashes = False
    # Whether it also wraps the ops that are only recorded into a ttnn trace, and do not run.
    sees_traced_ops = False
    # A generator method. It runs once the op is in the log, and `result = yield` stands for the op's call.
    around: Callable[[OpCall], Generator[None, Any, None]]

    def __init__(self, parameter: str, stem: str, note: Callable[[str], None]) -> None:
        self.parameter, self.note = parameter, note
        # The name of any file of its own begins with this. Bundles leave such files out.
        self.stem, self._records = stem, TextFile(stem)
        self._said_once: set[object] = set()

    def record_at(self, number: int, site: int, **fields: object) -> None:
        """Store JSON values for `OpLog.records`. The site names the op once the log has dropped it."""
        if self._records.is_full:
            self.note("A probe had too many records to keep all.")
        else:
            self._records.add("op", number=number, site=site, **fields)

    def record_once(self, call: OpCall, **fields: object) -> None:
        """Store them only if they are new for the op's site."""
        if (key := (call.site, *fields.items())) not in self._said_once:
            self._said_once.add(key)
            self.record_at(call.number, call.site, **fields)


def before_call(probes: list[Probe], call: OpCall) -> list[Generator[None, Any, None]]:
    """Run each probe up to its `yield`. One that returns before that takes no interest in this op."""
    waiting = []
    for probe in probes:
        if next(started := probe.around(call), False) is None:
            waiting.append(started)
    return waiting


def after_call(waiting: list[Generator[None, Any, None]], result: Any) -> None:
    for probe in reversed(waiting):
        # This runs for every op, and `suppress` takes several times as long.
        try:  # noqa: SIM105
            probe.send(result)
        except StopIteration:
            pass
