"""The settings that run a session's plan again, or its next step: those that were typed, with the changes."""

import math
import os
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from triage.analysis.trial.code_versions import files_of
from triage.model.command import fill_command
from triage.model.next_step import NextStep
from triage.model.options import ATTACH, RUN
from triage.model.plan import UNSET, Arm, Plan, fill
from triage.planning.catalog import shipped_folder
from triage.planning.merge_settings import OF_ONE_KIND_OF_PLAN
from triage.planning.options import STORED_KEYS
from triage.planning.settings import Settings, check_settings, parse_script_block
from triage.session import layout
from triage.session.model import Session
from triage.text.errors import UserError
from triage.text.source import FileSource

_LONGEST_SCRIPT = 1 << 20
_VARYING = ("vary", "vary-env")


def script_block(session: Session, script: str | None = None) -> Settings:
    """The script's own settings. Without `script`, they are read from the session's copy of it."""
    if not _names_a_repro(session.plan):
        return {}
    try:
        data = _script_bytes(session) if script is None else script.encode(errors="replace")
        return parse_script_block(data, "the script") or {}
    except (UserError, OSError):
        return {}


def settings_of(session: Session, block: Settings, step: NextStep | None = None) -> dict[str, Any] | None:
    """Returns the settings that run the plan again, or its next step, without what the script's block sets.

    It returns None if they cannot be flags, as with named arms that only a plan file could hold.
    """
    plan = session.header.plan if session.plan.search else session.plan
    try:
        # A stranger's bundle may hold anything here.
        typed = check_settings(plan.with_settings_since(session.header.plan).settings, "the session")
    except UserError:
        return None
    if plan.job and step and step.command == ATTACH:
        slurm = {"slurm-job": plan.job.slurm_job} if plan.job.slurm_job else {}
        return {**typed, "pids": list(plan.job.processes), **slurm, **step.changes}
    if step:
        plan = _plan_of_step(plan, step, step.keeps_values or bool(block))
        typed = _settings_of_step(typed, plan, step)
    else:
        # The arms of a run hold its values as they stand. Those of a search hold only its start.
        typed = {**typed, "search": plan.search.kind} if plan.search else _without(typed, _VARYING)
    if not plan.command:
        return None
    if _names_a_repro(plan) and (settings := _over_the_block(plan, typed, block)):
        return settings
    settings = _with_arms(typed, plan.arms, {})
    return None if settings is None else {**settings, "command": _plain_command(plan)}


def _plan_of_step(plan: Plan, step: NextStep, keeps_values: bool) -> Plan:
    plan = replace(plan, command=step.words or plan.command, arms=(step.arm,) if step.arm else plan.arms)
    # The script's block, a hook or a pattern may need the placeholders.
    if step.arm is None or keeps_values or plan.hooks or plan.collect:
        return plan
    fixed = _without(step.arm.values, step.changes.get("vary", {}))
    arm = replace(step.arm, values=_without(step.arm.values, fixed))
    return replace(plan, arms=(arm,), command=fill_command(plan.command, fixed))


def _settings_of_step(typed: Settings, plan: Plan, step: NextStep) -> Settings:
    if plan.search or step.command != RUN:
        typed = _without(typed, (*OF_ONE_KIND_OF_PLAN, "confidence"))
    if step.command != RUN:
        # A search must not wait for the user at each hang.
        typed = {**_without(typed, ["hold"]), "search": step.command}
    return {**_without(typed, _VARYING), **step.changes}


def _without(mapping: Mapping[str, Any], keys: Container[str]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}


def _plain_command(plan: Plan) -> list[str]:
    """With --python, `python3` stands for the plan's interpreter again."""
    script = _relative(plan.script or "", plan.cwd)
    program = fill(plan.command[0], {"python": "python3", "script": os.path.join(".", script)})
    return [program, *(fill(word, {"script": script}) for word in plan.command[1:])]


def _over_the_block(plan: Plan, typed: Settings, block: Settings) -> dict[str, Any] | None:
    """Returns None also if the plan lacks something that the block sets, since no flag takes that away."""
    words, given = list(plan.command[plan.command.index("{script}") + 1 :]), block.get("args", [])
    if typed.get("search") not in (None, block.get("search")):
        block = _without(block, OF_ONE_KIND_OF_PLAN)
    settings = _with_arms(typed, plan.arms, block)
    if settings is None or words[: len(given)] != given:
        return None
    if any(block.get(key) and key not in settings for key in ("search", *STORED_KEYS) if key not in _VARYING):
        return None
    # Only a value that it sets can single out one of the block's arms.
    if len(plan.arms) == 1 < len(block.get("arms", ())) and not plan.arms[0].factors:
        return None
    settings = {key: value for key, value in settings.items() if key == "search" or value != block.get(key)}
    settings["repro"] = _repro_name(plan) if plan.shipped else _relative(plan.script or "", plan.cwd)
    return {**settings, "args": words[len(given) :]} if words[len(given) :] else settings


def _with_arms(typed: Settings, arms: Sequence[Arm], block: Settings) -> dict[str, Any] | None:
    """Adds the --vary and --vary-env that give the arms, and drops what is switched off."""
    named = [arm["name"] for arm in block.get("arms", ())]
    levels = {"vary": _levels(arms, "values"), "vary-env": _levels(arms, "env")}
    if (len(arms) > 1 and all(arm.name in named for arm in arms)) or [arm.name for arm in arms] == named:
        levels = {key: {} for key in levels}
    elif math.prod(len(values) for table in levels.values() for values in table.values()) != len(arms):
        return None
    settings = {**typed, **{key: {**levels[key], **typed.get(key, {})} for key in levels}}
    return {
        key: value for key, value in settings.items() if value is not False and value not in (None, [], {})
    }


def _levels(arms: Sequence[Arm], field: str) -> dict[str, list[str]]:
    names = dict.fromkeys(name for arm in arms for name in getattr(arm, field) if name in arm.factors)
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
