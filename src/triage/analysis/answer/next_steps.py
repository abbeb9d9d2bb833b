"""The next steps that a session's evidence suggests. `report/next_commands.py` makes them commands."""

from __future__ import annotations

import builtins
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from triage.agent._triage_agent.probe_table import chosen_probes
from triage.analysis.answer.conclusion import Conclusion
from triage.analysis.answer.observations import Observations
from triage.analysis.answer.search import reader_of
from triage.analysis.answer.tests import follows_other_tests, only_that_test
from triage.analysis.answer.trends import LOSSES_DIFFER
from triage.analysis.arms.tally import Tally
from triage.analysis.failures.causes import FailureGroup
from triage.analysis.stacks.collectives import COLLECTIVE
from triage.analysis.stacks.deadlock import cannot_go_on, waits_for_a_lock
from triage.analysis.stacks.device import device_wait_text
from triage.analysis.stacks.members import LOADER_WORKER, members_of
from triage.analysis.stats.proportions import Rate, clean_trials_needed
from triage.analysis.trial.stats import stats_of
from triage.analysis.verdicts.ops import DEVICE_ERROR
from triage.model.command import hashes_ops
from triage.model.finding import ANSWER, REMARK
from triage.model.next_step import NextStep
from triage.model.op_findings import (
    CHANGES_BITS,
    EQUAL_INPUTS,
    FIRST_NAN,
    IN_FLIGHT,
    INACCURATE,
    LEAVES_REFERENCE,
    OPS_CHECKED,
)
from triage.model.options import ATTACH
from triage.model.plan import Arm, Plan
from triage.model.search_table import SEARCHES
from triage.session.model import Session

_MOST_STEPS = 2
_EXTRACTED = (IN_FLIGHT, FIRST_NAN, EQUAL_INPUTS, CHANGES_BITS, INACCURATE)
# So many clean trials rule out a failure that comes one time in ten.
_ENOUGH_TRIALS = 30
_MOST_TRIALS = 1000
# At this rate, provoking a failure takes far fewer trials than any other search would.
_RARE = 0.2
# With so many failures on one card and none on the others, it stands out also among 8 cards.
_FAILURES_ON_A_CARD = 4
_FRAMEWORKS = ("torch", "ttnn")
_FRAMEWORK_FILE = re.compile(r"/(?:torch|ttnn)[/.]")
_LAUNCHER = re.compile(
    r"(?:^|/)(?:torchrun|mpirun|mpiexec|deepspeed|accelerate|tt-run)$|^torch\.distributed\."
)
_INSIDE_AN_OP = re.compile(r"INTERNAL ASSERT|^_LinAlgError|CUDNN_STATUS|CUFFT_|CUSOLVER_STATUS")
_NAME_THE_OP = "Name the op whose bits differ"
_FIXED_COUNT = {"until-fail": None, "until-decided": None}


def next_steps(seen: Observations, conclusion: Conclusion) -> tuple[NextStep, ...]:
    session = seen.session
    if session.kind == "file" or session.state in ("recording", "snapshot"):
        return ()
    return tuple(islice(every_next_step(seen, conclusion), _MOST_STEPS))


def every_next_step(seen: Observations, conclusion: Conclusion) -> Iterator[NextStep]:
    """Yields the most direct first. `triage why` follows these too."""
    session = seen.session
    if session.plan.job:
        steps = _after_attach(seen)
    elif session.plan.search and reader_of(session.plan.search.kind).takes_steps:
        left = _after_failure(seen, conclusion) if seen.failures else ()
        steps = chain(_after_search(seen), (step for step in left if not step.is_safe_unasked))
    elif session.plan.search:
        steps = _after_search(seen)
    elif any(finding.kind == OPS_CHECKED for finding in seen.findings) and not seen.failures:
        steps = _after_checked_ops(seen)
    elif seen.failures or seen.bits_vary:
        steps = _after_failure(seen, conclusion)
    else:
        steps = _after_no_failure(seen) if conclusion.kind == "no-failures" else iter(())
    return chain(_extract(seen), steps)


def _extract(seen: Observations) -> Iterator[NextStep]:
    """Once an op is at fault, a maintainer's first wish is a script that shows it."""
    plan, found = seen.session.plan, (finding for trial in seen.session.trials for finding in trial.findings)
    is_found = any(
        finding.kind in _EXTRACTED and (finding.is_failure or not finding.pair) for finding in found
    )
    is_found = (
        is_found or any(_is_the_frameworks(seen, group) for group in seen.failures)
    ) and not plan.search
    is_found |= any(finding.kind == LEAVES_REFERENCE and finding.trials for finding in seen.findings)
    if is_found and seen.session.kind == "folder" and not any(card.odd for card in seen.cards.cards):
        yield NextStep("Cut out a short script that fails alone", "extract")


def _is_the_frameworks(seen: Observations, group: FailureGroup) -> bool:
    """Tells an error that a maintainer may have to see from a wrong shape or a typo."""
    failure = group.failure
    frameworks = {name for provenance in seen.session.provenances.values() for name in provenance.frameworks}
    if failure.verdict != "error" or failure.frame is None or _is_device_error(group):
        return False
    # Of a TT_FATAL, only the words after its `info:` are kept, so it has no type of Python's.
    is_ttnns = "ttnn" in frameworks and (
        failure.type == "RuntimeError" or not hasattr(builtins, failure.type or "")
    )
    return is_ttnns or _INSIDE_AN_OP.search(f"{failure.type} {failure.message}") is not None


def _after_attach(seen: Observations) -> Iterator[NextStep]:
    plan, evidence = seen.session.plan, seen.failures[0].evidence if seen.failures else None
    if evidence is None or plan.job is None or plan.job.slurm_job:
        return
    has_card = any(state.uses_device for state in evidence.processes)
    if not plan.device_dump and seen.session.kind == "folder" and (has_card or not evidence.stacks):
        purpose = (
            "Pause it for a debugger, which may end its wait or halt a Tenstorrent card, to name the kernel"
        )
        yield NextStep(
            purpose if has_card else "Pause it for a debugger, to take native stacks",
            ATTACH,
            {"device-dump": True},
        )
    if evidence.culprit is None and _has_ranks(seen):
        yield NextStep("Once it has ended, run it here to compare the ranks' collectives", "run")


def _reruns(seen: Observations) -> Iterator[NextStep]:
    """Yield the run with another --ops that the leading finding offers. It may come from a stranger."""
    for finding in seen.findings:
        match finding.data.get("rerun"):
            case {"ops": str(ops), "purpose": str(purpose)} if purpose and (probes := chosen_probes(ops)):
                trial = seen.session.trial(finding.trials[-1]) if finding.trials else None
                if trial is None:
                    continue
                trials = _trials_to_compare(seen.session) if "hash" in probes else None
                changes = {**_FIXED_COUNT, "ops": ops, "trials": trials}
                yield NextStep(purpose, "run", changes, seen.session.plan.arm(trial.arm))
                return


def _after_checked_ops(seen: Observations) -> Iterator[NextStep]:
    """Each op of one trial has been checked, and more trials would check the same ones."""
    yield from _reruns(seen)
    if seen.session.plan.ops == "twice" and not seen.bits_vary:
        yield _hash("Compare two trials, whose seeds and inputs may still differ", seen.session)


def _after_search(seen: Observations) -> Iterator[NextStep]:
    state, plan = seen.session.search, seen.session.plan
    if state is None or plan.search is None:
        return
    yield from _reruns(seen)
    if state.status == "capped":
        # The estimate is often too low, and a search that has its answer uses no more.
        more = max(3 * (state.trials_left or 0), plan.trials)
        yield NextStep("Go on with the search", "resume", {"trials": more})
    elif state.status in ("searching", "confirming"):
        yield NextStep("Go on with the search", "resume")
    elif state.status != "cannot-run" and (arm := reader_of(plan.search.kind).next_arm(plan, state)):
        is_about_bits = state.failure and (not seen.failures or seen.failures[0].verdict == "mismatch")
        if is_about_bits and not hashes_ops(plan) and _uses_ops(seen):
            yield NextStep(_NAME_THE_OP, "run", {"ops": "hash", "trials": 2}, arm)
        options = reader_of(plan.search.kind).next_options(state)
        offers = _offers(SEARCHES[SEARCHES.index(plan.search.kind) + 1 :], plan, arm, ())
        yield from (replace(step, changes={**step.changes, **options}) for step in offers)


def _offers(kinds: Sequence[str], plan: Plan, failing: Arm, clean: Sequence[Arm]) -> Iterator[NextStep]:
    return filter(None, (reader_of(kind).offer(plan, failing, clean) for kind in kinds))


def _after_failure(seen: Observations, conclusion: Conclusion) -> Iterator[NextStep]:
    """The most direct first: name the op, then the card, and only then try experiments."""
    session, plan = seen.session, seen.session.plan
    first = seen.failures[0] if seen.failures else None
    worst = max(seen.tallies, key=lambda tally: _badness(seen, tally))
    is_about_bits = first is None or first.verdict == "mismatch"
    # The rank and its line are the whole cause.
    if any(finding.kind == COLLECTIVE and finding.priority == ANSWER for finding in seen.findings):
        return
    yield from _reruns(seen)
    if first and (alone := only_that_test(session, first.example)):
        yield alone
    if first and follows_other_tests(first.example):
        yield NextStep("Find the earlier tests that it needs", "shrink", {"tests": True})
    has_nan = first and "nan" in stats_of(first.example).suspect_lines
    # NumPy's warning may have given the line already.
    if first and has_nan and not hashes_ops(plan) and (_uses_ops(seen) or not first.failure.frame):
        yield NextStep("Name the op that gives the first nan", "run", {"ops": "hash"}, worst.arm)
    elif is_about_bits and not hashes_ops(plan) and _uses_ops(seen):
        yield _hash(_NAME_THE_OP, session)
    odd = ",".join(card.id for card in seen.cards.cards if card.odd and card.id) if plan.devices else ""
    if first and (step := _look_at_the_card(seen, first, worst)):
        yield replace(step, changes={**step.changes, "devices": odd}) if odd else step
    if odd:
        yield NextStep("Try that card alone, once it has been reset", "run", {"devices": odd})
        if others := ",".join(card.id for card in seen.cards.cards if card.id and not card.odd):
            yield NextStep("Run it without that card", "run", {"devices": others})
    if any(card.odd for card in seen.cards.cards) or (first and _is_plain_bug(seen, first)):
        return
    if _has_other_cards(seen) and not (first and _is_on_the_host(first)):
        yield _every_card("Tell whether it is one card or every card", session, worst.rate)
    if seen.cards.failures and _is_on_one_card(seen):
        yield _every_card("Tell whether it is that card", session, _rate_on_worst_card(seen))
    if conclusion.trials_needed and plan.trials < conclusion.trials_needed <= _MOST_TRIALS:
        yield NextStep("Tell the arms apart", "run", {**_FIXED_COUNT, "trials": conclusion.trials_needed})
    if worst.rate.failed and worst.rate.fraction <= _RARE and not plan.provoke:
        yield NextStep("Make it fail every time, and find its line", "provoke", arm=worst.arm)
    if _is_worth_a_search(seen) and not (first and _is_plain_hang(seen, first)):
        clean = [tally.arm for tally in seen.tallies if not tally.rate.failed]
        yield from _offers(SEARCHES, plan, worst.arm, clean)
    if first and conclusion.kind == "single-arm" and worst.rate.valid < 5:
        yield NextStep("Measure how often it fails", "run", {**_FIXED_COUNT, "trials": 10})


def _after_no_failure(seen: Observations) -> Iterator[NextStep]:
    session, plan = seen.session, seen.session.plan
    if remarks := {
        finding.kind
        for finding in seen.findings
        if finding.priority == REMARK and finding.topic in ("", "Memory")
    }:
        # It has shown something, which more trials would only show again.
        if LOSSES_DIFFER in remarks and _uses_ops(seen):
            yield _hash(_NAME_THE_OP, session)
        return
    if hashes_ops(plan) and not seen.comparison and plan.trials < 2:
        yield _hash("Compare the bits of two trials", session)
    stats = [stats_of(trial) for trial in session.trials]
    # A probe or a benchmark has answered its own question.
    if any(each.finding or each.results for each in stats):
        return
    is_checked = any(each.checks for trial in stats for each in trial.series)
    if not hashes_ops(plan) and not is_checked and _uses_ops(seen):
        yield NextStep("Check whether the bits change", "run", {**_FIXED_COUNT, "ops": "hash", "trials": 2})
    if _has_other_cards(seen):
        yield _every_card("Try every card", session, Rate(0, 0))
    elif (
        min(tally.rate.valid for tally in seen.tallies) < _ENOUGH_TRIALS - 1 and plan.trials < _ENOUGH_TRIALS
    ):
        changes = {**_FIXED_COUNT, "trials": _ENOUGH_TRIALS, "until-fail": True}
        yield NextStep("Look for a rarer failure", "run", changes)
    if plan.ops is None and _uses_ops(seen):
        yield NextStep(
            "Check each op alone, and that no tensor is overwritten",
            "run",
            {**_FIXED_COUNT, "ops": "twice", "trials": 1},
        )
    if min(tally.rate.valid for tally in seen.tallies) > 1 and not plan.provoke:
        yield NextStep("Try to make it fail, with pauses and poisoned memory", "provoke", arm=plan.arms[0])


def _hash(purpose: str, session: Session) -> NextStep:
    return NextStep(purpose, "run", {**_FIXED_COUNT, "ops": "hash", "trials": _trials_to_compare(session)})


def _trials_to_compare(session: Session) -> int:
    """As many as it took to see the change, and two on each card."""
    plan = session.plan
    started = max(session.schedule.started.values(), default=0)
    return max(min(plan.trials, started), 2 * (len(session.environment.devices) if plan.devices else 1), 2)


def _look_at_the_card(seen: Observations, failure: FailureGroup, worst: Tally) -> NextStep | None:
    plan, evidence = seen.session.plan, failure.evidence
    changes: dict[str, Any] = {}
    if failure.verdict == "hang" and evidence and (evidence.kernels or device_wait_text(evidence)):
        changes = {} if plan.device_dump else {"device-dump": True}
    elif not _is_device_error(failure):
        return None
    if plan.ops is None and _uses_ops(seen):
        changes["ops"] = "log"
    if not changes:
        return None
    purpose = f"Name the {'op' if 'ops' in changes else 'kernel'} that the card was running"
    trials = max(plan.trials, min(clean_trials_needed(worst.rate.fraction), _MOST_TRIALS))
    return NextStep(
        purpose,
        "run",
        {**changes, **_FIXED_COUNT, "trials": trials, "until-fail": trials > 1 or None},
        worst.arm,
    )


def _every_card(purpose: str, session: Session, rate: Rate) -> NextStep:
    plan = session.plan
    per_card = math.ceil(_FAILURES_ON_A_CARD / (rate.fraction or 1))
    if plan.spreads_over_cards:
        trials = max(per_card * (plan.slurm or len(session.environment.devices)), 2 * plan.trials)
        return NextStep(purpose, "run", {**_FIXED_COUNT, "trials": min(trials, _MOST_TRIALS)})
    # Under --device the other cards are not recorded, so their number is a guess.
    trials = per_card * (8 if plan.device else len(session.environment.devices))
    changes = {**_FIXED_COUNT, "device": None, "devices": "all", "trials": min(trials, _MOST_TRIALS)}
    return NextStep(purpose, "run", changes)


def _badness(seen: Observations, tally: Tally) -> tuple[float, bool]:
    has_other_bits = any(trial.differs_from for trial in tally.trials)
    return tally.rate.fraction, has_other_bits or seen.digests[tally.label].state.startswith("varies")


def _uses_ops(seen: Observations) -> bool:
    """Older sessions did not record the frameworks, but their plan or their stacks may show one."""
    session = seen.session
    if any(each.frameworks for each in session.provenances.values()) or set(_FRAMEWORKS) & set(
        session.plan.needs
    ):
        return True
    stacks = (stack for group in seen.failures if group.evidence for stack in group.evidence.stacks)
    files = (frame.file for stack in stacks for thread in stack.threads for frame in thread.frames)
    return any(map(_FRAMEWORK_FILE.search, files))


def _is_worth_a_search(seen: Observations) -> bool:
    """A search hunts a failure of one setting. A missing seed is the whole cause already."""
    comparison = seen.comparison
    are_bits = all(group.verdict == "mismatch" for group in seen.failures)
    if are_bits and comparison and comparison.call and comparison.pair and comparison.pair.scope == "trials":
        # An input from outside may follow the order of a set, or the loader's workers.
        return comparison.kind in (EQUAL_INPUTS, "outside")
    return bool(seen.failures) or any(each.state.startswith("varies") for each in seen.digests.values())


def _is_plain_bug(seen: Observations, failure: FailureGroup) -> bool:
    """The same error in every trial tells its own cause, unless a card may be behind it."""
    is_constant = len(failure.trials) == sum(trial.valid for trial in seen.session.trials)
    return (
        failure.verdict == "error"
        and is_constant
        and not (_is_device_error(failure) or _has_other_cards(seen))
    )


def _is_on_the_host(failure: FailureGroup) -> bool:
    stuck = failure.stuck_process
    return stuck is not None and (stuck.worker == LOADER_WORKER or stuck.waits_for("lock", "loader"))


def _is_plain_hang(seen: Observations, failure: FailureGroup) -> bool:
    """No switch undoes a deadlock among the script's own locks, a full pipe or a task's exception."""
    stuck = failure.stuck_process
    return stuck is not None and (cannot_go_on(stuck) or (waits_for_a_lock(stuck) and not _uses_ops(seen)))


def _is_device_error(failure: FailureGroup) -> bool:
    return DEVICE_ERROR.search(f"{failure.failure.message} {failure.failure.said}") is not None


def _has_other_cards(seen: Observations) -> bool:
    """Whether --devices all can run the plan, and would try a card that has not been tried."""
    session, plan = seen.session, seen.session.plan
    cards = session.environment.devices
    if plan.is_parallel or plan.jobs or not cards or (plan.device and "," in plan.device):
        return False
    chooses_its_own = any("VISIBLE_DEVICES" in name for arm in plan.arms for name in arm.env)
    is_one_of_several = len(cards) > 1 or (plan.device is not None and cards[0].id != "0")
    return is_one_of_several and not chooses_its_own and not _has_ranks(seen)


def _has_ranks(seen: Observations) -> bool:
    """Such a job needs its cards together."""
    session = seen.session
    members = (each for group in seen.failures if group.evidence for each in members_of(group.evidence))
    return (
        any(map(_LAUNCHER.search, session.plan.command))
        or any(each.is_rank for each in members)
        or any(len({each.rank for each in stats_of(trial).series}) > 1 for trial in session.trials[:1])
    )


def _is_on_one_card(seen: Observations) -> bool:
    return sum(card.rate.failed > 0 for card in seen.cards.cards) == 1


def _rate_on_worst_card(seen: Observations) -> Rate:
    return max((card.rate for card in seen.cards.cards), key=lambda rate: rate.fraction)
