"""The switches that maintainers ask for when a job hangs or changes its bits.

They are from https://docs.pytorch.org/docs/stable/cuda_environment_variables.html, torch's source,
https://docs.tenstorrent.com/tt-metal/latest/tt-metalium/tools/watcher.html and tt-metal's
compute_throttle_utils.hpp.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

PYTHON = "Python"


@dataclass(frozen=True)
class Suspect:
    name: str
    env: Mapping[str, str] = field(default_factory=dict)
    # None for one that is tried on every machine.
    vendor: str | None = None
    # What it says about the cause if the failure vanishes, or if it comes more often.
    if_vanishes: str = ""
    if_more_frequent: str = (
        "The switch changes timing, so a race is likely. Keep it on to see the failure sooner."
    )
    # Whether the same failure may show at another line.
    moves_failure: bool = False
    # It is left out once the program is seen to do without this framework, or without Python.
    needs: str | None = None
    # What the runtime prints, or the agent notes, once the switch has taken effect.
    proof: str | None = None
    # What to do by hand, where the variables do not say it.
    by_hand: str = ""

    @property
    def switch(self) -> str:
        return self.by_hand or " ".join(f"{name}={value}" for name, value in self.env.items())


# torch has no variable for it, so the agent makes the call. Older releases need the second for cuBLAS.
DETERMINISTIC = Suspect(
    "deterministic algorithms",
    {"TRIAGE_DETERMINISTIC": "1", "CUBLAS_WORKSPACE_CONFIG": ":4096:8"},
    if_vanishes="An op's default kernel adds in no fixed order, or the code reads memory from torch.empty, "
    "which this mode fills. `--ops hash` names the op.",
    if_more_frequent="This mode fills torch.empty with nan and chooses other kernels, so look for a read of "
    "memory that was never written.",
    needs="torch",
    by_hand="torch.use_deterministic_algorithms(True)",
)
NO_LOADER_WORKERS = Suspect(
    "DataLoader workers off",
    {"TRIAGE_NO_LOADER_WORKERS": "1"},
    if_vanishes="It needs the loader's worker processes. Look for a lock, a thread or a device that was in "
    "use when they were forked, for a small /dev/shm, or for a seed that each worker does not set.",
    if_more_frequent="It is in the dataset's own code, or needs the time that loading now takes.",
    moves_failure=True,
    needs="torch",
    by_hand="DataLoader(..., num_workers=0)",
)
NO_PROGRAM_CACHE = Suspect(
    "no program cache",
    {"TRIAGE_TTNN": "uncached"},
    "tenstorrent",
    "It needs a cached program. Look for an op whose hash misses an attribute, or that keeps the addresses "
    "of an earlier call.",
    needs="ttnn",
    proof="TRIAGE_TTNN=uncached",
    by_hand="device.disable_and_clear_program_cache()",
)
SYNCHRONIZED = Suspect(
    "a synchronization after each op",
    {"TRIAGE_TTNN": "synchronize"},
    "tenstorrent",
    "It needs ops that overlap. Look for a missing event between queues or chips, or an op that ends before "
    "its transfers have.",
    moves_failure=True,
    needs="ttnn",
    proof="TRIAGE_TTNN=synchronize",
    by_hand="ttnn.synchronize_device(device) after each op",
)
# The agent switches these on, since no variable does.
BY_THE_AGENT = (DETERMINISTIC, NO_LOADER_WORKERS, NO_PROGRAM_CACHE, SYNCHRONIZED)
CPU_LOAD = Suspect(
    "CPU load",
    if_vanishes="A slower host hides it, so it needs work to be issued quickly. A race is likely.",
    if_more_frequent="It depends on the host's timing, so look for a race between threads or processes, or a "
    "timeout. Check that the trials were stuck, and not only slow.",
    by_hand="one busy process for each CPU",
)
SUSPECTS = (
    Suspect(
        "blocking launches",
        {"CUDA_LAUNCH_BLOCKING": "1"},
        "nvidia",
        "Each kernel now ends before the next starts, so look for a missing wait between streams, or "
        "between the host and the GPU.",
        moves_failure=True,
    ),
    Suspect(
        "no caching allocator",
        {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},
        "nvidia",
        "Memory is no longer reused at once and each free waits for the GPU, so look for a tensor that is "
        "freed while another stream uses it (see record_stream), or is read before it is written.",
        "Tensors no longer share large blocks, so look for an access out of bounds or after a free. "
        "compute-sanitizer finds those with this switch on.",
        moves_failure=True,
        needs="torch",
    ),
    Suspect(
        "the watcher",
        # Its interval in seconds. A tripped check parks the core until then, which must not look like a hang.
        {"TT_METAL_WATCHER": "1"},
        "tenstorrent",
        "Its checks found no error, and they slow the chip. That hides a race between cores or with the NoC, "
        "and a voltage drop under load as well: see whether throttling or the stagger helps too.",
        moves_failure=True,
        proof="Watcher server initialized",
    ),
    Suspect(
        "throttling",
        {"TT_MM_THROTTLE_PERF": "5"},
        "tenstorrent",
        "It slows large matmuls (on Wormhole, those on over 48 cores). That hides a voltage drop under load "
        "(di/dt), and can hide a race too. Try the levels 1 to 4, and another card.",
    ),
    Suspect(
        "the matmul stagger",
        {"TT_MM_STAGGER_TYPE": "2", "TT_MM_STAGGER_VALUE": "10000"},
        "tenstorrent",
        "A large matmul's odd rows of cores now start later, so suspect a voltage drop as all start at once.",
        proof="enabled for matmul op",
    ),
    NO_PROGRAM_CACHE,
    SYNCHRONIZED,
    Suspect(
        "trace allocation tracking",
        {"TT_METAL_TRACE_ALLOC_TRACKING": "1", "TRIAGE_TTNN": "tracking"},
        "tenstorrent",
        "It collects garbage before a replay, so look for a buffer that is allocated behind a live trace.",
        needs="ttnn",
        proof="TRIAGE_TTNN=tracking",
        by_hand="TT_METAL_TRACE_ALLOC_TRACKING=1",
    ),
    Suspect(
        "cleared L1 and DRAM",
        {"TT_METAL_CLEAR_L1": "1", "TT_METAL_CLEAR_DRAM": "1"},
        "tenstorrent",
        "Memory is now zero when the device opens, so look for a read of what an earlier run left there.",
        "It depends on what unwritten memory holds, and zeros bring it out.",
    ),
    Suspect(
        "lightweight asserts",
        {"TT_METAL_LIGHTWEIGHT_KERNEL_ASSERTS": "1"},
        "tenstorrent",
        "No assert tripped, and the kernels' code and timing have changed, so a race is likely.",
        "A tripped assert halts its core, which looks like a hang. --device-dump shows where it stands.",
        moves_failure=True,
    ),
    Suspect(
        "no torch.compile",
        {"TORCH_COMPILE_DISABLE": "1"},
        if_vanishes="It needs compiled code. Pass backend='eager' and then 'aot_eager' to torch.compile to "
        "find the stage.",
        if_more_frequent="Eager ops fail more often than compiled code, so the compiler is not the cause.",
        moves_failure=True,
        needs="torch",
    ),
    DETERMINISTIC,
    NO_LOADER_WORKERS,
    Suspect(
        "PYTHONHASHSEED=0",
        {"PYTHONHASHSEED": "0"},
        if_vanishes="It depends on the hashes of strings, which differ in each process. Look for a loop "
        "over a set, or a call of hash(), and sort the set.",
        if_more_frequent="It depends on the hashes of strings, and this seed gives an order that fails. Look "
        "for a loop over a set, or a call of hash().",
        needs=PYTHON,
    ),
    Suspect(
        "OMP_NUM_THREADS=1",
        {"OMP_NUM_THREADS": "1"},
        if_vanishes="It needs several OpenMP threads. Look for a fork after they have started, a race in a "
        "CPU kernel, or a sum whose order depends on the threads.",
    ),
    CPU_LOAD,
)
SUSPECT_BY_NAME = {suspect.name: suspect for suspect in SUSPECTS}
