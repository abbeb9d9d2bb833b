"""How many ops a probe could check, and which it had to leave out."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from triage.model.blocks import Block
from triage.model.finding import DETAIL, REMARK, Finding
from triage.model.op_findings import OPS_CHECKED, op_finding
from triage.ops.log.model import OpLog
from triage.text.humanize import listed


@dataclass
class Coverage:
    checked: int = 0
    # The calls of each op that was left out.
    skipped: Counter[str] = field(default_factory=Counter)
    has_gaps: bool = False

    def read(self, log: OpLog, probe: str) -> Iterator[Mapping[str, Any]]:
        """Count a log's ops, and yield the probe's other records."""
        calls = np.bincount(log.site, minlength=len(log.sites))
        is_skipped: dict[int, bool] = {}
        for record in log.records(probe):
            if "skipped" in record:
                is_skipped[record["site"]] = is_skipped.get(record["site"], False) or record["skipped"]
            else:
                yield record
        for site, skipped in is_skipped.items():
            if skipped:
                self.skipped[log.sites[site].op] += max(int(calls[site]), 1)
            else:
                self.checked += max(int(calls[site]), 1)
        self.has_gaps |= bool(is_skipped) and log.stopped

    def findings(self, clean: str | None, left_out: str, *blocks: Block) -> Iterator[Finding]:
        """Say what was checked. `clean` says what those ops did if all were sound, `left_out` the rest."""
        ops = f"{self.checked:,} {'op' if self.checked == 1 else 'ops'}"
        if self.checked and not (clean and self.has_gaps):
            text = f"{ops} {clean}" if clean else f"{ops} could be checked"
            yield op_finding(OPS_CHECKED, None, REMARK if clean else DETAIL, text=text, blocks=blocks)
        if self.skipped:
            names = listed((f"`{name}` ({count:,})" for name, count in self.skipped.most_common()), 8)
            yield op_finding("ops-left-out", None, REMARK - 1, text=f"these ops {left_out}: {names}")
