"""Compares the ranks' collectives by group and number, and names the ranks that are out of step."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from triage.analysis.stacks.sentence import ranks_text
from triage.analysis.trial.stats import last_iteration
from triage.model.blocks import table
from triage.model.finding import ANSWER, REMARK, Finding
from triage.model.heartbeats import Heartbeats

COLLECTIVE = "collective"
_UNEVEN = "Uneven inputs would explain it, or a branch that only one rank takes."
_MOST_ROWS = 24


@dataclass(frozen=True, slots=True)
class Collective:
    """One rank's call, as PyTorch's flight recorder has it."""

    number: int
    op: str
    # Its types and sizes, if all ranks must give the same.
    data: str = ""
    is_done: bool = True
    # The user's frames as `file:line`, innermost first.
    lines: tuple[str, ...] = ()
    # How many calls came from those lines before it. None if the recorder has dropped some.
    earlier: int | None = None

    @property
    def site(self) -> tuple[str, ...]:
        return self.op, self.data, *self.lines


@dataclass(frozen=True)
class RankCalls:
    rank: str
    # By group, the latest in order.
    calls: Mapping[str, tuple[Collective, ...]]
    # By group, its ranks as torch prints them.
    members: Mapping[str, str] = field(default_factory=dict)
    # "clean" or "raised", once it has exited.
    exit: str | None = None

    def count(self, group: str) -> int:
        return calls[-1].number if (calls := self.calls.get(group)) else 0

    def around(self, group: str, number: int) -> Collective | None:
        return next((call for call in reversed(self.calls.get(group, ())) if call.number == number), None)

    @property
    def open_call(self) -> Collective | None:
        return next((call for calls in self.calls.values() for call in calls if not call.is_done), None)


class _Reading(NamedTuple):
    text: str
    # The call that is missed, with the line that the text names.
    call: Collective
    line: str | None
    blamed: Sequence[RankCalls] = ()
    remedy: str | None = None
    priority: int = ANSWER


def collective_finding(ranks: Sequence[RankCalls]) -> Finding | None:
    """Returns None if the ranks agree. `{step}` in its text is for whoever knows the iterations."""
    groups = _groups(ranks)
    readings = [*_mismatches(groups), *sorted(_lags(groups), key=lambda lag: (-lag.priority, not lag.blamed))]
    if not readings:
        return None
    reading = readings[0]
    file, _, line = (reading.line or "").rpartition(":")
    return Finding(
        COLLECTIVE,
        reading.text,
        reading.priority,
        file=file or None,
        line=int(line) if line.isdecimal() else None,
        op=reading.call.op,
        rank=reading.blamed[0].rank if len(reading.blamed) == 1 else None,
        remedy=reading.remedy,
        topic="Collectives",
        blocks=(
            table(("Group", "Ranks", "Calls", "Last call", "Line", "State"), _rows(groups)[:_MOST_ROWS]),
        ),
        data={"earlier": reading.call.earlier},
    )


def at_its_step(finding: Finding, heartbeats: Heartbeats) -> Finding:
    """Names the step if the missed call comes once in each, so that its count is that of the iterations."""
    earlier, last = finding.data.get("earlier"), last_iteration(heartbeats)
    firsts = [int(number) for series in heartbeats.series[:1] for number in series.columns.i[:1]]
    step = firsts[0] + earlier if earlier and firsts else None
    if step is None or last is None or not last - 1 <= step <= last + 1:
        return replace(finding, text=finding.text.replace("{step}", ""))
    return replace(finding, text=finding.text.replace("{step}", f" at step {step}"), iteration=step)


def _groups(ranks: Sequence[RankCalls]) -> dict[str, list[RankCalls]]:
    """A rank that has yet to call a group is known to be in it only from torch's list."""
    groups: dict[str, list[RankCalls]] = defaultdict(list)
    listings: dict[str, set[str]] = {}
    for rank in ranks:
        for group in rank.calls:
            groups[group].append(rank)
            if group not in listings:
                listings[group] = set(re.findall(r"\d+", rank.members.get(group, "")))
    by_name = {rank.rank: rank for rank in ranks}
    for group, members in groups.items():
        absent = (listings[group] & by_name.keys()) - {rank.rank for rank in members}
        members += [by_name[name] for name in absent if group in by_name[name].members]
    return {group: members for group, members in groups.items() if len(members) > 1}


def _mismatches(groups: Mapping[str, Sequence[RankCalls]]) -> Iterator[_Reading]:
    for group, members in groups.items():
        votes: dict[int, dict[tuple[str, str], list[RankCalls]]] = defaultdict(lambda: defaultdict(list))
        for rank in members:
            for number, call in {call.number: call for call in rank.calls.get(group, ())}.items():
                votes[number][call.op, call.data].append(rank)
        if disputed := [number for number, sides in votes.items() if len(sides) > 1]:
            most, *others = sorted(votes[min(disputed)].values(), key=len, reverse=True)
            yield _mismatch(group, min(disputed), most, others[0])


def _mismatch(group: str, number: int, most: list[RankCalls], odd: list[RankCalls]) -> _Reading:
    usual, own = most[0].around(group, number), odd[0].around(group, number)
    assert usual and own
    line, own_line = _telling_line(usual, own), _telling_line(own, usual)
    if len(most) == len(odd):
        text = (
            f"the ranks disagree on collective {number}: {_names(most)} called {_call(usual, line, True)}, "
            f"and {_names(odd)} {_call(own, own_line, True)}"
        )
        return _Reading(text, usual, line, remedy=_UNEVEN)
    following = odd[0].around(group, number + 1)
    if (own.op, own.lines) == (usual.op, usual.lines):
        text = (
            f"{_names(odd)} gave {own.data} to {_call(usual, line)}{{step}}, and {_names(most)} {usual.data}"
        )
    elif following and following.site == usual.site and _successor(odd[0], group, own) != usual.site:
        text = (
            f"{_names(odd)} called {_call(own, own_line)} before {_call(usual, line)}{{step}}, and "
            "the others after it"
        )
    elif _successor(odd[0], group, usual) == own.site:
        text = f"{_names(odd)} skipped {_call(usual, line)}{{step}}; {_waiting(most, usual)}"
    else:
        text = (
            f"{_names(odd)} called {_call(own, own_line, True)}{{step}}, where {_names(most)} called "
            f"{_call(usual, line, True)}"
        )
    return _Reading(text, usual, line, odd)


def _successor(rank: RankCalls, group: str, call: Collective) -> tuple[str, ...] | None:
    """Returns what followed such a call the last time that all was well."""
    before = [earlier for earlier in rank.calls.get(group, ()) if earlier.number < call.number]
    pairs = reversed(list(pairwise(before)))
    return next((late.site for early, late in pairs if early.site == call.site), None)


def _lags(groups: Mapping[str, Sequence[RankCalls]]) -> Iterator[_Reading]:
    """Yields a reading for each group in which some ranks have made fewer calls than the rest."""
    for group, members in groups.items():
        fewest = min(rank.count(group) for rank in members)
        behind = [rank for rank in members if rank.count(group) == fewest]
        ahead = [rank for rank in members if rank.count(group) > fewest and rank.exit != "clean"]
        call = ahead[0].around(group, fewest + 1) if ahead else None
        if call is None or any(rank.exit == "raised" for rank in behind):
            continue
        if gone := [rank for rank in behind if rank.exit]:
            line = _telling_line(call, None)
            text = (
                f"{_names(gone)} ended early, after {fewest} collectives, and {_names(ahead)} went on to "
                f"number {call.number}, {_call(call, line)}"
            )
            yield _Reading(text, call, line, gone, _UNEVEN)
        elif not call.is_done:
            yield _lag(behind, ahead, call)


def _lag(behind: list[RankCalls], ahead: list[RankCalls], call: Collective) -> _Reading:
    line = _telling_line(call, behind[0].open_call)
    if free := [rank for rank in behind if rank.open_call is None]:
        # Their stacks say why.
        text = (
            f"{_names(free)} {'has' if len(free) == 1 else 'have'} not reached {_call(call, line)}; "
            f"{_waiting(ahead, call)}"
        )
        return _Reading(text, call, line, free, priority=REMARK)
    if len(behind) < len(ahead):
        text = f"{_names(behind)} skipped {_call(call, line)}{{step}}; {_waiting(ahead, call)}"
        return _Reading(text, call, line, behind)
    text = (
        f"the ranks wait for each other in different groups: {_names(ahead)} in call {call.number} of one, "
        f"{_call(call, line)}, which {_names(behind)} left after {call.number - 1}"
    )
    return _Reading(text, call, line, remedy=_UNEVEN)


def _telling_line(call: Collective, other: Collective | None) -> str | None:
    """Returns the innermost line that the other call lacks, since both may go through one helper."""
    own = (line for line in call.lines if other is None or line not in other.lines)
    return next(own, call.lines[0] if call.lines else None)


def _call(call: Collective, line: str | None, with_data: bool = False) -> str:
    place = f" of {line.rpartition('/')[2]}" if line else ""
    return f"the `{call.op}`{place}" + (f" with {call.data}" if with_data and call.data else "")


def _waiting(ranks: Sequence[RankCalls], call: Collective) -> str:
    verb = "made it" if call.is_done else f"{'waits' if len(ranks) == 1 else 'wait'} in it"
    return f"{_names(ranks)} {verb}"


def _names(ranks: Sequence[RankCalls]) -> str:
    return ranks_text(rank.rank for rank in ranks)


def _rows(groups: Mapping[str, Sequence[RankCalls]]) -> list[tuple[object, ...]]:
    alike: dict[tuple[object, ...], list[RankCalls]] = defaultdict(list)
    for group, members in groups.items():
        for rank in members:
            last = (rank.calls.get(group) or (Collective(0, ""),))[-1]
            state = "exited" if rank.exit else "done" if last.is_done else "waits"
            lines = " from ".join(line.rpartition("/")[2] for line in last.lines[:3])
            alike[group, last.number, f"{last.op} {last.data}".strip(), lines, state].append(rank)
    return [(key[0], _names(ranks).partition(" ")[2], *key[1:]) for key, ranks in alike.items()]
