"""The first screen: start a repro, or reopen a session."""

import asyncio
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from textual import work
from textual.app import ComposeResult
from textual.content import Content
from textual.message import Message

from triage.console import keys
from triage.console.folder_watch import FolderWatch
from triage.console.screens import navigation
from triage.console.screens.base import KeyedScreen
from triage.console.starting import StartPlace
from triage.console.styled_text import Page, Span, paragraph
from triage.console.views import launcher as view
from triage.console.widgets.menu import Menu
from triage.console.widgets.pane import Pane
from triage.planning.catalog import Repro, find_repros, folder_scripts
from triage.planning.settings_text import command_line
from triage.session.listing import Entry, list_sessions

_MOST_COMPARED = 26


class LauncherScreen(KeyedScreen):
    GROUPS = keys.LAUNCHER_GROUPS
    BINDINGS = keys.bindings(*GROUPS)
    AUTO_FOCUS = "#repros"
    DEFAULT_CSS = """
    LauncherScreen {
        #repros { height: auto; max-height: 45%; }
        #sessions { height: 1fr; }
        #details { height: 7; }
    }
    """

    @dataclass
    class Scanned(Message):
        repros: list[Repro]
        entries: list[Entry]

    def __init__(self, sessions: Path) -> None:
        super().__init__()
        self._sessions, self._place = sessions, StartPlace(sessions)
        self._repros = _repros()
        self._entries: list[Entry] = []
        self._marked: list[Entry] = []
        self._lacks: dict[str, str | None] = {}
        self._folder_watch: FolderWatch | None = None
        self._checking = asyncio.Lock()
        self._repro_menu = Menu(
            "Repros",
            lambda width: view.repro_rows(self._repros, self._lacks, width),
            "Scripts in ./repros are listed here.",
            view.ABOUT_REPROS,
        )
        self._session_menu = Menu(
            "Sessions",
            lambda width: view.session_rows(self._entries, self._marked, width),
            "Sessions are listed here. Run the demo to make one; it needs no hardware.",
            view.ABOUT_SESSIONS,
        )
        self._session_menu.border_subtitle = Content(Span(str(sessions)).text)
        self._menu = self._repro_menu
        self._details_pane = Pane(self._details, id="details", focusable=False)

    def compose(self) -> ComposeResult:
        yield from self.bars([Span("Pick a repro to run, or a session to open", "dim")])
        yield self._repro_menu
        yield self._session_menu
        yield self._details_pane

    def on_screen_resume(self) -> None:
        self.console.set_terminal_title("triage")
        self.call_after_refresh(self._watch_folders)

    def on_screen_suspend(self) -> None:
        """Nothing is scanned while a session is being watched."""
        if self._folder_watch:
            self._folder_watch.stop()
            self._folder_watch = None

    def on_unmount(self) -> None:
        self.on_screen_suspend()

    def on_launcher_screen_scanned(self, found: Scanned) -> None:
        if (found.repros, found.entries) != (self._repros, self._entries):
            paths, selected = [entry.path for entry in found.entries], self._entry
            chosen = self._repro if self._repro_menu.highlighted else None
            self._repros, self._entries = found.repros, found.entries
            self._marked = [entry for entry in self._marked if entry.path in paths]
            self._redraw()
            if chosen and chosen in found.repros:
                self._repro_menu.highlighted = found.repros.index(chosen)
            if selected and selected.path in paths:
                self._session_menu.highlighted = paths.index(selected.path)
        self._check_repros()

    def on_descendant_focus(self) -> None:
        self._menu = self.focused if isinstance(self.focused, Menu) else self._menu
        self._details_pane.redraw()

    def on_option_list_option_highlighted(self) -> None:
        self._details_pane.redraw()

    def action_choose(self) -> None:
        if repro := self._repro:
            settings = view.settings_of(repro)
            self._open(f"Starting {repro.name}…", partial(navigation.started, settings, self._place))
        elif entry := self._entry:
            self._open(f"Opening {entry.path.name}…", partial(navigation.opened, entry.path, self._sessions))

    def action_edit(self) -> None:
        if self._repro and "pids" not in self._repro.settings:
            self.console.show_form({}, self._place, self._repro)
        else:
            self.tell("Select a repro first.")

    def action_new(self) -> None:
        self.console.show_form({}, self._place)

    def action_mark(self) -> None:
        if entry := self._entry:
            others = [each for each in self._marked if each.path != entry.path]
            self._marked = others if others != self._marked else [*others, entry][:_MOST_COMPARED]
            self._redraw()
        else:
            self.tell("Select a session first; tab moves between the lists.")

    def action_compare(self) -> None:
        paths = [entry.path for entry in self._marked]
        if len(paths) == 1 and self._entry and self._entry.path not in paths:
            paths.append(self._entry.path)
        if len(paths) > 1:
            self._open("Comparing…", partial(navigation.compared, paths))
        else:
            self.tell("Mark two or more sessions with space, then press c.")

    def action_copy_command(self) -> None:
        if repro := self._repro:
            self.copy(command_line(view.settings_of(repro)), "the command")
        elif entry := self._entry:
            self.copy(_open_command(entry), "the command")

    @property
    def _repro(self) -> Repro | None:
        at = self._repro_menu.highlighted
        return self._repros[at] if self._menu is self._repro_menu and at is not None else None

    @property
    def _entry(self) -> Entry | None:
        at = self._session_menu.highlighted
        return self._entries[at] if self._menu is self._session_menu and at is not None else None

    def _watch_folders(self) -> None:
        if self.is_active and self._folder_watch is None:
            self._folder_watch = FolderWatch([self._sessions, Path("repros")], self._scan)

    def _scan(self) -> None:
        self.post_message(self.Scanned([*_running_jobs(), *_repros()], list_sessions(self._sessions)))

    @work
    async def _check_repros(self) -> None:
        """One at a time, since each check runs an interpreter."""
        async with self._checking:
            for repro in self._repros:
                if self._folder_watch and view.key_of(repro) not in self._lacks:
                    self._lacks[view.key_of(repro)] = await asyncio.to_thread(what_is_missing, repro)
                    self._redraw()

    def _open(self, progress: str, prepare: Callable[[], navigation.ScreenFactory]) -> None:
        self.run_job(progress, prepare, lambda build: self.app.push_screen(build()))

    def _redraw(self) -> None:
        self._repro_menu.redraw()
        self._session_menu.redraw()
        self._details_pane.redraw()

    def _details(self, width: int, _height: int) -> Page:
        if repro := self._repro:
            return view.repro_details(repro, self._lacks, width)
        if entry := self._entry:
            return view.session_details(entry, _open_command(entry), width)
        return Page(paragraph("The selected repro or session is described here.", width, "dim"))


def _repros() -> list[Repro]:
    """Return the demo, then the user's own, then the other shipped ones."""
    every = [*folder_scripts(), *find_repros()]
    return sorted(every, key=lambda repro: (not (repro.shipped and repro.name == "demo"), repro.shipped))


def _running_jobs() -> list[Repro]:
    """Offers what holds a card, to attach to."""
    from triage.planning.jobs import describe_job, jobs_on_cards

    return [
        Repro(f"pid {job.pid}", Path(), f"holds a card: {describe_job(job)}", {"pids": [str(job.pid)]}, False)
        for job in jobs_on_cards()
    ]


def _open_command(entry: Entry) -> str:
    return shlex.join(["triage", "open", str(entry.path)])


def what_is_missing(repro: Repro) -> str | None:
    # Imported late, to keep the first frame quick.
    from triage.planning import needs

    return None if "pids" in repro.settings or view.is_plain_script(repro) else needs.what_is_missing(repro)
