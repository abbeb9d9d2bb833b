"""How to run it again, with and without triage, and what exactly ran."""

from __future__ import annotations

import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from triage.analysis.wording import duration, plural
from triage.formats.options import OPTIONS
from triage.formats.plan import UNSET, Arm, Plan, fill, fill_shell
from triage.formats.settings_text import command_line
from triage.report.document import Block, Code, Paragraph
from triage.report.material import Material
from triage.report.relocation import original_place, relocated
from triage.session.model import Session


def steps(material: Material) -> Iterator[Block]:
    session = material.session
    if material.bundle is None:
        return
    stored = {original_place(file, session.plan): file.stored for file in session.inputs[::-1] if file.stored}
    plan = relocated(session.plan, stored)
    yield Paragraph("With triage and the bundle, which holds the script and its attached inputs:")
    yield Code(shlex.join(["triage", "rerun", material.bundle]), "sh")
    if settings := _settings(session.plan):
        yield Paragraph("The plan, as a command line:")
        yield Code(command_line(settings), "sh")
    yield Paragraph(
        f"Without triage, in the unzipped bundle. The plan has {plural(plan.trials, 'trial')} per arm, and "
        f"calls {duration(plan.stall + plan.grace_seconds)} without progress in the loop a hang:"
    )
    yield Code("\n".join(_by_hand(plan, session)), "sh")


def as_it_ran(session: Session) -> Iterator[Block]:
    firsts = {trial.arm: trial.start for trial in reversed(session.trials) if trial.start.command}
    if starts := sorted(firsts.values(), key=lambda start: start.trial):
        yield Paragraph("The first trial of each arm, with all that triage changed in its environment:")
        lines = [_comment(f"in {session.plan.cwd}")]
        for start in starts:
            lines += [_comment(start.arm), shell_line(start.command, start.env, " \\\n    ")]
        yield Code("\n".join(lines), "sh")


def shell_line(command: Sequence[str], env: Mapping[str, str | None], separator: str = " ") -> str:
    removed = [f"-u {shlex.quote(name)}" for name, value in env.items() if value is None]
    given = [shlex.quote(f"{name}={value}") for name, value in env.items() if value is not None]
    return "env " * bool(env) + separator.join([*removed, *given, shlex.join(command)])


def _comment(text: str) -> str:
    return "# " + " ".join(text.split())


def _by_hand(plan: Plan, session: Session) -> Iterator[str]:
    common = {"python": "python3", "script": plan.script or "", "jsonl": "heartbeats.jsonl", "trial_dir": "."}
    for arm in plan.arms:
        failed = (trial.start.index for trial in session.trials if trial.arm == arm.name and trial.failed)
        values = {**common, "trial": str(next(failed, 0)), **arm.values}
        yield _comment(arm.name)
        yield shell_line([fill(word, values) for word in plan.command], arm.env)
    moments = {"before": "before each trial", "on-stall": "at a stall", "reset": "after a hang or a crash"}
    for hook, command in plan.hooks.items():
        yield _comment(f"{moments[hook]}: {fill_shell(command, common)}")


def _settings(plan: Plan) -> dict[str, Any] | None:
    """None for named arms, which only a plan file can hold."""
    vary = _levels(plan.arms, "values")
    vary_env = _levels(plan.arms, "env")
    if math.prod(map(len, [*vary.values(), *vary_env.values()])) != len(plan.arms) or not plan.command:
        return None
    blank = Plan("", (), ())
    fields = {
        option.key: option.key.replace("-", "_") for option in OPTIONS if option.key not in ("name", "python")
    }
    settings = {
        key: value
        for key, field in fields.items()
        if (value := getattr(plan, field, None)) != getattr(blank, field, None)
    }
    settings |= {"vary": vary, "vary-env": vary_env}
    if plan.script and plan.command[:2] == ("{python}", "{script}"):
        name = plan.script.rpartition("/")[2].removesuffix(".py").replace("_", "-")
        return {**settings, "repro": name if plan.shipped else plan.script, "command": plan.command[2:]}
    return settings


def _levels(arms: Sequence[Arm], field: str) -> dict[str, list[str]]:
    names = dict.fromkeys(name for arm in arms for name in getattr(arm, field))
    return {name: list(dict.fromkeys(arm.factors.get(name, UNSET) for arm in arms)) for name in names}
