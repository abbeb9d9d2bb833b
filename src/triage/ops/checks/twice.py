"""Every op that gave other bits when `--ops twice` ran it again on equal inputs."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from triage.model.blocks import table
from triage.model.finding import Finding
from triage.model.op_findings import CHANGES_BITS, op_finding
from triage.model.ops import Op
from triage.ops import remedies
from triage.ops.coverage import Coverage
from triage.ops.log.model import OpLog, Site, op_in_process
from triage.text.humanize import relative_error

_COLUMNS = ("Op", "Line", "Calls that differed", "Most elements", "Most ULPs")


@dataclass
class Changing:
    """One op on one line, in any module or process."""

    first: Op
    phrase: str
    remedy: str | None
    # By process, how many calls there were. By process and number, those that differed.
    calls: dict[str, int] = field(default_factory=dict)
    differing: set[tuple[str, int]] = field(default_factory=set)
    share: float = 0.0
    ulps: int = 0

    @property
    def how_often(self) -> str:
        return f"{len(self.differing):,} of {max(sum(self.calls.values()), len(self.differing)):,}"


def check(logs: Iterable[OpLog]) -> Iterator[Finding]:
    coverage, found, has_overwritten = Coverage(), dict[object, Changing](), False
    for log in logs:
        calls = _calls_by_line(log)
        for record in coverage.read(log, "twice"):
            if "ulps" not in record:
                has_overwritten = True
                continue
            if (key := _line_of(log.sites[record["site"]])) not in found:
                op = log.op_at(record["number"], record["site"], record["output"])
                remedy = remedies.for_equal_inputs(op.op, record["device"])
                found[key] = Changing(op, op_in_process(op, log), remedy)
            changing = found[key]
            changing.calls[log.name] = calls[key]
            changing.differing.add((log.name, record["number"]))
            changing.share = max(changing.share, record["share"])
            changing.ulps = max(changing.ulps, record["ulps"])
    yield from _findings(sorted(found.values(), key=lambda changing: changing.first.number or 0))
    clean = None if found or has_overwritten else "gave the same bits twice, and no input was overwritten"
    yield from coverage.findings(clean, "were not run twice")


def _line_of(site: Site) -> object:
    return site.op, site.file, site.line, site.backward


def _calls_by_line(log: OpLog) -> Counter[object]:
    calls = Counter[object]()
    for site, count in zip(log.sites, np.bincount(log.site).tolist(), strict=False):
        calls[_line_of(site)] += count
    return calls


def _findings(found: list[Changing]) -> Iterator[Finding]:
    """Yield a finding for each. The first has the table of all."""
    rows = [
        (row.first.name, row.first.location, row.how_often, relative_error(row.share), f"{row.ulps:,}")
        for row in found
    ]
    blocks = [table(_COLUMNS, rows, optional=("Most elements",))]
    for changing in found:
        how = f"in {changing.how_often} calls, by up to {changing.ulps:,} ULP" + "s" * (changing.ulps != 1)
        text = f"{changing.phrase}, gives other bits on equal inputs: {how}"
        op = replace(changing.first, text=text)
        yield op_finding(CHANGES_BITS, op, is_failure=True, remedy=changing.remedy, blocks=tuple(blocks))
        blocks = []
