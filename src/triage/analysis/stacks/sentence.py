"""Who is where, in one sentence."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

from triage.analysis.stacks.members import Member, members_of
from triage.model.evidence import Evidence
from triage.text.humanize import listed, plural

_MOST_GROUPS = 4
_MOST_PIDS = 3
# Code outside any function is known by its line.
_TOP_LEVEL = "<module>"


def who_is_where(evidence: Evidence) -> str | None:
    """None unless there are several processes to tell of."""
    groups = _groups(evidence)
    if not groups or (evidence.culprit is None and sum(map(len, groups)) < 2):
        return None
    shown = groups[:_MOST_GROUPS]
    # Without a culprit the reason gives no line, and two groups in one function need theirs.
    with_lines = len(groups) > 1 and (
        evidence.culprit is None or len({_where(group[0], False) for group in shown}) < len(shown)
    )
    clauses = [_clause(group, evidence.culprit, with_lines) for group in shown]
    if len({_where(group[0], True) for group in shown}) < len(shown):
        callers = (_caller(group[0]) for group in shown)
        clauses = [
            text + (f", called at {at}" if at else "") for text, at in zip(clauses, callers, strict=True)
        ]
    if rest := sum(map(len, groups[_MOST_GROUPS:])):
        clauses.append(f"{plural(rest, 'more process')} elsewhere")
    text = "; ".join(clauses)
    return text if evidence.culprit else f"no single process stands out: {text}"


def full_pipe_text(evidence: Evidence | None) -> str | None:
    writers = (member.unread_child for member in members_of(evidence)[:1]) if evidence else ()
    if writer := next(filter(None, writers), None):
        program = os.path.basename(writer.command.partition(" ")[0])
        full = "pipe" if "pipe" in (writer.waits_in or "") else "queue"
        return f"its child `{program}` waits to write to a full {full}, which it does not read"
    return None


def has_one_place(evidence: Evidence) -> bool:
    """Whether one line can stand for the hang without blaming one of several ranks."""
    peers = [first for first, *_ in _groups(evidence) if first.is_rank or first.waits_for("collective")]
    return evidence.culprit is not None or len(peers) < 2


def name_of(members: Sequence[Member]) -> str:
    """Of processes that play the same part, such as `ranks 0, 2 and 4-63`."""
    first = members[0]
    if first.is_rank:
        return _ranks_text(members)
    pids = [str(member.stack.pid) for member in members]
    if first.children and len(members) == 1 and (first.is_launcher or first.parent is None):
        return f"the {'launcher' if first.is_launcher else 'main process'} (pid {pids[0]})"
    if len(members) > _MOST_PIDS:
        text = plural(len(members), first.worker or "process")
    elif first.worker:
        text = f"{first.worker}{'s' if len(pids) > 1 else ''} (pid {listed(pids)})"
    else:
        text = f"{'pids' if len(pids) > 1 else 'pid'} {listed(pids)}"
    works_for_ranks = all(each.rank and each.parent and each.parent.is_rank for each in members)
    return f"{text} of {_ranks_text(members)}" if works_for_ranks else text


def _groups(evidence: Evidence) -> list[list[Member]]:
    groups: dict[object, list[Member]] = defaultdict(list)
    for member in members_of(evidence):
        is_culprit = evidence.culprit is not None and member.stack.pid == evidence.culprit
        if is_culprit or not (member.is_launcher or member.is_idle or member.stack.pid is None):
            part = is_culprit, member.is_rank, member.worker
            groups[part, member.stack.place, member.wait, _caller(member)].append(member)
    return list(groups.values())


def _caller(member: Member) -> str | None:
    """Ranks that wait in one helper for a collective may have come from different lines."""
    return member.own_frames[1].location if member.waits_for("collective") and member.own_frames[1:] else None


def _clause(group: Sequence[Member], culprit: int | None, with_line: bool) -> str:
    first = group[0]
    singular, several = ("waits", "wait") if first.wait and first.stack.pid != culprit else ("is", "are")
    host = f" on {first.stack.host}" if first.stack.host and len(group) == 1 else ""
    return f"{name_of(group)}{host} {singular if len(group) == 1 else several} {_where(first, with_line)}"


def _where(member: Member, with_line: bool) -> str:
    place = member.stack.place
    if place is None:
        return "at an unknown place"
    if place.function == _TOP_LEVEL:
        return _waiting_in(member) + f"at {place.location}"
    call = f" ({member.wait.call})" if member.wait and member.wait.call != place.function else ""
    return f"in `{place.function}`{call}" + (f" at {place.location}" if with_line else "")


def _waiting_in(member: Member) -> str:
    if member.wait is None:
        return ""
    if member.wait.call in ("serving", "socket"):
        return "for requests " if member.wait.call == "serving" else "on a socket "
    return "on the DataLoader " if member.waits_for("loader") else f"in `{member.wait.call}` "


def _ranks_text(members: Sequence[Member]) -> str:
    return ranks_text(member.rank or "?" for member in members)


def ranks_text(names: Iterable[str]) -> str:
    """Words some ranks, as in `ranks 0, 2 and 4-63`."""
    ranks = sorted(set(names), key=lambda rank: (len(rank), rank))
    words = []
    for _, pairs in groupby(enumerate(ranks), _run_key):
        run = [rank for _, rank in pairs]
        words += [f"{run[0]}-{run[-1]}"] if len(run) > 3 else run
    return f"{'ranks' if len(ranks) > 1 else 'rank'} {listed(words, 8)}"


def _run_key(pair: tuple[int, str]) -> object:
    """The same for numbers that follow each other."""
    position, rank = pair
    return int(rank) - position if rank.isdecimal() and len(rank) < 10 else rank
