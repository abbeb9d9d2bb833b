"""Reads this rank's latest collectives from PyTorch's flight recorder."""

import _thread
import atexit
import os
import sys

from .rank import find_rank

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

NOT_OWN = (os.path.dirname(os.__file__) + "/", os.path.dirname(__file__), "<")
CALLS_A_GROUP, MOST_GROUPS = 48, 64
# In the others, each rank may give another size.
EQUAL_SIZES = ("all_reduce", "allreduce", "broadcast", "reduce", "_all_gather_base", "_reduce_scatter_base")


def install() -> None:
    atexit.register(record_at_exit)


def record_at_exit() -> None:
    """A rank that ends early is gone by the time that the others miss it."""
    has_raised = hasattr(sys, "last_value")
    try:
        if said := collectives(with_lines=has_raised):
            said["exit"] = "raised" if has_raised else "clean"
            with open(os.path.join(os.environ["TRIAGE_STACKS"], f"collectives-{said['rank']}"), "w") as file:
                file.write(ascii(said))
    except Exception:
        return


def collectives(with_lines: bool = True) -> "dict[str, Any] | None":
    """Returns None unless this process has called one."""
    c10d = sys.modules.get("torch.distributed.distributed_c10d")
    # `destroy_process_group` sets the count back, but leaves the records.
    if c10d is None or not (c10d._world.group_count or "RANK" in os.environ):
        return None
    calls: dict[str, list[dict[str, Any]]] = {}
    members, earlier = {}, {}  # type: ignore[var-annotated]
    for dump in dumps(with_lines):
        members.update({name: config.get("ranks", "") for name, config in dump.get("pg_config", {}).items()})
        entries = dump.get("entries", ())
        is_whole = bool(entries) and entries[0].get("record_id") == 0
        for entry in entries:
            if not entry.get("is_p2p"):
                call = call_of(entry)
                key = (entry["process_group"][0], call["op"], *call["lines"])
                earlier[key] = earlier.get(key, -1) + 1
                call["earlier"] = earlier[key] if is_whole and call["lines"] else None
                calls.setdefault(entry["process_group"][0], []).append(call)
    latest = {group: own[-CALLS_A_GROUP:] for group, own in list(calls.items())[-MOST_GROUPS:]}
    rank = find_rank()
    return {"rank": str(rank), "calls": latest, "members": members} if calls and rank is not None else None


def call_of(entry: "dict[str, Any]") -> "dict[str, Any]":
    op = entry["profiling_name"].rpartition(":")[2]
    data = zip(entry.get("input_dtypes", ()), entry.get("input_sizes", ()))  # noqa: B905
    frames = (frame for frame in entry.get("frames", ()) if not is_library(frame["filename"]))
    return {
        "number": entry["collective_seq_id"],
        "op": op,
        "data": ", ".join(f"{dtype}{list(size)}" for dtype, size in data)[:200] if op in EQUAL_SIZES else "",
        # gloo's `state` stays "scheduled".
        "is_done": bool(entry.get("retired")) or entry.get("state") == "completed",
        "lines": [f"{frame['filename']}:{frame['line']}" for frame in frames][:6],
    }


def is_library(file: str) -> bool:
    return file.startswith(NOT_OWN) or "-packages/" in file or "/torch/" in file


def dumps(with_lines: bool) -> "list[dict[str, Any]]":
    """To name the frames, torch looks for its compiler, whose import takes seconds. We hide that from it."""
    torch, ours = sys.modules["torch"], _thread.get_ident()
    find_lazily = vars(torch).get("__getattr__")

    def find_for_others(name: str) -> object:
        if _thread.get_ident() == ours or find_lazily is None:
            raise AttributeError(name)
        return find_lazily(name)

    backends = (
        getattr(torch._C._distributed_c10d, name, None) for name in ("_dump_nccl_trace", "_dump_fr_trace")
    )
    vars(torch)["__getattr__"] = find_for_others
    try:
        pickled = [dump(True, with_lines, False) for dump in backends if dump]
    finally:
        vars(torch)["__getattr__"] = find_lazily or find_for_others
    return [sys.modules["pickle"].loads(data) for data in pickled]
