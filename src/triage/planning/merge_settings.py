"""Lays the user's settings over those of the plan file, the script that they name, and the box."""

import difflib
import os
import shutil
from pathlib import Path
from typing import Any

from triage.model.options import ANY_SEARCH
from triage.model.search_table import search_command
from triage.planning.catalog import find_repros, is_plan_file, read_repro
from triage.planning.defaults import defaults_for, defaults_note
from triage.planning.options import OPTIONS
from triage.planning.settings import Settings
from triage.planning.workers import WORKER_KEYS
from triage.session.layout import HEADER, sessions_folder
from triage.text.errors import UserError

# A script's 10 trials per arm, for example, must not become the cap of a search.
OF_ONE_KIND_OF_PLAN = ("trials", *(option.key for option in OPTIONS if option.only not in (None, ANY_SEARCH)))


class MergedSettings(dict[str, Any]):
    """Settings with nothing left beneath them. `repro`, if present, is a script's path."""

    defaults_note: str | None = None


def gather(settings: Settings) -> MergedSettings:
    if isinstance(settings, MergedSettings):
        return settings
    own = _with_the_files(settings)
    defaults = defaults_for(own)
    merged = MergedSettings(overlay(defaults, own))
    merged.defaults_note = defaults_note([key for key in defaults if merged.get(key) != own.get(key)])
    return merged


def _with_the_files(settings: Settings) -> Settings:
    if "repro" not in settings:
        return settings
    key = search_command(settings["search"]).session_option if "search" in settings else None
    if key and _is_session(settings["repro"], settings.get("sessions")):
        renamed = {"repro": key, "args": "command"}
        return {renamed.get(name, name): value for name, value in settings.items()}
    path = _locate(settings["repro"], Path())
    if is_plan_file(path):
        written = read_repro(path).settings
        if path.stem != "plan":
            written = {"name": path.stem, **written}
        settings = overlay(written, {key: value for key, value in settings.items() if key != "repro"})
        if "repro" not in settings:
            return settings
        plan_file, path = path, _locate(settings["repro"], path.parent)
        if is_plan_file(path):
            raise UserError(f"{plan_file}: 'repro' names another plan. Name a script or a shipped repro.")
    return {**overlay(read_repro(path).settings, settings), "repro": os.path.abspath(path)}


def _is_session(name: str, sessions: str | None) -> bool:
    folders = (Path(name).expanduser(), sessions_folder(sessions) / name)
    return name.endswith(".zip") or any(os.path.isfile(folder / HEADER) for folder in folders)


def _locate(name: str, folder: Path) -> Path:
    given = Path(name).expanduser()
    for path in (folder / given, given):
        if os.path.isfile(path):
            return path
    repros = {repro.name: repro.path for repro in reversed(find_repros())}
    if known := repros.get(name.replace("_", "-")):
        return known
    if os.path.isdir(given):
        raise UserError(
            f"{name} is a folder. Name a script or a plan in it; `triage resume` goes on with a session."
        )
    if shutil.which(name):
        raise UserError(
            f"{name} is a program, not a script. Put a whole command after --: triage run -- {name} ..."
        )
    remedy = f"Check the path, or name one of: {', '.join(sorted(repros))}."
    if near := difflib.get_close_matches(name, repros, n=1):
        remedy = f"Did you mean {near[0]}?"
    raise UserError(f"There is no script, plan or repro {name}. {remedy}")


def overlay(lower: Settings, upper: Settings) -> dict[str, Any]:
    if any(key in upper for key in WORKER_KEYS):
        # They exclude each other, so `--device 0` must replace a plan file's `devices`.
        replaced = WORKER_KEYS if "slurm" in upper else (*WORKER_KEYS, "sbatch")
        lower = {key: value for key, value in lower.items() if key not in replaced}
    if upper.get("search") not in (None, lower.get("search")):
        lower = {key: value for key, value in lower.items() if key not in OF_ONE_KIND_OF_PLAN}
    merged = {**lower, **upper}
    for key in lower.keys() & upper.keys():
        if key == "args":
            merged[key] = [*lower[key], *upper[key]]
        elif key in ("env", "redact", "allow-holder"):
            merged[key] = [*(value for value in lower[key] if value not in upper[key]), *upper[key]]
        elif key in ("vary", "vary-env"):
            merged[key] = {**lower[key], **upper[key]}
    varied = {*upper.get("vary", ()), *upper.get("vary-env", ())}
    if "arms" not in upper and any(varied & {*arm["values"], *arm["env"]} for arm in lower.get("arms", ())):
        del merged["arms"]
    return merged
