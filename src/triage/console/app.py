"""The application: a theme, a palette and safe messages around whichever screen comes first."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from textual import events
from textual.app import App, SystemCommand
from textual.screen import Screen
from textual.widget import AwaitMount

from triage.console import theme
from triage.console.screens.base import KeyedScreen
from triage.console.starting import StartPlace
from triage.console.terminal import title_sequence
from triage.console.widgets.pane import Pane

if TYPE_CHECKING:
    from triage.planning.catalog import Repro
    from triage.planning.settings import Settings

T = TypeVar("T")


class Console(App[None], inherit_bindings=False):
    TITLE = "triage"
    ALLOW_SELECT = False
    # The screens bind it, with the rest of their keys.
    COMMAND_PALETTE_BINDING = ""
    CSS = """
    Toast { width: 64; max-width: 70%; padding: 0 1; }
    ToastRack { margin-bottom: 1; }
    CommandPalette > Vertical { margin-top: 2; width: 80; max-width: 100%; }
    CommandPalette SearchIcon { display: none; }
    Input:nocolor > .input--cursor, Input:nocolor > .input--selection,
    OptionList:nocolor > .option-list--option-highlighted { text-style: reverse; }
    """

    def __init__(self, first: Callable[[], Screen[None]], clock: Callable[[], float] = time.time) -> None:
        starting = theme.starting_theme()
        super().__init__(ansi_color=True if starting == theme.COLOURLESS else None)
        self.clock = clock
        self.braille = theme.has_braille()
        self.terminal_title = ""
        self._first = first
        self._mounting: AwaitMount | None = None
        self._own_loop: asyncio.AbstractEventLoop | None = None
        self.animation_level = "none"
        for name in (theme.DARK, theme.LIGHT):
            self.register_theme(theme.textual_theme(name))
        self.theme = starting

    def get_default_screen(self) -> Screen[None]:
        self._own_loop = asyncio.get_running_loop()
        return self._first()

    def open_screen(self, screen: Screen[T], then: Callable[[T | None], None] | None = None) -> None:
        self._mounting = self.push_screen(screen, then)

    def show_launcher(self, sessions: Path) -> None:
        from triage.console.screens.launcher import LauncherScreen

        if launcher := next((each for each in self.screen_stack if isinstance(each, LauncherScreen)), None):
            launcher.pop_until_active()
        else:
            self.push_screen(LauncherScreen(sessions))

    def show_form(self, settings: Settings, place: StartPlace, repro: Repro | None = None) -> None:
        from triage.console.screens.form import FormScreen

        self.open_screen(FormScreen(repro, place, settings))

    def start_session(self, settings: Settings, place: StartPlace) -> Callable[[], Screen[None]]:
        from triage.console.screens.navigation import started

        return started(settings, place)

    async def on_event(self, event: events.Event) -> None:
        """Keys that were typed ahead wait for the screen that they are meant for. After a quit, none is."""
        if self._exit and isinstance(event, events.Key):
            return
        if self._mounting and isinstance(event, events.Key):
            mounting, self._mounting = self._mounting, None
            await mounting
        await super().on_event(event)

    def leave(self) -> None:
        """Exits, from any thread."""
        if self._own_loop:
            with suppress(RuntimeError):
                self._own_loop.call_soon_threadsafe(self.exit)

    def set_terminal_title(self, title: str) -> None:
        if title != self.terminal_title and self._driver:
            self.terminal_title = title
            self._driver.write(title_sequence(title))

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for group in screen.key_groups() if isinstance(screen, KeyedScreen) else ():
            for key in group.keys:
                if key.action not in ("app.command_palette", "app.focus_next"):
                    hint = f"{group.title}, key {key.shown}" if key.keys else group.title
                    yield SystemCommand(key.help, hint, partial(screen.run_action, key.action))

    def action_command_palette(self) -> None:
        from triage.console.screens.dialogs import Palette

        if isinstance(self.screen, KeyedScreen):
            self.open_screen(Palette())

    def action_switch_theme(self) -> None:
        self.theme = {theme.DARK: theme.LIGHT, theme.LIGHT: theme.DARK}.get(self.theme, self.theme)
        self._repaint_panes()

    def action_switch_braille(self) -> None:
        self.braille = not self.braille
        self._repaint_panes()

    def _repaint_panes(self) -> None:
        for screen in self.screen_stack:
            for pane in screen.query(Pane):
                pane.redraw()
                pane.refresh()
