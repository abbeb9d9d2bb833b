"""Tenstorrent's tt-triage, asked for the running op. Written from ttnn 0.81's source; it has met no card."""

import contextlib
import csv
import os
import re
import shutil
import socket
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import psutil

from triage.devices.probe import ProbeError, run_probe
from triage.devices.system import read_value
from triage.devices.tool_log import Deadline, run_logged
from triage.model.evidence import Kernel
from triage.text.sanitize import one_line

INSPECTOR_ADDRESS = "TT_METAL_INSPECTOR_RPC_SERVER_ADDRESS"
_DEFAULT_PORT = 50051
_RANK_VARIABLES = ("TT_RUN_RANK", "OMPI_COMM_WORLD_RANK")
_FIND_SECONDS = 10.0
_IN_WHEEL = "import importlib.metadata as m; print(m.distribution('ttnn').locate_file('triage/triage.py'))"
_DETAILS = {
    "op id": "Op Id",
    "parameters": "Op Params",
    "previous op": "Prev Op Name",
    "devices": "Devices",
    "core count": "Core Cnt",
    "cores": "Cores",
}


def own_inspector(inherited: Mapping[str, str]) -> dict[str, str]:
    """At the default port, only the first of several trials on a host could be asked."""
    with contextlib.suppress(OSError), socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return {INSPECTOR_ADDRESS: inherited.get(INSPECTOR_ADDRESS) or f"127.0.0.1:{probe.getsockname()[1]}"}
    return {}


def inspector_of(process: psutil.Process) -> tuple[str, int] | None:
    """Where this very process serves its Inspector. A rank adds its number to the port."""
    with contextlib.suppress(psutil.Error, ValueError):
        env = process.environ()
        port = int(env.get(INSPECTOR_ADDRESS, "").partition(":")[2] or _DEFAULT_PORT)
        ports = {port, *(port + int(env[name]) for name in _RANK_VARIABLES if name in env)}
        for each in psutil.net_connections("tcp"):
            is_its_server = each.pid == process.pid and each.status == psutil.CONN_LISTEN
            if is_its_server and each.laddr and each.laddr.port in ports:
                return "localhost" if each.laddr.ip in ("0.0.0.0", "::") else each.laddr.ip, each.laddr.port
    return None


def find_tt_triage(python: str, env: Mapping[str, str]) -> list[str] | None:
    """On PATH, in a checkout, or in the ttnn wheel of the repro's interpreter."""
    if tool := shutil.which("tt-triage"):
        return [tool]
    script = os.path.join(env.get("TT_METAL_HOME", os.devnull), "tools", "tt-triage.py")
    if not os.path.isfile(script):
        with contextlib.suppress(ProbeError):
            script = run_probe([python, "-c", _IN_WHEEL], _FIND_SECONDS, env).strip()
    return [python, script] if os.path.isfile(script) else None


def running_ops(
    tool: list[str], address: tuple[str, int], env: Mapping[str, str], log: Path, deadline: Deadline
) -> list[Kernel]:
    """It halts the cores for good. `env` is the process's, so it sees the same cards. Raises ProbeError."""
    # Its console wraps long rows, and its report does not.
    report = log.with_name(f"{log.stem}-report.txt")
    options = [
        *("--run=dump_running_operations", "--run=dump_op_mesh", "--llm-output", "--disable-progress"),
        *(f"--inspector-rpc-host={address[0]}", f"--inspector-rpc-port={address[1]}"),
        # With no answer there it would read logs, which may be another run's.
        *("--inspector-disable-rank", f"--inspector-log-path={log.parent / 'no-logs'}"),
        f"--llm-output-path={report}",
    ]
    output = run_logged([*tool, *options], log, deadline, env)
    # Under MPI it adds the rank to the report's name.
    text = "\n".join(read_value(path) or "" for path in log.parent.glob(f"{report.stem}*"))
    if (ops := parse_report(text)) or re.search(r"(?m)^\s*pass$", text):
        return ops
    raise ProbeError(
        f"tt-triage named no op ({one_line(text, 300) or output.failure}). "
        "It needs the packages in the requirements.txt beside it, and the watcher off"
    )


def parse_report(text: str) -> list[Kernel]:
    """A CSV table, among messages. A line break within a cell is written as backslash and n."""
    table = re.search(r"(?ms)^Op Id,Op Name,.*?(?=\n\n|\Z)", text)
    rows = csv.DictReader(table[0].splitlines()) if table else ()
    ops = [_op(row) for row in rows if row["Op Id"].isdecimal()]
    # In dump_op_mesh's grid, a chip's cell marks each op that is behind the mesh's latest.
    lagging = defaultdict(list)
    for chip, cell in re.findall(r"\(Device (\d+)\)((?:\\n[^,\n]*)+)", text):
        for number in re.findall(r"\[!\] (\d+):", cell):
            lagging[number].append(chip)
    behind = [op for op in ops if op.details["op id"] in lagging]
    marked = [
        replace(op, details={**op.details, "lagging chips": ", ".join(lagging[op.details["op id"]])})
        for op in behind
    ]
    return [*marked, *(op for op in ops if op not in behind)]


def _op(row: Mapping[str, str | None]) -> Kernel:
    cells = {
        column: one_line(re.sub(r"\\n\s*", ", ", cell), 500)
        for column in ("Op Name", *_DETAILS.values())
        if (cell := row.get(column)) and cell != "N/A"
    }
    details = {name: cells[column] for name, column in _DETAILS.items() if column in cells}
    return Kernel(cells.get("Op Name", f"op {row['Op Id']}"), details=details)
