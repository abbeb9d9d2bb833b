"""Fits a recorded plan to this machine, asks whether to run it, and compares the two sessions."""

import json
import os
import re
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from triage.analysis.answer.summary import Summary
from triage.analysis.failures.same_failure import recurrence
from triage.cli.run_plan import run_plan
from triage.logs.open_any import locate
from triage.model.command import fill_command
from triage.model.plan import Plan
from triage.planning.defaults import with_this_box
from triage.planning.interpreters import choose_python
from triage.planning.options import OPTIONS
from triage.planning.script_imports import imports_of
from triage.planning.searches import checked_search, planner_of
from triage.planning.workers import WORKER_KEYS, check_workers
from triage.report.report_data import Privacy
from triage.report.session_diff import compare_paths, comparison_json, comparison_text
from triage.report.summary_json import summary_json
from triage.rerun.stage_inputs import Restaged, lay_out, restage
from triage.session.layout import sessions_folder
from triage.session.migrations.settings import with_settings
from triage.session.reader import SessionReader
from triage.session.unzip import looks_like_zip
from triage.text.errors import UserError
from triage.text.humanize import plural
from triage.text.sanitize import one_line
from triage.text.shell import shell_line

# Below the sessions folder. The files stay, since `triage resume` may need them.
_STAGING = ".reruns"


def rerun(arguments: Namespace) -> int:
    path = locate(arguments.path, arguments.sessions)
    plan, warnings = _agreed_plan(path, arguments)
    summary = run_plan(plan, arguments)
    comparison = compare_paths([path, summary.session.path], Privacy())
    found = recurrence(*(each.session for each in comparison.summaries))
    if arguments.json:
        failure = {"same": found.is_same, "text": found.text, "missing": warnings}
        more = {"comparison": comparison_json(comparison), "failure": failure}
        print(json.dumps({**summary_json(summary), **more}, indent=1))
    else:
        print(_answers(comparison.summaries) if plan.search else comparison_text(comparison))
        print(one_line(found.text, 2000))
        for warning in () if found.is_same else warnings:
            print(f"  {one_line(warning, 1000)}")
    return summary.exit_status


def _answers(summaries: Sequence[Summary]) -> str:
    original, here = (one_line(each.conclusion.text, 2000) for each in summaries)
    return f"{here}\nThe original: {original}"


def _agreed_plan(path: Path, arguments: Namespace) -> tuple[Plan, tuple[str, ...]]:
    """With each way in which it will not be the recorded one."""
    if not path.is_dir() and not looks_like_zip(path):
        raise UserError(f"{path} has no plan to run. Name a bundle or a session.")
    staging = sessions_folder(arguments.sessions).absolute() / _STAGING / os.urandom(4).hex()
    with closing(SessionReader(path)) as reader:
        restaged = restage(reader.read_all(), reader.folder, staging)
        plan = checked_search(_placed(_for_this_machine(restaged, arguments), arguments))
        plan = _with_disclosed_settings(plan)
        for line in _disclosure(path, plan):
            print(_every_character(line), file=sys.stderr)
        if not arguments.yes:
            _ask(restaged.warnings)
        lay_out(restaged)
    # The notes are printed as the plan starts, and stay with the session.
    return replace(plan, notes=(*plan.notes, *restaged.warnings)), restaged.warnings


def _with_disclosed_settings(plan: Plan) -> Plan:
    """Rebuilds the typed settings, in which a stranger could hide a hook that the next step would run."""
    own = {option.key for option in OPTIONS if plan.search and option.only == plan.search.kind}
    kept = {key: value for key, value in plan.settings.items() if key in own}
    return replace(plan, settings={**with_settings(plan).settings, **kept})


def _for_this_machine(restaged: Restaged, arguments: Namespace) -> Plan:
    plan = restaged.plan
    if not plan.command:
        raise UserError(f"{arguments.path} has no command to run. Ask for a fresh bundle.")
    program, *words = plan.command
    is_python = re.fullmatch(r"python[\d.]*", program.rpartition("/")[2])
    python = _interpreter(restaged, arguments.python)
    if os.path.isabs(program) and not os.path.exists(program) and Path(program) not in restaged.copies:
        # Such as the `pytest` or `torchrun` of the sender's environment.
        path = os.pathsep.join([os.path.dirname(python), *os.get_exec_path()])
        program = shutil.which(os.path.basename(program), path=path) or program
    command = ("{python}" if is_python else program, *words)
    return replace(plan, command=command, python=python, trials=arguments.trials or plan.trials)


def _placed(plan: Plan, arguments: Namespace) -> Plan:
    """As recorded, unless an option says where the trials run or this machine has no Slurm."""
    given = {key: getattr(arguments, key) for key in WORKER_KEYS}
    if any(given.values()):
        plan = replace(plan, **given, sbatch=plan.sbatch if arguments.slurm else None)
    elif plan.slurm and shutil.which("sbatch") is None:
        note = (
            "It ran through Slurm, which this machine lacks, so one worker runs here. --devices gives more."
        )
        plan = replace(plan, slurm=None, sbatch=None, notes=(*plan.notes, note))
    plan = replace(plan, sbatch=arguments.sbatch or plan.sbatch)
    plan = with_this_box(plan)
    check_workers(plan)
    return plan


def _interpreter(restaged: Restaged, given: str | None) -> str:
    plan = restaged.plan
    if given is None and plan.shipped and plan.simulated:
        # The demo needs only what triage itself has.
        return sys.executable
    script = restaged.copies.get(Path(plan.script or ""), Path(plan.script or ""))
    return choose_python(given, plan.needs or (imports_of(script).packages if os.path.isfile(script) else ()))


def _disclosure(path: Path, plan: Plan) -> Iterator[str]:
    """All that the plan can make this machine do."""
    known = {"python": plan.python or "", "script": plan.script or ""}
    trials = plural(plan.trials, "trial")
    count = f"as a {plan.search.kind} search of at most {trials}" if plan.search else f"{trials} per arm"
    yield f"{path} runs this as you, {count}, in {plan.cwd}:"
    for arm in plan.arms:
        command = fill_command(arm.command or plan.command, {**known, **arm.factors})
        yield f"  {arm.name}: {shell_line(command, arm.env)}"
    for hook, name, text in plan.hook_commands(known):
        yield f"  {hook} hook{f' of {name}' if name else ''}: {text}"
    others: dict[str, Iterable[object]] = {
        "device": [plan.device],
        "devices": [plan.devices],
        "workers": [plan.jobs and str(plan.jobs)],
        "submits": [plan.slurm and f"{plural(plan.slurm, 'job')} with: sbatch {plan.sbatch or ''}"],
        "allows holders": plan.allow_holder,
        "sets": plan.env,
        "locks": [plan.lock_file],
        "collects": plan.collect,
        "attaches": plan.attach,
        "at a hang": [plan.device_dump and "a device dump, which halts the card's work"],
    }
    yield from (f"  {what}: {value}" for what, values in others.items() for value in values if value)
    if plan.search:
        yield from (f"  {line}" for line in planner_of(plan.search.kind).disclosure(plan.search))


def _every_character(line: str) -> str:
    """Nothing is dropped or cut, since what is hidden here would still run."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)


def _ask(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"Warning: {one_line(warning, 1000)}", file=sys.stderr)
    if not sys.stdin.isatty():
        raise UserError(
            "Nothing was run, as there is no terminal to ask on. Add --yes if you trust the above."
        )
    print("Run it? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise UserError("Nothing was run. Unzip the bundle to read its script first.")
