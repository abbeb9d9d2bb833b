"""NVIDIA cards, through nvidia-smi."""

from __future__ import annotations

import csv
import re
import shutil
from collections.abc import Sequence

from triage.devices.probe import ProbeError, run_probe
from triage.devices.system import as_number, read_value, system_path
from triage.devices.vendor import Readings, Survey, Vendor
from triage.model.environment import Device

_TOOL = "nvidia-smi"
# With persistence mode off, the first query has to wake every card.
_SURVEY_SECONDS, _QUERY_SECONDS = 8.0, 4.0
_DETAILS = {"uuid": "uuid", "driver": "driver_version", "firmware": "vbios_version", "memory": "memory.total"}
_READINGS = {
    "temperature": "temperature.gpu",
    "clock": "clocks.current.sm",
    "power": "power.draw",
    "utilization": "utilization.gpu",
    "memory": "memory.used",
    "ecc errors": "ecc.errors.uncorrected.volatile.total",
}


def _query(flag: str, fields: Sequence[str], card: Device | None) -> list[dict[str, str | None]]:
    words = [_TOOL, f"{flag}={','.join(fields)}", "--format=csv,noheader,nounits"]
    text = run_probe([*words, "-i", card.id], _QUERY_SECONDS) if card else run_probe(words, _SURVEY_SECONDS)
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    # A value that a card does not have is a remark in brackets, such as [N/A].
    return [
        {
            field: None if cell.startswith("[") else cell.strip()
            for field, cell in zip(fields, row, strict=True)
        }
        for row in rows
        if len(row) == len(fields)
    ]


def _survey(_may_disturb: bool) -> Survey:
    rows = _query("--query-gpu", ["index", "name", "pci.bus_id", *_DETAILS.values()], None)
    return Survey(tuple(_device(row) for row in rows if (row["index"] or "").isdigit()))


def _device(row: dict[str, str | None]) -> Device:
    # The tool pads the PCI domain to eight digits; the kernel writes four.
    bus = row["pci.bus_id"] and row["pci.bus_id"].lower()[-12:]
    information = read_value(system_path(f"/proc/driver/nvidia/gpus/{bus}/information")) or ""
    minor = re.search(r"Device Minor:\s*(\d+)", information)
    details = {name: row[field] for name, field in _DETAILS.items()}
    details["memory"] = details["memory"] and f"{details['memory']} MiB"
    node = f"/dev/nvidia{minor[1]}" if minor else None
    return Device("nvidia", row["index"] or "", node, bus, row["name"], details)


def _read_telemetry(card: Device) -> Readings:
    rows = _query("--query-gpu", list(_READINGS.values()), card)
    if not rows:
        raise ProbeError(f"{_TOOL} lists no card {card.id}")
    return {name: as_number(rows[0][field]) for name, field in _READINGS.items()}


def _holders(card: Device) -> set[int]:
    pids = (row["pid"] or "" for row in _query("--query-compute-apps", ["pid"], card))
    return {int(pid) for pid in pids if pid.isdecimal()}


def _check_alive(card: Device) -> None:
    _read_telemetry(card)


NVIDIA = Vendor(
    name="nvidia",
    variable_prefixes=("CUDA_", "CUBLAS_", "CUDNN_", "NCCL_", "NVIDIA_", "TORCH_", "PYTORCH_"),
    hang_variables={
        "CUDA_LAUNCH_BLOCKING": "makes every launch synchronous, which hides races",
        "PYTORCH_NO_CUDA_MEMORY_CACHING": "synchronizes at every free, which hides races",
        "TORCH_NCCL_BLOCKING_WAIT": "turns a stuck collective into an exception",
        "CUBLAS_WORKSPACE_CONFIG": "changes which cuBLAS results repeat",
    },
    visibility_variable="CUDA_VISIBLE_DEVICES",
    wedges=False,
    telemetry_seconds=10.0,
    is_installed=lambda: shutil.which(_TOOL) is not None,
    survey=_survey,
    read_telemetry=_read_telemetry,
    holders=_holders,
    check_alive=_check_alive,
)
