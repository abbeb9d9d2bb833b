"""A search that is written as a plain procedure, which is run again from its start after each trial."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from triage.model.search import SearchState
from triage.searches.engine import Engine, Outcome, Setting

T = TypeVar("T")


class _TrialsNeeded(Exception):
    pass


class Procedure(Engine[Setting]):
    """`_run` returns the answer. Where it calls `_need` for trials that it lacks, it stops for now."""

    def __init__(self, start: Setting, confidence: float) -> None:
        super().__init__(start, confidence)
        # Whether each trial failed, in their order.
        self.failures: dict[Setting, list[bool]] = defaultdict(list)
        # What to say while the trials that are needed next run.
        self._progress = SearchState("searching", "")
        self._wanted: Mapping[Setting, int] = {}

    @abstractmethod
    def _run(self) -> SearchState: ...

    def _need(self, trials: Mapping[Setting, int], meanwhile: Sequence[Setting] = ()) -> None:
        """Ask for so many trials of each setting in all. Idle workers try each of `meanwhile` once."""
        if any(len(self.failures[setting]) < count for setting, count in trials.items()):
            self._wanted = {**trials, **{setting: 1 for setting in meanwhile if setting not in trials}}
            raise _TrialsNeeded

    def _learn(self, setting: Setting, outcome: Outcome) -> None:
        self.failures[setting].append(outcome == "failed")

    def _choose(self, running: Sequence[Setting], built: Setting | None) -> Setting | None:
        """Settings keep in step, so that a machine that drifts favours none."""
        self._state()
        begun = {setting: len(self.failures[setting]) + running.count(setting) for setting in self._wanted}
        lacking = (setting for setting, count in self._wanted.items() if begun[setting] < count)
        return min(lacking, key=begun.__getitem__, default=None)

    def _state(self) -> SearchState:
        self._wanted = {}
        try:
            return self._run()
        except _TrialsNeeded:
            return self._progress


def fewest(items: Sequence[T], fails: Callable[[tuple[T, ...]], bool], most: int) -> tuple[T, ...]:
    """Return few of the items that fail together, given that all do. Earlier items are preferred.

    It halves its way to the shortest start of the list that fails, whose last item is thus needed, and does
    the same with those before that one. After `most` needed items it keeps the rest.
    """
    needed: tuple[T, ...] = ()
    rest = tuple(items)
    while rest and len(needed) < most:
        if needed and fails(needed):
            return needed
        low, high = 0, len(rest)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if fails((*rest[:middle], *needed)) else (middle, high)
        needed, rest = (rest[low], *needed), rest[:low]
    return (*rest, *needed)
