"""Checks the options that say where a plan's trials run."""

import re
import shlex
import shutil
from collections.abc import Iterator

from triage.devices.vendors import VENDORS
from triage.model.plan import Plan
from triage.text.errors import UserError

WORKER_KEYS = ("device", "devices", "jobs", "slurm")

_MOST_WORKERS = 1000
_OWN_SBATCH_OPTIONS = re.compile(r"(--(array|wrap|wait|test-only)(=|$)|-[aW])")


def check_workers(plan: Plan) -> None:
    given = [f"--{key}" for key in WORKER_KEYS if getattr(plan, key) is not None]
    if len(given) > 1:
        hint = " Slurm gives each worker its card: ask with --sbatch '--gres=gpu:1'." if plan.slurm else ""
        raise UserError(f"{given[0]} and {given[1]} each say where the trials run. Give only one.{hint}")
    if plan.devices is not None and not plan.devices.strip(", "):
        raise UserError("--devices names no card. Give it all, or ids such as 0,2.")
    if (plan.jobs or plan.slurm or 0) > _MOST_WORKERS:
        raise UserError(f"{given[0]} asks for too many workers. {_MOST_WORKERS} is the limit.")
    for name in (vendor.visibility_variable for vendor in VENDORS.values()):
        if plan.spreads_over_cards and any(name in arm.env for arm in plan.arms):
            raise UserError(f"{given[0]} gives each trial its card, so no arm may set {name}. Leave it out.")
    if plan.slurm:
        _check_slurm(plan)
    elif plan.sbatch:
        raise UserError("--sbatch has no effect without --slurm. Add --slurm N, for N workers.")


def _check_slurm(plan: Plan) -> None:
    try:
        words = shlex.split(plan.sbatch or "")
    except ValueError as error:
        raise UserError(f"--sbatch cannot be split into words: {error}. Check its quotes.") from None
    if taken := next(filter(_OWN_SBATCH_OPTIONS.match, words), None):
        raise UserError(f"triage submits and follows the job array itself. Take {taken} out of --sbatch.")
    if plan.lock_file:
        raise UserError(
            "--lock-file works on one host only. Leave it out: Slurm keeps other jobs off a card."
        )
    if shutil.which("sbatch") is None:
        raise UserError("--slurm needs sbatch, which is not on PATH. Run this on the cluster's login node.")


def worker_warnings(plan: Plan) -> Iterator[str]:
    for pattern in plan.collect if plan.is_parallel else ():
        if not re.search(r"\{(trial_dir|trial|device)\}", pattern):
            yield (
                f"Several trials run at once, so --collect {pattern} may also keep another trial's files. "
                "Let each write into {trial_dir}."
            )
