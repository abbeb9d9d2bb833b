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
    if plan.settings.get("tests"):
        return _for_tests(plan, search)
    return replace(plan, search=replace(search, factors=search.factors or _factors(plan.settings)))


def _for_tests(plan: Plan, search: Search) -> Plan:
    levels = (
        Factor("", tuple(values)).size for key in _KEYS for values in plan.settings.get(key, {}).values()
    )
    if any(size > 1 for size in levels):
        raise UserError("--tests leaves out tests, and --vary lowers values. Shrink one after the other.")
    if plan.no_stacks:
        raise UserError(
            "--tests needs triage's agent in pytest, which --no-stacks keeps out. Leave that out."
        )
    return replace(plan, search=search, arms=(replace(plan.arms[0], name="all tests"),))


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
        for text in factor.values:
            _require_whole_steps(factor.name, text)
        if any(_overlap(*pair) for pair in combinations(factor.values, 2)):
            raise UserError(f"The values of {factor.name} overlap. List each once, the simplest first.")
    factors = tuple(factor for factor in given if factor.size > 1)
    if not factors:
        raise UserError(
            "There is nothing to shrink. List values, the simplest first and the one that fails last, "
            "as in --vary batch=1..64 --vary fused=,--fused. For a pytest suite, give --tests."
        )
    return factors


def _require_whole_steps(name: str, text: str) -> None:
    """The last value is the one that fails, so the steps must reach it."""
    numbers, (ends, _, step) = integers_in(text), text.partition(":")
    if numbers is None or not step:
        return
    if not int(step):
        raise UserError(f"{name}={text} has a step of 0. Write a step of 1 or more, as in 32..1024:32.")
    last = int(ends.partition("..")[2])
    if numbers[-1] != last:
        first = last - (len(numbers) - 1) * numbers.step
        raise UserError(
            f"The steps of {name}={text} end at {numbers[-1]}, and miss {last}, the value that should fail. "
            f"Write {first}..{last}:{step}, or {numbers[0]}..{numbers[-1]}:{step}."
        )


def _overlap(first: str, second: str) -> bool:
    ours, theirs = (integers_in(text) or integers_in(f"{text}..{text}") for text in (first, second))
    if not (ours and theirs):
        return False
    return ours[0] in theirs or ours[-1] in theirs or theirs[0] in ours or theirs[-1] in ours


def _last(name: str, values: list[str]) -> str:
    factor = Factor(name, tuple(values))
    return factor.value(factor.size - 1)


PLANNER = Planner(_checked, _disclosure, _start)
