"""Tenstorrent cards, through the driver's files and, before the first trial only, tt-smi."""

from __future__ import annotations

import json
import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from triage.devices.probe import ProbeError, run_probe
from triage.devices.system import as_number, read_value, system_path
from triage.devices.vendor import Readings, Survey, Vendor
from triage.model.environment import Device

_TOOL = "tt-smi"
_TOOL_SECONDS = 20.0
_HEARTBEAT_SECONDS = 2.0
_CLASS = "/sys/class/tenstorrent"
_CHIPS = ("wormhole", "blackhole")
# Each with what its value is divided by.
_SENSORS = {
    "temperature": ("temp1_input", 1e3),
    "voltage": ("in0_input", 1e3),
    "current": ("curr1_input", 1e3),
    "power": ("power1_input", 1e6),
}


def _nodes() -> list[Path]:
    return sorted(system_path(_CLASS).glob("tenstorrent!*"), key=lambda node: (_bus(node) or "", node.name))


def _bus(node: Path) -> str | None:
    return (node / "device").resolve().name if (node / "device").is_symlink() else None


def _node_of(card: Device) -> Path:
    """By bus address, since a card can come back from a reset as another node."""
    by_bus = (node for node in _nodes() if card.bus and _bus(node) == card.bus)
    found = (
        next(by_bus, None) if card.bus else system_path(_CLASS) / f"tenstorrent!{Path(card.node or '').name}"
    )
    if found is None or not found.exists():
        raise ProbeError(f"the driver lists no card {card.bus or card.node}")
    return found


def _sensors_of(node: Path) -> Path | None:
    monitors = system_path("/sys/class/hwmon").glob("hwmon*")
    ours = [monitor for monitor in monitors if read_value(monitor / "name") in _CHIPS]
    same_card = (monitor for monitor in ours if _bus(monitor) == _bus(node) is not None)
    return next(same_card, ours[0] if len(ours) == len(_nodes()) == 1 else None)


def _device(position: int, node: Path) -> Device:
    sensors = _sensors_of(node)
    name = " ".join(
        filter(None, [read_value(sensors / "name") if sensors else None, read_value(node / "tt_card_type")])
    )
    details = {
        "driver": read_value(system_path("/sys/module/tenstorrent/version")),
        "firmware": read_value(node / "tt_fw_bundle_ver"),
        "serial": read_value(node / "tt_serial"),
    }
    number = node.name.partition("!")[2]
    return Device(
        "tenstorrent", str(position), f"/dev/tenstorrent/{number}", _bus(node), name or None, details
    )


def _survey(may_disturb: bool) -> Survey:
    cards = tuple(_device(position, node) for position, node in enumerate(_nodes()))
    try:
        if not may_disturb or any(map(_holders, cards)):
            raise ProbeError(f"{_TOOL} was not run, since it can disturb running work")
        if shutil.which(_TOOL) is None:
            raise ProbeError(f"{_TOOL} is not on PATH")
        text = run_probe([_TOOL, "-s"], _TOOL_SECONDS)
        snapshot = json.JSONDecoder().raw_decode(text, max(text.find("{"), 0))[0]
        return Survey(tuple(_with_snapshot(card, snapshot) for card in cards))
    except ProbeError as error:
        problem = str(error)
    except (ValueError, AttributeError, TypeError):
        problem = f"{_TOOL} printed no snapshot that could be read"
    gap = f"{problem}; cards are numbered in the order of their bus addresses"
    return Survey(cards, (gap,) if cards else ())


def _with_snapshot(card: Device, snapshot: dict[str, Any]) -> Device:
    for position, entry in enumerate(snapshot.get("device_info", [])):
        if str(entry.get("board_info", {}).get("bus_id")).strip().lower() == card.bus:
            found = {**snapshot.get("host_sw_vers", {}), **entry["board_info"], **entry.get("firmwares", {})}
            details = {key: str(value).strip() for key, value in found.items() if key != "bus_id"}
            return replace(card, id=str(position), details={**card.details, **details})
    return card


def _read_telemetry(card: Device) -> Readings:
    node = _node_of(card)
    sensors = _sensors_of(node)
    return {
        "clock": as_number(read_value(node / "tt_aiclk")),
        "heartbeat": as_number(read_value(node / "tt_heartbeat")),
        **{
            name: as_number(read_value(sensors / file), scale) if sensors else None
            for name, (file, scale) in _SENSORS.items()
        },
    }


def _holders(card: Device) -> set[int]:
    number = _node_of(card).name.partition("!")[2]
    pids = read_value(system_path(f"/proc/driver/tenstorrent/{number}/pids")) or ""
    return {int(pid) for pid in pids.split() if pid.isdecimal()}


def _check_alive(card: Device) -> None:
    """The firmware's heartbeat counts up for as long as it lives. An older driver shows none."""
    counter = _node_of(card) / "tt_heartbeat"
    first, deadline = read_value(counter), time.monotonic() + _HEARTBEAT_SECONDS
    while counter.exists() and read_value(counter) in (first, None):
        if time.monotonic() > deadline:
            raise ProbeError("its firmware heartbeat " + ("stands still" if first else "cannot be read"))
        time.sleep(0.05)


TENSTORRENT = Vendor(
    name="tenstorrent",
    variable_prefixes=("TT_", "TTNN_", "ARCH_NAME", "WH_ARCH_YAML", "MESH_DEVICE"),
    hang_variables={
        "TT_METAL_WATCHER": "turns the watcher on, even when it is 0, which changes timing",
        "TT_METAL_SLOW_DISPATCH_MODE": "breaks traces, even when it is 0",
        "TT_METAL_OPERATION_TIMEOUT_SECONDS": "turns a hang into an exception",
        "TT_METAL_DPRINT_CORES": "makes kernels wait for the host to print, which changes timing",
    },
    visibility_variable="TT_VISIBLE_DEVICES",
    wedges=True,
    telemetry_seconds=5.0,
    is_installed=lambda: bool(_nodes()),
    survey=_survey,
    read_telemetry=_read_telemetry,
    holders=_holders,
    check_alive=_check_alive,
)
