"""A plan's arms: the named ones, times every combination of what is varied."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence

from triage.model.plan import BUILT_IN_PLACEHOLDERS, UNSET, Arm
from triage.planning.settings import Settings
from triage.session.schedule_state import arm_name
from triage.text.errors import UserError
from triage.text.humanize import listed

_MOST_ARMS = 256


def make_arms(
    settings: Settings, unmet: Callable[[Sequence[str]], list[str]]
) -> tuple[tuple[Arm, ...], list[str]]:
    """Also returns a note for each named arm that this machine cannot run."""
    values, variables = settings.get("vary", {}), settings.get("vary-env", {})
    named, notes = _runnable(settings.get("arms", []), unmet)
    _check_factors(values, variables, len(named))
    common = dict(assignment.split("=", 1) for assignment in settings.get("env", ()))
    arms = []
    for base, levels in itertools.product(named, itertools.product(*values.values(), *variables.values())):
        chosen = dict(zip([*values, *variables], levels, strict=True))
        name = ",".join(filter(None, [base["name"], arm_name(chosen) if chosen else ""])) or arm_name({})
        env = {**base["env"], **{key: chosen[key] for key in variables}}
        arm_values = {**base["values"], **{key: chosen[key] for key in values}}
        fixed = tuple(key for key in common if key not in env)
        env = {key: None if value == UNSET else value for key, value in {**common, **env}.items()}
        arms.append(Arm(name, arm_values, env, fixed=fixed))
    names = [arm.name for arm in arms]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise UserError(f"Two arms are named {twice}. Give each its own name.")
    return tuple(arms), notes


def _runnable(
    arms: list[Settings], unmet: Callable[[Sequence[str]], list[str]]
) -> tuple[list[Settings], list[str]]:
    lacks = [(arm, unmet(arm["needs"])) for arm in arms]
    kept = [arm for arm, missing in lacks if not missing]
    if not kept:
        return arms or [{"name": "", "values": {}, "env": {}}], []
    return kept, [
        f"The arm {arm['name']} is left out: it needs {listed(missing)}." for arm, missing in lacks if missing
    ]


def _check_factors(values: Mapping[str, list[str]], variables: Mapping[str, list[str]], named: int) -> None:
    for name in (*values, *variables):
        if name in BUILT_IN_PLACEHOLDERS:
            raise UserError(f"{{{name}}} is filled by triage, so it cannot be varied. Choose another name.")
        if name in values and name in variables:
            raise UserError(
                f"{name} is given to both --vary and --vary-env. Keep --vary-env, which fills it too."
            )
    count = named * math.prod(map(len, [*values.values(), *variables.values()]))
    if count > _MOST_ARMS:
        raise UserError(f"That makes {count} arms, and {_MOST_ARMS} is the limit. Vary fewer values at once.")
