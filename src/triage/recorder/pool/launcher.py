"""What the pool needs of a way to start workers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

from triage.recorder.channel import Channel


class Launcher(Protocol):
    # How many workers it starts at first.
    size: int

    def launch(self, channels: Mapping[int, Channel], replacing: int | None = None) -> None:
        """Starts a worker for each channel, by its number. Raises Halt if it cannot."""

    def gone(self) -> dict[int, str]:
        """The workers that have gone since the last call, each with how."""

    def close(self) -> None:
        """Once this returns, no worker is left."""
