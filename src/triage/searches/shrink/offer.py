"""What a `shrink` could lower in a setting that fails, with no help from the user."""

import re
from collections.abc import Sequence

from triage.model.next_step import NextStep
from triage.model.plan import BUILT_IN_PLACEHOLDERS, Arm, Plan

_OPTION = re.compile(r"--([A-Za-z][\w-]*)(?:=(.*))?")
_COUNT = re.compile(r"[1-9]\d{0,8}")
# Options whose number is a size. Any other number may be a seed, a port or an id.
_SIZE = re.compile(
    r"(?i)batch|size|len(gth)?$|dim|width|height|depth|hidden|layers|heads|tokens|workers|threads|streams"
    r"|steps|iter|epochs|samples|rows|channels|points|^bs$"
)
_NO_SIZE = re.compile(r"(?i)world|every|interval|log|save|start|resume")
_MOST_FACTORS = 8


def offer(plan: Plan, failing: Arm, clean: Sequence[Arm]) -> NextStep | None:
    """Offers a shrink if there is a size to lower. `clean` are the arms that did not fail."""
    varied = {
        name: [f"{lowest}..{value}"]
        for name, value in failing.factors.items()
        if (lowest := _lowest(name, value, failing, clean)) is not None
    }
    words, options = _with_placeholders(plan, failing)
    if not any(".." in values[-1] for values in (*varied.values(), *options.values())):
        return None
    values = {name: levels for name, levels in varied.items() if name in failing.values}
    variables = {name: levels for name, levels in varied.items() if name in failing.env}
    changes = {"vary": values | options, "vary-env": variables}
    return NextStep("Find the smallest setting that still fails", "shrink", changes, failing, words)


def _lowest(name: str, value: str, failing: Arm, clean: Sequence[Arm]) -> int | None:
    """The largest value below it that passed, if any lies between the two."""
    if not (_is_size(name) and _COUNT.fullmatch(value)):
        return None
    alike = (arm.factors.get(name, "") for arm in clean if {**arm.factors, name: value} == failing.factors)
    passed = [int(other) for other in alike if _COUNT.fullmatch(other) and int(other) < int(value)]
    lowest = max(passed, default=1)
    return lowest if int(value) - lowest > 1 else None


def _with_placeholders(plan: Plan, arm: Arm) -> tuple[tuple[str, ...], dict[str, list[str]]]:
    """Only the script's own options: those of a launcher or of pytest are not sizes of the problem."""
    words, factors = list(plan.command), dict[str, list[str]]()
    scripts = [at for at, word in enumerate(words) if word == "{script}" or word.endswith((".py", ".sh"))]
    if not scripts or any("pytest" in word for word in words[: scripts[0]]):
        return plan.command, {}
    for at in range(scripts[0] + 1, len(words)):
        found = _OPTION.fullmatch(words[at])
        name = found[1].replace("-", "_") if found else ""
        is_taken = name in (*factors, *arm.factors, *BUILT_IN_PLACEHOLDERS, "device")
        if not found or is_taken or len(factors) == _MOST_FACTORS:
            continue
        following = words[at + 1] if at + 1 < len(words) else "--"
        value = following if found[2] is None else found[2]
        if found[2] is None and following.startswith("--"):
            factors[name], words[at] = ["", words[at]], f"{{{name}}}"
        elif _is_size(name) and _COUNT.fullmatch(value) and value != "1":
            factors[name] = [f"1..{value}"]
            if found[2] is None:
                words[at + 1] = f"{{{name}}}"
            else:
                words[at] = f"--{found[1]}={{{name}}}"
    return tuple(words), factors


def _is_size(name: str) -> bool:
    return _SIZE.search(name) is not None and _NO_SIZE.search(name) is None
