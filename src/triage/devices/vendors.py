"""Every vendor, and which of their cards a plan is about."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from triage.devices.nvidia import NVIDIA
from triage.devices.probe import Background, ProbeError
from triage.devices.tenstorrent import TENSTORRENT
from triage.devices.vendor import Survey, Vendor
from triage.model.environment import Device
from triage.model.plan import Plan
from triage.text.errors import UserError

VENDORS = {vendor.name: vendor for vendor in (TENSTORRENT, NVIDIA)}
NO_VENDOR = "none"

_SURVEY_SECONDS = 30.0


def vendor_of(plan: Plan) -> Vendor | None:
    named = (vendor for vendor in VENDORS.values() if plan.vendor in (None, vendor.name))
    return next((vendor for vendor in named if vendor.is_installed()), None)


def survey_cards(vendor: Vendor, may_disturb: bool) -> Survey:
    try:
        return Background(lambda: vendor.survey(may_disturb)).result("the driver", _SURVEY_SECONDS)
    except ProbeError as error:
        return Survey(gaps=(f"{error}, so no card is known",))


def cards_for(plan: Plan, vendor: Vendor, cards: Sequence[Device]) -> tuple[Device, ...]:
    """Those named by --device, else those that the visibility variable shows to some arm."""
    if plan.device is not None:
        chosen = _named(plan.device.split(","), cards)
        if cards and not chosen:
            known = "; ".join(card.title for card in cards)
            raise UserError(f"This machine has no device {plan.device}. Give --device one of: {known}.")
        return chosen
    variable = vendor.visibility_variable
    values = [arm.env.get(variable, os.environ.get(variable)) for arm in plan.arms]
    names = [name for value in values for name in (value or "").split(",")]
    # A MIG instance or `all` names no card by itself.
    if None in values or any(name.startswith(("MIG-", "all")) for name in names):
        return tuple(cards)
    return _named(names, cards)


def _named(names: Iterable[str], cards: Sequence[Device]) -> tuple[Device, ...]:
    wanted = [name.strip().lower() for name in names]
    return tuple(card for card in cards if any(_answers_to(card, name) for name in wanted))


def _answers_to(card: Device, name: str) -> bool:
    by_bus = ":" in name and (card.bus or "").endswith(name[-12:])
    by_uuid = name.startswith("gpu-") and (card.details.get("uuid") or "").lower().startswith(name)
    return name in (card.id, card.node) or by_bus or by_uuid
