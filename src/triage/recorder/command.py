"""A trial's command line and environment."""

import os
import sys
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from triage.agent._triage_agent.way_table import PROVOKE_VARIABLE, parse_spec
from triage.devices import cuda_dump, tt_triage
from triage.devices.vendors import NO_VENDOR, vendor_of
from triage.model.command import OPS_VARIABLE, fill_command, has_controls, is_control, op_log_mode
from triage.model.journal import TrialStarted, WorkerStarted
from triage.model.plan import Arm, Plan
from triage.recorder.channel import worker_folder
from triage.recorder.messages import Ready
from triage.recorder.op_marks import MARKS_VARIABLE, new_marks_path
from triage.session.layout import HEARTBEATS, TESTS, trial_member
from triage.session.model import Session
from triage.session.schedule_state import QueuedTrial

# Marks every process of a trial, so that they can be found after their recorder has died.
TRIAL_MARKER = "TRIAGE_TRIAL_DIR"
# Only a hook has it, which tells what a hook started from a trial's processes.
HOOK_MARKER = "TRIAGE_PID"
TTNN_LOGS = "TT_METAL_LOGS_PATH"
# Names the files, from the trial's folder, that choose its tests. See the agent's pytest plugin.
TESTS_VARIABLE = "TRIAGE_TESTS"
_STACKS_VARIABLE = "TRIAGE_STACKS"
# Set if triage itself runs inside a trial or a hook.
_NEVER_INHERITED = (
    HOOK_MARKER,
    _STACKS_VARIABLE,
    OPS_VARIABLE,
    MARKS_VARIABLE,
    TESTS_VARIABLE,
    PROVOKE_VARIABLE,
)


def agent_folder(session_folder: Path, worker: int) -> Path:
    return worker_folder(session_folder, worker) / "stacks"


def dump_folder(agents: Path) -> Path:
    """For the driver's large dumps. Like the agents' folder, it is private and emptied at each launch."""
    return agents / "dumps"


def agent_variables(folder: Path | None, python_path: str | None) -> dict[str, str]:
    """With no folder for stacks, the agent adds no thread."""
    agent = Path(__file__).parents[1] / "agent"
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(agent), python_path])),
        **({_STACKS_VARIABLE: str(folder)} if folder else {}),
    }


def placeholders(plan: Plan, arm: Arm, index: int, folder: Path, device: str | None) -> dict[str, str]:
    return {
        "jsonl": str(folder / HEARTBEATS),
        "trial": str(index),
        "trial_dir": str(folder),
        "python": plan.python or sys.executable,
        **({"script": plan.script} if plan.script else {}),
        **({"device": device or ""} if plan.spreads_over_cards or plan.device else {}),
        **arm.factors,
    }


def describe_trial(
    session: Session, session_folder: Path, queued: QueuedTrial, worker: WorkerStarted, ready: Ready
) -> TrialStarted:
    plan, arm = session.plan, session.plan.arm(queued.arm)
    assert arm is not None
    number = session.trials[-1].number + 1 if session.trials else 1
    index, device = session.schedule.started.get(arm.name, 0), ready.device_by_arm.get(arm.name)
    folder = session_folder / trial_member(number)
    env = {**_changes(plan, arm, folder, agent_folder(session_folder, worker.worker)), **ready.env}
    env = {} if plan.job else env
    if spec := arm.env.get(PROVOKE_VARIABLE, None if _lacks_control(session, arm, worker) else plan.provoke):
        env |= _provoking_variables(spec, env.get(OPS_VARIABLE))
    if earlier := list(_continued(session, queued.continues)):
        index = earlier[0].index
        env[TESTS_VARIABLE] = ":".join(f"../../{trial_member(start.trial)}/{TESTS}" for start in earlier)
    command = fill_command(arm.command or plan.command, placeholders(plan, arm, index, folder, device))
    start = TrialStarted(time.time(), number, arm.name, index, command, env, queued.extra, ready.after_dirty)
    start = replace(start, continues=queued.continues)
    return replace(start, worker=worker.worker, host=worker.host, card=worker.card, device=device)


def _lacks_control(session: Session, arm: Arm, worker: WorkerStarted) -> bool:
    """Tell whether no unprovoked trial of the arm has passed on this card, and none is running."""
    return has_controls(session.plan) and not any(
        (trial.arm, trial.card) == (arm.name, worker.card)
        and is_control(session.plan, trial.start)
        and (trial.end is None or trial.verdict == "pass")
        for trial in session.trials
    )


def _provoking_variables(text: str, ops: str | None) -> dict[str, str]:
    spec, variables = parse_spec(text), {PROVOKE_VARIABLE: text}
    if spec.way == "noc":
        # The documented `all` sets no core.
        cores = {f"TT_METAL_{spec.who.upper()}_DEBUG_DELAY_CORES": "(0,0)-(7,7)"} if spec.amount else {}
        return {
            **variables,
            **cores,
            "TT_METAL_WATCHER": "1",
            "TT_METAL_WATCHER_DEBUG_DELAY": f"{spec.amount:.0f}",
        }
    return {**variables, OPS_VARIABLE: f"{ops}+provoke"} if ops and spec.way != "pause" else variables


def _continued(session: Session, number: int | None) -> Iterator[TrialStarted]:
    """Yield the trials whose tests are not to run again."""
    while number and (trial := session.trial(number)):
        yield trial.start
        number = trial.start.continues


def environment_with(changes: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in {**os.environ, **changes}.items() if value is not None}


def _changes(plan: Plan, arm: Arm, folder: Path, agents: Path) -> dict[str, str | None]:
    # ttnn's logs would else pile up in the working directory, each trial's over the last.
    defaults = {"PYTHONFAULTHANDLER": "1", TTNN_LOGS: str(folder)}
    changes: dict[str, str | None] = {
        "PYTHONUNBUFFERED": "1",
        **{name: value for name, value in defaults.items() if name not in os.environ},
        **{name: None for name in _NEVER_INHERITED if name in os.environ},
        **arm.env,
        "TRIAGE_ARM": arm.name,
        TRIAL_MARKER: str(folder),
    }
    if ops := op_log_mode(plan, arm):
        changes |= {OPS_VARIABLE: ops, MARKS_VARIABLE: new_marks_path()}
    if ops or not plan.no_stacks:
        python_path = environment_with(arm.env).get("PYTHONPATH")
        changes |= agent_variables(None if plan.no_stacks else agents, python_path)
    if plan.device_dump:
        changes |= _dump_variables(plan, dump_folder(agents), environment_with(arm.env))
    return changes


def _dump_variables(plan: Plan, folder: Path, inherited: Mapping[str, str]) -> dict[str, str]:
    """Slurm's nodes may have cards that the recorder's host has not."""
    vendor = vendor_of(plan)
    name = vendor.name if vendor else plan.vendor
    if name == NO_VENDOR:
        return {}
    return {
        **(cuda_dump.arming_variables(folder) if name != "tenstorrent" else {}),
        **(tt_triage.own_inspector(inherited) if name != "nvidia" else {}),
    }
