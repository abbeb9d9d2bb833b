"""Asks eu-stack, gdb or py-spy for the native frames of a process. Each of them pauses it."""

import contextlib
import json
import os
import re
import shutil
import struct
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from triage.devices.probe import ProbeError, run_probe
from triage.devices.system import read_value
from triage.devices.tool_log import GDB_FRAME, GDB_OPTIONS, Deadline, debugger_environment, run_logged
from triage.model.stacks import NativeFrame
from triage.recorder.evidence.py_spy import find_py_spy

_CODE_MAPPING = re.compile(r"(?m)^(\w+)-(\w+) ..x. \S+ \S+ \d+ +(/.*?)(?: \(deleted\))?$")
_THREAD_RECORD_BYTES = 1024
# By the kernel's thread id, innermost first.
NativeThreads = dict[int, list[NativeFrame]]
# The file that is mapped at each range of addresses.
_Libraries = dict[range, str]

PTRACE_REMEDY = (
    "Detach any other debugger, and allow ptrace: sysctl kernel.yama.ptrace_scope=0, "
    "or docker run --cap-add SYS_PTRACE"
)
_MOST_FRAMES = 128
_DEMANGLE_SECONDS = 2.0
_REFUSED = re.compile(r"(?i)Operation not permitted|Permission denied|already traced")
_GDB_THREAD = re.compile(r"(?m)^Thread \d+ \(.*?(?:LWP|process) (\d+).*:$")
_EU_THREAD = re.compile(r"(?m)^TID (\d+):$")
_EU_FRAME = re.compile(r"(?m)^#\d+ +0x([0-9a-f]+) *(.*)(?:\n    (.+?):(\d+)(?::\d+)?$)?")


def _libraries_of(pid: int) -> _Libraries:
    mappings = _CODE_MAPPING.findall(read_value(Path(f"/proc/{pid}/maps")) or "")
    return {range(int(start, 16), int(end, 16)): path for start, end, path in mappings}


def kernel_thread_id(pid: int, pthread_id: str, candidates: Collection[int]) -> int | None:
    """A pthread id is the address of the C library's record of the thread, which holds the kernel's id.

    Where in the record depends on the library and the processor, but it is aligned to 8 bytes in all.
    """
    with contextlib.suppress(OSError, ValueError, OverflowError), open(f"/proc/{pid}/mem", "rb", 0) as memory:
        record = os.pread(memory.fileno(), _THREAD_RECORD_BYTES, int(pthread_id, 16))
        words = struct.iter_unpack("i4x", record[: len(record) // 8 * 8])
        return next((word for (word,) in words if word in candidates), None)
    return None


@dataclass(frozen=True)
class Debugger:
    name: Literal["eu-stack", "gdb", "py-spy"]
    path: str
    arguments: Callable[[int], list[str]]

    def threads_of(self, pid: int, folder: Path, deadline: Deadline) -> NativeThreads:
        """Its own text stays in `folder`. Raises ProbeError if that holds no frame."""
        libraries, log = _libraries_of(pid), folder / f"{self.name}-{pid}.txt"
        output = run_logged([self.path, *self.arguments(pid)], log, deadline, debugger_environment())
        found = _parse(self.name, output.text, libraries)
        if threads := {tid: frames for tid, frames in found.items() if frames}:
            return _demangled(threads)
        if _REFUSED.search(output.text):
            raise ProbeError(f"{self.name} was not allowed to attach. {PTRACE_REMEDY}")
        raise ProbeError(f"{output.failure}. --hold keeps a hang alive for your own debugger")


def find_debuggers() -> list[Debugger]:
    """The quickest first. py-spy is the last resort, since it misses threads that have no Python frame."""
    found = []
    if path := shutil.which("eu-stack"):
        found.append(Debugger("eu-stack", path, _eu_stack_arguments))
    if path := shutil.which("gdb"):
        found.append(Debugger("gdb", path, _gdb_arguments))
    if not found and (path := find_py_spy()):
        found.append(Debugger("py-spy", path, _py_spy_arguments))
    return found


def _eu_stack_arguments(pid: int) -> list[str]:
    return ["--source", "--inlines", "-n", str(_MOST_FRAMES), "--pid", str(pid)]


def _gdb_arguments(pid: int) -> list[str]:
    """The script quits gdb. The commands after it are for a gdb that has no Python."""
    settings = ["set auto-solib-add off", "set print frame-info location-and-address"]
    if shutil.which("c++filt"):
        # gdb would demangle every symbol of a library, which takes most of its time.
        settings.append("set demangle-style none")
    return [
        *GDB_OPTIONS,
        *(word for setting in settings for word in ("-iex", setting)),
        *("-p", str(pid), "-x", str(Path(__file__).with_name("gdb_script.py"))),
        *("-ex", "sharedlibrary", "-ex", f"thread apply all -ascending -c backtrace {_MOST_FRAMES}"),
    ]


def _py_spy_arguments(pid: int) -> list[str]:
    return ["dump", "--native", "--json", "--pid", str(pid)]


def _parse(debugger: str, text: str, libraries: _Libraries) -> NativeThreads:
    if debugger == "py-spy":
        return _parse_py_spy(text)

    def library_at(address: int) -> str | None:
        return next((path for addresses, path in libraries.items() if address in addresses), None)

    header, frame = (_GDB_THREAD, re.compile(GDB_FRAME)) if debugger == "gdb" else (_EU_THREAD, _EU_FRAME)
    parts = header.split(text)
    return {
        int(tid): [
            _frame(function, file, int(line or 0), library_at(int(address or "0", 16)))
            for address, function, file, line in frame.findall(body)
        ]
        for tid, body in zip(parts[1::2], parts[2::2], strict=True)
    }


def _parse_py_spy(text: str) -> NativeThreads:
    threads: NativeThreads = {}
    with contextlib.suppress(ValueError, KeyError, TypeError):
        for thread in json.loads(text):
            frames = threads[int(thread["os_thread_id"])] = []
            for each in thread["frames"]:
                if each["module"] is None:
                    break
                frames.append(_frame(each["name"], each["filename"], each["line"], each["module"]))
    return threads


def _frame(function: str, file: str, line: int, library: str | None) -> NativeFrame:
    name = None if function in ("", "??") or function.startswith("0x") else re.sub(r"@.*", "", function)
    return NativeFrame(name, file if line else None, line or None, library)


def _demangled(threads: NativeThreads) -> NativeThreads:
    functions = {frame.function or "" for frames in threads.values() for frame in frames}
    mangled = [name for name in functions if name.startswith("_Z")]
    names: dict[str | None, str] = {}
    with contextlib.suppress(ProbeError):
        text = run_probe(["c++filt", "--no-params", *mangled], _DEMANGLE_SECONDS) if mangled else ""
        names = dict(zip(mangled, text.splitlines(), strict=False))
    return {
        tid: [replace(frame, function=names.get(frame.function, frame.function)) for frame in frames]
        for tid, frames in threads.items()
    }
