"""The plan of `triage attach`: one look at a job that triage did not start."""

import contextlib
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import psutil

from triage.devices.probe import ProbeError, run_probe
from triage.model.plan import ATTACH_KEYS, Arm, Job, Plan
from triage.planning import jobs
from triage.planning.settings import Settings, plan_fields
from triage.text.errors import UserError

_SLURM_SECONDS = 20.0


def attach_plan(settings: Settings) -> Plan:
    """Takes only the options that cannot harm the job. So a box's default reset never applies."""
    kept = {key: value for key, value in settings.items() if key in ATTACH_KEYS}
    if "slurm-job" in settings and settings.get("pids"):
        raise UserError("Give either pids or --slurm-job, which looks at every process of that job.")
    plan = (
        _of_slurm_job(settings["slurm-job"]) if "slurm-job" in settings else _of_processes(settings["pids"])
    )
    assert plan.job is not None
    if log := settings.get("log"):
        if not (os.path.isfile(log) and os.access(log, os.R_OK)):
            raise UserError(f"Cannot read --log {log}. Name the file that the job writes its output to.")
        plan = replace(plan, job=replace(plan.job, logs=(os.path.abspath(log),)))
    name = settings.get("name") or plan.name
    plan = replace(plan, **plan_fields(kept), name=name, settings=kept)
    return replace(plan, stall_given="stall" in kept, no_lock=True, no_reset=True)


def _of_processes(given: list[str]) -> Plan:
    roots = [_process(word) for word in given] or [_only_job()]
    try:
        roots = list(dict.fromkeys(map(jobs.job_around, roots)))
        started = {str(root.pid): root.create_time() for root in roots}
        job = Job(started, tuple(jobs.logs_of(jobs.with_descendants(roots))))
        words = roots[0].cmdline() or [roots[0].name()]
    except psutil.Error:
        raise UserError("The job ended just now. `triage report LOG` reads the log that it left.") from None
    plan = Plan(Path(words[0]).stem or "job", tuple(words), (Arm("default"),), os.getcwd(), job=job)
    with contextlib.suppress(psutil.Error):
        # Another user's interpreter is not run, and a container's paths mean nothing here.
        is_ours = roots[0].uids().real == os.getuid() and not jobs.root_of(roots[0].pid)
        if is_ours and os.path.isdir(roots[0].cwd()):
            plan = _with_files(plan, roots[0])
    script = next((word for word in words if word.endswith((".py", ".sh"))), None)
    return replace(plan, name=Path(script).stem) if script else plan


def _with_files(plan: Plan, process: psutil.Process) -> Plan:
    cwd, program = process.cwd(), plan.command[0]
    paths = (os.path.join(cwd, word) for word in plan.command if word.endswith((".py", ".sh")))
    python = None
    if re.fullmatch(r"python[\d.]*", os.path.basename(program)):
        named = os.path.join(cwd, program) if "/" in program else program
        python = shutil.which(named, path=jobs.variables_of(process).get("PATH"))
    return replace(plan, cwd=cwd, script=next(filter(os.path.isfile, paths), None), python=python)


def _process(word: str) -> psutil.Process:
    if not word.isdecimal() or len(word) > 9:
        raise UserError(f"{word!r} is no pid. Find it with `pgrep -af NAME`; a file goes after --log.")
    with contextlib.suppress(psutil.Error, OSError, TypeError):
        # `top -H` shows the ids of threads.
        leader = re.search(r"Tgid:\s*(\d+)", Path(f"/proc/{word}/status").read_text(errors="replace"))
        process = psutil.Process(int(leader[1] if leader else word))
        if process.status() != psutil.STATUS_ZOMBIE:
            return process
    raise UserError(
        f"No process {word} runs on this host. In a container it has another pid: give the one "
        "that `ps` shows here."
    )


def _only_job() -> psutil.Process:
    found = jobs.jobs_on_cards()
    if len(found) == 1:
        return found[0]
    if not found:
        raise UserError("No process that you may see holds a card. Name the job: triage attach PID.")
    offers = "; ".join(f"`triage attach {job.pid}` ({jobs.describe_job(job)})" for job in found[:8])
    raise UserError(f"{len(found)} jobs hold cards. Choose one: {offers}.")


def _of_slurm_job(number: str) -> Plan:
    if not re.fullmatch(r"\d+(?:_\d+)?", number):
        raise UserError(f"--slurm-job takes a job's id, not {number!r}. `squeue --me` lists yours.")
    try:
        shown = run_probe(["scontrol", "show", "job", number], _SLURM_SECONDS)
    except ProbeError as error:
        raise UserError(f"Slurm does not show job {number}: {error}. `squeue --me` lists yours.") from None
    facts = dict(re.findall(r"\b(JobId|JobState)=(\S+)", shown))
    facts |= dict(re.findall(r"(?m)^ +(Command|StdOut|StdErr)=(.*)$", shown))
    if facts.get("JobState") != "RUNNING":
        raise UserError(
            f"Job {number} is {facts.get('JobState', 'unknown').lower()}. `triage report LOG` reads its log."
        )
    logs = tuple(filter(os.path.isfile, dict.fromkeys(facts.get(name, "") for name in ("StdOut", "StdErr"))))
    command = facts.get("Command", "(null)")
    words = ("sbatch", command) if command != "(null)" else ("sbatch",)
    return Plan(f"job-{number}", words, (Arm("default"),), os.getcwd(), job=Job({}, logs, facts["JobId"]))
