"""Between trials: makes sure that the device is free and clean, or says why no trial may start."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence

from triage.devices.messages import MessageKind
from triage.devices.probe import ProbeError
from triage.model.journal import DeviceCleaned
from triage.recorder.context import Halt, RecorderContext
from triage.recorder.device.monitor import Cards
from triage.recorder.hooks import failure_of, run_hook
from triage.recorder.process.sampling import name_processes

_PROBE_INTERVAL = 0.5
_LONGEST_COMEBACK = 60.0


class NeedsReset(Halt):
    pass


class Cleaner:
    def __init__(self, context: RecorderContext, cards: Cards, attended: bool) -> None:
        self._context, self._cards, self._attended = context, cards, attended
        self._was_just_reset = False
        # Such as a monitoring daemon. They stop a reset, but no trial.
        self._holders_at_start = self._holders()
        if self._holders_at_start:
            context.journal.note(
                f"The device was already held by {name_processes(self._holders_at_start)} at the start."
            )

    @property
    def follows_dirty_exit(self) -> bool:
        """Whether the next trial follows a dirty ending that may matter to it."""
        return self._context.session.dirty and (self._context.plan.no_reset or self._cards.can_wedge)

    def after_trial(self, survivors: Sequence[int], messages: Mapping[MessageKind, str]) -> None:
        trial = self._context.session.trials[-1]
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
        self.reset_if_dirty()

    def reset_if_dirty(self) -> None:
        context = self._context
        if (
            not context.session.dirty
            or context.plan.reset is None
            or not self._await_free(set(), "It was not reset")
        ):
            return
        # A reset that is cut short can leave the card worse off, so it takes a second stop.
        stops = max(context.requests.counts["stop"], 1)
        ran = run_hook(
            context,
            "reset",
            context.session.trials[-1],
            self._cards.ids,
            lambda: context.requests.counts["stop"] > stops,
        )
        if failure := failure_of(ran, context.plan.hook_timeout):
            raise Halt(f"The device may still be dirty: {failure}.")
        if trouble := self._await_comeback():
            raise Halt(f"The reset exited 0, but the card did not come back: {trouble} (see {ran.log}).")
        self._was_just_reset = True
        context.journal.write(DeviceCleaned(time.time(), "hook"))

    def prepare(self) -> bool:
        """Says whether a trial may start; else the user has stopped the plan meanwhile."""
        context = self._context
        if not self._await_free(self._holders_at_start, "No trial was started"):
            return False
        if not (context.session.dirty and self._cards.can_wedge) or context.plan.no_reset:
            return True
        text = (
            f"Trial {context.session.trials[-1].number} ended dirty, which can leave the card wedged. "
            f"Reset it (tt-smi -r {self._cards.ids.replace(',', ' ')})"
        )
        if not self._attended:
            raise NeedsReset(f"{text}, or give --reset CMD or --no-reset next time.")
        released, stopped = context.requests.watch("release"), context.requests.watch("stop")
        with context.journal.waiting("reset", f"{text}, then press h or run `triage release`."):
            context.requests.wait(lambda: released() or stopped())
        if not stopped():
            self.accept_users_reset()
        return not stopped()

    def accept_users_reset(self) -> None:
        if trouble := self._cards.trouble():
            raise NeedsReset(f"The card has not come back: {trouble}. Reset it again.")
        self._context.journal.write(DeviceCleaned(time.time(), "user"))

    def _await_free(self, tolerated: set[int], consequence: str) -> bool:
        """A workload can outlive the client that we stopped, as in a container. It is never ours to kill."""
        context, stopped = self._context, self._context.requests.watch("stop")
        if not (holders := self._holders() - tolerated):
            return True
        text = f"The device is still held by {name_processes(holders)}"
        with context.journal.waiting("device", f"{text}."):
            is_free = self._probe_until(
                lambda: not self._holders() - tolerated, context.plan.allowance("teardown")
            )
        if not is_free and not stopped():
            raise Halt(f"{text}. {consequence}: end that process, or give --no-lock to share the device.")
        return is_free

    def _await_comeback(self) -> str | None:
        troubles: list[str | None] = []

        def is_back() -> bool:
            troubles.append(self._cards.trouble())
            return troubles[-1] is None

        plan = self._context.plan
        if not is_back():
            with self._context.journal.waiting(
                "device", f"Waiting for the card to come back: {troubles[-1]}."
            ):
                self._probe_until(
                    is_back, min(plan.hook_timeout, plan.allowance("teardown"), _LONGEST_COMEBACK)
                )
        return troubles[-1]

    def _probe_until(self, condition: Callable[[], bool], seconds: float) -> bool:
        requests, deadline = self._context.requests, time.monotonic() + seconds
        stopped = requests.watch("stop")
        while time.monotonic() < deadline and not requests.wait(stopped, _PROBE_INTERVAL):
            if condition():
                return True
        return False

    def _holders(self) -> set[int]:
        try:
            return set() if self._context.plan.no_lock else self._cards.holders()
        except ProbeError as error:
            self._context.journal.note(f"Who holds the device could not be checked: {error}.")
            return set()
