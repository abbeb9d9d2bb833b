"""Takes an extraction's program, options and failure from an earlier session."""

import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from triage.analysis.answer.search import reader_of
from triage.analysis.failures.same_failure import by_failure
from triage.logs.open_any import locate
from triage.model.command import OPS_VARIABLE, fill_command
from triage.model.plan import PLAN_OPTIONS, Arm, Plan
from triage.model.search import Search
from triage.model.serialization import DecodeError, decode, encode
from triage.planning.defaults import defaults_for
from triage.planning.merge_settings import overlay
from triage.planning.searches import Planner
from triage.planning.settings import Settings
from triage.report.next_commands import inherited_variables
from triage.searches.extract.delivery import SCRIPT, TEST
from triage.searches.extract.target import STOPS, Target, with_op
from triage.session.layout import MANIFEST
from triage.session.model import Session, Trial
from triage.session.reader import SessionReader
from triage.text.errors import UserError

_NOT_INHERITED = (
    "trials",
    "until-fail",
    "until-decided",
    "hold",
    "ops",
    "same-digests",
    "attach",
    "env",
    "needs",
)


def _start(settings: Settings) -> Settings:
    if "source" not in settings:
        raise UserError(
            "`triage extract` needs a session in which the program failed. `triage list` shows them."
        )
    if any(settings.get(key) for key in ("vary", "vary-env", "command", "repro", "ops")):
        raise UserError("`triage extract` runs its session's command and sets --ops itself. Leave those out.")
    source = _read(locate(settings["source"], settings.get("sessions")).absolute())
    plan, (arm, trial, _) = source.plan, _failing(source)
    options = (option for option in PLAN_OPTIONS if option.key not in _NOT_INHERITED)
    changed = {option.key: getattr(plan, option.name) for option in options}
    defaults = {option.key: getattr(Plan, option.name) for option in PLAN_OPTIONS}
    inherited = {
        key: [*value] if isinstance(value, tuple) else value
        for key, value in changed.items()
        if value != defaults[key]
    }
    if plan.devices and trial and trial.start.device and not plan.slurm:
        # It may be the only card that fails.
        inherited["devices"] = trial.start.device
    if trial and trial.open_stall and trial.open_stall.flagged.phase == "loop":
        # A script may hang before its first iteration, and starts no slower than the whole program did.
        began = trial.open_stall.flagged.since - trial.start.t
        inherited["startup"] = round(min(plan.allowance("startup"), 3 * began + plan.stall + 10), 1)
    # The session's options outrank the box's defaults, but not what was typed now.
    box = defaults_for(settings)
    typed = {key: value for key, value in settings.items() if box.get(key) != value or key not in inherited}
    # The seed may be the trial's number.
    command = fill_command(plan.command, {**arm.factors, "trial": str(trial.start.index if trial else 0)})
    name = plan.name if plan.name.endswith("-extract") else f"{plan.name}-extract"
    inherited |= {"name": name, **({"python": plan.python} if "{python}" in command else {})}
    return {**overlay(inherited, typed), "command": [*command], "source": str(source.path)}


def _checked(plan: Plan, search: Search) -> Plan:
    if search.data:
        # This is a rerun, perhaps of a stranger's bundle. It finds the op anew, and has no -o.
        known = _stored_target(search)
        return replace(plan, search=replace(search, data=encode(Target(known.failure, known.rate))))
    source = _read(Path(plan.settings["source"]))
    arm, _, target = _failing(source)
    is_stuck = target.failure is not None and target.failure.verdict in ("hang", "crash")
    # Hashing makes a ttnn program wait for the card, which may hide a hang.
    env = {
        **inherited_variables(source),
        **arm.env,
        **plan.arms[0].env,
        OPS_VARIABLE: "log" if is_stuck else "golden" if source.plan.ops in ("golden", "values") else "hash",
    }
    return replace(
        plan,
        cwd=source.plan.cwd,
        script=source.plan.script,
        shipped=source.plan.shipped,
        search=replace(search, data=encode(replace(target, output=_output(plan.settings.get("output"))))),
        arms=(Arm("original", arm.values, env, fixed=tuple(env)),),
    )


def _read(path: Path) -> Session:
    if not path.is_dir() or (path / MANIFEST).exists():
        raise UserError(
            f"{path} is a bundle or a log, and `triage extract` must run the program. Record it here first, "
            "with `triage rerun` or `triage run`, and name that session."
        )
    with closing(SessionReader(path)) as reader:
        session = reader.read_all()
    if not (session.plan.command and any(trial.valid or trial.findings for trial in session.trials)):
        raise UserError(
            f"No trial of {path} ran the program to a verdict. Record one that fails with `triage run`."
        )
    if not os.path.isdir(session.plan.cwd):
        raise UserError(
            f"{path} ran in {session.plan.cwd}, which is gone. `triage rerun` runs its plan here."
        )
    return session


def _failing(source: Session) -> tuple[Arm, Trial | None, Target]:
    """Return the arm to go on with, its most telling trial, and what is known of its failure."""
    plan, search = source.plan, source.plan.search
    if search and search.kind == "extract":
        return plan.arms[0], None, _stored_target(search)
    # A search's answer is the simplest setting that fails. Only the checkout's own commit can be run.
    answer = search and source.search and reader_of(search.kind).next_arm(plan, source.search)
    arms = [answer if answer and not answer.commit else plan.arms[0]] if search else plan.arms
    trials = [
        trial for trial in source.trials if (trial.valid or trial.findings) and plan.arm(trial.arm) in arms
    ]
    failure, failed = max(by_failure(trials).items(), key=lambda group: len(group[1]), default=(None, []))
    target = Target(failure)
    found = (
        (trial, with_op(target, source.path, trial))
        for trial in (failed if failure and failure.verdict in STOPS else trials)
    )
    trial, known = next(
        ((trial, known) for trial, known in found if known), (failed[0] if failed else None, None)
    )
    if trial is None:
        return arms[0], None, target
    alike = [other for other in trials if (other.arm, other.card) == (trial.arm, trial.card)]
    rate = sum(other in failed for other in alike) / len(alike) or 1.0
    return plan.arm(trial.arm) or arms[0], trial, replace(known or target, rate=rate)


def _stored_target(search: Search) -> Target:
    try:
        target = decode(Target, search.data)
    except DecodeError:
        raise UserError(
            "The plan of this extraction is damaged. Extract again from the first session."
        ) from None
    return replace(target, rate=min(max(target.rate, 0.01), 1.0))


def _output(given: str | None) -> str | None:
    if given is None:
        return None
    folder = Path(given).expanduser().absolute()
    existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise UserError(f"Cannot write to {given}. Give -o a folder that you may write to.")
    if taken := next((path for name in (SCRIPT, TEST, "repro_*.pt") for path in folder.glob(name)), None):
        raise UserError(f"{taken} exists, and would be lost. Give -o another folder, or move it away.")
    return str(folder)


def _disclosure(search: Search) -> list[str]:
    return ["runs scripts that it writes from that program's ops, and saves their inputs in the session"]


PLANNER = Planner(_checked, _disclosure, _start)
