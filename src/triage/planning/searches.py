"""What makes a plan a search. Such a plan starts with one arm: the setting that fails."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from triage.model.options import ANY_SEARCH, RUN
from triage.model.plan import Plan
from triage.model.search import Search
from triage.model.search_table import SEARCHES, search_part
from triage.planning.options import OPTIONS
from triage.planning.settings import Settings
from triage.text.errors import UserError
from triage.text.humanize import listed

DEFAULT_CAP = 2000


@dataclass(frozen=True)
class Planner:
    """What one kind of search adds to planning. Each function may raise UserError."""

    # Completes the plan, and checks it for this machine. A rerun calls it again, on the recorded plan.
    checked: Callable[[Plan, Search], Plan]
    # Lists all that the search may do besides running the plan's arm, for whoever reruns a stranger's bundle.
    disclosure: Callable[[Search], Iterable[str]]
    # Turns the typed settings into those of the starting point. It may take them from an earlier session.
    start: Callable[[Settings], Settings] = dict


def planner_of(kind: str) -> Planner:
    planner: Planner = search_part(kind, "planning").PLANNER
    return planner


def at_the_start(settings: Settings) -> Settings:
    """Returns the settings from which the plan is built. It refuses options of another kind of session."""
    kind = settings.get("search")
    planner = planner_of(kind) if kind is not None else None
    for option in OPTIONS:
        if settings.get(option.key) and not option.applies_to(kind or RUN):
            if option.only == RUN:
                raise UserError(f"A search ends by itself once it has its answer. Leave out --{option.key}.")
            if option.only == ANY_SEARCH:
                raise UserError(f"--{option.key} belongs to a search: triage {', '.join(SEARCHES)}.")
            remedy = f'Add search = "{option.only}", or leave it out'
            raise UserError(f"{option.key!r} belongs to `triage {option.only}`. {remedy}.")
    return {"trials": DEFAULT_CAP, **planner.start(settings)} if planner else settings


def checked_search(plan: Plan) -> Plan:
    """Completes and checks a search's plan, whether it is new or recorded."""
    search = plan.search
    if search is None:
        return plan
    if len(plan.arms) > 1:
        raise UserError(
            f"`triage {search.kind}` starts from one setting, and this plan has {len(plan.arms)}: "
            f"{listed([arm.name for arm in plan.arms], 3)}. Name the one that fails{_example(plan)}."
        )
    plan = planner_of(search.kind).checked(plan, search)
    if plan.same_digests and not plan.arms[0].commit:
        note = f"`triage {search.kind}` compares the digests of cards, but never those of different settings."
        plan = replace(plan, notes=(*plan.notes, note))
    return replace(plan, notes=tuple(dict.fromkeys(plan.notes)))


def _example(plan: Plan) -> str:
    first, *others = plan.arms
    differing = (
        f"--vary{'-env' if name in first.env else ''} {name}={value}"
        for name, value in first.factors.items()
        if any(arm.factors.get(name) != value for arm in others)
    )
    return f", as in {flags}" if (flags := " ".join(differing)) else ""
