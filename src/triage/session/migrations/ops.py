"""Format 1 stored the op in flight, the first nan and each comparison in records of their own."""

import json
from dataclasses import dataclass

from triage.model.journal import Found, OpsRead, Record
from triage.model.op_findings import FIRST_NAN, comparison_finding, in_flight_finding, op_finding
from triage.model.ops import Op, OpComparison, OpsInFlight
from triage.model.serialization import decode


@dataclass(frozen=True)
class _OldFindings:
    in_flight: tuple[OpsInFlight, ...] = ()
    first_nan: Op | None = None


def migrated_ops(line: bytes) -> list[Record]:
    """Return today's records for an `ops-read` or `ops-compared` record, and none for any other."""
    data = json.loads(line)
    if data["ev"] == "ops-compared":
        comparison = decode(OpComparison, data.get("comparison"))
        findings = (comparison_finding(comparison),)
        return [Found(decode(float, data.get("t")), comparison.scope, findings, comparison.right)]
    if data["ev"] == "ops-read":
        read, old = decode(OpsRead, data), decode(_OldFindings, data["ops"])
        nans = [op_finding(FIRST_NAN, old.first_nan)] if old.first_nan else []
        return [read, Found(read.t, "ops", (*map(in_flight_finding, old.in_flight), *nans), read.trial)]
    return []
