"""The fewest earlier tests that a failing test needs."""

from dataclasses import replace

from triage.analysis.stats.proportions import Rate, fisher_p
from triage.model.search import SearchState
from triage.searches.procedure import Procedure, fewest
from triage.text.humanize import listed, plural

# The positions of the earlier tests that run before it.
Earlier = tuple[int, ...]
# The command as it was given.
WHOLE_SUITE: Earlier = (-1,)

# How many passes show that some tests are not enough. It takes the next if the answer does not hold up.
_PASSES = (1, 4, 12)
_CONFIRMATIONS, _MOST_NEEDED = 4, 8


class FewestTests(Procedure[Earlier]):
    def __init__(self, tests: tuple[str, ...], confidence: float = 0.95) -> None:
        """`tests` are those that ran, in their order, up to the one that fails."""
        super().__init__(WHOLE_SUITE, confidence)
        self._tests = tests

    def _start_name(self) -> str:
        return "The suite"

    def _run(self) -> SearchState:
        if not self._tests:
            return SearchState(
                "none", "It fails outside any test that pytest ran, so no test can be left out."
            )
        *earlier, test = self._tests
        for passes in _PASSES:
            self._progress = SearchState("searching", f"{test} fails after {plural(len(earlier), 'test')}.")
            if not earlier or self._fails((), passes):
                return self._alone()
            needed = fewest(range(len(earlier)), lambda some: self._fails(some, passes), _MOST_NEEDED)  # noqa: B023
            names = [earlier[position] for position in needed]
            self._progress = SearchState("confirming", f"{test} seems to need {listed(names)}.")
            self._need(dict.fromkeys([needed, ()], _CONFIRMATIONS * passes))
            own, alone = self.count(needed), self.count(())
            if alone.failed:
                return self._alone()
            if fisher_p(Rate(own.failed, own.valid), Rate(0, alone.valid)) <= 1 - self.confidence:
                text = f"{test} fails after {listed(names)} in {own.in_trials}, and alone in {alone.text}"
                return self._found(f"{text}: look for state that outlives a test.", [*names, test])
        return SearchState(
            "none", f"{test} failed in the suite, but after no choice of earlier tests reliably."
        )

    def _fails(self, earlier: tuple[int, ...], passes: int) -> bool:
        """A trial that ends in another way says nothing, so it gets a second try."""
        count = self.count(earlier)
        if not count.failed and count.passed < passes and count.lost < 2:
            self._need({earlier: passes + count.lost})
        return bool(count.failed)

    def _alone(self) -> SearchState:
        test = self._tests[-1]
        self._need({(): 2})
        if not self.count(()).failed:
            return SearchState("none", f"{test} ran first and failed, but did not fail again alone.")
        alone = self.count(())
        found = self._found(f"{test} fails alone, in {alone.in_trials}: it needs no earlier test.", [test])
        return replace(found, data={**found.data, "is_flaky": alone.passed > 0})

    def _found(self, text: str, tests: list[str]) -> SearchState:
        return SearchState("found", text, confidence=self.confidence, data={"tests": tests})
