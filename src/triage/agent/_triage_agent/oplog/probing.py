"""How a probe wraps one op's call, on torch and on ttnn alike."""

from __future__ import annotations

from collections.abc import Callable, Generator
from contextlib import suppress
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

    def record(self, call: OpCall, **fields: object) -> None:
        """Store JSON values about an op, which a check reads with `OpLog.records`."""
        if self._records.is_full:
            self.note("A probe had too many records to keep all.")
        else:
            self._records.add("op", number=call.number, **fields)


def before_call(probes: list[Probe], call: OpCall) -> list[Generator[None, Any, None]]:
    """Run each probe up to its `yield`. One that returns before that takes no interest in this op."""
    started = (probe.around(call) for probe in probes)
    return [probe for probe in started if next(probe, False) is None]


def after_call(waiting: list[Generator[None, Any, None]], result: Any) -> None:
    for probe in reversed(waiting):
        with suppress(StopIteration):
            probe.send(result)
