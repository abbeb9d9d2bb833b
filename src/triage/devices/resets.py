"""Which cards a hook may reset, as far as its text and the machine show."""

import os
import re
from collections.abc import Iterator, Sequence

from triage.devices.allotment import Allotment
from triage.model.environment import Device
from triage.model.plan import Arm, Hook, Plan
from triage.text.humanize import listed

OWN_CARD = re.compile(r"\$\{TRIAGE_DEVICE\b[^}]*\}|\$TRIAGE_DEVICE\b|\{device\}")


def cards_hit(command: str, allotment: Allotment, arm: Arm) -> tuple[Device, ...] | None:
    """Return the cards that a hook resets, or None if its text does not show that."""
    if allotment.vendor is None:
        return None
    own = ",".join(card.bus or card.id for card in allotment.of_arm(arm).cards)
    variables = arm.environment(os.environ)
    return allotment.vendor.reset_by(OWN_CARD.sub(own, command), allotment.survey.devices, variables)


def with_linked(cards: Sequence[Device], allotment: Allotment) -> tuple[Device, ...]:
    """Add the cards that must be reset together with these."""
    vendor = allotment.vendor
    groups = {vendor.link_group(card) for card in cards} - {None} if vendor else set()
    machine = allotment.survey.devices
    return tuple(card for card in machine if card in cards or (vendor and vendor.link_group(card) in groups))


def is_reset_shared(plan: Plan, allotment: Allotment, arm: Arm) -> bool:
    """Say whether the reset hook may reach beyond the trial's cards. It may, unless it names only those."""
    command, ours = plan.reset or "", allotment.of_arm(arm).cards
    if not OWN_CARD.search(command) or not allotment.ids(ours):
        return True
    is_part_of_a_card = arm.environment(os.environ).get("CUDA_VISIBLE_DEVICES", "").startswith("MIG-")
    reached = with_linked([*ours, *(cards_hit(command, allotment, arm) or ())], allotment)
    return is_part_of_a_card or any(card not in ours for card in reached)


def wrong_resets(plan: Plan, allotment: Allotment) -> Iterator[tuple[Hook, str]]:
    """Yield each hook that is known to reset a card that the trial does not have, with a sentence."""
    for hook, command in plan.hooks.items():
        for arm in plan.arms:
            ours, hit = allotment.of_arm(arm).cards, cards_hit(command, allotment, arm) or ()
            remedy = f"Write `{allotment.vendor and allotment.vendor.reset_command} $TRIAGE_DEVICE`"
            if hook != "reset" and (linked := with_linked(hit, allotment)) != hit:
                hit, remedy = linked, "These cards are linked, so reset them only in --reset"
            # A reset hook that covers the trial's cards waits for the others.
            is_harmless = hook == "reset" and plan.spreads_over_cards and all(card in hit for card in ours)
            if not is_harmless and (others := [card.title for card in hit if card not in ours]):
                had = listed(card.title for card in ours) or "no card"
                yield hook, f"The {hook} hook resets {listed(others, 4)}, but the trial has {had}. {remedy}."
