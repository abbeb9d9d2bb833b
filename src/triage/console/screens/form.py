"""The form: the settings of a run or a search, for a repro or for any command."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Label

from triage.console import keys
from triage.console.screens import navigation
from triage.console.screens.base import KeyedScreen
from triage.console.screens.dialogs import Field, Prompt
from triage.console.starting import StartPlace
from triage.console.styled_text import Line, Page, Span, paragraph, stacked
from triage.console.views.bars import title
from triage.console.views.launcher import command_lines, settings_of
from triage.console.widgets.choice import Choice
from triage.console.widgets.pane import Pane
from triage.model.options import ATTACH, RUN, Option
from triage.model.search_table import SEARCHES, search_command
from triage.planning.catalog import Repro
from triage.planning.options import OPTION_BY_KEY, OPTIONS, OUTPUT_KEYS
from triage.planning.settings import Settings, check_settings
from triage.planning.settings_text import command_line, factor_spec, plan_toml
from triage.text.errors import UserError

KIND, COMMAND, ARGUMENTS = (OPTION_BY_KEY[key] for key in ("search", "command", "args"))
# The options with no label of their own are seldom needed, so they come last.
FIELDS = (
    *(option for option in OPTIONS if option.label and option not in (KIND, COMMAND, ARGUMENTS)),
    *(
        replace(option, label=option.key.replace("-", " ").capitalize())
        for option in OPTIONS
        if option.is_flag and not option.label and option.only != ATTACH and option.key not in OUTPUT_KEYS
    ),
)
# By key, where the option's own help says too little.
_RUN_HELP = {
    "search": "run repeats the command, and compares its arms. ← and → choose a search",
    "vary": "NAME=a,b makes an arm of each value and fills {NAME}; put a space between several",
}


class FormScreen(KeyedScreen):
    GROUPS = keys.FORM_GROUPS
    ABOUT = (
        "An empty field keeps the repro's own setting. Tab, ↑ and ↓ move between fields, and "
        "space, ← and → change a choice."
    )
    BINDINGS = [  # noqa: RUF012
        *keys.bindings(*GROUPS),
        Binding("enter", "start", priority=True),
        Binding("down", "app.focus_next", priority=True),
        Binding("up", "app.focus_previous", priority=True),
    ]
    AUTO_FOCUS = "Field"
    DEFAULT_CSS = """
    FormScreen {
        VerticalScroll { height: 1fr; padding: 1 2 0 2; scrollbar-size-vertical: 1; }
        Horizontal { height: 1; }
        &.-tall .starts-group { margin-top: 1; }
        Label { width: 19; }
        Horizontal:focus-within > Label { color: $accent; text-style: bold; }
        Field { width: 1fr; background: $surface; }
        #preview { height: 7; }
    }
    """

    def __init__(self, repro: Repro | None, place: StartPlace, given: Settings | None = None) -> None:
        """`given` fills the fields, and what no field shows of it is kept."""
        super().__init__()
        self._place = place
        self._own: Settings = repro.settings if repro else {}
        self._given = {**(settings_of(repro) if repro else {}), **(given or {})}
        self._title = repro.name if repro else self._given.get("name") or self._given.get("repro")
        first = ARGUMENTS if "repro" in self._given else COMMAND
        fields = (KIND, first, *FIELDS)
        starts = [field for above, field in pairwise(fields) if above.is_flag and above.group != field.group]
        self._inputs = {field: self._input(field) for field in fields}
        self._first_values = {field: widget.value for field, widget in self._inputs.items()}
        self._rows = {
            field: Horizontal(Label(field.label), widget, classes="starts-group" if field in starts else "")
            for field, widget in self._inputs.items()
        }
        self._show_rows_of_kind()
        self._preview = Pane(self._draw_preview, id="preview", focusable=False)
        self._error = ""

    def compose(self) -> ComposeResult:
        yield from self.bars([Span(self._title or "Any command", "bold")])
        yield VerticalScroll(*self._rows.values(), can_focus=False)
        yield self._preview

    def on_input_changed(self) -> None:
        self._error = ""
        self._preview.redraw()

    def on_choice_changed(self) -> None:
        self._show_rows_of_kind()
        self.on_input_changed()

    def on_descendant_focus(self) -> None:
        self._preview.redraw()

    def show_error(self, reason: str) -> None:
        """Beside the fields, where it stays until one is mended."""
        self.app.clear_notifications()
        self._error = reason
        self._preview.redraw()

    def action_start(self) -> None:
        if settings := self._valid_settings():
            self.run_job("Starting…", partial(navigation.started, settings, self._place), self._show_session)

    def action_copy_command(self) -> None:
        if settings := self._valid_settings():
            self.copy(self._place.prefix + command_line(settings), "the command")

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
        """Going back from the session then passes over the form."""
        (self.app.switch_screen if self.is_active else self.app.push_screen)(session())

    @property
    def _kind(self) -> str:
        return str(self._inputs[KIND].value)

    def _show_rows_of_kind(self) -> None:
        for field, row in self._rows.items():
            row.display = self._applies(field)

    def _applies(self, field: Option) -> bool:
        is_of_repro = field in (COMMAND, ARGUMENTS) or field.kind == "factors" or field.key == "ops"
        return field.applies_to(self._kind) and (self._takes_repro or not is_of_repro)

    @property
    def _takes_repro(self) -> bool:
        return self._kind == RUN or search_command(self._kind).takes_repro

    def _input(self, field: Option) -> Field | Choice:
        key = field.key
        if field.choices or field.kind == "switch":
            # No option takes back a choice that the repro has made itself.
            words = choices_of(field)[1:] if key in self._own else choices_of(field)
            return Choice(words, {**self._own, **self._given}.get(key, False), key)
        is_own = key in self._own and key != "args"
        hint = f"such as {field.example}" if field.example else field.help
        placeholder = text_of_setting(key, self._own[key]) if is_own else hint
        return Field(text_of_setting(key, self._given[key]) if key in self._given else "", placeholder, key)

    def _settings(self) -> Settings:
        shown = {field.key for field in self._inputs}
        settings = {key: value for key, value in self._given.items() if key not in shown}
        texts, chosen = {}, {}
        for field, widget in self._inputs.items():
            if not self._applies(field):
                continue
            if field.key in self._given and widget.value == self._first_values[field]:
                # A field holds one line of text, so it may not show the setting exactly.
                settings[field.key] = self._given[field.key]
            elif isinstance(widget, Field):
                texts[field.key] = widget.value
            elif widget.value not in (self._own.get(field.key, False), *choices_of(field)[:1]):
                chosen[field.key] = widget.value
        settings |= settings_from(texts, chosen)
        if not self._takes_repro:
            return {key: value for key, value in settings.items() if key not in ("repro", "command", "args")}
        if "repro" not in settings and "command" not in settings:
            raise UserError("Write the command that shows the fault.")
        return settings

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
            command = command_lines(self._place.prefix + command_line(self._settings()), width)
        except UserError as error:
            if any(field.value for field in self.query(Field)):
                problem = problem or str(error)
        lines = [*(paragraph(f"✗ {problem}", width, "bad") if problem else []), *command]
        lines = stacked(lines, paragraph(self._help(), width, "dim"))
        return Page(lines, title("The same on the command line"))

    def _help(self) -> str:
        focused = (field for field, widget in self._inputs.items() if widget is self.focused)
        return next((f"{field.label}: {help_of(field, self._kind)}" for field in focused), "")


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


def choices_of(field: Option) -> tuple[str, ...]:
    """Returns the words of which one is picked, if the field has any. The first sets nothing."""
    if field is KIND:
        return (RUN, *SEARCHES)
    return ("off", *field.choices) if field.choices else ()


def help_of(field: Option, kind: str) -> str:
    if kind == RUN:
        return _RUN_HELP.get(field.key, field.help)
    command = search_command(kind)
    texts = {"search": command.help, "vary": "NAME=value, the one setting that fails; it fills {NAME}"}
    return {**texts, **command.form_help}.get(field.key, field.help)


def settings_from(texts: Mapping[str, str], chosen: Settings) -> Settings:
    """An empty field sets nothing, so the repro's own setting holds."""
    given = {key: _value(key, text.strip()) for key, text in texts.items() if text.strip()}
    return check_settings({**given, **chosen}, "The form")


def text_of_setting(key: str, value: Any) -> str:
    match _kind_of(key):
        case "factors":
            return shlex.join(factor_spec(*factor) for factor in value.items())
        case "words":
            return shlex.join(value)
        case "texts":
            return "|".join(value)
        case "seconds":
            return f"{value:.12g}"
    return str(value)


def _kind_of(key: str) -> str:
    """Several patterns make one with `|`. Any other list is written as words."""
    option = OPTION_BY_KEY[key]
    return "words" if option.kind == "texts" and option.metavar != "REGEX" else option.kind


def _value(key: str, text: str) -> Any:
    kind = _kind_of(key)
    if kind in ("words", "factors"):
        try:
            # `\,` must reach the factor's own parser.
            return shlex.split(text.replace("\\,", "\\\\,") if kind == "factors" else text)
        except ValueError as error:
            raise UserError(f"{key}: {str(error).lower()}. Write it as you would in a shell.") from None
    return text
