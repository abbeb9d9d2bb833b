"""What the vendors' runtimes print, and what it means for a trial."""

from typing import Literal

MessageKind = Literal["no-device", "setup", "hang", "lock-wait", "dirty"]

# Literal text. It counts whether or not that vendor's card can be seen, as from outside a container.
MESSAGES: dict[str, MessageKind] = {
    # Tenstorrent
    "No chips detected in the cluster": "no-device",
    "No core coordinate found at location": "setup",
    "sfpi not found": "setup",
    "Not supported for slow dispatch": "setup",
    "TIMEOUT: device timeout": "hang",
    "potential hang detected": "hang",
    "Waiting for lock '": "lock-wait",
    "Waiting for KMD lock": "lock-wait",
    "Try resetting the board": "dirty",
    "the board should be reset": "dirty",
    "you should reset the board": "dirty",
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
}
