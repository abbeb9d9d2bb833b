"""The form: a repro's or any command's arms, arguments, trials and hooks."""

from __future__ import annotations

import re
import shlex
from functools import partial
from pathlib import Path

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.widgets import Checkbox, Label

from triage.console import form_fields, keys
from triage.console.screens import navigation
from triage.console.screens.base import KeyedScreen
from triage.console.screens.dialogs import Field, Prompt
from triage.console.styled_text import Line, Page, Span, paragraph, stacked
from triage.console.views.bars import title
from triage.console.views.launcher import command_lines, settings_of
from triage.console.widgets.pane import Pane
from triage.planning.catalog import Repro
from triage.planning.options import OPTION_BY_KEY
from triage.planning.settings import Settings
from triage.planning.settings_text import command_line, plan_toml
from triage.text.errors import UserError


class _Checkbox(Checkbox):
    def render(self) -> Content:
        """Textual's own tells on from off by colour alone."""
        return Content(f"[{'x' if self.value else ' '}] {self.label}")


class FormScreen(KeyedScreen):
    GROUPS = keys.FORM_GROUPS
    ABOUT = "An empty field keeps the repro's own setting. Tab, ↑ and ↓ move between fields."
    BINDINGS = [  # noqa: RUF012
        *keys.bindings(*GROUPS),
        Binding("down", "app.focus_next", priority=True),
        Binding("up", "app.focus_previous", priority=True),
    ]
    AUTO_FOCUS = "Field"
    DEFAULT_CSS = """
    FormScreen {
        VerticalScroll { height: 1fr; max-height: 26; padding: 1 2 0 2; scrollbar-size-vertical: 1; }
        Horizontal { height: 1; }
        &.-tall Horizontal { margin-bottom: 1; }
        Label { width: 19; }
        Horizontal:focus-within > Label { color: $accent; text-style: bold; }
        Field { width: 1fr; background: $surface; }
        Checkbox { width: 19; background: $background; }
        Checkbox:focus { color: $accent; text-style: bold reverse; }
        #preview { height: 8; }
    }
    """

    def __init__(self, repro: Repro | None, sessions: Path) -> None:
        super().__init__()
        self._repro, self._sessions = repro, sessions
        self._own: Settings = repro.settings if repro else {}
        self._fields = (form_fields.ARGUMENTS if repro else form_fields.COMMAND, *form_fields.FIELDS)
        self._preview = Pane(self._draw_preview, id="preview", focusable=False)
        self._error = ""

    def compose(self) -> ComposeResult:
        yield from self.bars([Span(self._repro.name if self._repro else "Any command", "bold")])
        with VerticalScroll(can_focus=False):
            for field in self._fields:
                with Horizontal():
                    yield Label(field.label)
                    yield Field(placeholder=self._placeholder(field), id=field.key)
            with Horizontal():
                yield Label()
                for key, label in form_fields.SWITCHES.items():
                    yield _Checkbox(label, self._own.get(key, False), id=key, compact=True)
        yield self._preview

    def on_input_changed(self) -> None:
        self._error = ""
        self._preview.redraw()

    def on_checkbox_changed(self) -> None:
        self.on_input_changed()

    def on_descendant_focus(self) -> None:
        self._preview.redraw()

    def on_input_submitted(self) -> None:
        self.action_start()

    def show_error(self, reason: str) -> None:
        """Beside the fields, where it stays until one is mended."""
        self.app.clear_notifications()
        self._error = reason
        self._preview.redraw()

    def action_start(self) -> None:
        if settings := self._valid_settings():
            self.run_job(
                "Starting…", partial(navigation.started, settings, self._sessions), self._show_session
            )

    def action_copy_command(self) -> None:
        if settings := self._valid_settings():
            self.copy(command_line(settings), "the command")

    def action_save(self) -> None:
        def saved(path: Path | None) -> None:
            if path:
                self.tell(f"Saved. Run it with: triage run {shlex.quote(str(path))}")

        if settings := self._valid_settings():
            name = re.sub(r"[^\w.-]+", "-", settings.get("name") or "plan")
            text = "A plan in ./repros is listed in the launcher."
            self.console.open_screen(
                Prompt("Save as a plan", text, partial(_save, settings), f"repros/{name}.toml"), saved
            )

    def _show_session(self, session: navigation.ScreenFactory) -> None:
        """Going back from the session then leads to the launcher."""
        (self.app.switch_screen if self.is_active else self.app.push_screen)(session())

    def _placeholder(self, field: form_fields.FormField) -> str:
        if field.key in self._own and field.key != "args":
            return form_fields.text_of_setting(field.key, self._own[field.key])
        return f"such as {field.example}"

    def _settings(self) -> Settings:
        texts = {field.id or "": field.value for field in self.query(Field)}
        ticked = {box.id or "": box.value for box in self.query(Checkbox)}
        changed = {key: on for key, on in ticked.items() if on != self._own.get(key, False)}
        given = form_fields.settings_from(texts, changed)
        if self._repro is None and "command" not in given:
            raise UserError("Write the command that shows the fault.")
        return {**(settings_of(self._repro) if self._repro else {}), **given}

    def _valid_settings(self) -> Settings | None:
        try:
            return self._settings()
        except UserError as error:
            self.show_error(str(error))
            return None

    def _draw_preview(self, width: int, _height: int) -> Page:
        problem = self._error
        command: list[Line] = []
        try:
            command = command_lines(command_line(self._settings()), width)
        except UserError as error:
            if any(field.value for field in self.query(Field)):
                problem = problem or str(error)
        lines = [*(paragraph(f"✗ {problem}", width, "bad") if problem else []), *command]
        return Page(
            stacked(lines, paragraph(self._help(), width, "dim")), title("The same on the command line")
        )

    def _help(self) -> str:
        focused = self.focused.id if self.focused else None
        if focused in form_fields.SWITCHES:
            return f"{form_fields.SWITCHES[focused]}: {OPTION_BY_KEY[focused].help}. Space switches it."
        return next((f"{field.label}: {field.help}" for field in self._fields if field.key == focused), "")


def _save(settings: Settings, name: str) -> Path:
    if not name.strip().endswith(".toml"):
        raise UserError("A plan's name ends in .toml.")
    try:
        path = Path(name.strip()).expanduser()
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(plan_toml(settings))
    except FileExistsError:
        raise UserError(f"{name} exists already. Choose another name.") from None
    except (OSError, RuntimeError) as error:
        raise UserError(f"Cannot write {name}: {error}. Choose another folder.") from None
    return path
