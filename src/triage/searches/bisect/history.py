"""A graph of commits, numbered so that a sum over every commit's ancestors takes one pass."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from triage.searches.posterior import Floats

Span = tuple[int, int]


class History:
    """Commit 0 is the good end, and stands for every parent outside the range. The last is the bad end.

    Numbered depth first, a commit's ancestors are a few runs of consecutive numbers, and on the main line
    just one (Agrawal, Borgida and Jagadish 1989). Here a commit counts among its own ancestors.
    """

    def __init__(self, parents: Mapping[str, Sequence[str]], good: str, bad: str) -> None:
        self.commits = [good, *_parents_first(parents, good, bad)]
        self.numbers = {commit: number for number, commit in enumerate(self.commits)}
        self._spans: list[list[Span]] = [[(0, 1)]]
        for number, commit in enumerate(self.commits[1:], 1):
            inherited = (
                span
                for parent in parents.get(commit, ())
                for span in self._spans[self.numbers.get(parent, 0)]
            )
            self._spans.append(_joined([(0, 1), *inherited, (number, number + 1)]))
        self._starts, self._ends = np.array([span for spans in self._spans for span in spans]).T.copy()
        self._first_spans = np.cumsum([0, *map(len, self._spans[:-1])])

    def ancestors(self, number: int) -> NDArray[np.bool_]:
        found = np.zeros(len(self.commits), bool)
        for start, end in self._spans[number]:
            found[start:end] = True
        return found

    def relatives(self, number: int) -> NDArray[np.bool_]:
        """Marks the ancestors and the descendants of a commit."""
        itself = (np.arange(len(self.commits)) == number).astype(float)
        return self.ancestors(number) | (self.sum_over_ancestors(itself) > 0)

    def ancestors_of_any(self, chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        spans = np.repeat(chosen, np.diff(self._first_spans, append=len(self._starts)))
        size = len(self.commits) + 1
        opened, closed = (np.bincount(ends[spans], minlength=size) for ends in (self._starts, self._ends))
        return (opened - closed).cumsum()[:-1] > 0

    def sum_over_ancestors(self, values: Floats) -> Floats:
        totals = np.concatenate([[0.0], values.cumsum()])
        return np.add.reduceat(totals[self._ends] - totals[self._starts], self._first_spans)


def _parents_first(parents: Mapping[str, Sequence[str]], good: str, bad: str) -> list[str]:
    order, seen, stack = [], {good, bad}, [(bad, iter(parents.get(bad, ())))]
    while stack:
        commit, unvisited = stack[-1]
        parent = next((older for older in unvisited if older in parents and older not in seen), None)
        if parent is None:
            order.append(commit)
            stack.pop()
        else:
            seen.add(parent)
            stack.append((parent, iter(parents[parent])))
    return order


def _joined(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined
