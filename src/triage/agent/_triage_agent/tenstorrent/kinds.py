"""What each of ttnn's calls does, as far as its name and arguments tell."""

from __future__ import annotations

import enum
import zlib
from typing import Any

from ..oplog.layout import OpFlag

# These are not operations, so each needs a wrapper of its own.
FUNCTIONS = (
    "open_device",
    "open_mesh_device",
    "CreateDevice",
    "close_device",
    "close_mesh_device",
    "synchronize_device",
    "record_event",
    "event_synchronize",
    "begin_trace_capture",
    "end_trace_capture",
    "execute_trace",
    "release_trace",
)
METHODS = ("cpu", "item", "to_list", "to_numpy", "to_torch")
UNLOGGED = ("ttnn.deallocate",)

WAITS_FOR_DEVICE = ("synchronize_device", "close_device", "close_mesh_device")
_READS = (*METHODS, "from_device", "copy_device_to_host_tensor", "dump_tensor")
_FLAGS = {
    **dict.fromkeys((*WAITS_FOR_DEVICE, "event_synchronize"), OpFlag.SYNC),
    **dict.fromkeys(_READS, OpFlag.HOST_READ | OpFlag.SYNC),
    **dict.fromkeys(("rand", "randn", "uniform", "bernoulli", "dropout"), OpFlag.RANDOM),
    **dict.fromkeys(
        ("empty", "empty_like", "allocate_tensor_on_device", "allocate_tensor_on_host"), OpFlag.UNSET
    ),
    **dict.fromkeys(("copy", "copy_host_to_device_tensor"), OpFlag.OVERWRITES),
    "execute_trace": OpFlag.REPLAY | OpFlag.SYNC,
}
_COLLECTIVES = ("all_gather", "all_reduce", "all_to_all", "all_broadcast", "reduce_scatter")
# Where the command queue may be given without its keyword.
_QUEUE_POSITIONS = {
    "synchronize_device": 1,
    "record_event": 1,
    "cpu": 2,
    "copy_host_to_device_tensor": 2,
    "copy_device_to_host_tensor": 3,
}
_DESTINATIONS = ("output_tensor", "optional_tensor", "optional_output_tensor", "out", "output")


def flags_of(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> int:
    flags = _FLAGS.get(name, OpFlag.COLLECTIVE if name.startswith(_COLLECTIVES) else 0)
    if flags & OpFlag.SYNC and not kwargs.get("blocking", all(each is not False for each in args)):
        return flags & ~OpFlag.SYNC
    return flags


def given_queue(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> int | None:
    position = _QUEUE_POSITIONS.get(name, len(args))
    given = args[position] if position < len(args) else kwargs.get("cq_id", kwargs.get("queue_id"))
    return None if given is None else int(given)


def covers_all_cores(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """For `synchronize_device` and `record_event`, which can be limited to a part of the device."""
    return not any((*args[2:], kwargs.get("sub_device_ids"), kwargs.get("device_range")))


def read_arguments(flags: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """Without the destinations that it only writes."""
    if flags & OpFlag.OVERWRITES and len(args) > 1:
        args = args[:1]
    elif flags & OpFlag.UNSET:
        return []
    return [*args, *(value for key, value in kwargs.items() if key not in _DESTINATIONS)]


def digest_of_values(args: tuple[Any, ...], kwargs: dict[str, Any]) -> int:
    """Of the plain values only, since the text of other objects may hold an address or a device's number."""
    given = [*args, *(value for key, value in kwargs.items() if key != "device_id")]
    values = [item for each in given for item in (each if isinstance(each, (list, tuple)) else [each])]
    return zlib.crc32(repr([each for each in values if isinstance(each, (int, float, enum.Enum))]).encode())
