"""From a plan back to the settings that give it, as few as a user would type."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from triage.analysis.trial.code_versions import files_of
from triage.model.plan import UNSET, Arm, Plan, fill
from triage.planning.catalog import shipped_folder
from triage.planning.options import OPTIONS
from triage.planning.searches import search_defaults, search_settings
from triage.planning.settings import Settings, parse_script_block
from triage.session import layout
from triage.session.model import Session
from triage.text.errors import UserError
from triage.text.source import FileSource

_LONGEST_SCRIPT = 1 << 20


def script_block(session: Session, script: str | None = None) -> Settings:
    """The script's own settings. Without `script`, they are read from the session's copy of it."""
    if not _names_a_repro(session.plan):
        return {}
    try:
        data = _script_bytes(session) if script is None else script.encode(errors="replace")
        return parse_script_block(data, "the script") or {}
    except (UserError, OSError):
        return {}


def settings_of(plan: Plan, block: Settings) -> dict[str, Any] | None:
    """Without what the script's block sets. None for named arms that only a plan file could hold."""
    if not plan.command:
        return None
    if _names_a_repro(plan) and (settings := _over_the_block(plan, block)):
        return settings
    settings = _options(plan, {})
    return None if settings is None else {**settings, "command": _plain_command(plan)}


def _plain_command(plan: Plan) -> list[str]:
    """With --python, `python3` stands for the plan's interpreter again."""
    script = _relative(plan.script or "", plan.cwd)
    program = fill(plan.command[0], {"python": "python3", "script": os.path.join(".", script)})
    return [program, *(fill(word, {"script": script}) for word in plan.command[1:])]


def _over_the_block(plan: Plan, block: Settings) -> dict[str, Any] | None:
    """None also if the plan lacks something that the block sets, since no flag takes that away."""
    words, given = list(plan.command[plan.command.index("{script}") + 1 :]), block.get("args", [])
    settings = _options(plan, block)
    if settings is None or words[: len(given)] != given or any(value is False for value in settings.values()):
        return None
    # Only a value that it sets can single out one of the block's arms.
    if len(plan.arms) == 1 < len(block.get("arms", ())) and not plan.arms[0].factors:
        return None
    settings["repro"] = _repro_name(plan) if plan.shipped else _relative(plan.script or "", plan.cwd)
    return {**settings, "args": words[len(given) :]} if words[len(given) :] else settings


def _options(plan: Plan, block: Settings) -> dict[str, Any] | None:
    factors = search_settings(plan) if plan.search else _factors(plan.arms, block)
    if factors is None:
        return None
    default_name = _repro_name(plan) if _names_a_repro(plan) else Path(plan.script or plan.command[0]).stem
    blank = Plan(default_name, (), (), python=plan.python)
    if plan.search:
        blank = replace(blank, **search_defaults(plan.search, {"before": plan.before} if plan.before else {}))
        block = {
            key: value for key, value in block.items() if key not in ("trials", "until-fail", "until-decided")
        }
    settings = {key: value for key, value in factors.items() if value and value != block.get(key)}
    for option in OPTIONS:
        field = option.key.replace("-", "_")
        if option.metavar is not None and hasattr(plan, field):
            value, usual = getattr(plan, field), block.get(option.key, getattr(blank, field))
            value, usual = (list(each) if isinstance(each, tuple) else each for each in (value, usual))
            is_given = option.key == "stall" and plan.stall_given and "stall" not in block
            if value is not None and (value != usual or is_given):
                settings[option.key] = value
    return settings


def _factors(arms: Sequence[Arm], block: Settings) -> Settings | None:
    named = [each["name"] for each in block.get("arms", ())]
    if (len(arms) > 1 and all(arm.name in named for arm in arms)) or [arm.name for arm in arms] == named:
        return {}
    factors = {"vary": _levels(arms, "values"), "vary-env": _levels(arms, "env")}
    combinations = math.prod(len(levels) for each in factors.values() for levels in each.values())
    return factors if combinations == len(arms) else None


def _levels(arms: Sequence[Arm], field: str) -> dict[str, list[str]]:
    names = dict.fromkeys(name for arm in arms for name in getattr(arm, field))
    levels = {name: dict.fromkeys(arm.factors.get(name, UNSET) for arm in arms) for name in names}
    # An empty value is only read as meant if it comes first.
    return {name: sorted(values, key=bool) for name, values in levels.items()}


def _names_a_repro(plan: Plan) -> bool:
    return "{script}" in plan.command[:2] and plan.script is not None


def _repro_name(plan: Plan) -> str:
    return Path(plan.script or "").stem.replace("_", "-")


def _relative(path: str, folder: str) -> str:
    if not Path(path).is_relative_to(folder):
        return path
    inside = str(Path(path).relative_to(folder))
    return f"./{inside}" if inside.startswith("-") else inside


def _script_bytes(session: Session) -> bytes:
    stored = next((file.stored for file in files_of(session) if file.role == "script"), None)
    if stored and layout.is_safe_member(stored) and session.path.is_dir():
        return FileSource(session.path / stored).read(0, _LONGEST_SCRIPT)
    shipped = shipped_folder() / Path(session.plan.script or "").name
    return shipped.read_bytes() if session.plan.shipped else b""
