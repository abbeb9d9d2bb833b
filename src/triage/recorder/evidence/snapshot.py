"""Gathers the stacks and states of a trial's processes, wherever they run, and puts the stuck one first."""

import ast
import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from triage.analysis.stacks.collectives import RankCalls, collective_finding
from triage.analysis.stacks.culprit import find_culprit, most_telling_first, stuck_pids
from triage.analysis.stacks.members import members_of
from triage.model.evidence import Evidence
from triage.model.finding import ANSWER, Finding
from triage.recorder.evidence.agent_dump import dump_through_agents
from triage.recorder.evidence.look import HostLook, look_at, placed_stack, rank_calls
from triage.recorder.evidence.other_hosts import SlurmTarget, job_of_srun, look_at_nodes
from triage.recorder.process.sampling import ProcessSampler
from triage.text.source import FileSource

NO_PYTHON = "no stack: the trial has no Python process"
_STUCK_PIDS = "stuck"
_LONGEST_RECORD = 4 << 20


@dataclass(frozen=True)
class CaptureTarget:
    processes: Sequence[psutil.Process]
    # None when stacks are turned off.
    agent_folder: Path | None
    stalled_ranks: tuple[str, ...]
    source_copies: Mapping[Path, Path]
    # Those that are only looked at: the job of `attach`, or a container's workload.
    not_ours: Sequence[psutil.Process] = ()
    slurm_job: str | None = None
    # What marks the trial's processes on other hosts.
    trial_folder: str = ""


def examine(target: CaptureTarget, evidence: Evidence) -> Evidence:
    """It can block on a stuck process, so call it in the background."""
    if target.agent_folder is None:
        states = ProcessSampler(target.processes).states()
        return replace(evidence, processes=states, gaps=("stack capture is off (--no-stacks)",))
    look = _look(target, target.agent_folder)
    gaps = look.gaps or (() if look.stacks else (NO_PYTHON,))
    evidence = replace(evidence, stacks=look.stacks, processes=look.states, hosts=look.hosts, gaps=gaps)
    is_stuck = evidence.cause in ("stall", "silence")
    evidence = replace(evidence, collectives=compare_collectives(look.collectives, target.agent_folder))
    if is_stuck:
        evidence = replace(evidence, culprit=_culprit(evidence, evidence.collectives, target))
    evidence = most_telling_first(evidence)
    if is_stuck:
        with contextlib.suppress(OSError):
            (target.agent_folder / _STUCK_PIDS).write_text(" ".join(map(str, stuck_pids(evidence))))
    variables = look.variables.get(str(evidence.stacks[0].pid), {}) if look.stacks else {}
    return replace(evidence, variables=variables)


def _look(target: CaptureTarget, agent_folder: Path) -> HostLook:
    looks = [look_at(target.processes, agent_folder, target.source_copies)] if target.processes else []
    looks += [look_at(target.not_ours, None)] if target.not_ours else []
    pids = {pid for look in looks for state in look.states for pid in (state.pid, state.parent)}
    if target.slurm_job:
        looks.append(look_at_nodes(SlurmTarget(target.slurm_job), pids))
    elif job := job_of_srun(target.processes):
        looks.append(look_at_nodes(SlurmTarget(job, target.trial_folder, str(agent_folder)), pids))
    return HostLook.joined(looks)


def compare_collectives(living: Sequence[RankCalls], agent_folder: Path) -> Finding | None:
    """Adds the ranks that have exited, whose agents left their last calls in a file."""
    ranks = {calls.rank: calls for calls in living}
    for path in agent_folder.glob("collectives-*"):
        with contextlib.suppress(SyntaxError, ValueError, RecursionError):
            if calls := rank_calls(ast.literal_eval(FileSource(path).read(0, _LONGEST_RECORD).decode())):
                ranks[calls.rank] = calls
    return collective_finding(list(ranks.values()))


def read_stuck_pids(agent_folder: Path) -> list[int]:
    """Those of the running trial's latest stall, for its hook. The worker keeps no evidence in memory."""
    source = FileSource(agent_folder / _STUCK_PIDS)
    return [int(word) for word in source.read(0, source.size()).split()]


def _culprit(evidence: Evidence, collectives: Finding | None, target: CaptureTarget) -> int | None:
    """Collectives that are out of step overrule the stacks. Of a rank that is only late, those say more."""
    rank = collectives.rank if collectives else None
    named = next(
        (member.stack.pid for member in members_of(evidence) if member.is_rank and member.rank == rank), None
    )
    if collectives and collectives.priority == ANSWER:
        return named
    return _lasting_culprit(evidence, target) or named


def _lasting_culprit(evidence: Evidence, target: CaptureTarget) -> int | None:
    """Of ranks that still run, one is often out of step for a moment. So a second dump must agree."""
    culprit = find_culprit(evidence, target.stalled_ranks)
    if culprit is None or target.agent_folder is None:
        return culprit
    stacks = {stack.pid: stack for stack in evidence.stacks if stack.pid}
    own = [pid for pid, stack in stacks.items() if stack.method == "agent" and stack.host is None]
    for pid, (stack, _) in dump_through_agents(own, target.agent_folder).items():
        stacks[pid] = placed_stack(replace(stack, rank=stacks[pid].rank), target.source_copies)
    again = replace(evidence, stacks=tuple(stacks.values()))
    return culprit if find_culprit(again, target.stalled_ranks) == culprit else None
