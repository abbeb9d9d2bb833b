"""Looks at a Slurm job's processes on each of its nodes, through `srun --overlap`."""

import base64
import contextlib
import json
import os
import re
import sys
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from triage.devices.probe import ProbeError, run_probe
from triage.devices.tool_log import Deadline, run_logged
from triage.model.serialization import decode, encode
from triage.planning.jobs import variables_of
from triage.recorder.client import python_call
from triage.recorder.evidence.look import HostLook, look_at
from triage.text.humanize import listed

_SLURM_SECONDS, _LOOK_SECONDS = 5.0, 15.0
# srun mixes the nodes' output, and keeps only short lines whole.
_LINE = 800
_MOST_RETRIED = 4
# Pids of several hosts may be equal. A later host's then has a multiple of this added.
PID_OFFSET = 10_000_000


@dataclass(frozen=True)
class SlurmTarget:
    job: str
    # If set, only the processes of the trial with this folder are looked at.
    trial_folder: str = ""
    agent_folder: str = ""


def job_of_srun(processes: Sequence[psutil.Process]) -> str | None:
    """Returns the job in which a trial's `srun` runs its step: the one it is given, or else its own."""
    for process in processes:
        with contextlib.suppress(psutil.Error, ProbeError, OSError):
            if process.name() == "srun":
                named = re.search(r"--jobid[= ](\d+)", " ".join(process.cmdline()))
                if job := (named and named[1]) or variables_of(process).get("SLURM_JOB_ID"):
                    return job
                rows = run_probe(["squeue", "-h", "--me", "-O", "JobID,AllocSID"], _SLURM_SECONDS)
                own = re.search(rf"(?m)^(\d+) +{os.getsid(process.pid)} *$", rows)
                return own[1] if own else None
    return None


def look_at_nodes(target: SlurmTarget, taken: set[int]) -> HostLook:
    """Returns all nodes' answers as one. `taken` are the pids that this host's look has."""
    try:
        nodes = run_probe(["squeue", "-h", "-j", target.job, "-o", "%N"], _SLURM_SECONDS).strip()
        hosts = run_probe(["scontrol", "show", "hostnames", nodes], _SLURM_SECONDS).split() if nodes else []
        if not hosts:
            raise ProbeError("it has no nodes, so it has ended or not begun")
        answers, failure = _ask(target, hosts, _LOOK_SECONDS)
        # One node that is down can keep the step from starting on any.
        for host in hosts[:_MOST_RETRIED] if not answers and len(hosts) > 1 else ():
            answers |= _ask(target, [host], _SLURM_SECONDS)[0]
    except ProbeError as error:
        return HostLook(gaps=(f"no look at the nodes of Slurm's job {target.job}: {error}",))
    missing = [host for host in hosts if host not in answers]
    gaps = (f"no answer from {listed(missing)}: {failure}",) if missing else ()
    looks = [_named(answers[host], host, taken) for host in sorted(answers)]
    return HostLook.joined([HostLook(gaps=gaps, hosts=tuple(hosts)), *looks])


def _ask(target: SlurmTarget, hosts: Sequence[str], seconds: float) -> tuple[dict[str, HostLook], str]:
    words = [
        *("srun", f"--jobid={target.job}", "--overlap", "--gres=none", "--mpi=none", "--job-name=triage"),
        *(f"--nodes={len(hosts)}", f"--ntasks={len(hosts)}", "--ntasks-per-node=1", "--cpus-per-task=1"),
        *(f"--nodelist={','.join(hosts)}", "--kill-on-bad-exit=0", "--chdir=/"),
        *python_call(__name__, "answer"),
        *(target.job, target.trial_folder, target.agent_folder),
    ]
    # A surrounding job's variables would be read as options.
    env = {
        name: value
        for name, value in os.environ.items()
        if name == "SLURM_CONF" or not name.startswith(("SLURM_", "SRUN_"))
    }
    with tempfile.TemporaryDirectory() as folder:
        output = run_logged(words, Path(folder, "srun"), Deadline(seconds), env)
    pieces = defaultdict(list)
    for host, piece in re.findall(r"(?m)^triage-look (\S+) (\S+)$", output.text):
        pieces[host].append(piece)
    answers = {}
    for host, own in pieces.items():
        with contextlib.suppress(ValueError, zlib.error):
            answers[host] = decode(HostLook, json.loads(zlib.decompress(base64.b64decode("".join(own)))))
    return answers, re.sub(r"triage-look .*", "", output.failure).rstrip(": ")


def _named(look: HostLook, host: str, taken: set[int]) -> HostLook:
    pids = {state.pid for state in look.states} | {state.parent for state in look.states}
    offset = 0
    while any(pid + offset in taken for pid in pids):
        offset += PID_OFFSET
    taken.update(pid + offset for pid in pids)
    return replace(
        look,
        stacks=tuple(replace(stack, pid=(stack.pid or 0) + offset, host=host) for stack in look.stacks),
        states=tuple(
            replace(state, pid=state.pid + offset, parent=state.parent + offset, host=host)
            for state in look.states
        ),
        gaps=tuple(f"on {host}, {gap}" for gap in look.gaps),
    )


def answer(job: str, trial_folder: str, agent_folder: str) -> None:
    """Runs on one node, and prints what it sees of the job."""
    node, step = os.environ["SLURMD_NODENAME"], os.environ["SLURM_STEP_ID"]

    def is_of_the_job(process: psutil.Process) -> bool:
        variables = variables_of(process)
        if (variables.get("SLURM_JOB_ID"), variables.get("SLURMD_NODENAME")) != (job, node):
            return False
        if trial_folder:
            return variables.get("TRIAGE_TRIAL_DIR") == trial_folder and "SLURM_STEP_ID" in variables
        return variables.get("SLURM_STEP_ID") != step

    processes = list(filter(is_of_the_job, psutil.process_iter()))
    look = look_at(processes, Path(agent_folder, f"node-{node}") if agent_folder else None)
    # What the job's variables hold is the user's, and stays on the node.
    text = base64.b64encode(zlib.compress(json.dumps(encode(replace(look, variables={}))).encode())).decode()
    for start in range(0, len(text), _LINE):
        sys.stdout.write(f"triage-look {node} {text[start : start + _LINE]}\n")
        sys.stdout.flush()
