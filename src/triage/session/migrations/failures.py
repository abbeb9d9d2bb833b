"""Format 1 stored a trial's failure only as the sentence in its `reason`."""

import re

from triage.model.failure import Failure, split_exception
from triage.model.journal import TrialEnded
from triage.model.stacks import Frame

_STATUS = re.compile(
    r"(?:exit -?\d+|the log ends in an? \w+)(?: after iteration \d+| before the first heartbeat)?: "
    r"(?:rank (?P<rank>\d+): |FAILED \S+ - )?"
)
_PLACE = re.compile(r", at (?P<file>[^\s:]{1,200}):(?P<line>\d{1,9})(?: in (?P<function>[\w<>]+))?")
_DEATH = re.compile(r"(?:rank (?P<rank>\d+) )?died of (?P<signal>SIG[A-Z]+)")
# Python's usual exit status, and counts that differ between trials.
_NOISE = re.compile(r"^exit 1(?: after iteration \d+)?: | after iteration \d+| \(\d+ failing results\)")


def failure_in_reason(end: TrialEnded, stuck_at: Frame | None, op_text: str | None) -> Failure:
    """Reads a failure out of `end.reason`, without what that says of the op in flight."""
    assert end.verdict is not None
    reason = re.sub(rf"; (?:in \w+ \w+, )?{re.escape(op_text)}", "", end.reason) if op_text else end.reason
    status, place, death = _STATUS.match(reason), _PLACE.search(reason), _DEATH.match(reason)
    said = reason[status.end() : place and place.start()] if status else None
    kind, message = split_exception(said) if said else (None, reason.partition("; ")[2] if death else reason)
    named = place and Frame(place["file"], int(place["line"]), place["function"] or "<module>")
    who = status or death
    # A hang's reason was all our own words.
    message = None if end.verdict == "hang" else message
    return Failure(
        end.verdict,
        kind,
        message or None,
        stuck_at or (named if end.verdict == "error" else None),
        signal=death and death["signal"],
        rank=who and who["rank"],
        test=end.test,
        exit_code=end.exit_code if end.verdict in ("error", "setup") else None,
        phase=end.phase,
        text=_NOISE.sub("", reason[: place and place.start()] if end.verdict == "error" else reason),
    )
