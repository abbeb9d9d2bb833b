"""How to run it again, with and without triage, and what exactly ran."""

from __future__ import annotations

import math
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from triage.analysis.code_versions import inherited_and_read, variables_read
from triage.model.plan import UNSET, Arm, Plan, fill, fill_shell
from triage.planning.options import OPTION_BY_KEY
from triage.planning.relocate import original_place, relocated
from triage.planning.settings import Settings, parse_script_block
from triage.planning.settings_text import command_line
from triage.report.document import Block, Code, Paragraph
from triage.report.report_data import ReportData
from triage.report.wording import shell_line
from triage.session.layout import INPUTS
from triage.session.model import Session
from triage.text.errors import UserError
from triage.text.humanize import duration, listed, plural


def steps(report: ReportData) -> Iterator[Block]:
    session = report.session
    if report.bundle is None:
        return
    files = [file for file in reversed(session.inputs) if file.stored and file.role != "loaded"]
    stored = {original_place(file, session.plan): file.stored or "" for file in files}
    plan = relocated(session.plan, stored)
    yield Paragraph("With triage and the bundle:")
    yield Code(shlex.join(["triage", "rerun", report.bundle]), "sh")
    if settings := _settings(session.plan, report.script):
        yield Paragraph("The plan, as a command line:")
        read = {name: value for arm in plan.arms for name, value in _inherited(session, arm).items()}
        prefix = "".join(
            f"{name}={shlex.quote(value)} " for name, value in read.items() if name.isidentifier()
        )
        yield Code(prefix + command_line(settings), "sh")
    yield Paragraph(
        f"Without triage, in the unzipped bundle. The plan has {plural(plan.trials, 'trial')} per arm, and "
        f"calls {duration(plan.stall + plan.grace_seconds)} without progress in the loop a hang:"
    )
    yield Code("\n".join(_by_hand(plan, session)), "sh")
    if withheld := [name for name, value in variables_read(session, session.trials).items() if value is None]:
        yield Paragraph(f"The code also read {listed(withheld)}. A secret's value is not recorded.")


def _inherited(session: Session, arm: Arm) -> dict[str, str]:
    return {name: value for name, value in inherited_and_read(session, arm.name).items() if value is not None}


def as_it_ran(session: Session) -> Iterator[Block]:
    firsts = {trial.arm: trial.start for trial in reversed(session.trials) if trial.start.command}
    if starts := sorted(firsts.values(), key=lambda start: start.trial):
        yield Paragraph("The first trial of each arm, with all that triage changed in its environment:")
        lines = [_comment(f"in {session.plan.cwd}")]
        for start in starts:
            lines += [_comment(start.arm), shell_line(start.command, start.env, " \\\n    ")]
        yield Code("\n".join(lines), "sh")


def _comment(text: str) -> str:
    return "# " + " ".join(text.split())


def _by_hand(plan: Plan, session: Session) -> Iterator[str]:
    common = {"python": "python3", "script": plan.script or "", "jsonl": "heartbeats.jsonl", "trial_dir": "."}
    card = {"device": plan.device or "0"} if plan.spreads_over_cards or plan.device else {}
    if any(file.role == "loaded" and file.stored for file in session.inputs):
        yield f"cp -R {INPUTS}/loaded/. ."
    for arm in plan.arms:
        failed = (trial.start.index for trial in session.trials if trial.arm == arm.name and trial.failed)
        values = {**common, **card, "trial": str(next(failed, 0)), **arm.values}
        yield _comment(arm.name)
        yield from _other_versions(session, arm)
        yield shell_line(
            [fill(word, values) for word in plan.command], {**_inherited(session, arm), **arm.env}
        )
    when = {"before": "before each trial", "on-stall": "at a stall", "reset": "after a hang or a crash"}
    for hook, command in plan.hooks.items():
        by_arm = {arm.name: fill_shell(command, {**common, **arm.factors}) for arm in plan.arms}
        if len(set(by_arm.values())) == 1:
            yield _comment(f"{when[hook]}: {by_arm[plan.arms[0].name]}")
        else:
            yield from (_comment(f"{when[hook]}, for {name}: {text}") for name, text in by_arm.items())


def _other_versions(session: Session, arm: Arm) -> Iterator[str]:
    """The first version of each file lies where the others would be looked for."""
    firsts = {(file.role, file.path): file for file in reversed(session.inputs)}
    trials = [trial for trial in session.trials if trial.arm == arm.name]
    trial = min(trials, key=lambda trial: not trial.failed, default=None)
    for file in session.provenance_of(trial).files if trial else ():
        first = firsts.get((file.role, file.path), file)
        if file.stored and first.stored and file.stored != first.stored:
            yield _comment(f"it ran {file.stored} in place of {first.stored}")


def _settings(plan: Plan, script: str | None) -> dict[str, Any] | None:
    """Without what the script's own block sets. None for named arms that only a plan file could hold."""
    is_repro = "{script}" in plan.command[:2]
    block = _script_block(script) if is_repro else {}
    factors = (
        {}
        if "arms" in block
        else {"vary": _levels(plan.arms, "values"), "vary-env": _levels(plan.arms, "env")}
    )
    combinations = math.prod(len(levels) for each in factors.values() for levels in each.values())
    if not plan.command or (factors and combinations != len(plan.arms)):
        return None
    blank, settings = Plan(plan.name, (), (), python=plan.python), {}
    for key in OPTION_BY_KEY:
        field = key.replace("-", "_")
        value = factors.get(key, getattr(plan, field, None)) if key != "arms" else None
        if value not in (block.get(key, getattr(blank, field, None)), {}, None):
            settings[key] = value
    if is_repro and plan.script:
        words, given = list(plan.command[plan.command.index("{script}") + 1 :]), block.get("args", [])
        name = plan.script.rpartition("/")[2].removesuffix(".py").replace("_", "-")
        settings["repro"] = name if plan.shipped else plan.script
        settings["command"] = words[len(given) :]
    return settings


def _script_block(script: str | None) -> Settings:
    try:
        return parse_script_block((script or "").encode(errors="replace"), "the script") or {}
    except UserError:
        return {}


def _levels(arms: Sequence[Arm], field: str) -> dict[str, list[str]]:
    names = dict.fromkeys(name for arm in arms for name in getattr(arm, field))
    return {name: list(dict.fromkeys(arm.factors.get(name, UNSET) for arm in arms)) for name in names}
