"""The answer in words: the way, the line, and what the two imply together with the failure."""

import re

from triage.agent._triage_agent.way_table import WAYS
from triage.model.failure import Failure
from triage.model.ops import Op
from triage.searches.provoke.survey import MOST_ANCHORED, Candidate
from triage.text.humanize import listed

_WHO = {"main": "the main thread", "thread": "a thread", "child": "a child process"}
_TAKES_A_LOCK = re.compile(r"\.acquire\(|^(?:async )?with [\w.\[\], ]+:")
_COPIES = ("copy_", "_to_copy")
_IMPLIED = {
    "empty": "something reads memory that nothing has written. Write all of it, or use `zeros`",
    "padding": "a later op reads the padding. Set it first, with `fill_implicit_tile_padding`",
    "op-pause": "it depends on when ops are enqueued. Look for a missing event between queues or devices",
    "noc": "a kernel uses data before its transfer has ended. Look for a missing NoC barrier or semaphore",
}


def condition(candidate: Candidate) -> str:
    way = WAYS[candidate.way]
    who = _WHO.get(candidate.who, candidate.who.replace("rank", "rank "))
    text = way.phrase.format(
        who=who, amount=f"{candidate.amount:g} {'cycles' if candidate.way == 'noc' else 'ms'}"
    )
    if len(candidate.lines) > MOST_ANCHORED:
        return f"{text} {way.preposition} {len(candidate.lines)} lines, which it could not narrow down"
    places = listed(f"{site.file}:{site.line}" for site in sorted(candidate.lines))
    return f"{text} {way.preposition} {places}" if places else text


def implication(candidate: Candidate, failure: Failure | None, changed: Op | None) -> str:
    """Say what the result suggests. `changed` is the first op with other bits than the controls'."""
    if candidate.way in _IMPLIED:
        return _IMPLIED[candidate.way]
    if candidate.way != "pause":
        return _of_streams(candidate, changed)
    if failure and failure.verdict == "hang" and not candidate.who.startswith("rank"):
        if failure.frame and _TAKES_A_LOCK.search(failure.frame.source or ""):
            return "it then waits for a lock for ever. Look for two locks that are taken in opposite orders"
        return "a wait then never ends. Look for a wake-up that is lost between a check and that wait"
    if candidate.who.startswith("rank"):
        return "another rank goes on without it. Look for a missing barrier, or a collective's `wait`"
    return "something else goes on without waiting for it. Look for a missing lock, join or wait"


def _of_streams(candidate: Candidate, changed: Op | None) -> str:
    is_delayed = changed and any(
        site.line == changed.line and (changed.file or "").endswith(site.file) for site in candidate.lines
    )
    if not (changed and is_delayed):
        return "something reads its result without waiting. Look for a missing `wait_stream` or `wait_event`"
    if changed.op in _COPIES:
        return "the copy's source is reused before the copy has run. Wait for an event before you refill it"
    return "its input is freed or overwritten before it runs. Look for a missing `record_stream` or wait"
