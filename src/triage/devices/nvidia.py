"""NVIDIA cards, through nvidia-smi."""

import contextlib
import csv
import itertools
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from triage.devices.probe import ProbeError, run_probe
from triage.devices.system import as_number, read_value, system_path
from triage.devices.vendor import CardFault, Readings, Survey, Variables, Vendor, Visible, card_named
from triage.model.environment import Device

_TOOL = "nvidia-smi"
_VISIBILITY = "CUDA_VISIBLE_DEVICES"
_FAULT = "[GPU requires reset]"
# It starts with its first client and stays. The kernel keeps only this much of its name.
_MPS_SERVER = "nvidia-cuda-mps"
_RESET = re.compile(r"nvidia-smi\s[^;&|\n]*?(?:--gpu-reset|(?<!\S)-r)\b[^;&|\n]*")
# With persistence mode off, the first query has to wake every card.
_SURVEY_SECONDS, _QUERY_SECONDS, _LOG_SECONDS = 8.0, 4.0, 1.0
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
    if card and flag == "--query-gpu" and _FAULT in text:
        raise CardFault("; ".join([f"{_TOOL} reads {_FAULT}", *_last_xid(card)]))
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    # A value that a card does not have is a remark in brackets, such as [N/A].
    return [
        {
            field: None if cell.startswith("[") else cell.strip()
            for field, cell in itertools.zip_longest(fields, row, fillvalue="[N/A]")
        }
        for row in rows
        if 0 < len(row) <= len(fields)
    ]


def _last_xid(card: Device) -> list[str]:
    """The driver's last error on this card, where the kernel's log may be read."""
    with contextlib.suppress(ProbeError):
        errors = re.finditer(r"Xid \(PCI:([\w:]+).*", run_probe(["dmesg"], _LOG_SECONDS))
        return [error[0] for error in errors if error[1].lower() in (card.bus or "")][-1:]
    return []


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
    rows = _query("--query-compute-apps", ["pid", "process_name"], card)
    names = {int(pid): row["process_name"] for row in rows if (pid := row["pid"] or "").isdecimal()}
    return {
        pid
        for pid, name in names.items()
        if _MPS_SERVER not in (name or read_value(Path(f"/proc/{pid}/comm")) or "")
    }


def _visible(cards: Sequence[Device], variables: Variables) -> Visible:
    value = variables.get(_VISIBILITY)
    if value is None or value == "all":
        return Visible(tuple(cards))
    names = [name.strip() for name in value.split(",")]
    if len(cards) == 1 and names[0].startswith("MIG-"):
        return Visible(tuple(cards))
    if names[0].startswith("MIG-"):
        return Visible(tuple(cards), f"{_VISIBILITY} names a MIG instance, and not its card")
    # CUDA stops at the first entry that is no card.
    seen = tuple(filter(None, itertools.takewhile(bool, (card_named(name, cards) for name in names))))
    if not seen:
        return Visible((), None if value in ("", "-1") else f"{_VISIBILITY}={value} matches no card")
    is_by_bus = variables.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" or len({card.name for card in cards}) == 1
    if is_by_bus or not any(name.isdecimal() for name in names):
        return Visible(seen)
    doubt = "CUDA numbers unlike cards fastest first, unless CUDA_DEVICE_ORDER=PCI_BUS_ID is set"
    return Visible(tuple(cards), doubt)


def _reset_by(command: str, cards: Sequence[Device], _variables: Variables) -> tuple[Device, ...] | None:
    found = _RESET.search(command)
    if found is None or re.search(r"[$`{]", found[0]):
        return None
    ids = re.search(r"(?:-i|--id)[ =]*['\"]?([\w:.,-]+)", found[0])
    return tuple(filter(None, (card_named(name, cards) for name in ids[1].split(","))) if ids else cards)


NVIDIA = Vendor(
    name="nvidia",
    variable_prefixes=("CUDA_", "CUBLAS_", "CUDNN_", "NCCL_", "NVIDIA_", "TORCH_", "PYTORCH_"),
    hang_variables={
        "CUDA_LAUNCH_BLOCKING": "makes every launch synchronous, which hides races",
        "PYTORCH_NO_CUDA_MEMORY_CACHING": "synchronizes at every free, which hides races",
        "TORCH_NCCL_BLOCKING_WAIT": "turns a stuck collective into an exception",
        "CUBLAS_WORKSPACE_CONFIG": "changes which cuBLAS results repeat",
    },
    visibility_variable=_VISIBILITY,
    wedges=False,
    telemetry_seconds=10.0,
    reset_command=f"{_TOOL} --gpu-reset -i",
    is_installed=lambda: shutil.which(_TOOL) is not None,
    survey=_survey,
    visible=_visible,
    address=lambda card: card.details.get("uuid") or card.id,
    # nvidia-smi ignores the visibility variable.
    tool_ids=lambda cards, _variables, _others_may_drop_out: [card.id for card in cards],
    reset_by=_reset_by,
    read_telemetry=_read_telemetry,
    holders=_holders,
    check_alive=_read_telemetry,
)
