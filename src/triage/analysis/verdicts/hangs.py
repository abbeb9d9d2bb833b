"""Whether a trial hung, and why we say so."""

import re
from dataclasses import replace

from triage.analysis.output.dumps import pytest_timeout_dump
from triage.analysis.output.exceptions import unseen_exception
from triage.analysis.stacks.culprit import culprit_of
from triage.analysis.stacks.device import device_wait_text, kernels_text, native_lines
from triage.analysis.stacks.sentence import full_pipe_text, has_one_place, who_is_where
from triage.analysis.stacks.threads import threads_text
from triage.analysis.trial.stats import last_iteration
from triage.analysis.verdicts.ending import Ending
from triage.analysis.verdicts.wording import Fault, after_iteration, after_progress, at_frame, in_test
from triage.devices.messages import MESSAGES
from triage.model.evidence import Evidence
from triage.model.failure import Failure
from triage.model.journal import StallFlagged
from triage.model.op_findings import IN_FLIGHT
from triage.model.stacks import Frame, Stack
from triage.text.humanize import duration
from triage.text.sanitize import one_line

_SEVERE = re.compile(r"(?i)critical|fatal|error|TT_THROW|\[[EF]\d* ")
_ENDED_BY = {
    "user": "the user called it hung",
    "time-limit": "its wrapper's time limit ended it",
    "kill": "it did not leave on SIGINT and was killed",
}


def hang_of(ending: Ending) -> Fault | None:
    if (reason := _hang_reason(ending)) is None:
        return None
    evidence, culprit = ending.evidence, culprit_of(ending.evidence)
    stacks = (*(evidence.stacks if evidence and ending.stall else ()), timeout_dump(ending), ending.dump)
    frame = next((stack.place for stack in stacks if stack), None) or ending.stuck_at
    message = reported_hang(ending)
    text = f"the runtime reported: {message}" if message else reason
    failure = Failure("hang", None, message, frame, rank=culprit.rank if culprit else None, text=text)
    # A pool or a queue waits for ever for a worker that has died.
    if (death := ending.first_death) and ending.stall:
        place = at_frame(ending.fatal_stack.place if ending.fatal_stack else None)
        earlier = f"a {death.process} had died of {death.signal}{place}"
        failure = replace(failure, process=death.process, earlier=earlier)
    elif ending.stall and (unseen := unseen_exception(ending.stderr)):
        who, raised = unseen
        failure = replace(failure, earlier=f"a {who} had died of {raised.message}{at_frame(raised.place)}")
    return Fault("; ".join(filter(None, [reason, failure.earlier])), failure)


def _hang_reason(ending: Ending) -> str | None:
    stall, where = ending.stall, after_progress(ending) + in_test(ending, "hang")
    if reported := reported_hang(ending):
        place = _place(ending) or (ending.dump.place if ending.dump else None)
        return "; ".join([f"the runtime reported{where}{at_frame(place)}: {reported}", *_causes(ending)])
    said = ending.messages.get("test-timeout") or ending.tests.timed_out
    if ending.exit_code != 0 and said and not (stall and ending.tests.running):
        dump = timeout_dump(ending)
        limit = re.search(r"Timeout \(?>[\d.]+s\)?", f"{ending.stdout} {said}")
        what = limit[0] if limit else "a Timeout"
        return f"pytest-timeout reported {what}{where}{at_frame(dump.place if dump else None)}"
    if ending.dump and ending.is_stuck:
        return f"no progress follows faulthandler's {ending.dump.header}{where}{at_frame(ending.dump.place)}"
    if stall is None or stall.waiting:
        return None
    if ending.timeout is not None:
        text = f"still running at its --timeout of {duration(ending.timeout)}{where}"
        return "; ".join([text + at_frame(_place(ending)), *_causes(ending)])
    return _stall_reason(ending, stall)


def _stall_reason(ending: Ending, stall: StallFlagged) -> str:
    has_progress = ending.has_heartbeats or ending.tests.starts
    text = f"no {'progress' if has_progress else 'output'} for {duration(ending.stalled_seconds)}"
    culprit = culprit_of(ending.evidence)
    if culprit and stall.ranks == (culprit.rank,):
        text = f"rank {culprit.rank}: {text}"
    if stall.phase == "loop":
        text += after_iteration(stall.last_iteration if stall.ranks else last_iteration(ending.heartbeats))
    elif has_progress:
        text += " before the first iteration" if stall.phase == "startup" else " after done"
    mutex = ending.messages.get("mutex-wait") or ending.messages.get("lock-wait")
    last_words = one_line(ending.stdout[-2000:] + ending.stderr[-2000:], 4000)
    remarks = [
        *_causes(ending),
        _rank_behind(ending, stall),
        f"its last word: {mutex}" if mutex and mutex[-40:] in last_words else None,
        "ended by the user" if ending.stopped_by_user else None,
        _ENDED_BY.get(ending.ended_by or ""),
        None if _is_blocked_in_own_c(ending.evidence) else ending.silence_hint,
    ]
    return "; ".join(filter(None, [text + in_test(ending, "hang") + at_frame(_place(ending)), *remarks]))


def _is_blocked_in_own_c(evidence: Evidence | None) -> bool:
    """Then it is not merely a long test that prints nothing."""
    if evidence is None or not evidence.stacks or not native_lines(evidence.stacks[0]):
        return False
    return all(state.activity == "blocked" for state in evidence.processes)


def _place(ending: Ending) -> Frame | None:
    evidence = ending.evidence
    if evidence is None or not evidence.stacks:
        return ending.stuck_at
    return (evidence.stacks[0].place or ending.stuck_at) if has_one_place(evidence) else None


def _causes(ending: Ending) -> list[str]:
    """What the stall's evidence shows beyond the line."""
    evidence = ending.evidence
    if evidence is None or ending.stall is None:
        return []
    has_line = bool(evidence.stacks) and has_one_place(evidence)
    names_an_op = any(finding.kind == IN_FLIGHT for finding in ending.ops)
    texts = [
        native_lines(evidence.stacks[0]) if has_line else None,
        threads_text(evidence.stacks[0]) if has_line else None,
        kernels_text(evidence),
        full_pipe_text(evidence) or who_is_where(evidence),
        device_wait_text(evidence) if has_line and not names_an_op else None,
    ]
    return list(filter(None, texts))


def _rank_behind(ending: Ending, stall: StallFlagged) -> str | None:
    """Without stacks to compare, heartbeats are all there is."""
    if len(stall.ranks) != 1 or (ending.evidence and len(ending.evidence.stacks) > 1):
        return None
    return f"rank {stall.ranks[0]} is furthest behind, but may only be waiting for another"


def reported_hang(ending: Ending) -> str | None:
    """A script that exits 0 may only have mentioned the message, so there it must look like the runtime's."""
    said = ending.messages.get("hang") or (ending.messages.get("timeout") if _has_opened(ending) else None)
    if said and ending.exit_code == 0 and not (_SEVERE.search(said) or said.startswith(tuple(MESSAGES))):
        return None
    return said


def _has_opened(ending: Ending) -> bool:
    return ending.has_iterated or any(
        event.kind in ("open", "captured") for event in ending.heartbeats.events
    )


def timeout_dump(ending: Ending) -> Stack | None:
    has_printed = "test-timeout" in ending.messages
    printed = pytest_timeout_dump(ending.stdout or ending.stderr) if has_printed else None
    return printed or ending.tests.stack(ending.tests.timed_out)


def waiting_text(line: str) -> str:
    holder = lock_holder(line)
    return f"waiting for the device, held by {f'pid {holder}' if holder else 'another process'}"


def lock_holder(line: str) -> int | None:
    found = re.search(r"\bPID: ?(\d{1,9})\b", line)
    return int(found[1]) if found else None
