"""Which way makes it fail, and at which lines: whole classes first, then halves, then the answer again."""

import math
from collections.abc import Iterator, Sequence

from triage.agent._triage_agent.way_table import CONTROL
from triage.analysis.stats.proportions import Rate, fisher_p
from triage.model.search import SearchState
from triage.searches.procedure import Procedure, fewest
from triage.searches.provoke.survey import MOST_ANCHORED, Candidate
from triage.text.humanize import listed, plural

# The controls that list the lines, and the trials on which each of the answer's two rates rests.
FIRST_CONTROLS, TRIALS = 3, 10
_LONGER, _PARTS = 5, 8
# Several candidates may be put to the test, and they share the risk of a false answer.
_TESTS = 5
# In these, several threads, processes or streams may run the same lines, and keep their order if all wait.
_OF_SEVERAL = ("thread", "child", "side-stream")


class Provoke(Procedure[str]):
    """A setting is a spec."""

    def __init__(self, classes: Sequence[Candidate], confidence: float = 0.95) -> None:
        super().__init__(CONTROL, confidence)
        self._classes = classes
        self.answer: Candidate | None = None

    def rate(self, spec: str) -> Rate:
        return Rate(sum(self.failures[spec]), len(self.failures[spec]))

    def _start_name(self) -> str:
        return "The command"

    def _has_failed(self) -> bool:
        """It need not fail by itself, but only run."""
        return bool(self.count(CONTROL).valid)

    def _first_choice(self, running: Sequence[str]) -> str | None:
        return CONTROL if len(running) < FIRST_CONTROLS else None

    def _run(self) -> SearchState:
        self._progress = SearchState("searching", "It is running the controls, with nothing changed.")
        self._need({CONTROL: FIRST_CONTROLS + self.count(CONTROL).lost})
        if self._is_frequent(CONTROL):
            text = f"It already fails in {self.count(CONTROL).in_trials} with nothing changed"
            return SearchState("none", f"{text}, so there is nothing to provoke.")
        less_frequent: list[Candidate] = []
        for candidate in self._failing_classes():
            self._progress = SearchState(
                "searching", f"It failed with {candidate.way}, and is halving its lines."
            )
            placed = self._placed(candidate)
            for tried in (placed, placed.scaled(_LONGER)):
                self._progress = SearchState("confirming", f"The best so far is --provoke {tried.spec}.")
                if self._is_frequent(tried.spec, tried.control) and self._stands_out(tried):
                    return self._found(tried)
            less_frequent += [placed, candidate]
        for tried in sorted(less_frequent, key=lambda tried: len(tried.lines) > MOST_ANCHORED):
            if self._is_frequent(tried.spec, tried.control, TRIALS // 2) and self._stands_out(tried):
                return self._found(tried)
        ways = listed(dict.fromkeys(tried.way for tried in self._classes if self.failures[tried.spec]), 8)
        if not self._classes:
            why = "it ran none of its lines beside a thread or process, no op on a card, and no `empty`"
            return SearchState("none", f"No way to provoke it applies: {why}.")
        control, trials = self.rate(CONTROL), sum(map(len, self.failures.values()))
        bare = f"; with nothing changed it failed in {control.failed} of {control.valid}" * bool(
            control.failed
        )
        return SearchState(
            "none",
            f"No way made it fail reliably in {plural(trials, 'trial')} (tried: {ways or 'none'}){bare}.",
        )

    def _failing_classes(self) -> Iterator[Candidate]:
        """Try each class, then each with a longer delay, and then small parts of those that several run."""
        yield from self._failing(self._classes)
        timed = [candidate for candidate in self._classes if candidate.amount]
        # One that has ended in another way, as by a timeout, gets a shorter delay instead.
        yield from self._failing(
            [tried.scaled(1 / _LONGER if self.count(tried.spec).lost else _LONGER) for tried in timed]
        )
        shared = (tried for tried in timed if {tried.who, tried.way} & {*_OF_SEVERAL} and tried.lines[1:])
        yield from self._failing([part for candidate in shared for part in candidate.parts(_PARTS)])

    def _failing(self, candidates: Sequence[Candidate]) -> Iterator[Candidate]:
        for position, candidate in enumerate(candidates):
            self._progress = SearchState("searching", f"It is trying {candidate.way} at every line.")
            self._need({candidate.control: 1})
            if candidate.control != CONTROL and self.failures[candidate.control][0]:
                continue
            later = [other.spec for other in candidates[position + 1 :] if other.control == CONTROL]
            if self._fails(candidate.spec, later):
                yield candidate

    def _placed(self, candidate: Candidate) -> Candidate:
        lines = fewest(candidate.lines, lambda some: self._fails(candidate.only(some).spec), MOST_ANCHORED)
        return candidate.only(lines)

    def _fails(self, spec: str, meanwhile: Sequence[str] = ()) -> bool:
        """Tell whether it fails so many times in a row that the controls would do so only one time in ten."""
        bare = self.rate(CONTROL).fraction
        in_a_row = math.ceil(math.log(0.1) / math.log(min(bare, 0.6))) if bare else 1
        for position in range(in_a_row):
            self._need({spec: position + 1}, meanwhile)
            if not self.failures[spec][position]:
                return False
        return True

    def _is_frequent(self, spec: str, control: str = CONTROL, most_passes: int = 1) -> bool:
        """Run it ten times, beside its control, unless it passes too often before that."""
        if self.failures[spec][:TRIALS].count(False) > most_passes:
            return False
        self._need({spec: TRIALS, control: TRIALS})
        return True

    def _stands_out(self, candidate: Candidate) -> bool:
        own, control = self.rate(candidate.spec), self.rate(candidate.control)
        return own.fraction > control.fraction and fisher_p(own, control) <= (1 - self.confidence) / _TESTS

    def _found(self, candidate: Candidate) -> SearchState:
        self.answer = candidate
        return SearchState("found", "", confidence=self.confidence)
