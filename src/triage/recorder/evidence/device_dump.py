"""--device-dump: asks a card what it is running. That ends the work, so only after the verdict."""

import contextlib
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from triage.devices import cuda_dump, tt_triage
from triage.devices.probe import ProbeError
from triage.devices.tool_log import Deadline
from triage.devices.vendors import vendor_of
from triage.model.evidence import Evidence, Kernel
from triage.model.plan import Plan
from triage.recorder.process.sampling import name_processes

DUMP_SECONDS = 120.0
_TRIGGER_SECONDS = 30.0
_MOST_PROCESSES = 8


@dataclass(frozen=True)
class DeviceDump:
    plan: Plan
    # Where the driver writes, outside what is bundled.
    dumps: Path
    # Where the tools' text goes.
    logs: Path
    deadline: Deadline

    def at_hang(self, evidence: Evidence, processes: Sequence[psutil.Process]) -> Evidence:
        order = {state.pid: position for position, state in enumerate(evidence.processes)}
        processes = sorted(processes, key=lambda process: order.get(process.pid, len(order)))
        vendor = vendor_of(self.plan)
        if armed := cuda_dump.armed([process.pid for process in processes], self.dumps):
            if cuda_dump.find_cuda_gdb():
                deadline = Deadline(_TRIGGER_SECONDS, self.deadline.cancelled)
                cuda_dump.trigger(armed[:_MOST_PROCESSES], self.dumps, deadline)
            return self.from_cuda_dumps(evidence, armed)
        if cuda_dump.dumped(self.dumps):
            return self.from_cuda_dumps(evidence)
        users = [state.pid for state in evidence.processes if state.uses_device and not state.host]
        if self.plan.job and users and (vendor is None or vendor.name == "nvidia"):
            return self._from_live_cuda(evidence, users)
        if vendor is None:
            return _with_gap(evidence, "no card is in sight. `triage doctor` says what is missing")
        if vendor.name == "tenstorrent":
            return self._from_tt_triage(evidence, processes)
        return _with_gap(
            evidence, "no process had started CUDA, or a launcher did not pass the CUDA_* variables on"
        )

    def from_cuda_dumps(self, evidence: Evidence, asked: Sequence[int] = ()) -> Evidence:
        """Also those that the driver wrote by itself, at a fault."""
        tool = cuda_dump.find_cuda_gdb()
        if tool is None:
            return _with_gap(evidence, cuda_dump.NO_CUDA_GDB)

        def read(pid: int) -> list[Kernel]:
            log = self.logs / f"cuda-gdb-{pid}.txt"
            return cuda_dump.read_kernels(tool, pid, self.dumps, log, self.deadline)

        faulted = [pid for pid in cuda_dump.dumped(self.dumps) if pid not in asked]
        return _with_kernels(evidence, [*faulted, *asked], read, at_once=_MOST_PROCESSES)

    def _from_live_cuda(self, evidence: Evidence, pids: Sequence[int]) -> Evidence:
        """A job that we did not start has no core dump armed, so the debugger attaches to it."""
        if (tool := cuda_dump.find_cuda_gdb()) is None:
            return _with_gap(evidence, cuda_dump.NO_CUDA_GDB)

        def read(pid: int) -> list[Kernel]:
            return cuda_dump.live_kernels(tool, pid, self.logs / f"cuda-gdb-{pid}.txt", self.deadline)

        return _with_kernels(evidence, pids[:2], read, at_once=1)

    def _from_tt_triage(self, evidence: Evidence, processes: Sequence[psutil.Process]) -> Evidence:
        servers = {}
        for process in processes:
            with contextlib.suppress(psutil.Error):
                if address := tt_triage.inspector_of(process):
                    servers[process.pid] = address, process.environ()
        if not servers:
            return _with_gap(
                evidence,
                "no process of this trial serves the Inspector, so tt-triage could reach another's. "
                "Leave TT_METAL_INSPECTOR and TT_METAL_INSPECTOR_RPC on",
            )

        def read(pid: int) -> list[Kernel]:
            address, env = servers[pid]
            # Else the agent would run in the tool, and the tool count as one of the trial's processes.
            env = {name: value for name, value in env.items() if not name.startswith("TRIAGE_")}
            tool = tt_triage.find_tt_triage(self.plan.python or sys.executable, env)
            if tool is None:
                raise ProbeError("tt-triage was not found. Set TT_METAL_HOME, or install the ttnn wheel")
            log = self.logs / f"tt-triage-{pid}.txt"
            return tt_triage.running_ops(tool, address, env, log, self.deadline)

        return _with_kernels(evidence, list(servers), read, at_once=1)


def _with_kernels(
    evidence: Evidence, pids: Sequence[int], read: Callable[[int], list[Kernel]], at_once: int
) -> Evidence:
    ranks = {state.pid: {"rank": state.rank} for state in evidence.processes if state.rank is not None}
    kernels: list[Kernel] = []
    failures: dict[int, str] = {}
    with ThreadPoolExecutor(at_once) as pool:
        answers = {pid: pool.submit(read, pid) for pid in pids[:_MOST_PROCESSES]}
    for pid, answer in answers.items():
        whose = ranks.get(pid, {"pid": str(pid)}) if len(pids) > 1 else {}
        try:
            kernels += [replace(each, details={**each.details, **whose}) for each in answer.result()]
        except ProbeError as error:
            failures[pid] = str(error)
    gaps = []
    if failures:
        gaps.append(f"no device dump of {name_processes(list(failures))}: {next(iter(failures.values()))}")
    elif not kernels:
        gaps.append("the device dump shows nothing running on the card")
    if len(pids) > _MOST_PROCESSES:
        gaps.append(f"a device dump was asked of only {_MOST_PROCESSES} of {len(pids)} processes")
    failure = None if kernels else next(iter(failures.values()), None)
    return replace(evidence, kernels=tuple(kernels), gaps=(*evidence.gaps, *gaps), dump_failure=failure)


def _with_gap(evidence: Evidence, why: str) -> Evidence:
    return replace(evidence, gaps=(*evidence.gaps, f"no device dump: {why}"), dump_failure=why)
