"""Which cards each worker has, and which of those a trial has."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from triage.devices.vendor import Survey, Vendor, Visible, card_named
from triage.devices.vendors import VENDORS, survey_cards, vendor_of
from triage.model.environment import Device
from triage.model.plan import ALL_DEVICES, Arm, Plan
from triage.text.errors import UserError


@dataclass(frozen=True)
class Allotment:
    """One worker's cards, among all of its machine."""

    vendor: Vendor | None = None
    survey: Survey = field(default_factory=Survey)
    cards: tuple[Device, ...] = ()
    # What the user or Slurm calls a card that cannot be seen from here, as from outside a container.
    unseen: str | None = None
    # The change to a trial's environment that hides all other cards from it.
    env: dict[str, str] = field(default_factory=dict)

    def ids(self, cards: Sequence[Device]) -> str | None:
        return ",".join(card.id for card in cards) or self.unseen

    def of_arm(self, arm: Arm) -> Visible:
        """The cards that a trial of this arm has."""
        if self.vendor is None or not self.survey.devices or self.env:
            return Visible(self.cards)
        seen = self.vendor.visible(self.survey.devices, arm.environment(os.environ))
        ours = tuple(card for card in self.cards if card in seen.cards)
        doubt = self.survey.doubt or seen.doubt
        if seen.cards and not ours:
            doubt = f"the arm {arm.name} sees none of the cards that this session has locked"
        return Visible(ours, doubt)


def allot(plan: Plan) -> list[Allotment]:
    """One for each worker on this machine. A worker that Slurm started has the machine's only one."""
    if plan.jobs:
        return [Allotment()] * plan.jobs
    vendor = vendor_of(plan)
    # On a cluster's node, another job may open a card at any moment.
    survey = survey_cards(vendor, not (plan.no_telemetry or plan.slurm or plan.job)) if vendor else Survey()
    if vendor is None or not survey.devices:
        if plan.devices:
            why = "; ".join(survey.gaps) or "no Tenstorrent or NVIDIA card is in sight"
            raise UserError(f"--devices needs cards, and {why}. Use --jobs N for work on the CPU.")
        return [Allotment(vendor, survey, unseen=_given_by_slurm() if plan.slurm else plan.device)]
    seen = [vendor.visible(survey.devices, arm.environment(os.environ)) for arm in plan.arms]
    cards = tuple(card for card in survey.devices if any(card in each.cards for each in seen))
    if (names := plan.devices or plan.device) and names != ALL_DEVICES:
        chosen = [_chosen(name.strip(), survey.devices, seen) for name in names.split(",") if name.strip()]
        cards = tuple(card for card in survey.devices if card in chosen)
    whole = Allotment(vendor, survey, cards)
    if not plan.devices:
        return [whole]
    if not cards or (plan.devices == ALL_DEVICES and seen[0].doubt):
        why = seen[0].doubt or f"{vendor.visibility_variable} hides every card"
        raise UserError(f"--devices cannot tell which cards to use: {why}. Unset that variable.")
    needed = vendor.variables_alone(
        cards, plan.python or sys.executable, plan.arms[0].environment(os.environ)
    )
    boards = (_board_of(card, survey) if needed is None else (card,) for card in cards)
    groups = {board[0].id: board for board in boards}
    variable = vendor.visibility_variable
    return [
        replace(whole, cards=own, env={variable: ",".join(map(vendor.address, own)), **(needed or {})})
        for own in groups.values()
    ]


def _board_of(card: Device, survey: Survey) -> tuple[Device, ...]:
    return tuple(
        chip for chip in survey.devices if chip is card or (card.serial and chip.serial == card.serial)
    )


def _given_by_slurm() -> str | None:
    values = (os.environ.get(vendor.visibility_variable) for vendor in VENDORS.values())
    return next(filter(None, values), None)


def _chosen(name: str, machine: Sequence[Device], seen: Sequence[Visible]) -> Device:
    """A number is the card's id. Failing that, it is its number within a trial, or its device node's."""
    visible = [card for card in machine if any(card in each.cards for each in seen)]
    readings = [card_named(name, machine)]
    if name.isdecimal():
        if all(each == seen[0] for each in seen):
            readings += seen[0].cards[int(name) : int(name) + 1]
        readings += [card for card in machine if (card.node or "").rpartition("/")[2] == name]
    if found := next((card for card in readings if card in visible), None):
        return found
    what = f"This machine has no device {name}"
    if readings[0]:
        what = f"The visibility variable hides device {name} from the trials"
    if not visible:
        raise UserError(f"{what}, and they see no other. Unset that variable.")
    raise UserError(f"{what}. Name one of: {'; '.join(card.title for card in visible)}.")


def warnings_about(plan: Plan, allotment: Allotment) -> Iterator[str]:
    """What the user should know before the first trial."""
    yield from (f"{gap[0].upper()}{gap[1:]}." for gap in allotment.survey.unchecked)
    for doubt in dict.fromkeys(allotment.of_arm(arm).doubt for arm in plan.arms):
        if doubt:
            yield f"It is not sure which card a trial has, so no reset will be run: {doubt}."
    if plan.device and plan.device.isdecimal() and allotment.ids(allotment.cards) != plan.device:
        yield f"--device {plan.device} is taken to mean {allotment.cards[0].title}."
