"""The cards of a session: their lock, their telemetry, who holds them and whether they are alive."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from triage.devices.probe import Background, ProbeError, ProbeTimeout
from triage.devices.vendor import Survey, Vendor
from triage.devices.vendors import cards_for, survey_cards, vendor_of
from triage.model.environment import Device
from triage.model.evidence import Telemetry
from triage.model.plan import Plan
from triage.recorder.device.locks import DeviceLocks, lock_path

T = TypeVar("T")

PROBE_SECONDS = 5.0
# A tool that hung once will hang again, and each try may leave a process that cannot be killed.
_REST_SECONDS = 60.0


class Cards:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._vendor = vendor_of(plan)
        survey = survey_cards(self._vendor, may_disturb=not plan.no_telemetry) if self._vendor else Survey()
        self.devices = cards_for(plan, self._vendor, survey.devices) if self._vendor else ()
        self.gaps = survey.gaps
        self.locks = DeviceLocks(self._lock_paths())
        self._poll: Background[list[Telemetry]] | None = None
        self._polled_at = self._timed_out_at = -math.inf

    @property
    def ids(self) -> str:
        return self._plan.device or ",".join(card.id for card in self.devices)

    @property
    def can_wedge(self) -> bool:
        return bool(self._vendor and self._vendor.wedges and self.devices)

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

    def holders(self) -> set[int]:
        """Raises ProbeError when it is not known."""
        pids = (self._ask(lambda vendor: vendor.holders, card) for card in self.devices)
        return set[int]().union(*pids) - {os.getpid()}

    def trouble(self) -> str | None:
        """Why some card is not fit for a trial."""
        self._timed_out_at = -math.inf
        for card in self.devices:
            try:
                self._ask(lambda vendor: vendor.check_alive, card)
            except ProbeError as error:
                return f"{card.title}: {error}"
        return None

    def _telemetry(self, card: Device) -> Telemetry:
        began, clock = time.time(), time.monotonic()
        try:
            readings, problem = self._ask(lambda vendor: vendor.read_telemetry, card), None
        except ProbeError as error:
            readings, problem = {}, str(error)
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
        # A card that cannot be seen from here, as from outside a container, is locked by the name given.
        names = [card.bus or f"{card.vendor}-{card.id}" for card in self.devices] or self.ids.split(",")
        paths = [
            *(lock_path(name.strip()) for name in names if name),
            *map(Path, filter(None, [plan.lock_file])),
        ]
        return [] if plan.no_lock else paths
