"""The form's fields, and the settings that their text stands for."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from triage.planning.options import OPTION_BY_KEY
from triage.planning.settings import Settings, check_settings
from triage.planning.settings_text import factor_spec
from triage.text.errors import UserError


@dataclass(frozen=True)
class FormField:
    key: str
    label: str
    example: str

    @property
    def help(self) -> str:
        return _HELP.get(self.key) or OPTION_BY_KEY[self.key].help


COMMAND = FormField("command", "Command", "python repro.py --dispatch {dispatch} --jsonl {jsonl}")
ARGUMENTS = FormField("args", "Arguments", "--iters 500")
FIELDS = (
    FormField("vary", "Vary", "dispatch=eth,worker"),
    FormField("vary-env", "Vary environment", "TT_METAL_WATCHER=1,unset"),
    FormField("trials", "Trials per arm", "10"),
    FormField("stall", "Stall, seconds", "60"),
    FormField("before", "Before each trial", "rm -rf ~/.cache/kernels"),
    FormField("on-stall", "At a stall", "dmesg | tail"),
    FormField("reset", "Reset", "tt-smi -r 0"),
    FormField("device", "Device", "0"),
    FormField("python", "Interpreter", "~/venv/bin/python"),
    FormField("name", "Session name", "eth-hang"),
)
SWITCHES = {"until-fail": "Until it fails", "until-decided": "Until decided", "hold": "Hold a hang"}
_HELP = {
    "command": "any command; it may use {jsonl}, {trial}, {trial_dir}, {python} and each varied {NAME}",
    "args": "for the repro, after its own",
    "vary": "NAME=a,b makes an arm of each value and fills {NAME}; put a space between several",
}


def settings_from(texts: Mapping[str, str], switches: Mapping[str, bool]) -> Settings:
    """An empty field sets nothing, so the repro's own setting holds."""
    given = {key: _value(key, text.strip()) for key, text in texts.items() if text.strip()}
    return check_settings({**given, **switches}, "The form")


def text_of_setting(key: str, value: Any) -> str:
    match OPTION_BY_KEY[key].kind:
        case "factors":
            return shlex.join(factor_spec(*factor) for factor in value.items())
        case "words":
            return " ".join(value)
        case "seconds":
            return f"{value:g}"
    return str(value)


def _value(key: str, text: str) -> Any:
    kind = OPTION_BY_KEY[key].kind
    if kind in ("words", "factors"):
        try:
            # `\,` must reach the factor's own parser.
            return shlex.split(text.replace("\\,", "\\\\,") if kind == "factors" else text)
        except ValueError as error:
            raise UserError(f"{key}: {str(error).lower()}. Write it as you would in a shell.") from None
    try:
        return int(text) if kind == "count" else float(text) if kind == "seconds" else text
    except ValueError:
        return text
