"""Reads the budget of a `why`."""

import re
from collections.abc import Mapping
from typing import Any

from triage.model.plan import Plan
from triage.model.search import Search
from triage.planning.searches import Planner
from triage.planning.settings import Settings
from triage.text.errors import UserError

_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}


def budget_of(settings: Mapping[str, Any]) -> float:
    given = str(settings.get("budget", "30m"))
    found = re.fullmatch(r"(\d{1,7}(?:\.\d+)?) ?(s|m|min|h|)", given.strip().lower())
    if not found or not float(found[1]):
        raise UserError(f"--budget takes seconds, or a number with m or h, such as 5m, and not {given!r}.")
    return float(found[1]) * _UNITS[found[2]]


def _start(settings: Settings) -> Settings:
    """A script that shows no progress at all must still be called hung within the budget."""
    if settings.get("hold"):
        raise UserError("`triage why` goes on by itself after a hang. Leave out --hold, or use `triage run`.")
    startup = min(10 * settings.get("stall", Plan.stall), budget_of(settings) / 2)
    return {"startup": startup, **settings}


def _checked(plan: Plan, _: Search) -> Plan:
    budget_of(plan.settings)
    return plan


def _disclosure(_: Search) -> list[str]:
    return ["runs it again with --ops, and under `triage provoke`, `suspects` and `extract`"]


PLANNER = Planner(_checked, _disclosure, _start)
