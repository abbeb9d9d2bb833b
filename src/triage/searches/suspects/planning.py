"""Chooses the suspects that can matter on this machine."""

import os
from dataclasses import replace

from triage.devices.vendors import vendor_of
from triage.model.plan import Plan
from triage.model.search import Search
from triage.planning.searches import Planner
from triage.searches.suspects.switches import BY_THE_AGENT, CPU_LOAD, SUSPECT_BY_NAME, SUSPECTS, Suspect


def _with_suspects(plan: Plan, search: Search) -> Plan:
    found = vendor_of(plan)
    vendor = plan.vendor or (found and found.name)
    fitting = [suspect for suspect in SUSPECTS if suspect.vendor in (None, vendor)]
    reasons = {suspect.name: _why_left_out(suspect, plan) for suspect in fitting}
    notes = [f"The suspect {name!r} is left out, since {why}." for name, why in reasons.items() if why]
    if plan.slurm and not vendor:
        notes.append("This host has no card, so no vendor's switches are tried. --vendor NAME adds them.")
    return replace(
        plan,
        search=replace(search, suspects=tuple(name for name, why in reasons.items() if not why)),
        arms=(replace(plan.arms[0], name="baseline"),),
        notes=(*plan.notes, *notes),
    )


def _why_left_out(suspect: Suspect, plan: Plan) -> str | None:
    if suspect is CPU_LOAD:
        return "the trials run on other hosts" if plan.slurm else None
    if suspect in BY_THE_AGENT and plan.no_stacks and not plan.ops:
        return "--no-stacks keeps triage's agent, which switches it on, out of the repro"
    inherited = plan.arms[0].environment(os.environ)
    is_on = all(inherited.get(name) == value for name, value in suspect.env.items())
    return "it is on already" if is_on else None


def _disclosure(search: Search) -> list[str]:
    return [f"tries: {SUSPECT_BY_NAME[name].switch}" for name in search.suspects]


PLANNER = Planner(_with_suspects, _disclosure)
