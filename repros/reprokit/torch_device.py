"""Choosing, describing and timing a PyTorch device."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from reprokit.errors import SetupError, first_line

T = TypeVar("T")


def choose_device(wanted: str) -> torch.device:
    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise SetupError(f"this needs a CUDA GPU, but {_why_no_cuda()}")
    try:
        torch.cuda.synchronize()  # Makes the context, which fails on a busy or broken card.
    except RuntimeError as error:
        raise SetupError(f"cannot use the CUDA GPU ({first_line(error)}); check nvidia-smi") from error
    return torch.device("cuda")


def _why_no_cuda() -> str:
    if torch.version.cuda is None:
        return f"PyTorch {torch.__version__} was built without CUDA; use a CUDA build on a machine with a GPU"
    return "PyTorch finds none; check nvidia-smi and CUDA_VISIBLE_DEVICES"


def device_facts(device: torch.device, cpu_note: str = "Running on the CPU.") -> dict[str, Any]:
    if device.type == "cpu":
        threads = torch.get_num_threads()
        return {"device": "cpu", "note": cpu_note, "torch": torch.__version__, "threads": threads}
    return {
        "device": torch.cuda.get_device_name(),
        "capability": "{}.{}".format(*torch.cuda.get_device_capability()),
        "torch": torch.__version__,
        "cuda": torch.version.cuda,
        "cudnn": torch.backends.cudnn.version(),  # type: ignore[no-untyped-call]
        "tf32": torch.backends.cuda.matmul.allow_tf32,
    }


def synchronize(device: torch.device) -> None:
    """Waits for the current stream alone: waiting for the whole device would drain any background load."""
    if device.type == "cuda":
        torch.cuda.current_stream().synchronize()


def timed(device: torch.device, function: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    """The result, and the milliseconds until the device had finished it."""
    synchronize(device)
    start = time.perf_counter()
    result = function(*arguments)
    synchronize(device)
    return result, (time.perf_counter() - start) * 1e3
