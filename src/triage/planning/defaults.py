"""A box's own settings, such as its reset and its lock. They lie beneath those of every plan."""

import os
from dataclasses import replace
from pathlib import Path

from triage.model.options import ANY_SEARCH, FILE_ONLY, RUN
from triage.model.plan import PLAN_OPTIONS, Plan
from triage.planning.options import OPTION_BY_KEY
from triage.planning.settings import Settings, parse_plan_file, plan_fields
from triage.text.errors import UserError


def defaults_path() -> Path:
    # The XDG specification says to ignore a relative path.
    folder = os.environ.get("XDG_CONFIG_HOME", "")
    return Path(folder if os.path.isabs(folder) else os.path.expanduser("~/.config"), "triage/defaults.toml")


def read_defaults() -> Settings:
    """Return all that the file sets, or nothing if there is none."""
    path = defaults_path()
    if not os.path.lexists(path):
        return {}
    try:
        settings = parse_plan_file(path.read_bytes(), str(path))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Mend it, or remove it.") from None
    for option in map(OPTION_BY_KEY.__getitem__, settings):
        if option.group == FILE_ONLY or option.only not in (None, RUN, ANY_SEARCH):
            raise UserError(
                f"{path}: {option.key!r} belongs to one plan, not to a box. Put it in a plan file."
            )
    return settings


def defaults_for(settings: Settings) -> Settings:
    """Return the defaults that can go with these settings."""
    if settings.get("simulated"):
        # A simulated hang must not reset a real card.
        return {}
    has_no_card = "jobs" in settings or settings.get("vendor") == "none"
    is_left_out = {
        "device": has_no_card,
        "devices": has_no_card,
        "reset": has_no_card or settings.get("no-reset"),
        "lock-file": has_no_card or "slurm" in settings,
        "confidence": "search" not in settings,
        "sessions": os.environ.get("TRIAGE_SESSIONS"),
    }
    return {key: value for key, value in read_defaults().items() if not is_left_out.get(key)}


def with_this_box(plan: Plan) -> Plan:
    """Give a recorded plan this box's reset and lock, where it has none of its own."""
    own = {option.key: value for option in PLAN_OPTIONS if (value := getattr(plan, option.name))}
    defaults = defaults_for(own)
    added = {key: defaults[key] for key in ("reset", "lock-file") if key in defaults and key not in own}
    return replace(plan, **plan_fields(added), defaults_note=defaults_note(list(added)))


def defaults_note(keys: list[str]) -> str | None:
    flags = ", ".join(f"--{key}" for key in keys)
    return f"The defaults in {defaults_path()} gave {flags}." if keys else None
