"""The form's fields, and the settings that their text stands for."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from typing import Any

from triage.model.options import RUN, Option
from triage.model.search_table import SEARCHES, search_command
from triage.planning.options import OPTION_BY_KEY, OPTIONS
from triage.planning.settings import Settings, check_settings
from triage.planning.settings_text import factor_spec
from triage.text.errors import UserError

KIND, COMMAND, ARGUMENTS = (OPTION_BY_KEY[key] for key in ("search", "command", "args"))
FIELDS = tuple(option for option in OPTIONS if option.label and option not in (KIND, COMMAND, ARGUMENTS))
# By key, where the option's own help says too little.
_RUN_HELP = {
    "search": "run repeats the command, and compares its arms. ← and → choose a search",
    "vary": "NAME=a,b makes an arm of each value and fills {NAME}; put a space between several",
}


def choices_of(field: Option) -> tuple[str, ...]:
    """Returns the words of which one is picked, if the field has any. The first sets nothing."""
    if field is KIND:
        return (RUN, *(kind for kind in SEARCHES if search_command(kind).takes_repro))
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
    match OPTION_BY_KEY[key].kind:
        case "factors":
            return shlex.join(factor_spec(*factor) for factor in value.items())
        case "words":
            return shlex.join(value)
        case "texts":
            return "|".join(value)
        case "seconds":
            return f"{value:.12g}"
    return str(value)


def _value(key: str, text: str) -> Any:
    kind = OPTION_BY_KEY[key].kind
    if kind in ("words", "factors"):
        try:
            # `\,` must reach the factor's own parser.
            return shlex.split(text.replace("\\,", "\\\\,") if kind == "factors" else text)
        except ValueError as error:
            raise UserError(f"{key}: {str(error).lower()}. Write it as you would in a shell.") from None
    return text
