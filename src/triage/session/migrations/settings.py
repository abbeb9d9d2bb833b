"""Format 1 did not store a plan's settings as they were typed."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from triage.model.plan import Plan
from triage.model.search import Search


def with_settings(plan: Plan) -> Plan:
    """Gives the plan the settings that differ from the defaults of its time."""
    search, stem = plan.search, Path(plan.script or (*plan.command, "")[0]).stem
    settings: dict[str, Any] = {
        "name": None if plan.name in (stem, stem.replace("_", "-")) else plan.name,
        "stall": plan.stall if plan.stall_given else None,
    }
    if search:
        settings["commits"] = search.bad and f"{search.good}..{search.bad}"
        settings["confidence"] = None if search.confidence == Search.confidence else search.confidence
    for factor in search.factors if search else ():
        key = "vary-env" if factor.is_variable else "vary"
        settings.setdefault(key, {})[factor.name] = list(factor.values)
    defaults = Plan("", (), (), trials=2000 if search else 1)
    if search and search.bad and plan.before:
        defaults = replace(defaults, hook_timeout=7200.0)
    return replace(plan, settings=settings).with_settings_since(defaults)
