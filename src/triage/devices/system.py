"""The kernel's own files. TRIAGE_SYSROOT moves them, for a container that mounts the host's elsewhere."""

import os
import re
from pathlib import Path


def system_path(path: str) -> Path:
    return Path(os.environ.get("TRIAGE_SYSROOT") or "/") / path.lstrip("/")


def read_value(path: Path) -> str | None:
    """None for a file that is absent, empty or unreadable, as a driver's are around a reset."""
    try:
        return path.read_text(errors="replace").strip() or None
    except OSError:
        return None


def as_number(text: str | None, scale: float = 1.0) -> float | None:
    return float(text) / scale if text and re.fullmatch(r"-?\d{1,20}(\.\d+)?", text) else None


def out_of_memory_kills() -> int:
    """A count that rises when the kernel kills a process for memory, here or in our control group."""
    groups = read_value(system_path("/proc/self/cgroup")) or ""
    files = ["/proc/vmstat"]
    files += [f"/sys/fs/cgroup{group}/memory.events" for group in re.findall(r"(?m)^0::(.*)$", groups)]
    counters = (re.search(r"(?m)^oom_kill (\d+)$", read_value(system_path(file)) or "") for file in files)
    return sum(int(found[1]) for found in counters if found)
