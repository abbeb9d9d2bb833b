"""Between trials: makes sure that a worker's card is locked, free and clean, or says why it is not."""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import psutil

from triage.devices.messages import MessageKind
from triage.devices.probe import ProbeError
from triage.devices.resets import cards_hit, is_reset_shared, with_linked
from triage.model.environment import Device
from triage.model.journal import DeviceCleaned
from triage.recorder.context import Halt, NeedsReset, WorkerContext
from triage.recorder.device.locks import holder_of
from triage.recorder.device.monitor import Cards, UnsureCard, allowing, is_allowed, lock_name, name_holders
from triage.recorder.hooks import failure_of, run_hook
from triage.recorder.messages import ResetWanted
from triage.recorder.process.sampling import name_processes
from triage.recorder.process.tree import is_living
from triage.recorder.wrapper_locks import WrapperLocks
from triage.session.model import Trial

_PROBE_INTERVAL = 0.5
_LONGEST_COMEBACK = 60.0
_NOT_RESET = "It was not reset"


class Cleaner:
    def __init__(self, context: WorkerContext, cards: Cards) -> None:
        self._context, self._cards = context, cards
        self.wrapper_locks = WrapperLocks(context)
        # The last trial's workload, if that has outlived its client.
        self.outliving: Sequence[psutil.Process] = ()
        self._is_locked = self._was_just_reset = False
        # Such as a monitoring daemon. They stop a reset, but no trial.
        self._holders_at_start: set[int] = set()

    @property
    def follows_dirty_exit(self) -> bool:
        """Whether the next trial follows a dirty ending that may matter to it."""
        return self._is_dirty and (self._context.plan.no_reset or self._cards.can_wedge)

    def prepare(self, user_has_reset: bool) -> bool:
        """Says whether a trial may start; else the plan has been stopped or has run out meanwhile."""
        if not self._is_locked and not self._take_locks():
            return False
        if user_has_reset and self._is_dirty:
            self._accept_users_reset()
        self._reset_if_dirty()
        if not self._await_free(self._holders_at_start, "No trial was started"):
            return False
        must_reset = self._is_dirty and self._cards.can_wedge and not self._context.plan.no_reset
        return self._await_users_reset() if must_reset else True

    def after_trial(self, survivors: Sequence[int], messages: Mapping[MessageKind, str]) -> None:
        trial = self._trial
        if survivors:
            raise Halt(
                f"{name_processes(survivors)} of trial {trial.number} survived SIGKILL, as one in "
                "uninterruptible sleep does, and may hold the device. Reset the card or reboot the host."
            )
        complaint = messages.get("no-device") or messages.get("dirty")
        was_just_reset, self._was_just_reset = self._was_just_reset, False
        if was_just_reset and complaint and trial.verdict == "setup":
            raise Halt(
                f"The reset exited 0, but the card did not come back. Trial {trial.number} says: {complaint}"
            )
        self._reset_if_dirty()

    @property
    def _is_dirty(self) -> bool:
        return bool(self._context.session.dirty)

    @property
    def _trial(self) -> Trial:
        return self._context.session.trials[-1]

    def _take_locks(self) -> bool:
        context, locks = self._context, self._cards.locks
        if busy := locks.take():
            text = f"Waiting for {self._cards.name}, which is locked by {holder_of(busy)}."
            with context.journal.waiting("device", text):
                context.requests.wait(lambda: context.requests.must_leave or locks.take() is None)
            if context.requests.must_leave:
                return False
        locks.sign(context.folder)
        self._is_locked, self._holders_at_start = True, self._holders()
        if holders := self._holders_at_start:
            context.journal.note(
                f"At the start, {self._cards.name} was already held by {name_holders(holders)}. No reset "
                f"runs while that lasts. If it may stay, as a telemetry daemon may, give {allowing(holders)}."
            )
        return True

    def _reset_if_dirty(self) -> None:
        context, cards = self._context, self._cards
        if not self._is_dirty or not context.plan.reset:
            return
        # Not held throughout, since a shared reset waits for trials that need these locks.
        with self.wrapper_locks.held():
            if not self._await_free(set(), _NOT_RESET):
                return
        if is_reset_shared(context.plan, cards.allotment, context.arm):
            try:
                self._reset_with_the_others()
            finally:
                cards.host_locks.release()
        else:
            self._run_reset()
            self._mark_clean("hook")

    def _reset_with_the_others(self) -> None:
        """Wait until nothing runs on this host's cards, and reset them unless another worker has by then."""
        context, orders, allotment = self._context, self._context.requests, self._cards.allotment
        hit = cards_hit(context.plan.reset or "", allotment, context.arm)
        is_covered = True
        if hit and context.plan.spreads_over_cards:
            is_covered = any(card in hit for card in allotment.cards)
        orders.reset_turn = None
        context.send(ResetWanted(is_covered))
        text = "The reset may reach other cards, so it waits for the running trials."
        with context.journal.waiting("hook", text) if context.plan.is_parallel else contextlib.nullcontext():
            orders.wait(lambda: orders.reset_turn or not self._is_dirty or orders.must_leave)
        if not self._is_dirty:
            self._check_comeback("the reset.log of another trial")
        elif (turn := orders.reset_turn) and self._await_other_cards():
            # The only worker may have cards that this trial did not see.
            dirty = turn.dirty if context.plan.spreads_over_cards else allotment.of_arm(context.arm).cards
            names = {lock_name(card) for card in dirty}
            named = [card for card in allotment.survey.devices if lock_name(card) in names]
            self._run_reset(with_linked(named, allotment))
            if not is_covered:
                raise NeedsReset(
                    f"The reset hook does not reset {self._cards.name}. "
                    f"Reset it{self._cards.reset_hint(context.arm)}, "
                    "and write $TRIAGE_DEVICE in the hook next time."
                )
            self._mark_clean("hook")

    def _await_other_cards(self) -> bool:
        """Lock the cards that are not this session's, and wait until no process holds any card."""
        context, orders, machine = self._context, self._context.requests, self._cards.allotment.survey.devices

        def busy_lock() -> Path | None:
            ours = [lock_name(card) for card in orders.reset_turn.locked] if orders.reset_turn else []
            others = [name for name in map(lock_name, machine) if name not in ours]
            return self._cards.host_locks.take(ours, others) if machine and not context.plan.no_lock else None

        if busy := busy_lock():
            why = f"may reach a card that is locked by {holder_of(busy)}"
            with context.journal.waiting("hook", f"The reset {why}, so it waits."):
                while busy and not (context.session.schedule.stopped or orders.must_leave):
                    orders.sleep()
                    busy = busy_lock()
            if busy:
                raise NeedsReset(
                    f"Trial {self._trial.number} ended dirty, and no reset was run, since it {why}."
                )
        return self._await_free(set(), _NOT_RESET, machine)

    def _run_reset(self, shared: Sequence[Device] | None = None) -> None:
        context = self._context
        # A reset that is cut short can leave the card worse off, so it takes a second stop.
        stops = max(context.requests.counts["stop"], 1)

        def is_stopped() -> bool:
            self.wrapper_locks.yield_to_the_hook()
            return context.requests.counts["stop"] > stops

        try:
            with self.wrapper_locks.held():
                ran = run_hook(context, "reset", self._cards, is_stopped, shared)
        except UnsureCard as doubt:
            raise NeedsReset(
                f"Trial {self._trial.number} ended dirty, and no reset was run, since it is not sure which "
                f"card it would hit: {doubt}. Reset the right one yourself."
            ) from None
        if failure := failure_of(ran, context.plan.hook_timeout):
            raise Halt(f"The device may still be dirty: {failure}.")
        self._check_comeback(ran.log)

    def _check_comeback(self, log: str) -> None:
        if trouble := self._await_comeback():
            raise Halt(f"The reset exited 0, but the card did not come back: {trouble} (see {log}).")
        self._was_just_reset = True

    def _await_users_reset(self) -> bool:
        context, trial = self._context, self._trial
        why = f"and {self._cards.fault}" if self._cards.fault else "which can leave the card wedged"
        text = f"Trial {trial.number} ended dirty, {why}. Reset it{self._cards.reset_hint(context.arm)}"
        if not context.requests.attended:
            raise NeedsReset(f"{text}, or give --reset CMD or --no-reset next time.")
        released, stopped = context.requests.watch("release"), self._watch_stop()
        with context.journal.waiting("reset", f"{text}, then press h or run `triage release`."):
            context.requests.wait(lambda: released() or stopped())
        if not stopped():
            self._accept_users_reset()
        return not stopped()

    def _accept_users_reset(self) -> None:
        if trouble := self._cards.trouble():
            raise NeedsReset(f"The card has not come back: {trouble}. Reset it again.")
        self._mark_clean("user")

    def _mark_clean(self, by: Literal["hook", "user"]) -> None:
        self._context.journal.write(DeviceCleaned(time.time(), by, self._trial.card))

    def _await_free(self, tolerated: set[int], consequence: str, cards: Sequence[Device] = ()) -> bool:
        """A workload can outlive the client that we stopped, as in a container."""
        context, stopped = self._context, self._watch_stop()
        if not (holders := self._holders(cards) - tolerated):
            return True
        which = "A card that the reset may reach" if cards else self._cards.name.capitalize()
        text = f"{which} is still held by {name_holders(holders)}"
        with context.journal.waiting("device", f"{text}."):
            seconds = context.plan.allowance("teardown")
            is_free = self._probe_until(lambda: not self._holders(cards) - tolerated, seconds)
        if not is_free and not stopped():
            raise Halt(f"{text}. {consequence}: end that process, or next time give {allowing(holders)}.")
        return is_free

    def _await_comeback(self) -> str | None:
        plan, trouble = self._context.plan, self._cards.trouble()

        def is_back() -> bool:
            nonlocal trouble
            trouble = self._cards.trouble()
            return trouble is None

        if trouble:
            seconds = min(plan.hook_timeout, plan.allowance("teardown"), _LONGEST_COMEBACK)
            with self._context.journal.waiting("device", f"Waiting for the card to come back: {trouble}."):
                self._probe_until(is_back, seconds)
        return trouble

    def _probe_until(self, condition: Callable[[], bool], seconds: float) -> bool:
        stopped, deadline = self._watch_stop(), time.monotonic() + seconds
        while time.monotonic() < deadline and not self._context.requests.wait(stopped, _PROBE_INTERVAL):
            if condition():
                return True
        return False

    def _watch_stop(self) -> Callable[[], bool]:
        orders = self._context.requests
        stops = orders.watch("stop")
        return lambda: stops() > 0 or orders.must_leave

    def _holders(self, cards: Sequence[Device] = ()) -> set[int]:
        plan = self._context.plan
        outliving = {process.pid for process in self.outliving if is_living(process)}
        try:
            holders = set() if plan.no_lock else self._cards.holders(cards or self._cards.devices)
        except ProbeError as error:
            self._context.journal.note(f"Who holds the device could not be checked: {error}.")
            holders = set()
        return {pid for pid in holders | outliving if not is_allowed(pid, plan.allow_holder)}
