"""Whether a provoked trial failed only because our delay outlasted a timeout of the script's own."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from triage.analysis.failures.same_failure import failure_of
from triage.model.command import PROVOKED
from triage.session.model import Trial

_SAYS_TIMEOUT = re.compile(r"(?i)time[d -]*out|deadline|too (?:slow|long)|BrokenBarrier")
_CHECKS_TIME = re.compile(
    r"(?i)timeout|(?:wait|join|acquire)\([^)]|is_alive|elapsed|duration|latency|\btime\(\)|monotonic|perf_counter"
)


def provocation_of(trial: Trial) -> Mapping[str, Any]:
    """Return what its worker noted: whether a way `acted`, the seconds `delayed`, and the `timeouts`."""
    return found.data if (found := trial.finding(PROVOKED)) else {}


def seconds_of(trial: Trial) -> float:
    return trial.end.t - trial.child.t if trial.end and trial.child else 0.0


def tripped_timeout(trial: Trial, controls: Sequence[Trial]) -> str | None:
    """Return the place of such a timeout, in a trial that has failed.

    A real hang may end in a timeout too. Then the trial, less our delays, is clearly longer than a control.
    """
    noted, failure = provocation_of(trial), failure_of(trial)
    delayed, usual = noted.get("delayed"), max(map(seconds_of, controls), default=0.0)
    if not delayed or (controls and seconds_of(trial) - delayed > usual + max(1.0, usual / 2)):
        return None
    routine = {place for control in controls for place in provocation_of(control).get("timeouts", ())}
    failed_at = failure and failure.place
    places = [place for place in noted.get("timeouts", ()) if place not in routine or place == failed_at]
    if places or failure is None:
        return next(iter(places), None)
    is_assertion = failure.type == "AssertionError"
    source = f"{failure.frame and failure.frame.source} {failure.message}" if is_assertion else ""
    is_said = _SAYS_TIMEOUT.search(f"{failure.type} {failure.message or failure.text}")
    return (failure.place or "an unknown line") if is_said or _CHECKS_TIME.search(source) else None
