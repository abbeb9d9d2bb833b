"""Matrix products that compete with a probe for its device."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import torch

LANES = 4
MATRIX_SIDE = {"cuda": 4096, "cpu": 256}


@dataclass
class Load:
    """`products` is known once the load has ended."""

    side: int
    products: int = 0


@contextmanager
def background_load(device: torch.device) -> Iterator[Load]:
    """Four threads, each on its own stream under CUDA. All are at work before the body starts."""
    load = Load(MATRIX_SIDE[device.type])
    left, right = torch.randn(2, load.side, load.side, device=device)
    if device.type == "cuda":
        torch.cuda.synchronize()  # Other streams are about to read them.
    stop = threading.Event()
    started = threading.Semaphore(0)

    def lane() -> int:
        try:
            multiply = _multiplier(left, right)
            multiply()
        finally:
            started.release()
        products = 1
        while not stop.is_set():
            multiply()
            products += 1
        return products

    with ThreadPoolExecutor(LANES, thread_name_prefix="background-load") as pool:
        try:
            lanes = [pool.submit(lane) for _ in range(LANES)]
            for _ in lanes:
                started.acquire()
            yield load
        finally:
            stop.set()
    # Raises if a lane died: a probe that ran without its load must not pass for one that had it.
    load.products = sum(lane.result() for lane in lanes)


def _multiplier(left: torch.Tensor, right: torch.Tensor) -> Callable[[], object]:
    if not left.is_cuda:
        return lambda: torch.mm(left, right)
    stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]

    def multiply() -> None:
        with torch.cuda.stream(stream):
            torch.mm(left, right)
        stream.synchronize()

    return multiply
