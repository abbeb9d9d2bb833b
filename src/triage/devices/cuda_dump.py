"""The NVIDIA driver's core dump: armed at launch, triggered through a pipe, and read by cuda-gdb."""

import contextlib
import os
import re
import resource
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import psutil

from triage.devices.probe import ProbeError
from triage.devices.system import system_path
from triage.devices.tool_log import GDB_FRAME, GDB_OPTIONS, Deadline, debugger_environment, run_logged
from triage.model.evidence import Kernel
from triage.text.sanitize import one_line

NO_CUDA_GDB = "cuda-gdb is not on PATH. Install it with the CUDA toolkit"
# Not skip_abort: with it, the call that waits for a faulted kernel can return stale data and no error.
_SKIPPED = ("nonrelocated_elf_images", "global_memory", "shared_memory", "local_memory", "constbank_memory")
_DETAILS = {"grid": "GridDim", "block": "BlockDim", "device": "Dev"}
_MOST_KERNELS = 8
_LONGEST_NAME = 200
_TABLE = re.compile(r"(?m)^ +(Kernel .*Invocation) *\n((?:[* ] +\d.*\n?)+)")
_INLINED = re.compile(r"(:\d+) in .*? inlined from .*:\d+")
_EXCEPTION = re.compile(r"(?m)^(?:CUDA Exception: (.*)|(Assertion failed)\.)$")
_FAULT_PLACE = re.compile(r"(?m)^The exception was triggered at PC .*\(([^()]+):(\d+)\)$")
_FOCUS = re.compile(r"\[Current focus set to CUDA kernel (\d+)")
_TOOLKIT_HEADER = re.compile(r"/(?:cuda[^/]*|targets/[^/]+|nvidia/[^/]+)/include/")


def find_cuda_gdb() -> str | None:
    folders = [*os.get_exec_path(), str(system_path("/usr/local/cuda/bin"))]
    return shutil.which("cuda-gdb", path=os.pathsep.join(folders))


def arming_variables(folder: Path) -> dict[str, str]:
    """The driver puts each process's pid in place of %p."""
    return {
        "CUDA_ENABLE_USER_TRIGGERED_COREDUMP": "1",
        "CUDA_ENABLE_COREDUMP_ON_EXCEPTION": "1",
        "CUDA_COREDUMP_PIPE": str(folder / "pipe.%p"),
        "CUDA_COREDUMP_FILE": str(folder / "core.%p"),
        "CUDA_COREDUMP_GENERATION_FLAGS": ",".join(f"skip_{what}" for what in _SKIPPED),
    }


def armed(pids: Sequence[int], folder: Path) -> list[int]:
    """Those that have started CUDA."""
    return [pid for pid in pids if (folder / f"pipe.{pid}").is_fifo()]


def dumped(folder: Path) -> list[int]:
    """Oldest first, since the first fault may have caused the others."""
    cores = sorted(folder.glob("core.[0-9]*"), key=lambda core: core.stat().st_mtime)
    return [int(core.suffix[1:]) for core in cores if core.suffix[1:].isdecimal()]


def trigger(pids: Sequence[int], folder: Path, deadline: Deadline) -> None:
    """All at once, since each then aborts, and a launcher would end the others."""
    asked = [pid for pid in pids if _ask_for_dump(pid, folder)]
    # The driver removes the pipe when the dump is whole.
    while any(map(psutil.pid_exists, armed(asked, folder))) and not deadline.has_passed:
        time.sleep(0.02)


def _ask_for_dump(pid: int, folder: Path) -> bool:
    with contextlib.suppress(OSError):
        # The abort that follows would else write all the host's memory to disk too.
        resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(OSError):
        with open(os.open(folder / f"pipe.{pid}", os.O_WRONLY | os.O_NONBLOCK), "wb", 0) as pipe:
            pipe.write(b"1")
        return True
    return False


def read_kernels(tool: str, pid: int, folder: Path, log: Path, deadline: Deadline) -> list[Kernel]:
    """Empty if the card was idle. Raises ProbeError."""
    if not (folder / f"core.{pid}").exists():
        raise ProbeError("the driver wrote no dump. The card may need a reset")

    def ask(*commands: str) -> str:
        words = [
            word for each in (f"target cudacore {folder}/core.{pid}", *commands) for word in ("-ex", each)
        ]
        output = run_logged([tool, *GDB_OPTIONS, *words], log, deadline, debugger_environment())
        if not (_TABLE.search(output.text) or "No CUDA kernels" in output.text):
            raise ProbeError(f"{output.failure}. It must be as new as the driver")
        return output.text

    text = ask("info cuda kernels", "backtrace")
    focus = _FOCUS.findall(text)[:1]
    numbers = sorted(_rows(text)[0], key=lambda number: number not in focus)
    kernels = [with_fault(parse_kernel(text, number), text) for number in numbers[:1]]
    for number in numbers[1:_MOST_KERNELS]:
        other = ask(f"cuda kernel {number}", "info cuda kernels", "backtrace")
        kernels.append(parse_kernel(other, number))
    return kernels


def live_kernels(tool: str, pid: int, log: Path, deadline: Deadline) -> list[Kernel]:
    """Attaches to a process, which stands still meanwhile and goes on afterwards. Raises ProbeError."""
    words = [tool, *GDB_OPTIONS, "-p", str(pid), "-ex", "info cuda kernels", "-ex", "backtrace"]
    output = run_logged(words, log, deadline, debugger_environment())
    if not (_TABLE.search(output.text) or "No CUDA kernels" in output.text):
        raise ProbeError(f"{output.failure}. It must be as new as the driver, and be allowed to attach")
    return [parse_kernel(output.text, number) for number in list(_rows(output.text)[0])[:_MOST_KERNELS]]


def parse_kernel(text: str, number: str) -> Kernel:
    """From `info cuda kernels`, and the `backtrace` after it if that is this kernel's."""
    rows, after = _rows(_INLINED.sub(r"\1", text))
    row = rows[number]
    frames = re.findall(GDB_FRAME, after) if row["focus"] == "*" else []
    places = [(file, int(line)) for _, _, file, line in frames if file]
    places.sort(key=lambda place: _TOOLKIT_HEADER.search(place[0]) is not None)
    file, line = places[0] if places else (None, None)
    details = {name: row[column] for name, column in _DETAILS.items() if column in row}
    return Kernel(_kernel_name(row.get("Invocation", "")), file, line, details)


def _rows(text: str) -> tuple[dict[str, dict[str, str]], str]:
    """Return each kernel's cells by their headings, which vary by version, and the text after them."""
    table = _TABLE.search(text)
    if table is None:
        return {}, ""
    headings = table[1].replace("SMs Mask", "Mask").split()
    rows = (
        dict(zip(headings, line[1:].strip().split(None, len(headings) - 1), strict=False), focus=line[0])
        for line in table[2].splitlines()
    )
    return {row["Kernel"]: row for row in rows}, text[table.end() :]


def with_fault(kernel: Kernel, text: str) -> Kernel:
    """A warp runs on after its fault, so the backtrace can be some lines further."""
    if exception := _EXCEPTION.search(text):
        kernel = replace(kernel, details={**kernel.details, "exception": exception[1] or exception[2]})
    if place := _FAULT_PLACE.search(_INLINED.sub(r"\1", text)):
        file = kernel.file if Path(kernel.file or "").name == place[1] else place[1]
        kernel = replace(kernel, file=file, line=int(place[2]))
    return kernel


def _kernel_name(invocation: str) -> str:
    name = re.sub(r"\([^()]*\)$", "", invocation)
    return one_line(re.sub(r"<.*", "<...>", name) if len(name) > _LONGEST_NAME else name, _LONGEST_NAME)
