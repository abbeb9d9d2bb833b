"""How to run it again, with and without triage, and what exactly ran."""

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from triage.analysis.trial.code_versions import inherited_and_read, variables_read
from triage.model.blocks import Block, Code, Folded, Paragraph
from triage.model.command import fill_command
from triage.model.plan import Arm, Plan
from triage.planning.relocate import original_place, relocated
from triage.planning.settings_text import command_line
from triage.report.next_commands import portable_line, variables_prefix
from triage.report.plan_settings import script_block, settings_of
from triage.report.report_data import ReportData
from triage.report.wording import MOST_LEADING
from triage.session.layout import INPUTS
from triage.session.model import Session, Trial
from triage.text.humanize import duration, listed, plural
from triage.text.shell import shell_line

_OF_A_CARD = ("TT_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "TT_MESH_GRAPH_DESC_PATH")


def steps(report: ReportData) -> Iterator[Block]:
    session = report.session
    if report.bundle is None:
        return
    lines = [shlex.join(["triage", "rerun", report.bundle])]
    if settings := settings_of(session, script_block(session, report.script)):
        lines = [variables_prefix(session) + command_line(settings), "# or, from the bundle:", *lines]
    yield Code("\n".join(lines), "sh")
    yield Folded("How to reproduce it without triage", _without_triage(session))


def next_steps(report: ReportData) -> Iterator[Block]:
    block = script_block(report.session, report.script)
    lines = [
        f"{_comment(step.purpose)}\n{line}"
        for step in report.summary.next_steps
        if (line := portable_line(report.session, step, block))
    ]
    yield Code("\n".join(lines), "sh")


def _without_triage(session: Session) -> Iterator[Block]:
    files = [file for file in reversed(session.inputs) if file.stored and file.role != "loaded"]
    stored = {original_place(file, session.plan): file.stored or "" for file in files}
    plan = relocated(session.plan, stored)
    plan = replace(plan, arms=_telling_arms(session, plan))
    count = "" if plan.search else f"has {plural(plan.trials, 'trial')} per arm, and "
    yield Paragraph(
        f"In the unzipped bundle. The plan {count}calls "
        f"{duration(plan.stall + plan.grace_seconds)} without progress in the loop a hang:"
    )
    yield Code("\n".join(_by_hand(plan, session)), "sh")
    if withheld := [name for name, value in variables_read(session, session.trials).items() if value is None]:
        yield Paragraph(f"The code also read {listed(withheld)}. A secret's value is not recorded.")


def _telling_arms(session: Session, plan: Plan) -> tuple[Arm, ...]:
    """A search's start and its answer, or else the first few arms, with those that failed before the rest."""
    if plan.search:
        answer = session.search and session.search.arm
        return tuple(arm for arm in plan.arms if arm is plan.arms[0] or arm.name == answer)
    failed = {trial.arm for trial in session.trials if trial.failed}
    return tuple(sorted(plan.arms, key=lambda arm: arm.name not in failed)[:MOST_LEADING])


def _telling_trial(session: Session, arm: str) -> Trial | None:
    """Return an arm's first failure on the card that failed most, or else its first trial there."""
    failures = Counter(trial.card for trial in session.trials if trial.failed)
    trials = (trial for trial in session.trials if trial.arm == arm)
    return min(trials, key=lambda trial: (not trial.failed, -failures[trial.card]), default=None)


def _inherited(session: Session, arm: Arm) -> dict[str, str]:
    return {name: value for name, value in inherited_and_read(session, arm.name).items() if value is not None}


def as_it_ran(session: Session) -> Iterator[Block]:
    names = {arm.name for arm in _telling_arms(session, session.plan)}
    tellers = (_telling_trial(session, name) for name in names)
    firsts = {trial.arm: trial for trial in tellers if trial and trial.start.command}
    if firsts:
        yield Paragraph(
            "A trial of each arm, a failed one if any, with all that triage changed in its environment:"
        )
        yield commands(session, sorted(firsts.values(), key=lambda trial: trial.number))


def commands(session: Session, trials: list[Trial]) -> Code:
    lines = [_comment(f"in {session.plan.cwd}")]
    for trial in trials:
        lines += [_comment(trial.arm), shell_line(trial.start.command, trial.start.env, " \\\n    ")]
    return Code("\n".join(lines), "sh")


def _comment(text: str) -> str:
    return "# " + " ".join(text.split())


def _by_hand(plan: Plan, session: Session) -> Iterator[str]:
    common = {"python": "python3", "script": plan.script or "", "jsonl": "heartbeats.jsonl", "trial_dir": "."}
    if any(file.role == "loaded" and file.stored for file in session.inputs):
        yield f"cp -R {INPUTS}/loaded/. ."
    for arm in plan.arms:
        trial = _telling_trial(session, arm.name)
        values = {**common, "trial": str(trial.start.index if trial and trial.failed else 0), **arm.values}
        if plan.spreads_over_cards or plan.device:
            values = {"device": plan.device or (trial and trial.start.device) or "0", **values}
        changed = trial.start.env if trial and plan.devices else {}
        card = {name: changed[name] for name in _OF_A_CARD if name in changed}
        yield _comment(arm.name)
        yield from _other_versions(session, arm)
        yield shell_line(
            fill_command(arm.command or plan.command, values), {**_inherited(session, arm), **arm.env, **card}
        )
    when = {"before": "before each trial", "on-stall": "at a stall", "reset": "after a hang or a crash"}
    for hook, name, command in plan.hook_commands(common):
        yield _comment(f"{when[hook]}{f', for {name}' if name else ''}: {command}")


def _other_versions(session: Session, arm: Arm) -> Iterator[str]:
    """The first version of each file lies where the others would be looked for."""
    firsts = {(file.role, file.path): file for file in reversed(session.inputs)}
    trial = _telling_trial(session, arm.name)
    for file in session.provenance_of(trial).files if trial else ():
        first = firsts.get((file.role, file.path), file)
        if file.stored and first.stored and file.stored != first.stored:
            yield _comment(f"it ran {file.stored} in place of {first.stored}")
