"""A worker's cards: their lock, their names, their telemetry, who holds them and whether they are alive."""

import math
import os
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TypeVar

from triage.devices.allotment import Allotment
from triage.devices.probe import Background, ProbeError, ProbeTimeout
from triage.devices.resets import with_linked
from triage.devices.system import read_value
from triage.devices.vendor import CardFault, Vendor
from triage.model.environment import Device
from triage.model.evidence import Telemetry
from triage.model.plan import Arm, Plan
from triage.recorder.device.locks import DeviceLocks, HostLocks, lock_path
from triage.recorder.process.sampling import name_processes
from triage.text.humanize import listed

T = TypeVar("T")

PROBE_SECONDS = 5.0
_NAMING_SECONDS = 30.0
# A tool that hung once will hang again, and each try may leave a process that cannot be killed.
_REST_SECONDS = 60.0
# The driver's pid for a process in another pid namespace.
_OUTSIDE = 0
# The kernel keeps this much of a process's name.
_LONGEST_NAME = 15


class UnsureCard(Exception):
    """Why no name can be given that is sure to mean a trial's cards."""


class Cards:
    def __init__(self, plan: Plan, allotment: Allotment, host: str) -> None:
        self._plan, self.allotment = plan, allotment
        # A cluster's nodes may share the folder of locks, and have the same bus addresses.
        self._prefix = f"{host}-" if plan.slurm else ""
        self.host_locks = HostLocks(self._prefix)
        self._vendor, self.devices = allotment.vendor, allotment.cards
        self.locks = DeviceLocks(self._lock_paths())
        # What a card has said of itself, from a poll until it is found well again.
        self.fault: str | None = None
        self._poll: Background[list[Telemetry]] | None = None
        self._polled_at = self._timed_out_at = -math.inf

    @property
    def name(self) -> str:
        ids = self.allotment.ids(self.devices)
        return f"card {ids}" if ids and self._plan.spreads_over_cards else "the device"

    @property
    def can_wedge(self) -> bool:
        return bool(self._vendor and self.devices and (self._vendor.wedges or self.fault))

    def tool_ids(self, arm: Arm, also: Sequence[Device] = ()) -> str:
        """Name the arm's cards, and `also` those, as the vendor's tool would now. Raises UnsureCard."""
        plan, vendor, had = self._plan, self._vendor, self.allotment.of_arm(arm)
        if had.doubt:
            raise UnsureCard(had.doubt)
        if vendor is None or not had.cards:
            return self.allotment.unseen or ""
        cards = [*had.cards, *(card for card in also if card not in had.cards)]
        if plan.device == ",".join(card.bus or "" for card in cards):
            return plan.device
        variables = arm.environment(os.environ)
        naming = Background(lambda: vendor.tool_ids(cards, variables, plan.spreads_over_cards))
        try:
            return ",".join(naming.result("the driver", _NAMING_SECONDS))
        except ProbeError as error:
            raise UnsureCard(str(error)) from None

    def reset_hint(self, arm: Arm) -> str:
        """The command to type, in brackets; nothing where that is not sure."""
        ours = self.allotment.of_arm(arm).cards
        linked = with_linked(ours, self.allotment)
        try:
            ids = self.tool_ids(arm, linked)
        except UnsureCard:
            return ""
        when = ", once none of these linked cards is in use" if len(linked) > len(ours) else ""
        return f" ({self._vendor.reset_command} {ids}{when})" if ids and self._vendor else ""

    @property
    def is_polling(self) -> bool:
        return self._poll is not None and not self._poll.done

    def start_poll(self, at_once: bool = False) -> None:
        """Sparse, since a poll can itself cause a latency spike."""
        if self._vendor is None or not self.devices or self._plan.no_telemetry or self._poll:
            return
        if at_once or time.monotonic() - self._polled_at >= self._vendor.telemetry_seconds:
            self._polled_at = time.monotonic()
            self._poll = Background(lambda: [self._telemetry(card) for card in self.devices])

    def finished_poll(self) -> list[Telemetry]:
        if self._poll is None or not self._poll.done:
            return []
        poll, self._poll = self._poll, None
        return poll.result("telemetry", 0)

    def holders(self, cards: Sequence[Device]) -> set[int]:
        """Raises ProbeError when it is not known."""
        pids = (self._ask(lambda vendor: vendor.holders, card) for card in cards)
        return set[int]().union(*pids) - {os.getpid()}

    def trouble(self) -> str | None:
        """Why some card is not fit for a trial."""
        self._timed_out_at = -math.inf
        for card in self.devices:
            try:
                self._ask(lambda vendor: vendor.check_alive, card)
            except ProbeError as error:
                return f"{card.title}: {error}"
        self.fault = None
        return None

    def _telemetry(self, card: Device) -> Telemetry:
        began, clock = time.time(), time.monotonic()
        try:
            readings, problem = self._ask(lambda vendor: vendor.read_telemetry, card), None
        except ProbeError as error:
            readings, problem = {}, str(error)
            if isinstance(error, CardFault):
                self.fault = problem
        return Telemetry(began, round(time.monotonic() - clock, 4), card.bus or card.id, readings, problem)

    def _ask(self, question: Callable[[Vendor], Callable[[Device], T]], card: Device) -> T:
        assert self._vendor is not None
        probe = question(self._vendor)
        if time.monotonic() - self._timed_out_at < _REST_SECONDS:
            raise ProbeError("the device's last probe timed out, so it is left alone for a minute")
        try:
            return Background(lambda: probe(card)).result("the driver", PROBE_SECONDS)
        except ProbeTimeout:
            self._timed_out_at = time.monotonic()
            raise

    def _lock_paths(self) -> list[Path]:
        plan = self._plan
        names = [lock_name(card) for card in self.devices]
        # A card that cannot be seen from here, as from outside a container, is locked by the name given.
        names = names or [name.strip() for name in (self.allotment.unseen or "").split(",") if name]
        return [] if plan.no_lock else [lock_path(self._prefix + name) for name in names]


def lock_name(card: Device) -> str:
    return card.bus or f"{card.vendor}-{card.id}"


def name_holders(pids: Collection[int]) -> str:
    """Names other processes that have a card open. They are never ours to end."""
    names = [name_processes([pid]) for pid in sorted(pids) if pid != _OUTSIDE]
    return listed([*names, *(["a process outside this container"] if _OUTSIDE in pids else [])])


def is_allowed(pid: int, allowed: Sequence[str]) -> bool:
    """By --allow-holder."""
    names = [name[:_LONGEST_NAME] for name in allowed]
    return str(pid) in allowed or read_value(Path(f"/proc/{pid}/comm")) in names


def allowing(pids: Collection[int]) -> str:
    """The options that would allow them."""
    return " ".join(f"--allow-holder {pid}" for pid in sorted(pids))
