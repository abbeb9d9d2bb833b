"""Reads a shrink's factors, and starts it at the last value of each."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

from triage.model.plan import Plan
from triage.model.search import Factor, Search, integers_in
from triage.planning.searches import Planner
from triage.planning.settings import Settings
from triage.planning.settings_text import factor_spec
from triage.text.errors import UserError

_KEYS = ("vary", "vary-env")


def _start(settings: Settings) -> Settings:
    last = {
        key: {name: [_last(name, values)] for name, values in settings.get(key, {}).items()} for key in _KEYS
    }
    return {**settings, **last}


def _checked(plan: Plan, search: Search) -> Plan:
    return replace(plan, search=replace(search, factors=search.factors or _factors(plan.settings)))


def _disclosure(search: Search) -> Iterator[str]:
    for factor in search.factors:
        what = "varies the variable" if factor.is_variable else "varies"
        yield f"{what}: {factor_spec(factor.name, list(factor.values))}"


def _factors(settings: Settings) -> tuple[Factor, ...]:
    given = [
        Factor(name, tuple(values), is_variable=key == "vary-env")
        for key in _KEYS
        for name, values in settings.get(key, {}).items()
    ]
    for factor in given:
        if any(_overlap(*pair) for pair in combinations(factor.values, 2)):
            raise UserError(f"The values of {factor.name} overlap. List each once, the simplest first.")
    factors = tuple(factor for factor in given if factor.size > 1)
    if not factors:
        raise UserError(
            "There is nothing to shrink. List values, the simplest first and the one that fails last, "
            "as in --vary batch=1..64 --vary fused=,--fused."
        )
    return factors


def _overlap(first: str, second: str) -> bool:
    ours, theirs = (integers_in(text) or integers_in(f"{text}..{text}") for text in (first, second))
    return bool(ours and theirs and (ours[0] in theirs or ours[-1] in theirs or theirs[0] in ours))


def _last(name: str, values: list[str]) -> str:
    factor = Factor(name, tuple(values))
    return factor.value(factor.size - 1)


PLANNER = Planner(_checked, _disclosure, _start)
