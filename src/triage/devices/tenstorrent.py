"""Tenstorrent cards, through the driver's files and, before the first trial only, tt-smi."""

import contextlib
import json
import os
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from triage.devices.probe import ProbeError, run_probe
from triage.devices.system import as_number, read_value, system_path
from triage.devices.vendor import Readings, Survey, Variables, Vendor, Visible, card_named
from triage.model.environment import Device

VISIBILITY = "TT_VISIBLE_DEVICES"

_RESET = re.compile(r"tt-smi\s(?:[^;&|\n]*?\s)?(?:-r|--reset)\b=?([^;&|>\n)#]*)(>?)")
_GALAXY_RESET = re.compile(r"tt-smi\s[^;&|\n]*-(?:glx_reset|galaxy_6u_trays_reset)")
_LITERAL = re.compile(r"[\w\s,:./'\"-]*")
_TOOL = "tt-smi"
_TOOL_SECONDS = 20.0
_HEARTBEAT_SECONDS = 2.0
_CLASS, _DEV = "/sys/class/tenstorrent", "/dev/tenstorrent"
# Before this version, tt-smi took only a node's number.
_TAKES_PATHS = (4, 2)
_CHIPS = ("wormhole", "blackhole")
_COUNTERS = {"clock": "tt_aiclk", "heartbeat": "tt_heartbeat"}
_LINKED = ("n300", "p300", "galaxy")
_MESH = "TT_MESH_GRAPH_DESC_PATH"
_ONE_CHIP = "tt_metal/fabric/mesh_graph_descriptors/p150_mesh_graph_descriptor.textproto"
_FIND_WHEEL = "import importlib.util as u; print(u.find_spec('ttnn').submodule_search_locations[0])"
# Each with what its value is divided by.
_SENSORS = {
    "temperature": ("temp1_input", 1e3),
    "voltage": ("in0_input", 1e3),
    "current": ("curr1_input", 1e3),
    "power": ("power1_input", 1e6),
}


def visible(cards: Sequence[Device], variables: Variables) -> Visible:
    """Returns the cards that a process sees. The runtime and tt-smi number those from 0."""
    value = variables.get(VISIBILITY)
    if value is None:
        return Visible(tuple(cards))
    named = {name: card_named(name, cards) for name in value.split(",") if name.strip()}
    unknown = [name for name, card in named.items() if card is None]
    doubt = f"{unknown[0]} in {VISIBILITY}={value} matches no card" if unknown else None
    return Visible(tuple(card for card in cards if card in named.values()), doubt)


def reset_by(command: str, cards: Sequence[Device], variables: Variables) -> tuple[Device, ...] | None:
    """tt-smi skips an id that is out of range, and with none left resets every card that it sees."""
    if _GALAXY_RESET.search(command):
        return tuple(cards)
    resets = [found for found in _RESET.findall(command) if _LITERAL.fullmatch(found[0])]
    if not resets or f"{VISIBILITY}=" in command:
        return None
    seen = visible(cards, variables).cards
    numbered = {str(position): card for position, card in enumerate(seen)}
    hit: list[Device] = []
    for arguments, redirection in resets:
        # A number before `>` is a redirection's.
        names = re.findall(r"[\w:./]+", re.sub(r"\s\d$", "", arguments) if redirection else arguments)
        named = [numbered.get(name) if name.isdecimal() else card_named(name, cards) for name in names]
        hit += list(filter(None, named)) or seen
    return tuple(card for card in cards if card in hit)


def _nodes() -> list[Path]:
    """sysfs shows all of the host's cards, also in a container that was given only some."""
    nodes, given = list(system_path(_CLASS).glob("tenstorrent!*")), system_path(_DEV)
    if given.is_dir():
        nodes = [node for node in nodes if (given / _number(node)).exists()]
    return sorted(nodes, key=lambda node: (_bus(node) or "", len(node.name), node.name))


def _number(node: Path) -> str:
    return node.name.partition("!")[2]


def _pids_file(node: Path) -> Path:
    return system_path(f"/proc/driver/tenstorrent/{_number(node)}/pids")


def _bus(node: Path) -> str | None:
    return (node / "device").resolve().name if (node / "device").is_symlink() else None


def _node_of(card: Device) -> Path:
    """By bus address, since a card can come back from a reset as another node."""
    if card.bus:
        found = next((node for node in _nodes() if _bus(node) == card.bus), None)
    else:
        found = system_path(_CLASS) / f"tenstorrent!{Path(card.node or '').name}"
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
    return Device("tenstorrent", str(position), f"{_DEV}/{_number(node)}", _bus(node), name or None, details)


def _cards() -> tuple[Device, ...]:
    return tuple(_device(position, node) for position, node in enumerate(_nodes()))


def _survey(may_disturb: bool) -> Survey:
    survey = Survey(_cards(), unchecked=tuple(_missing_checks(_nodes())))
    try:
        if not may_disturb or any(map(_holders, survey.devices)):
            raise ProbeError(f"{_TOOL} was not run, since it can disturb running work")
        if shutil.which(_TOOL) is None:
            raise ProbeError(f"{_TOOL} is not on PATH")
        text = run_probe([_TOOL, "-s"], _TOOL_SECONDS)
        return _with_snapshot(survey, json.JSONDecoder().raw_decode(text, max(text.find("{"), 0))[0])
    except ProbeError as error:
        problem = str(error)
    except (ValueError, AttributeError, TypeError, KeyError):
        problem = f"{_TOOL} printed no snapshot that could be read"
    gap = f"{problem}; cards are numbered in the order of their bus addresses"
    return replace(survey, gaps=(gap,) if survey.devices else ())


def _missing_checks(nodes: Sequence[Path]) -> Iterator[str]:
    if not all(_pids_file(node).exists() for node in nodes):
        yield "who holds a card cannot be checked: that needs Tenstorrent's driver 2.5 or later"
    if not all((node / "tt_heartbeat").exists() for node in nodes):
        yield "a card's firmware heartbeat cannot be checked: that needs Tenstorrent's driver 2.7 or later"


def _with_snapshot(survey: Survey, snapshot: dict[str, Any]) -> Survey:
    """tt-smi lists only the visible cards, so its numbers are the ids only if it lists them all."""
    entries = snapshot["device_info"]
    buses = [str(entry.get("board_info", {}).get("bus_id")).strip().lower() for entry in entries]
    listed = [card for card in survey.devices if card.bus in buses]
    is_whole = len(listed) == len(survey.devices)
    cards = []
    for card in survey.devices:
        if card in listed:
            position = buses.index(card.bus or "")
            details = {**card.details, **_details(snapshot, entries[position])}
            card = replace(card, id=str(position) if is_whole else card.id, details=details)
        cards.append(card)
    survey = replace(survey, devices=tuple(sorted(cards, key=lambda card: int(card.id))))
    if is_whole or VISIBILITY not in os.environ or tuple(listed) == visible(_cards(), os.environ).cards:
        return survey
    return replace(survey, doubt=f"{_TOOL} lists other cards than {VISIBILITY} seems to name")


def _details(snapshot: dict[str, Any], entry: dict[str, Any]) -> dict[str, str]:
    found = {**snapshot.get("host_sw_vers", {}), **entry["board_info"], **entry.get("firmwares", {})}
    return {key: str(value).strip() for key, value in found.items() if key != "bus_id"}


def _tool_ids(cards: Sequence[Device], variables: Variables, others_may_drop_out: bool) -> list[str]:
    """A plain number only where every way to count gives the same: `sudo`, for one, drops the variable."""
    nodes = [_node_of(card) for card in cards]
    numbers = [_number(node) for node in nodes]
    counts = (_nodes(), [_node_of(card) for card in visible(_cards(), variables).cards])
    positions = [[str(count.index(node)) for node in nodes if node in count] for count in counts]
    is_plain = all(each == numbers for each in (*positions, [card.id for card in cards]))
    if (is_plain and not others_may_drop_out) or _tool_version(cards[0]) < _TAKES_PATHS:
        return numbers
    return [f"{_DEV}/{number}" for number in numbers]


def _tool_version(card: Device) -> tuple[int, int]:
    """One that is unknown counts as recent: an old tt-smi cannot take a path for another card's number."""
    text = card.details.get("tt_smi") or ""
    with contextlib.suppress(ProbeError):
        text = text or run_probe([_TOOL, "--version"], _TOOL_SECONDS)
    found = re.search(r"(\d+)\.(\d+)", text)
    return (int(found[1]), int(found[2])) if found else _TAKES_PATHS


def _read_telemetry(card: Device) -> Readings:
    node = _node_of(card)
    sensors = _sensors_of(node)
    readings = {name: as_number(read_value(node / file)) for name, file in _COUNTERS.items()}
    for name, (file, scale) in _SENSORS.items():
        readings[name] = as_number(read_value(sensors / file), scale) if sensors else None
    return readings


def _holders(card: Device) -> set[int]:
    pids = read_value(_pids_file(_node_of(card))) or ""
    return {int(pid) for pid in pids.split() if pid.isdecimal()}


def _check_alive(card: Device) -> None:
    """The firmware's heartbeat counts up for as long as it lives. An older driver shows none."""
    counter = _node_of(card) / "tt_heartbeat"
    first, deadline = read_value(counter), time.monotonic() + _HEARTBEAT_SECONDS
    while counter.exists() and read_value(counter) in (first, None):
        if time.monotonic() > deadline:
            raise ProbeError("its firmware heartbeat " + ("stands still" if first else "cannot be read"))
        time.sleep(0.05)


def _link_group(card: Device) -> str | None:
    """Name a kind of board that is linked to its like. The driver does not show cables, so assume them."""
    return next((kind for kind in _LINKED if kind in (card.name or "")), None)


def _variables_alone(cards: Sequence[Device], python: str, variables: Variables) -> dict[str, str] | None:
    """Give a p300's chip the mesh descriptor of a p150, since ttnn does not open half a board without one."""
    if _MESH in variables or "p300" not in map(_link_group, cards):
        return {}
    roots = [variables.get("TT_METAL_RUNTIME_ROOT"), variables.get("TT_METAL_HOME"), os.getcwd()]
    with contextlib.suppress(ProbeError):
        roots.append(run_probe([python, "-c", _FIND_WHEEL], _TOOL_SECONDS, variables).strip())
    for root in filter(None, roots):
        if os.path.isfile(path := os.path.join(root, _ONE_CHIP)):
            return {_MESH: os.path.abspath(path)}
    return None


TENSTORRENT = Vendor(
    name="tenstorrent",
    variable_prefixes=("TT_", "TTNN_", "ARCH_NAME", "WH_ARCH_YAML", "MESH_DEVICE"),
    hang_variables={
        "TT_METAL_WATCHER": "turns the watcher on, even when it is 0, which changes timing",
        "TT_METAL_SLOW_DISPATCH_MODE": "breaks traces, even when it is 0",
        "TT_METAL_OPERATION_TIMEOUT_SECONDS": "turns a hang into an exception",
        "TT_METAL_DPRINT_CORES": "makes kernels wait for the host to print, which changes timing",
    },
    visibility_variable=VISIBILITY,
    wedges=True,
    telemetry_seconds=5.0,
    reset_command=f"{_TOOL} -r",
    is_installed=lambda: bool(_nodes()),
    survey=_survey,
    visible=visible,
    address=lambda card: card.bus or card.id,
    tool_ids=_tool_ids,
    reset_by=reset_by,
    read_telemetry=_read_telemetry,
    holders=_holders,
    check_alive=_check_alive,
    link_group=_link_group,
    variables_alone=_variables_alone,
)
