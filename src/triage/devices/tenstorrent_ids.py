"""How Tenstorrent's runtime and tt-smi number cards: from 0, among those that the process can see."""

from __future__ import annotations

import re
from collections.abc import Sequence

from triage.devices.vendor import Variables, Visible, card_named
from triage.model.environment import Device

VISIBILITY = "TT_VISIBLE_DEVICES"

_RESET = re.compile(r"tt-smi\s+(?:-r|--reset)\b=?([^;&|>\n)]*)")
_LITERAL = re.compile(r"[\w\s,:./'\"-]*")


def visible(cards: Sequence[Device], variables: Variables) -> Visible:
    value = variables.get(VISIBILITY)
    if value is None:
        return Visible(tuple(cards))
    named = {name: card_named(name, cards) for name in value.split(",") if name.strip()}
    unknown = [name for name, card in named.items() if card is None]
    doubt = f"{unknown[0]} in {VISIBILITY}={value} matches no card" if unknown else None
    return Visible(tuple(card for card in cards if card in named.values()), doubt)


def reset_by(command: str, cards: Sequence[Device], variables: Variables) -> tuple[Device, ...] | None:
    """tt-smi skips an id that is out of range, and with none left resets every card that it sees."""
    found = _RESET.search(command)
    if found is None or not _LITERAL.fullmatch(found[1]) or f"{VISIBILITY}=" in command:
        return None
    seen = visible(cards, variables).cards
    numbered = {str(position): card for position, card in enumerate(seen)}
    # A number before `>` is a redirection's.
    arguments = re.sub(r"\s\d$", "", found[1]) if command[found.end() :].startswith(">") else found[1]
    names = re.findall(r"[\w:./]+", arguments)
    named = [numbered.get(name) if name.isdecimal() else card_named(name, cards) for name in names]
    return tuple(card for card in cards if card in named) or seen
