"""The suspects for which ttnn has no variable. Each notes that it took effect, for `triage suspects`."""

from __future__ import annotations

import functools
import os
from typing import Any

from .tensors import tensors_in

LOG = os.path.join(os.environ.get("TRIAGE_TRIAL_DIR", ""), "switches.log")


def install(ttnn: Any) -> None:
    switch = os.environ["TRIAGE_TTNN"]
    if switch == "tracking":
        if ttnn._ttnn.operations.trace.trace_allocation_tracking_enabled():
            _note(switch)
        return
    # A device allows neither while it captures a trace. Older releases do not tell whether it does.
    is_capturing = getattr(ttnn._ttnn.device, "is_trace_capture_active", lambda device: False)

    def followed(call: Any) -> Any:
        @functools.wraps(call)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            result = call(*args, **kwargs)
            tensors = tensors_in([result, *args], ttnn.Tensor)
            devices = (tensor.device() for tensor in tensors if tensor.is_allocated())
            device = next(filter(None, devices), None)
            if device is not None and not is_capturing(device):
                if switch == "synchronize":
                    ttnn.synchronize_device(device)
                elif device.num_program_cache_entries():
                    device.disable_and_clear_program_cache()
                _note(switch)
            return result

        return wrapper

    for kind in (ttnn.decorators.FastOperation, ttnn.decorators.Operation):
        kind.__call__ = followed(kind.__call__)


@functools.lru_cache(1)
def _note(switch: str) -> None:
    with open(LOG, "a") as file:
        file.write(f"TRIAGE_TTNN={switch}\n")
