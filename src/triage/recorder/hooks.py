"""The user's shell hooks: run with a deadline, their output kept."""

import contextlib
import itertools
import os
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

from triage.devices.probe import is_helper, kill_helper, spawn_helper
from triage.model.environment import Device
from triage.model.journal import HookRan
from triage.model.plan import Arm, Hook, fill_shell
from triage.recorder.command import HOOK_MARKER, TRIAL_MARKER, TTNN_LOGS, environment_with, placeholders
from triage.recorder.context import WorkerContext
from triage.recorder.device.monitor import Cards, UnsureCard
from triage.recorder.disk import sync_files
from triage.recorder.evidence.snapshot import read_stuck_pids
from triage.session.git_guard import may_clean, sparing_git
from triage.session.layout import trial_member
from triage.session.line_index import last_lines
from triage.text.humanize import duration
from triage.text.sanitize import one_line
from triage.text.source import FileSource

_REAP_SECONDS = 1.0
_NAMES_THE_CARD = re.compile(r"TRIAGE_DEVICE|\{device\}")


def run_hook(
    context: WorkerContext,
    hook: Hook,
    cards: Cards,
    give_up: Callable[[], bool],
    shared: Sequence[Device] | None = None,
) -> HookRan:
    """Run a hook for the worker's latest trial. `give_up` is asked at every look, so it can also keep watch.

    A reset that others have waited for is told the `shared` cards too, and is not kept to the worker's own.
    Raises UnsureCard, and runs nothing, where the hook could hit a card that the trial did not have.
    """
    plan, arm, trial = context.plan, context.arm, context.session.trials[-1]
    device = _device_for(hook, plan.hooks[hook], cards, arm, shared or ())
    folder = context.folder / trial_member(trial.number)
    command = fill_shell(plan.hooks[hook], placeholders(plan, arm, trial.start.index, folder, device))
    variables = {
        **(cards.allotment.env if shared is None else {}),
        HOOK_MARKER: str(trial.child.pid) if trial.child else "",
        "TRIAGE_PIDS": " ".join(map(str, _stuck_pids(context))) if hook == "on-stall" else "",
        "TRIAGE_ARM": arm.name,
        "TRIAGE_DEVICE": device,
        TRIAL_MARKER: str(folder),
        # tt-triage looks there for the trial's inspector logs.
        TTNN_LOGS: os.environ.get(TTNN_LOGS, str(folder)),
    }
    log, began = _fresh_log(folder, hook), time.monotonic()
    with context.journal.waiting("hook", f"Running the {hook} hook: {one_line(command)}"):
        sync_files(folder)
        context.flush()
        try:
            with log.open("ab") as output:
                earlier = set(psutil.Process().children())
                env = environment_with({**arm.env, **variables})
                if may_clean(command, path := env.get("PATH", os.defpath)):
                    env["PATH"] = sparing_git(context.folder, path)
                # An unset variable is an error: `tt-smi -r $TYPO` would reset every card.
                pid = spawn_helper(["/bin/sh", "-uc", command], output.fileno(), output.fileno(), env)
            status = _await_exit(context, pid, give_up, earlier)
            said = next((line for line in reversed(last_lines(FileSource(log), 20)) if line.strip()), "")
        except OSError as error:
            status, said = 126, f"it could not be started: {error.strerror}"
    seconds, member = round(time.monotonic() - began, 3), str(log.relative_to(context.folder))
    ran = HookRan(time.time(), trial.number, hook, command, seconds, status, member, one_line(said))
    context.journal.write(ran)
    return ran


def _stuck_pids(context: WorkerContext) -> list[int]:
    """Without stacks, any of the trial's processes may be the stuck one."""
    pids, child = read_stuck_pids(context.agent_folder), context.session.trials[-1].child
    if child and not pids:
        with contextlib.suppress(psutil.Error):
            return [child.pid, *(each.pid for each in psutil.Process(child.pid).children(recursive=True))]
    return pids


def _device_for(hook: Hook, command: str, cards: Cards, arm: Arm, also: Sequence[Device]) -> str:
    names_the_card = _NAMES_THE_CARD.search(command) is not None
    try:
        device = cards.tool_ids(arm, also)
    except UnsureCard:
        if hook == "reset" or names_the_card:
            raise
        return ""
    if not device and names_the_card and "tt-smi" in command:
        raise UnsureCard("no card of the trial is known, and without an id tt-smi resets them all")
    return device


def failure_of(ran: HookRan, deadline: float) -> str | None:
    if ran.exit_code == 0:
        return None
    cut_short = f"timed out after {duration(deadline)}" if ran.seconds >= deadline else "was stopped"
    how = cut_short if ran.exit_code is None else f"failed with exit {ran.exit_code}"
    said = f": {ran.last_line}" if ran.last_line else ""
    return f"the {ran.hook} hook {how}{said} (see {ran.log})"


def _fresh_log(folder: Path, hook: Hook) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    names = (f"{hook}.log" if count == 1 else f"{hook}-{count}.log" for count in itertools.count(1))
    return next(folder / name for name in names if not (folder / name).exists())


def _await_exit(
    context: WorkerContext, pid: int, give_up: Callable[[], bool], earlier: set[psutil.Process]
) -> int | None:
    def has_exited() -> bool:
        return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

    context.requests.wait(lambda: give_up() or has_exited(), context.plan.hook_timeout)
    if has_exited():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    started = _started_by(pid, earlier)
    for process in started:
        with contextlib.suppress(psutil.Error):
            process.kill()
    kill_helper(pid)
    psutil.wait_procs([process for process in started if process.pid != pid], _REAP_SECONDS)
    return None


def _started_by(hook: int, earlier: set[psutil.Process]) -> list[psutil.Process]:
    """What it daemonised has become our child, and `sudo` and `timeout` start a group of their own."""
    found = []
    for root in set(psutil.Process().children()) - earlier:
        with contextlib.suppress(psutil.Error):
            if root.pid == hook or (HOOK_MARKER in root.environ() and not is_helper(root.pid)):
                found += [root, *root.children(recursive=True)]
    return found
