"""What screens and panes need of the app, which imports them."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeVar

from textual.screen import Screen

from triage.console.starting import StartPlace

if TYPE_CHECKING:
    from triage.planning.catalog import Repro
    from triage.planning.settings import Settings

T = TypeVar("T")


class ConsoleApp(Protocol):
    braille: bool
    clock: Callable[[], float]

    def open_screen(self, screen: Screen[T], then: Callable[[T | None], None] | None = None) -> None: ...
    def show_launcher(self, sessions: Path) -> None: ...
    def show_form(self, settings: Settings, place: StartPlace, repro: Repro | None = None) -> None: ...
    def start_session(self, settings: Settings, place: StartPlace) -> Callable[[], Screen[None]]:
        """It blocks, so it belongs on a thread. What it returns builds the new session's screen."""

    def set_terminal_title(self, title: str) -> None: ...
