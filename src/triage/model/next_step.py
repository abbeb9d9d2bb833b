"""A step that the evidence suggests. `report/next_commands.py` makes it a command."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from triage.model.plan import Arm


@dataclass(frozen=True)
class NextStep:
    # What it would tell, such as `Name the op whose bits differ`.
    purpose: str
    # "run", "resume" or a search.
    command: str
    # Settings to lay over the plan's, by their keys in a plan file. None takes one away.
    changes: Mapping[str, Any] = field(default_factory=dict)
    # The one arm to go on with. None keeps them all.
    arm: Arm | None = None
    # The repro's whole command, where a search needs placeholders in it.
    words: tuple[str, ...] | None = None
    # Whether the arm's values stay placeholders, so that the user can vary them.
    keeps_values: bool = False

    @property
    def is_safe_unasked(self) -> bool:
        """Tells that it halts no card, takes no other, moves no checkout, and guesses no sizes."""
        return self.command != "bisect" and not {"device-dump", "devices", "vary"} & set(self.changes)
