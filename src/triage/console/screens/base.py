"""What every full screen has: keys from the table, help, and messages that are never markup."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar, TypeVar, cast

from textual.notifications import SeverityLevel
from textual.screen import Screen

from triage.console import keys
from triage.console.styled_text import Page
from triage.console.views.bars import key_bar
from triage.console.widgets.pane import Pane
from triage.text.errors import UserError
from triage.text.sanitize import one_line, printable

if TYPE_CHECKING:
    from triage.console.app import Console

T = TypeVar("T")
# A screen that a thread has prepared. It is built on the app's own.
Destination = Callable[[], Screen[None]]

CLIPBOARD_CAVEAT = "Some terminals ignore the clipboard."


class KeyedScreen(Screen[None]):
    GROUPS: ClassVar[Sequence[keys.Group]] = ()
    ABOUT: ClassVar[str] = ""
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (36, "-tall")]  # noqa: RUF012
    DEFAULT_CSS = """
    KeyedScreen { overflow: hidden hidden; }
    KeyedScreen > #top-bar { dock: top; height: 1; }
    KeyedScreen > #key-bar { dock: bottom; height: 1; }
    """

    _is_busy = False

    @property
    def console(self) -> Console:
        return cast("Console", self.app)

    def key_groups(self) -> Sequence[keys.Group]:
        """Those that can do something now."""
        return self.GROUPS

    def key_bar(self, width: int, _height: int) -> Page:
        labelled = [key for group in self.key_groups() for key in group.keys if key.label]
        last = [key for key in labelled if key.action in ("help", "leave")]
        extra = [key for key in labelled if key in (*keys.CHART.keys, *keys.OUTPUT.keys)]
        return key_bar([key for key in labelled if key not in (*last, *extra)], extra, last, width)

    def tell(self, text: str, severity: SeverityLevel = "information") -> None:
        """One message at a time, as a pile of them would hide the evidence."""
        self.app.clear_notifications()
        seconds = 4 if severity == "information" else 12
        self.notify(one_line(text, 600), severity=severity, timeout=seconds, markup=False)

    def copy(self, text: str, what: str) -> None:
        self.app.copy_to_clipboard(printable(text))
        self.tell(f"Copied {what}. {CLIPBOARD_CAVEAT}")

    def once(self, doing: str, job: Callable[[], T], then: Callable[[T], object]) -> None:
        """Says what it is doing until that is done. A second press meanwhile starts nothing."""

        def done(result: T) -> None:
            self.app.clear_notifications()
            then(result)

        async def run() -> None:
            await self.attempt(job, done)
            self._is_busy = False

        if not self._is_busy:
            self._is_busy = True
            self.tell(doing)
            self.run_worker(run(), description=doing)

    async def attempt(self, job: Callable[[], T], then: Callable[[T], object] | None = None) -> None:
        """Runs `job` on a thread. Bad input, or a disk that says no, becomes a message."""
        try:
            result = await asyncio.to_thread(job)
        except (UserError, OSError) as error:
            self.refused(str(error))
        else:
            if then:
                then(result)

    def go(self, doing: str, prepare: Callable[[], Destination]) -> None:
        self.once(doing, prepare, lambda build: self.app.push_screen(build()))

    def refused(self, reason: str) -> None:
        self.tell(reason, "error")

    def action_help(self) -> None:
        from triage.console.screens.dialogs import Notice
        from triage.console.views.help import help_lines

        about = [text for text in (getattr(self.focused, "about", ""), self.ABOUT) if text]
        groups = [*self.key_groups(), *[keys.MOVING] * isinstance(self.focused, Pane)]
        self.console.open_screen(Notice("Help", lambda width: help_lines(about, groups, width), wide=True))

    def action_maximise(self) -> None:
        if self.maximized:
            self.minimize()
        elif self.focused:
            self.maximize(self.focused, container=False)

    def action_leave(self) -> None:
        self.app.exit()

    def action_back(self) -> None:
        if self.maximized:
            self.minimize()
        elif len(self.app.screen_stack) > 1 and self.is_active:
            self.dismiss()
