"""Each op's own error, as `--ops golden` measured it against a reference on the same inputs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from triage.model.blocks import Table, table
from triage.model.finding import Finding
from triage.model.op_findings import INACCURATE, op_finding
from triage.model.ops import Op
from triage.ops.coverage import Coverage
from triage.ops.log.model import OpLog, op_in_process
from triage.text.humanize import relative_error

_COLUMNS = ("Op", "Line", "Error", "PCC", "Allowed", "Calls past it")
_MOST_SOUND_ROWS, _MOST_FINDINGS = 8, 100
# The probe's stand-in for a nan or an inf.
_NOT_FINITE = 1e30


@dataclass(frozen=True)
class Measured:
    op: Op
    phrase: str
    error: float
    tolerance: float
    pcc: float | None
    is_zero: bool

    @property
    def has_failed(self) -> bool:
        return self.error > self.tolerance

    @property
    def rank(self) -> tuple[bool, float, int]:
        """Order the worst first. Of those that look equal, the earliest may be the cause of the others."""
        return not self.has_failed, -float(f"{self.error:.2g}"), self.op.number or 0


def check(logs: Iterable[OpLog]) -> Iterator[Finding]:
    coverage, worst, failures = Coverage(), dict[object, Measured](), Counter[object]()
    for log in logs:
        for record in coverage.read(log, "golden"):
            measured = _measured(log, record)
            key = _line_of(measured.op)
            failures[key] += measured.has_failed
            worst[key] = min(worst.get(key, measured), measured, key=lambda one: one.rank)
    ranked = sorted(worst.values(), key=lambda measured: measured.rank)
    failed = [measured for measured in ranked if measured.has_failed][:_MOST_FINDINGS]
    blocks = [_table(ranked[: len(failed) + _MOST_SOUND_ROWS], failures)] if ranked else []
    for measured in failed:
        data = {"error": measured.error, "tolerance": measured.tolerance}
        op = replace(measured.op, text=_text(measured))
        yield op_finding(INACCURATE, op, is_failure=True, blocks=tuple(blocks), data=data)
        blocks = []
    clean = None if failed else "were as accurate as their formats allow"
    yield from coverage.findings(clean, "had no reference", *blocks)


def _measured(log: OpLog, record: Mapping[str, Any]) -> Measured:
    op = log.op_at(record["number"], record["site"], record["output"])
    return Measured(
        op, op_in_process(op, log), *(record[key] for key in ("error", "tolerance", "pcc", "is_zero"))
    )


def _line_of(op: Op) -> object:
    return op.op, op.file, op.line, op.backward


def _text(measured: Measured) -> str:
    reference = "its golden function" if measured.op.op.startswith("ttnn.") else "float64"
    if measured.error >= _NOT_FINITE:
        return f"{measured.phrase}, gives a nan or an inf, and {reference} does not"
    if measured.is_zero:
        return f"{measured.phrase}, gives only zeros, and {reference} does not"
    pcc = "" if measured.pcc is None else f" (PCC {measured.pcc:.6f})"
    error, allowed = relative_error(measured.error), relative_error(measured.tolerance)
    how = f"it is {error} off {reference}{pcc}, where its format allows {allowed}"
    return f"{measured.phrase}, is inaccurate: {how}"


def _table(ranked: list[Measured], failures: Counter[object]) -> Table:
    def row(measured: Measured) -> tuple[object, ...]:
        op, pcc = measured.op, None if measured.pcc is None else f"{measured.pcc:.6f}"
        error = "nan or inf" if measured.error >= _NOT_FINITE else relative_error(measured.error)
        allowed = relative_error(measured.tolerance)
        return op.name, op.location, error, pcc, allowed, failures[_line_of(op)] or None

    failing = (position for position, measured in enumerate(ranked) if measured.has_failed)
    return table(_COLUMNS, map(row, ranked), failing, "✗", ("Calls past it", "PCC"))
