"""The failed trials, grouped by what went wrong, and the cause of each group in one clause."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from triage.analysis.failures.hang_sites import stall_evidence, stuck_at
from triage.analysis.failures.same_failure import by_failure, failure_of, op_text
from triage.analysis.stacks.collectives import COLLECTIVE
from triage.analysis.stacks.device import device_wait_text, kernels_text
from triage.analysis.stacks.members import Member, members_of
from triage.analysis.stacks.sentence import full_pipe_text, has_one_place, name_of, who_is_where
from triage.analysis.stacks.threads import threads_text
from triage.model.evidence import Evidence
from triage.model.failure import Failure, Verdict
from triage.model.finding import ANSWER
from triage.model.stacks import Frame, Stack
from triage.session.model import Trial
from triage.text.humanize import listed
from triage.text.sanitize import one_line

_LONGEST_REASON = 240
_LONGEST_NAME = 80
_TRIALS_COMPARED = 20


@dataclass(frozen=True, eq=False)
class FailureGroup:
    """Trials with the same failure."""

    verdict: Verdict
    trials: tuple[Trial, ...]

    @cached_property
    def failure(self) -> Failure:
        failure = failure_of(self.example)
        assert failure is not None
        return failure

    @cached_property
    def example(self) -> Trial:
        """The first that names an op, or else the first."""
        return min(self.trials, key=lambda trial: not op_text(trial))

    @cached_property
    def evidence(self) -> Evidence | None:
        return _evidence(self.example)

    @cached_property
    def stuck_process(self) -> Member | None:
        """The one whose line is the hang's place."""
        members = members_of(self.evidence) if self.evidence else []
        return members[0] if members else None

    @cached_property
    def cause(self) -> str:
        op = op_text(self.example)
        if self.verdict == "hang" and (frame := stuck_at(self.example)):
            clauses = [op, kernels_text(self.evidence), self._who_is_stuck(frame), self.failure.earlier]
            clauses.append(full_pipe_text(self.evidence))
            if self.evidence and self.evidence.stacks and has_one_place(self.evidence):
                clauses.append(threads_text(self.evidence.stacks[0]))
        else:
            clauses = [op, _stated(self.failure)]
        said = self.failure.said or (self.failure.message if self.verdict == "hang" else None)
        text = "; ".join(filter(None, clauses))
        if said and said[:60] not in text:
            return f"{text}; it said: {one_line(said, _LONGEST_REASON)}"
        return text

    def _who_is_stuck(self, frame: Frame) -> str | None:
        evidence, end = self.evidence, self.example.end
        if (skipped := self.example.finding(COLLECTIVE)) and skipped.priority == ANSWER:
            # That finding leads the answer, and says which ranks wait.
            return f"stuck {frame_place(frame)}"
        if evidence and not has_one_place(evidence):
            return who_is_where(evidence)
        where = _where(frame, evidence.stacks[0] if evidence and evidence.stacks else None)
        if evidence and not op_text(self.example) and device_wait_text(evidence):
            where += ", waiting for the card"
        parent = self.stuck_process.parent if self.stuck_process else None
        if not frame.own and parent and parent.own_frames:
            where += f", while its parent waits at {parent.own_frames[0].location}"
        test = one_line(end.test, 2 * _LONGEST_NAME) if end and end.test else None
        culprit = _culprit(evidence)
        # Another process may hold the lock, so this one is no culprit, but the wait says much.
        if culprit is None and (waiter := self.stuck_process) and waiter.waits_for("lock"):
            return f"{_role(waiter) or test or 'it'} waits for a lock {where}"
        if culprit is None and (worker := self.stuck_process) and worker.worker:
            return f"{_role(worker)} is stuck {where}"
        if evidence is None or culprit is None or not (name := _role(culprit)):
            return f"{test} is stuck {where}" if test else f"stuck {where}"
        others = (_culprit(_evidence(trial)) for trial in self.trials[:_TRIALS_COMPARED])
        if any(each and each.rank != culprit.rank for each in others):
            return f"one process, not always of the same rank, is stuck {where}"
        in_test = f", in {test}" if test else ""
        return f"{name} is stuck {where}{_waiting_ranks(evidence, culprit)}{in_test}"


def failure_groups(trials: Sequence[Trial]) -> tuple[FailureGroup, ...]:
    """The most common first."""
    groups = by_failure(trial for trial in trials if trial.failed)
    found = (FailureGroup(failure.verdict, tuple(members)) for failure, members in groups.items())
    return tuple(sorted(found, key=lambda group: -len(group.trials)))


def frame_place(frame: Frame) -> str:
    return f"at {frame.location}" + ("" if frame.function == "<module>" else f" in {_code(frame.function)}")


def _evidence(trial: Trial) -> Evidence | None:
    return stall_evidence(trial.open_stall) if trial.open_stall else None


def _stated(failure: Failure) -> str:
    """Words a failure so that a long message cannot push out the line that it came from."""
    place = f", {frame_place(failure.frame)}" if failure.frame and failure.verdict == "error" else ""
    return one_line(failure.text, _LONGEST_REASON - len(place)).removesuffix(".") + place


def _where(frame: Frame, stack: Stack | None) -> str:
    line = frame_place(frame)
    if stack is None or not (stack.threads and stack.threads[0].frames):
        return line
    own = dict.fromkeys(filter(None, (thread.own_native_frame for thread in stack.threads)))
    if places := [f"{each.location} in {_code(each.function or '?')}" for each in own]:
        if stack.threads[0].own_native_frame:
            return f"at {listed(places, 3)}, called {line}"
        return f"{line}, with a thread at {listed(places, 3)}"
    # Without debug information, the function of the user's library is all there is.
    named = (each for each in stack.threads[0].native_frames if each.function and each.library)
    if native := next((each for each in named if not each.is_system), None):
        return f"in {_code(native.function or '?')} of {native.location}, called {line}"
    return line


def _code(name: str) -> str:
    return f"`{one_line(name, _LONGEST_NAME)}`"


def _culprit(evidence: Evidence | None) -> Member | None:
    if evidence is None or evidence.culprit is None:
        return None
    return next((each for each in members_of(evidence) if each.stack.pid == evidence.culprit), None)


def _role(member: Member) -> str | None:
    """With no pid, which would hold for one trial only. None for the script's own process."""
    if member.is_rank:
        return name_of([member])
    if member.parent is None or (member.parent.is_launcher and len(member.parent.children) == 1):
        return None
    of_rank = f" of {name_of([member.parent])}" if member.parent.is_rank else ""
    return f"a {member.worker or 'child process'}{of_rank}"


def _waiting_ranks(evidence: Evidence, culprit: Member) -> str:
    others = [each for each in members_of(evidence) if each.is_rank and each.rank != culprit.rank]
    calls = {each.wait.call if each.wait else None for each in others}
    if len(calls) != 1 or (call := calls.pop()) is None:
        return ""
    return f", while {name_of(others)} {'waits' if len(others) == 1 else 'wait'} in {_code(call)}"
