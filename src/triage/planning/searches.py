"""The settings that make a plan a search. Such a plan starts with one arm: the setting that fails."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import get_args

from triage.devices.probe import ProbeError
from triage.devices.vendors import vendor_of
from triage.model.plan import ALL_DEVICES, Plan
from triage.model.search import Factor, Search, SearchKind, integers_in
from triage.model.suspects import CPU_LOAD, DETERMINISTIC, SUSPECTS, Suspect
from triage.planning.repository import SHORT_HASH, Repository
from triage.planning.settings import Settings
from triage.text.errors import UserError
from triage.text.humanize import listed

DEFAULT_CAP = 2000
# A build that times out skips its commit, and many take longer than a hook usually may.
_BUILD_SECONDS = 7200.0


def make_search(settings: Settings) -> Search | None:
    kind = settings.get("search")
    if kind not in (None, *get_args(SearchKind)):
        raise UserError(f"There is no search {kind}. Give shrink, bisect or suspects.")
    if "commits" in settings and kind != "bisect":
        raise UserError("""'commits' is the range of a bisect. Add search = "bisect", or leave it out.""")
    if kind is None:
        if "confidence" in settings:
            raise UserError("--confidence belongs to a search: triage shrink, bisect or suspects.")
        return None
    for key in ("until-fail", "until-decided"):
        if settings.get(key):
            raise UserError(f"A search ends by itself once it has its answer. Leave out --{key}.")
    search = Search(kind, settings.get("confidence", Search.confidence))
    if kind == "bisect":
        good, bad = _ends(settings.get("commits", ""))
        return replace(search, good=good, bad=bad)
    return replace(search, factors=_factors(settings)) if kind == "shrink" else search


def search_defaults(search: Search, settings: Settings) -> Settings:
    """The fields of a plan whose defaults are not those of `run`."""
    builds = search.kind == "bisect" and "before" in settings
    return {"trials": DEFAULT_CAP, **({"hook_timeout": _BUILD_SECONDS} if builds else {})}


def search_settings(plan: Plan) -> Settings:
    """The settings that give a search's plan its search and its first arm."""
    search, start = plan.search, plan.arms[0]
    assert search is not None
    values = {name: [value] for name, value in start.factors.items()}
    values |= {factor.name: list(factor.values) for factor in search.factors}
    settings = {
        "search": search.kind,
        "commits": search.bad and f"{search.good}..{search.bad}",
        "confidence": None if search.confidence == Search.confidence else search.confidence,
        "vary": {name: values[name] for name in start.values},
        "vary-env": {name: values[name] for name in start.env},
    }
    return {key: value for key, value in settings.items() if value}


def at_the_start(settings: Settings, search: Search | None) -> Settings:
    """With only the last value of each of shrink's factors."""
    if search is None or search.kind != "shrink":
        return settings
    return {
        **settings,
        **{
            key: {name: [_last(name, values)] for name, values in settings.get(key, {}).items()}
            for key in ("vary", "vary-env")
        },
    }


def checked_search(plan: Plan) -> Plan:
    search = plan.search
    if search is None:
        return plan
    if len(plan.arms) > 1:
        raise UserError(
            f"`triage {search.kind}` starts from one setting, and this plan has {len(plan.arms)}: "
            f"{listed([arm.name for arm in plan.arms], 3)}. Name the one that fails{_example(plan)}."
        )
    if search.kind == "bisect":
        return _checked_bisect(plan, search)
    if plan.same_digests:
        note = f"`triage {search.kind}` compares the digests of cards, but never those of different settings."
        plan = replace(plan, notes=(*plan.notes, note))
    return _with_suspects(plan, search) if search.kind == "suspects" else plan


def searched_again(plan: Plan) -> Plan:
    """A recorded search, checked for this machine."""
    if plan.search and plan.search.kind == "bisect":
        good, bad = _ends(f"{plan.search.good}..{plan.search.bad}")
        plan = replace(plan, search=replace(plan.search, good=good, bad=bad))
    plan = checked_search(plan)
    return replace(plan, notes=tuple(dict.fromkeys(plan.notes)))


def _ends(commits: str) -> tuple[str, str]:
    repository = Repository.around(".")
    try:
        # First, since HEAD means something else while another bisect has the checkout.
        repository.require_unchanged()
        return repository.ends_of(commits)
    except ProbeError as error:
        raise UserError(f"Cannot read the repository at {repository.top}: {error}. Put that right.") from None


def _require_one_worker(plan: Plan) -> None:
    if plan.slurm or (plan.jobs or 1) > 1 or plan.devices == ALL_DEVICES or "," in (plan.devices or ""):
        raise UserError(
            "A bisect checks out each commit in place, so several workers would change the files under "
            "each other. Leave out --jobs, --devices and --slurm; --device ID chooses a card."
        )


def _checked_bisect(plan: Plan, search: Search) -> Plan:
    _require_one_worker(plan)
    good, bad = search.good or "", search.bad or ""
    start = replace(plan.arms[0], name=bad[:SHORT_HASH], commit=bad)
    return replace(plan, arms=(start,), notes=(*plan.notes, *_script_warnings(plan, good)))


def _script_warnings(plan: Plan, good: str) -> Iterator[str]:
    repository = Repository.around(plan.cwd)
    if (
        plan.script
        and repository.has_file("HEAD", plan.script)
        and not repository.has_file(good, plan.script)
    ):
        yield (
            f"The good end has no {os.path.basename(plan.script)}, and a commit without it is skipped. "
            "To test those too, copy the script to a name that git does not track, and run the copy."
        )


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
    if suspect is DETERMINISTIC and plan.no_stacks and not plan.ops:
        return "--no-stacks keeps triage's agent, which switches it on, out of the repro"
    inherited = plan.arms[0].environment(os.environ)
    is_on = all(inherited.get(name) == value for name, value in suspect.env.items())
    return "it is on already" if is_on else None


def _example(plan: Plan) -> str:
    first, *others = plan.arms
    differing = (
        f"--vary{'-env' if name in first.env else ''} {name}={value}"
        for name, value in first.factors.items()
        if any(arm.factors.get(name) != value for arm in others)
    )
    return f", as in {flags}" if (flags := " ".join(differing)) else ""


def _factors(settings: Settings) -> tuple[Factor, ...]:
    given = [
        Factor(name, tuple(values), is_variable=key == "vary-env")
        for key in ("vary", "vary-env")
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
