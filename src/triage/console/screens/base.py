"""What every full screen has: keys from the table, help, and messages that are never markup."""

import asyncio
from collections.abc import Callable, Sequence
from typing import ClassVar, TypeVar, cast

from textual.app import ComposeResult
from textual.notifications import SeverityLevel
from textual.screen import Screen
from textual.worker import Worker

from triage.console import keys
from triage.console.app_protocol import ConsoleApp
from triage.console.styled_text import Line, Page
from triage.console.views.bars import help_lines, key_bar, top_bar
from triage.console.widgets.pane import Pane
from triage.text.errors import UserError
from triage.text.sanitize import one_line, printable

T = TypeVar("T")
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

    _job: Worker[None] | None = None

    @property
    def console(self) -> ConsoleApp:
        return cast(ConsoleApp, self.app)

    def key_groups(self) -> Sequence[keys.Group]:
        """Those that can do something now."""
        return self.GROUPS

    def is_in_bar(self, key: keys.Key) -> bool:
        return bool(key.label)

    def bars(self, left: Line, right: Line = ()) -> ComposeResult:
        yield Pane(lambda width, _height: top_bar(left, right, width), id="top-bar", framed=False)
        yield Pane(self.key_bar, id="key-bar", framed=False)

    def key_bar(self, width: int, _height: int) -> Page:
        labelled = [key for group in self.key_groups() for key in group.keys if self.is_in_bar(key)]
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

    def run_job(self, progress: str, job: Callable[[], T], then: Callable[[T], object]) -> None:
        """Shows `progress` while `job` runs on a thread. A second press meanwhile starts nothing."""

        async def run() -> None:
            try:
                result = await asyncio.to_thread(job)
            except (UserError, OSError) as error:
                self.show_error(str(error))
            else:
                self.app.clear_notifications()
                then(result)

        if self._job is None or self._job.is_finished:
            self.tell(progress)
            self._job = self.run_worker(run(), description=progress)

    def show_error(self, reason: str) -> None:
        self.tell(reason, "error")

    def action_help(self) -> None:
        from triage.console.screens.dialogs import Notice

        about = [text for text in (getattr(self.focused, "about", ""), self.ABOUT) if text]
        groups = [*self.key_groups(), *([keys.MOVING] if hasattr(self.focused, "action_move") else [])]
        self.console.open_screen(Notice("Help", lambda width: help_lines(about, groups, width)))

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
