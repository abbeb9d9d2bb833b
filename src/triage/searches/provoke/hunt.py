"""What each trial of a provocation says: any failure counts, but for a timeout that our own delay tripped."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from triage.analysis.failures.same_failure import failure_of
from triage.analysis.failures.timeouts import tripped_timeout
from triage.analysis.trial.digests import digest_values
from triage.model.failure import Failure
from triage.model.finding import Finding
from triage.model.op_findings import FIRST_NAN
from triage.model.plan import Plan
from triage.model.serialization import DecodeError, decode
from triage.searches.engine import Outcome
from triage.searches.hunt import Hunt, Observation, digests_disagree
from triage.session.model import Session, Trial


@dataclass(frozen=True)
class EarlierFailure:
    failure: Failure | None = None
    failed: int = 0
    valid: int = 0


class ProvokedHunt(Hunt):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.controls: list[Trial] = []
        self.earlier = EarlierFailure()
        with suppress(DecodeError):
            self.earlier = decode(EarlierFailure, self._search.data)

    @property
    def basis(self) -> object:
        return len(self.controls)

    @property
    def description(self) -> str | None:
        return str(self.earlier.failure) if self.earlier.failure else None

    @property
    def passed_controls(self) -> list[Trial]:
        return [trial for trial in self.controls if trial.verdict == "pass"]

    @property
    def do_bits_agree(self) -> bool:
        """Whether the controls have usual bits. One that differs from those has shown the failure bare."""
        later = self.passed_controls[1:]
        return 2 * sum(map(self._has_other_bits, later)) <= len(later)

    def changed_op(self, trial: Trial) -> Finding | None:
        """Return the first op that differs from the controls'. Without a seed, only a new nan can show."""
        has_usual_nan = any(control.finding(FIRST_NAN) for control in self.controls)
        nan = None if has_usual_nan else trial.finding(FIRST_NAN)
        return (_difference(trial) if self.do_bits_agree else None) or nan

    def timeout_of(self, seen: Observation) -> str | None:
        return tripped_timeout(seen.trial, self.passed_controls) if self._has_failed(seen) else None

    def others(self) -> Iterator[Observation]:
        return (seen for seen in super().others() if not self.timeout_of(seen))

    def _add(self, session: Session, trial: Trial) -> None:
        self.observations.append(Observation(trial, failure_of(trial), None, None))
        if trial.arm == self._start and trial.valid:
            self.controls.append(trial)

    def _outcome(self, seen: Observation) -> Outcome | None:
        if not seen.trial.valid:
            return "cannot-run" if seen.trial.verdict == "setup" else "other"
        if not self._has_failed(seen):
            return "passed"
        wanted, failure = self.earlier.failure, seen.failure or Failure("mismatch")
        return "other" if self.timeout_of(seen) or (wanted and not wanted.is_same(failure)) else "failed"

    def _has_failed(self, seen: Observation) -> bool:
        trial = seen.trial
        return bool(
            trial.failed or self.changed_op(trial) or (self.do_bits_agree and self._has_other_bits(trial))
        )

    def _has_other_bits(self, trial: Trial) -> bool:
        usual = frozenset(digest_values(self.passed_controls[0]) if self.passed_controls else ())
        return bool(_difference(trial)) or digests_disagree(frozenset(digest_values(trial)), usual)


def _difference(trial: Trial) -> Finding | None:
    return next((finding for finding in trial.findings if finding.pair and finding.call), None)
