"""What is to be extracted, and whether a script's trial has failed in that way."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from triage.agent._triage_agent.tenstorrent.kinds import FUNCTIONS
from triage.analysis.failures.same_failure import failure_of
from triage.analysis.trial.stats import stats_of
from triage.analysis.verdicts.ops import DEVICE_ERROR
from triage.model.failure import Failure
from triage.model.op_findings import IN_FLIGHT
from triage.model.ops import Op
from triage.ops.log.model import OpFlag, OpLog, OpState
from triage.ops.log.reader import read_logs
from triage.searches.extract.symptoms import SYMPTOMS
from triage.session.layout import OPS, trial_member
from triage.session.model import Trial

# The verdicts of a trial that did not get to its end.
STOPS = ("hang", "crash", "error")
_LATEST_OPS = 1 << 14


@dataclass(frozen=True)
class Target:
    """It is the `data` of the search's plan."""

    # How the original failed, unless only its bits did, and in what share of its trials.
    failure: Failure | None = None
    rate: float = 0.5
    # A key of SYMPTOMS, once the op is known.
    symptom: str | None = None
    op: Op | None = None
    output: str | None = None
    tolerance: float = 0.0


def with_op(target: Target, folder: Path, trial: Trial) -> Target | None:
    """Add the op that a trial of the original has shown to be at fault, if it has."""
    failure = failure_of(trial) if trial.verdict in STOPS else None
    if (
        failure
        and trial.ops
        and (op := _op_at_stop(folder / trial_member(trial.number) / OPS, trial, failure))
    ):
        return replace(target, failure=failure, symptom=failure.verdict, op=op)
    for name, symptom in SYMPTOMS.items():
        # A script may raise because it has seen a nan or a low PCC. Nothing else explains a stop.
        if failure is None or (failure.verdict == "error" and name in ("nan", "inaccurate")):
            for finding in trial.findings:
                if (
                    finding.kind in symptom.findings
                    and finding.call
                    and (finding.is_failure or not finding.pair)
                ):
                    # Well above what is allowed, since made-up data may be worse conditioned.
                    error, allowed = (float(finding.data.get(key, 0)) for key in ("error", "tolerance"))
                    return replace(
                        target, symptom=name, op=finding.call, tolerance=max(allowed, min(error, 1) / 4)
                    )
    return None


def _op_at_stop(folder: Path, trial: Trial, failure: Failure) -> Op | None:
    in_flight = trial.finding(IN_FLIGHT)
    if in_flight and in_flight.call and not in_flight.call.op.startswith("ttnn."):
        return in_flight.call
    logs = read_logs(folder, last=_LATEST_OPS)
    if in_flight:
        return next((_last_enqueued(log) for log in logs if log.pid == in_flight.data.get("pid")), None)
    raised = (_raised(log, failure) for log in sorted(logs, key=lambda log: log.rank != failure.rank))
    return next(filter(None, raised), None) if failure.verdict == "error" else None


def _last_enqueued(log: OpLog) -> Op | None:
    """On ttnn it is the last op or replay before the call that waited. The script then grows backwards."""
    stopped = (
        row for row in reversed(range(len(log))) if log.state[row] in (OpState.ENTERED, OpState.RAISED)
    )
    end = next((row for row in stopped if "close_" not in log.op(row).op), len(log) - 1)
    for row in range(end, -1, -1):
        site = log.sites[log.site[row]]
        is_work = site.op.removeprefix("ttnn.") not in FUNCTIONS and not site.flags & OpFlag.HOST_READ
        if site.framework == "ttnn" and (is_work or site.flags & OpFlag.REPLAY):
            return log.op(row)
    return None


def _raised(log: OpLog, failure: Failure) -> Op | None:
    """The script may have caught other ops' errors, so the lines must agree."""
    for row in (log.state == OpState.RAISED).nonzero()[0][::-1].tolist():
        op = log.op(row)
        # A custom op raises from a line of its own.
        has_other_line = op.backward or "." in op.op.removeprefix("ttnn.") or is_on_the_card(failure)
        is_there = has_other_line or failure.place in (None, op.location)
        if is_there and op.op.removeprefix("ttnn.") not in FUNCTIONS:
            return log.op(row - 1) if op.op == "_linalg_check_errors" and row else op
    return None


def is_on_the_card(failure: Failure) -> bool:
    return DEVICE_ERROR.search(f"{failure.message} {failure.said}") is not None


def strength(target: Target, trial: Trial) -> int:
    """Return 0 unless a script's trial failed in the same way. For bits, return how many results it gave."""
    failure, original = failure_of(trial), target.failure
    if failure is None or trial.end is None or failure.phase == "teardown":
        return 0
    if target.symptom not in STOPS or original is None:
        counts = [series.distinct_digests for series in stats_of(trial).series if target.symptom == "bits"]
        return max([1, *counts]) if (failure.verdict, trial.end.exit_code) == ("mismatch", 1) else 0
    if is_on_the_card(original):
        return int(is_on_the_card(failure) and len({*map(_card_error, (original, failure))} - {None}) < 2)
    if target.symptom == "hang":
        return int(failure.verdict == "hang" and (not failure.frame or failure.frame.function != "<module>"))
    return int(replace(original, frame=None, test=None).is_same(failure))


def _card_error(failure: Failure) -> str | None:
    """A library that meets the card's error next reports only a status of its own."""
    found = re.search(r"device-side assert|illegal \w+|misaligned", failure.message or "")
    return found[0] if found else None


def exact_words(trial: Trial) -> str:
    """Return an error's message with its numbers, which tell if other data failed for the same reason."""
    failure = failure_of(trial)
    is_plain = failure and failure.verdict == "error" and not is_on_the_card(failure)
    return re.sub(r"0x[\da-f]+", "", failure.message or "") if failure and is_plain else ""
