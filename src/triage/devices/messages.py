"""What runtimes, test runners and schedulers print, and what it means for a trial."""

from typing import Literal

MessageKind = Literal[
    "no-device",
    "setup",
    "hang",
    "timeout",  # a hang; while the device opens, a dirty device
    "test-timeout",
    "lock-wait",  # for another process to give up the device
    "mutex-wait",  # for any other lock; if nothing follows, a hang
    "dirty",
    "scheduler",  # ended from outside, through no fault of the repro's
]

# Literal text, with no digits. It counts also where no card can be seen, as outside a container.
MESSAGES: dict[str, MessageKind] = {
    # Tenstorrent
    "No chips detected in the cluster": "no-device",
    "No core coordinate found at location": "setup",
    "sfpi not found": "setup",
    "Not supported for slow dispatch": "setup",
    "TIMEOUT: device timeout": "hang",
    "potential hang detected": "hang",
    "Waiting for lock 'CHIP_IN_USE": "lock-wait",
    "Waiting for lock '": "mutex-wait",
    "Waiting for KMD lock": "lock-wait",
    "Try resetting the board": "dirty",
    "the board should be reset": "dirty",
    "you should reset the board": "dirty",
    "Read unexpected run_mailbox value": "dirty",
    "Timed out waiting for ETH heartbeat": "dirty",
    "ETH training timed out": "dirty",
    "Fabric Router Sync: Timeout": "dirty",
    "Please reset the system and try again": "dirty",
    "Watcher stopped the device": "dirty",
    "and stopped device": "dirty",
    "Timeout waiting for Ethernet core service remote IO request": "timeout",
    "Memory barrier timed out after": "timeout",
    "waiting for physical cores to finish": "timeout",
    " in TT_VISIBLE_DEVICES: ": "setup",
    "Root Directory is not set": "setup",
    "Failed to pin pages": "setup",
    # NVIDIA
    "No CUDA GPUs are available": "no-device",
    "no CUDA-capable device is detected": "no-device",
    "Found no NVIDIA driver": "no-device",
    "is/are busy or unavailable": "no-device",
    "Torch not compiled with CUDA enabled": "setup",
    "CUDA driver version is insufficient": "setup",
    "no kernel image is available": "setup",
    "the launch timed out and was terminated": "hang",
    "Watchdog caught collective operation timeout": "hang",
    "uncorrectable ECC error encountered": "dirty",
    "driver on your system is too old": "setup",
    "CUDA driver initialization failed": "setup",
    "watchdog got stuck": "hang",
    "timed out in blocking wait": "hang",
    # gloo, as in `Timed out waiting 10000ms for recv operation`
    "ms for recv operation to complete": "hang",
    "ms for send operation to complete": "hang",
    "failed to pass monitoredBarrier": "hang",
    "timed out in monitoredBarrier": "hang",
    # torch's stores
    "Error: Wait timeout": "hang",
    "Error: wait timeout after": "hang",
    # SGLang and vLLM
    "Scheduler watchdog timeout": "hang",
    "Watchdog timeout (self": "hang",
    "Engine iteration timed out": "hang",
    # pytest-timeout
    "from pytest-timeout": "test-timeout",
    "Failed: Timeout >": "test-timeout",
    "+++ Timeout +++": "test-timeout",
    # Slurm, PBS and LSF
    "DUE TO TIME LIMIT": "scheduler",
    "DUE TO PREEMPTION": "scheduler",
    "DUE TO JOB REQUEUE": "scheduler",
    "DUE TO NODE FAILURE": "scheduler",
    "job killed: walltime": "scheduler",
    "TERM_RUNLIMIT": "scheduler",
}
