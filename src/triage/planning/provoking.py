"""Checks the spec of `--provoke`, and adds what it takes to see its effect."""

import shlex
from dataclasses import replace

from triage.agent._triage_agent.way_table import WAYS, parse_spec
from triage.model.command import has_controls
from triage.model.plan import Plan
from triage.text.errors import UserError


def with_provocation(plan: Plan) -> Plan:
    if plan.provoke is None:
        return plan
    try:
        spec = parse_spec(plan.provoke)
    except ValueError as error:
        remedy = "`triage provoke` prints a spec, such as pause=20ms/main@train.py:8"
        raise UserError(f"Cannot use --provoke {shlex.quote(plan.provoke)}: {error}. {remedy}.") from None
    # Without stacks, only an op log brings the agent in.
    plan = replace(plan, ops=plan.ops or WAYS[spec.way].ops or ("log" if plan.no_stacks else None))
    if not has_controls(plan):
        return plan
    note = (
        "The first trial of each arm is not provoked, so that the bits of the others can be held against it."
    )
    return replace(plan, trials=max(plan.trials, 2), notes=(*plan.notes, note))
