"""Checks a bisect's range and checkout, and starts it at the bad end."""

import os
from collections.abc import Iterator
from dataclasses import replace

from triage.devices.probe import ProbeError
from triage.model.plan import ALL_DEVICES, Plan
from triage.model.search import Search
from triage.planning.searches import Planner
from triage.planning.settings import Settings
from triage.searches.bisect.repository import SHORT_HASH, Repository
from triage.text.errors import UserError

# A build that times out skips its commit, and many take longer than a hook usually may.
_BUILD_SECONDS = 7200.0


def _start(settings: Settings) -> Settings:
    return {"hook-timeout": _BUILD_SECONDS, **settings} if "before" in settings else settings


def _checked(plan: Plan, search: Search) -> Plan:
    good, bad = _ends(f"{search.good}..{search.bad}" if search.bad else plan.settings.get("commits", ""))
    _require_one_worker(plan)
    if plan.same_digests and "slower" in plan.settings:
        raise UserError("--slower and --same-digests each say which commits are bad. Leave out one of them.")
    return replace(
        plan,
        search=replace(search, good=good, bad=bad, slower=plan.settings.get("slower")),
        # A name such as HEAD would mean another commit later, or in another clone.
        settings={**plan.settings, "commits": f"{good}..{bad}"},
        arms=(replace(plan.arms[0], name=bad[:SHORT_HASH], commit=bad),),
        notes=(*plan.notes, *_script_warnings(plan, good)),
    )


def _disclosure(search: Search) -> list[str]:
    return [f"checks out, in this repository: the commits of {search.good}..{search.bad}"]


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


PLANNER = Planner(_checked, _disclosure, _start)
