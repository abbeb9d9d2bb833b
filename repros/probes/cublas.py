"""Does a deterministic torch.mm need CUBLAS_WORKSPACE_CONFIG?"""

import os
from argparse import Namespace
from collections.abc import Callable

import torch
from torch import Tensor

from probes.deterministic_mode import deterministic_mode, probe_deterministic_mode
from probes.pairs import compare_pairs, report_finding
from reprokit.bits import digest, sha256
from reprokit.log import Log
from reprokit.torch_device import choose_device, device_facts, timed

VARIABLE = "CUBLAS_WORKSPACE_CONFIG"

# One run: a product from each stream, by the stream's name.
Multiply = Callable[[], dict[str, Tensor]]


def run(options: Namespace, log: Log) -> None:
    device = choose_device("cuda")
    generator = torch.Generator().manual_seed(options.seed)
    left, right = (torch.randn(options.size, options.size, generator=generator).to(device) for _ in "lr")
    log.open(
        **device_facts(device),
        **{name: getattr(options, name) for name in ("condition", "size", "runs", "streams", "seed")},
        cublas_workspace_config=os.environ.get(VARIABLE),
        left_sha256=sha256(left),
        right_sha256=sha256(right),
    )
    if options.condition == "probe":
        outcome = probe_deterministic_mode(lambda: torch.mm(left, right).cpu())
        log.result("deterministic_mode", operation="torch.mm", workspace=_workspace(), **outcome)
        log.finding(f"`torch.mm` {outcome['outcome']} in deterministic mode")
    elif options.condition == "deterministic":
        with deterministic_mode(True):
            compare_runs(lambda: {"default stream": torch.mm(left, right)}, device, options.runs, log)
    else:
        compare_runs(_on_streams(left, right, options.streams), device, options.runs, log)
    log.done()


def compare_runs(multiply: Multiply, device: torch.device, runs: int, log: Log) -> None:
    products: dict[str, list[Tensor]] = {stream: [] for stream in multiply()}  # Also the warm-up.
    for _ in range(runs):
        latest, ms = timed(device, multiply)
        for stream, product in latest.items():
            products[stream].append(product)
            log.iteration(ms, stream, digest=digest(product))
    differences = log.details["pair_differences"] = {}
    compared = {}
    for stream, results in products.items():
        pairs = compared[f"on {stream}"] = compare_pairs(results)
        differences[stream] = pairs.differences
        log.check("cublas", pairs.failure(stream), stream=stream, workspace=_workspace(), **pairs.columns())
    report_finding(compared, log)


def _on_streams(left: Tensor, right: Tensor, count: int) -> Multiply:
    streams = {f"stream {index}": torch.cuda.Stream() for index in range(count)}  # type: ignore[no-untyped-call]

    def multiply() -> dict[str, Tensor]:
        products = {}
        # All are queued before any is waited for, so that they overlap.
        for name, stream in streams.items():
            with torch.cuda.stream(stream):
                products[name] = torch.mm(left, right)
        torch.cuda.synchronize()
        return products

    return multiply


def _workspace() -> str:
    return os.environ.get(VARIABLE, "unset")
