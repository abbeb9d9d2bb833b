"""Starts a provocation at its control, and takes the command and the failure from an earlier session."""

import os
import shlex
from dataclasses import replace

from triage.agent._triage_agent.way_table import CONTROL, PROVOKE_VARIABLE
from triage.analysis.failures.same_failure import by_failure
from triage.logs.open_any import locate, read_summary
from triage.model.next_step import NextStep
from triage.model.plan import Arm, Plan
from triage.model.search import Search
from triage.model.serialization import encode
from triage.planning.merge_settings import gather, overlay
from triage.planning.options import STORED_KEYS
from triage.planning.searches import Planner
from triage.planning.settings import Settings, check_settings
from triage.report.next_commands import inherited_variables, local_settings
from triage.searches.provoke.hunt import EarlierFailure
from triage.session.model import Session
from triage.text.errors import UserError


def _start(settings: Settings) -> Settings:
    if settings.get("provoke"):
        raise UserError("`triage provoke` finds a spec by itself. Leave out --provoke, or use `triage run`.")
    if "failure-of" in settings:
        path = locate(settings["failure-of"], settings.get("sessions")).absolute()
        settings = {**settings, "failure-of": str(path)}
        if "command" not in settings and "repro" not in settings:
            settings = overlay(_settings_of(read_summary(path).session), settings)
    return {"ops": "hash", **settings}


def _settings_of(session: Session) -> Settings:
    """Return the settings of the arm that fails. A stranger's bundle must not choose what runs here."""
    plan = session.plan
    if session.kind != "folder":
        raise UserError(f"{session.path} is a bundle or a log. Put the command to provoke after --.")
    if os.path.realpath(plan.cwd) != os.path.realpath("."):
        raise UserError(f"That session ran in another folder. First run: cd {shlex.quote(plan.cwd)}")
    settings = local_settings(session, NextStep("", "provoke", arm=_commonest(session)[0]))
    if settings is None:
        raise UserError("That session's plan cannot be written as options. Put its command after --.")
    variables = [f"{name}={value}" for name, value in inherited_variables(session).items()]
    kept = {key: value for key, value in settings.items() if key != "provoke"}
    return gather(check_settings(overlay({"env": variables} if variables else {}, kept), "that session"))


def _commonest(session: Session) -> tuple[Arm, EarlierFailure]:
    """Return the commonest failure with its arm, and how often it came there."""
    valid = [trial for trial in session.trials if trial.valid]
    failure, failed = max(by_failure(valid).items(), key=lambda group: len(group[1]), default=(None, []))
    arm = (failed and session.plan.arm(failed[0].arm)) or session.plan.arms[0]
    counts = (sum(trial.arm == arm.name for trial in trials) for trials in (failed, valid))
    return arm, EarlierFailure(failure, *counts)


def _checked(plan: Plan, search: Search) -> Plan:
    start = plan.arms[0]
    env, fixed = (
        {**start.env, PROVOKE_VARIABLE: CONTROL},
        tuple(dict.fromkeys([*start.fixed, PROVOKE_VARIABLE])),
    )
    plan = replace(plan, arms=(replace(start, name="control", env=env, fixed=fixed),))
    if search.data or "failure-of" not in plan.settings:
        return plan
    earlier = _commonest(read_summary(locate(plan.settings["failure-of"])).session)[1]
    if earlier.failure is None:
        plan = replace(plan, notes=(*plan.notes, "No trial of that session failed, so any failure counts."))
    # What it has inherited is now as if typed, so that the next steps keep it.
    typed = plan.with_settings_since(replace(Plan("", (), ()), ops="hash", trials=plan.trials)).settings
    settings = {key: value for key, value in typed.items() if key in STORED_KEYS}
    return replace(plan, search=replace(search, data=encode(earlier)), settings=settings)


def _disclosure(search: Search) -> list[str]:
    return ["pauses its threads, processes and streams, and fills its unset memory with nan"]


PLANNER = Planner(_checked, _disclosure, _start)
