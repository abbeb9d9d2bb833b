"""Settings written back out, as a command line or as a plan.toml."""

import json
import re
import shlex
from collections.abc import Mapping
from typing import Any

from triage.model.options import ATTACH, RUN, Option
from triage.model.search_table import SEARCHES, search_command
from triage.planning.options import OPTIONS
from triage.planning.settings import Settings


def command_line(settings: Settings) -> str:
    """The command that runs these settings. Those that only a file can hold are left out."""
    kind = ATTACH if "pids" in settings else settings.get("search", RUN)
    search = search_command(kind) if kind in SEARCHES else None
    operands = [operand.key for operand in search.operands] if search else []
    words = ["triage", kind, *(settings[key] for key in operands if key in settings)]
    words += settings.get("pids", ())
    for option in OPTIONS:
        if option.is_flag and option.key in settings:
            words += _flags(option, settings[option.key])
    if search is None or search.takes_repro:
        if "repro" in settings:
            words.append(settings["repro"])
        if trailing := [*settings.get("command", ()), *settings.get("args", ())]:
            words += ["--", *trailing]
    return shlex.join(words)


def plan_toml(settings: Settings) -> str:
    return "".join(
        f"{option.key} = {_toml(settings[option.key])}\n" for option in OPTIONS if option.key in settings
    )


def factor_spec(name: str, values: list[str]) -> str:
    return f"{name}=" + ",".join(value.replace(",", "\\,") for value in values)


def _flags(option: Option, value: Any) -> list[str]:
    flag = f"--{option.key}"
    if option.kind == "switch":
        return [flag] if value else []
    if option.kind == "factors":
        values = [factor_spec(name, levels) for name, levels in value.items()]
    elif option.kind == "texts":
        values = list(value)
    else:
        values = [f"{value:.12g}" if option.kind == "seconds" else str(value)]
    return [
        word for text in values for word in ([f"{flag}={text}"] if text.startswith("-") else [flag, text])
    ]


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml_key(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(_toml(item) for item in value) + "]"
    # JSON's scalars are TOML's, but for DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _toml_key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _toml(key)
