"""What triage needs to know of a vendor."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from triage.devices.probe import ProbeError
from triage.model.environment import Device

Readings = dict[str, float | None]
Variables = Mapping[str, str]


class CardFault(ProbeError):
    """The card itself says that it needs a reset."""


@dataclass(frozen=True)
class Survey:
    """Every card that could be opened from here. Its `id` is its number with no visibility variable set."""

    devices: tuple[Device, ...] = ()
    gaps: tuple[str, ...] = ()
    # The checks that this driver is too old for.
    unchecked: tuple[str, ...] = ()
    # Why the ids may be wrong.
    doubt: str | None = None


@dataclass(frozen=True)
class Visible:
    """The cards that a process sees, in its order. With a `doubt`, those that it may see."""

    cards: tuple[Device, ...]
    doubt: str | None = None


@dataclass(frozen=True)
class Vendor:
    """Its functions raise ProbeError, and may block on a sick driver."""

    name: str
    variable_prefixes: tuple[str, ...]
    # Variables that change whether or how a hang shows, each with its effect.
    hang_variables: Mapping[str, str]
    visibility_variable: str
    # Whether a dirty ending can leave its cards wedged until they are reset.
    wedges: bool
    telemetry_seconds: float
    # It takes what `tool_ids` gives.
    reset_command: str
    is_installed: Callable[[], bool]
    # Its argument allows a tool that disturbs running work.
    survey: Callable[[bool], Survey]
    # Which of a survey's cards a process with these variables sees.
    visible: Callable[[Sequence[Device], Variables], Visible]
    # The card's name in the visibility variable. Unlike a number, it holds when another card drops out.
    address: Callable[[Device], str]
    # What the vendor's tool calls these cards now, under these variables. The last argument says that
    # other cards may drop out before the tool runs.
    tool_ids: Callable[[Sequence[Device], Variables, bool], list[str]]
    # Which of a survey's cards a shell command resets. None unless its text alone shows that.
    reset_by: Callable[[str, Sequence[Device], Variables], tuple[Device, ...] | None]
    read_telemetry: Callable[[Device], Readings]
    # Pid 0 stands for a process in another pid namespace.
    holders: Callable[[Device], set[int]]
    # Raises ProbeError unless the card is there and alive.
    check_alive: Callable[[Device], object]
    # Cards with the same name here share a board or may be cabled, and are reset together.
    link_group: Callable[[Device], str | None] = lambda _card: None
    # What a trial needs to open one of these cards alone, given the repro's interpreter and variables.
    # None if it must have the whole board.
    variables_alone: Callable[[Sequence[Device], str, Variables], dict[str, str] | None] = lambda *_: {}


def card_named(name: str, cards: Sequence[Device]) -> Device | None:
    """By id, device node, bus address or the start of a UUID. A name that fits two cards names none."""
    found = [card for card in cards if _answers_to(card, name.strip().lower())]
    return found[0] if len(found) == 1 else None


def _answers_to(card: Device, name: str) -> bool:
    by_bus = ":" in name and (card.bus or "").endswith(name[-12:])
    by_uuid = name.startswith("gpu-") and (card.details.get("uuid") or "").lower().startswith(name)
    return name in (card.id, card.node) or by_bus or by_uuid
