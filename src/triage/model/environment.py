"""The machine and the inputs that a session ran with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

# A helper lies below the script's folder. "loaded" is any other file of the user's that a trial loaded.
InputRole = Literal["script", "helper", "loaded", "argument", "attachment", "changes"]


@dataclass(frozen=True)
class Device:
    vendor: str
    # Its number in the vendor's tool, and its device node: the two need not agree.
    id: str
    node: str | None = None
    bus: str | None = None
    name: str | None = None
    # Driver, firmware, serial number and the like.
    details: Mapping[str, str | None] = field(default_factory=dict)

    @property
    def serial(self) -> str | None:
        return self.details.get("serial") or self.details.get("uuid")

    @property
    def title(self) -> str:
        numbers = ", ".join(filter(None, [f"id {self.id}", self.node]))
        return " ".join(filter(None, [self.name or self.vendor, self.bus, f"({numbers})"]))


@dataclass(frozen=True)
class Environment:
    """A value that could not be read is None, and `gaps` says why."""

    host: Mapping[str, str | None] = field(default_factory=dict)
    interpreter: Mapping[str, str | None] = field(default_factory=dict)
    packages: Mapping[str, str] = field(default_factory=dict)
    git: Mapping[str, str | None] = field(default_factory=dict)
    # The cards that the session locks and watches.
    devices: tuple[Device, ...] = ()
    # Inherited variables that are known to matter; never the whole environment.
    variables: Mapping[str, str] = field(default_factory=dict)
    gaps: tuple[str, ...] = ()

    def sections(self) -> dict[str, Mapping[str, str | None]]:
        cards = {
            f"device {position}": {
                "name": device.name,
                "bus": device.bus,
                "id": device.id,
                "node": device.node,
                **device.details,
            }
            for position, device in enumerate(self.devices)
        }
        return {
            "host": self.host,
            **cards,
            "interpreter": self.interpreter,
            "git": self.git,
            "variables": self.variables,
            "packages": self.packages,
        }


@dataclass(frozen=True)
class InputFile:
    # As the command or the plan names it; a helper's is relative to the script's folder.
    path: str
    role: InputRole
    size: int
    sha256: str
    # Its copy, relative to the session folder. An argument is only hashed.
    stored: str | None = None
