"""What is kept of a tensor's values: a few figures from which to make up others, and a copy."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from typing import Any

from ..aten import torch

# Variables that choose kernels or how the runtime drives the card.
_VARIABLES = re.compile(
    r"CUBLAS\w*_WORKSPACE_\w+|CUDA_LAUNCH_BLOCKING|NVIDIA_TF32_OVERRIDE|PYTORCH_\w*ALLOC_CONF|TORCH_CUDNN_\w+"
    r"|TT_METAL_(WATCHER\w*|SLOW_DISPATCH_MODE|OPERATION_TIMEOUT_SECONDS)|WH_ARCH_YAML|TTNN_CONFIG_OVERRIDES"
)
_MOST_SAMPLED = 1 << 20


def figures(values: Any) -> dict[str, Any]:
    """Return the range, mean and spread of the finite values."""
    values = values.flatten()
    if values.is_complex():
        values = values.real
    has_nan, is_finite = False, True
    if values.is_floating_point():
        values = values.float() if values.element_size() == 1 else values
        is_finite = bool(values.isfinite().all())
        if not is_finite:
            has_nan, values = bool(values.isnan().any()), values[values.isfinite()]
    else:
        values = values.long()
    found = {"has_nan": has_nan}
    if not values.numel():
        return found
    sample = values[:: 1 + values.numel() // _MOST_SAMPLED].double().clamp(-1e100, 1e100)
    moments = {"mean": sample.mean().item(), "spread": sample.std(correction=0).item()}
    return {**found, **moments, "low": values.min().item(), "high": values.max().item()}


def machine() -> dict[str, Any]:
    """Return what a script needs to run as this process does, and what its header says of the machine."""
    versions = [f"torch {torch.__version__}", f"Python {sys.version.split()[0]}"]
    if "ttnn" in sys.modules:
        from importlib import metadata

        with suppress(metadata.PackageNotFoundError):
            versions.insert(0, f"ttnn {metadata.version('ttnn')}")
    if torch.cuda.is_initialized():
        versions += [f"CUDA {torch.version.cuda}", torch.cuda.get_device_name()]
    variables = {name: value for name, value in os.environ.items() if _VARIABLES.fullmatch(name)}
    return {"python": sys.executable, "versions": versions, "variables": variables}
