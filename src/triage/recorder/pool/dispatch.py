"""Hands a plan's trials to the workers, until none is left or none may start."""

import contextlib
import time
from dataclasses import replace

from triage.analysis.answer.summary import summarise
from triage.model.journal import ArmAdded, PlanSettled
from triage.model.plan import Arm
from triage.recorder.command import describe_trial
from triage.recorder.context import Halt, NeedsReset
from triage.recorder.messages import Assignment, Prepare
from triage.recorder.pool.workers import Pool, PoolWorker
from triage.recorder.provenance.environment import record_the_machine
from triage.recorder.scheduler import ArmChooser, has_trials_left, next_trial
from triage.session.listing import remember_conclusion
from triage.session.model import Session
from triage.session.schedule_state import QueuedTrial
from triage.text.errors import UserError

# A worker on this machine wakes the recorder, so only requests and Slurm's workers wait this long.
_POLL_SECONDS = 0.2
# A summary takes longer as a session grows, so `triage list` gets one only after this many times as long.
_SUMMARY_IDLE_RATIO = 200


class Dispatcher:
    def __init__(self, pool: Pool, reset_by_user: set[int], search: ArmChooser | None) -> None:
        """`reset_by_user` are the cards that the user has reset since the last recorder asked for it."""
        self._pool, self._context = pool, pool.context
        self._reset_by_user, self._search = reset_by_user, search
        self._pause = contextlib.ExitStack()
        self._handed_over: set[int] = set()
        self._has_recorded_machine = False
        self._trouble: str | None = None
        self._listed: Session | None = None
        self._next_listing = 0.0

    def run(self) -> None:
        """Raises Halt if it leaves trials undone, or the last card unfit."""
        pool = self._pool
        pool.start(pool.launcher.size)
        has_run_out = False
        with self._pause:
            while pool.members:
                self._context.requests.sleep(_POLL_SECONDS)
                pool.relay()
                pool.grant_resets()
                self._update_search()
                if not (has_run_out or self._trouble):
                    self._dispatch()
                if not self._is_busy and (self._trouble or not has_trials_left(self._context.session)):
                    has_run_out = True
                if has_run_out:
                    pool.dismiss()
                self._update_listing()
        self._halt_if_needed(has_run_out)

    @property
    def _is_busy(self) -> bool:
        members = self._pool.members.values()
        return any(member.state == "running" or member.reset_wanted for member in members)

    def _update_search(self) -> None:
        """Once it has its answer, the trials that still run are not needed."""
        if self._search is None:
            return
        before = self._context.session.search
        self._search.update()
        after = self._context.session.search
        if before and after and before.is_open and not after.is_open:
            self._pool.broadcast(PlanSettled(time.time(), ""))

    def _dispatch(self) -> None:
        members = list(self._pool.members.values())
        # Shares depend on the number of cards, and a worker on this machine says hello at once.
        is_early = not self._context.plan.slurm and any(member.state == "starting" for member in members)
        may_start = self._may_start() and not is_early
        waiting = [member for member in members if member.state in ("idle", "ready")]
        # A trial's start is on disk before the trial can take the host down.
        with self._context.journal.batch():
            orders = [(member, self._order_for(member, may_start)) for member in waiting]
        for member, order in orders:
            if order:
                self._pool.send(member, order)

    def _may_start(self) -> bool:
        context, session = self._context, self._context.session
        is_paused = session.schedule.paused and has_trials_left(session)
        if not is_paused:
            self._pause.close()
        elif not self._is_busy and None not in session.waits:
            self._pause.enter_context(context.journal.waiting("pause", "Paused. The device stays locked."))
        # A hang that is held has no verdict yet, but is the failure that was waited for.
        has_answer = context.plan.until_fail and any(wait.why == "hold" for wait in session.waits.values())
        return not (is_paused or has_answer)

    def _next_for(self, member: PoolWorker) -> QueuedTrial | Arm | None:
        if self._search:
            return self._search.next_arm()
        cards = {each.card for each in self._pool.members.values() if self._takes_a_share(each)}
        if member.is_dropped and cards:
            return None
        return next_trial(self._context.session, member.card, sorted({member.card, *cards}))

    def _takes_a_share(self, member: PoolWorker) -> bool:
        """Nobody waits for a card that Slurm or another session has yet to hand over."""
        session = self._context.session
        wait = session.waits.get(member.number)
        is_locked_out = wait is not None and wait.why == "device" and member.ready is None
        return member.state not in ("starting", "leaving") and not (is_locked_out or member.is_dropped)

    def _order_for(self, member: PoolWorker, may_start: bool) -> Prepare | Assignment | None:
        awaits_reset = any(other.reset_wanted for other in self._pool.on_host_of(member))
        wanted = self._next_for(member) if may_start and not awaits_reset else None
        if wanted is None:
            # A check of the card does not keep, so one that is ready prepares again later.
            member.state = "idle"
            return None
        if member.state == "ready" and isinstance(wanted, Arm):
            return self._assign_chosen(member, wanted)
        if member.state == "ready" and isinstance(wanted, QueuedTrial):
            return self._assign(member, wanted)
        self._trouble = self._context.disk.trouble()
        return None if self._trouble else self._prepare(member)

    def _prepare(self, member: PoolWorker) -> Prepare:
        if member.is_new:
            self._hand_over_dirty_trial(member)
        order = Prepare(user_has_reset=member.card in self._reset_by_user)
        self._reset_by_user.discard(member.card)
        member.state, member.is_new = "preparing", False
        return order

    def _hand_over_dirty_trial(self, member: PoolWorker) -> None:
        """A new worker cleans up after the last one on its card."""
        session = self._context.session
        trial = session.trial(session.dirty.get(member.card, 0))
        if trial is None or trial.start.worker in self._pool.members or trial.number in self._handed_over:
            return
        if self._context.plan.jobs:
            self._handed_over.add(trial.number)
        for record in (trial.start, trial.child, trial.end):
            if record:
                self._pool.send(member, record)

    def _assign_chosen(self, member: PoolWorker, arm: Arm) -> Assignment | None:
        context, ready = self._context, member.ready
        assert self._search and ready
        try:
            skips_before = self._search.prepare(arm)
        except (Halt, UserError) as halt:
            self._trouble = str(halt)
            return None
        if context.plan.arm(arm.name) is None:
            added = ArmAdded(time.time(), arm)
            context.journal.write(added)
            self._pool.broadcast(added)
        # The worker may have got ready before it knew the arm.
        usual = ready.device_by_arm.get(context.plan.arms[0].name)
        member.ready = replace(ready, device_by_arm={arm.name: usual, **ready.device_by_arm})
        return self._assign(member, QueuedTrial(arm.name, extra=False), skips_before)

    def _assign(self, member: PoolWorker, queued: QueuedTrial, skips_before: bool = False) -> Assignment:
        context, plan = self._context, self._context.plan
        worker = context.session.workers[member.number].start
        assert worker and member.ready
        is_first, self._has_recorded_machine = not self._has_recorded_machine, True
        if is_first:
            hellos = [each.hello for each in self._pool.members.values() if each.hello]
            record_the_machine(context, hellos, self._pool.provenance.interpreters)
        start = describe_trial(context.session, context.folder, queued, worker, member.ready)
        start = replace(start, skips_before=skips_before)
        context.journal.write(start)
        arm = plan.arm(start.arm)
        command = (arm and arm.command) or plan.command
        has_file = plan.shipped or any("{jsonl}" in word for word in command)
        member.state = "running"
        return Assignment(start, has_file or context.session.sends_heartbeats, is_first)

    def _update_listing(self) -> None:
        session, now = self._context.session, time.monotonic()
        if now >= self._next_listing and session is not self._listed:
            began = time.thread_time()
            remember_conclusion(self._context.folder, summarise(session).conclusion.text, ended=False)
            self._listed = session
            self._next_listing = now + _SUMMARY_IDLE_RATIO * (time.thread_time() - began)

    def _halt_if_needed(self, has_run_out: bool) -> None:
        context, endings = self._context, self._pool.endings
        if self._trouble:
            raise Halt(self._trouble)
        halts = [ending for ending in endings if ending.why in ("halted", "needs-reset")]
        if has_run_out and (not halts or any(ending.why == "finished" for ending in endings)):
            return
        if halts:
            kind = NeedsReset if any(ending.why == "needs-reset" for ending in halts) else Halt
            texts = list(dict.fromkeys(ending.text for ending in halts))
            raise kind(texts[0] if len(texts) == 1 else f"Every card is retired. The last: {texts[-1]}")
        how = endings[-1].text
        if any(context.session.workers[ending.worker].start for ending in endings):
            raise Halt(f"No worker is left. The last: {how}.")
        raise Halt(
            f"No worker started: {how}. The nodes must see the session's folder and triage's own Python "
            "at the same paths as this host: give --sessions a shared folder, and install triage in one."
        )
