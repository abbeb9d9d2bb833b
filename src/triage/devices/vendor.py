"""What triage needs to know of a vendor."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from triage.model.environment import Device

Readings = dict[str, float | None]


@dataclass(frozen=True)
class Survey:
    devices: tuple[Device, ...] = ()
    gaps: tuple[str, ...] = ()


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
    is_installed: Callable[[], bool]
    # Its argument allows a tool that disturbs running work.
    survey: Callable[[bool], Survey]
    read_telemetry: Callable[[Device], Readings]
    holders: Callable[[Device], set[int]]
    # Raises ProbeError unless the card is there and alive.
    check_alive: Callable[[Device], None]
