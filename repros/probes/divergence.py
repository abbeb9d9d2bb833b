"""Is the backward pass of grid_sample bit-identical from run to run?"""

from argparse import Namespace
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from probes.deterministic_mode import probe_deterministic_mode
from probes.load import LANES, background_load
from probes.pairs import Pairs, compare_pairs, report_finding
from reprokit.bits import digest, sha256
from reprokit.log import Log
from reprokit.torch_device import choose_device, device_facts, timed

IMAGE_SHAPE = (1, 3, 32, 32)
PROBE_SIZE = 32
CPU_NOTE = "Running on the CPU, where every pair should be exact: the known divergence is CUDA's."


@dataclass(frozen=True)
class Case:
    size: int
    image: Tensor
    grid: Tensor
    output_gradient: Tensor


def run(options: Namespace, log: Log) -> None:
    device = choose_device(options.device)
    cases = make_cases(options.sizes, options.seed, device)
    settings = {name: getattr(options, name) for name in ("condition", "sizes", "runs", "seed")}
    log.open(**device_facts(device, CPU_NOTE), **settings, dtype="float32", **_hashes(cases))
    if options.condition == "loaded":
        with background_load(device) as load:
            _measure_all(cases, options.runs, log)
        log.result("background_load", lanes=LANES, matrix=load.side, products=load.products)
    else:
        _measure_all(cases, options.runs, log)
    (probe,) = make_cases((PROBE_SIZE,), options.seed, device)
    outcome = probe_deterministic_mode(lambda: input_gradient(probe).cpu())
    log.result("deterministic_mode", operation="grid_sample backward", **outcome)
    log.done()


def make_cases(sizes: tuple[int, ...], seed: int, device: torch.device) -> list[Case]:
    """Drawn on the CPU, so that every device gets the same bytes. The hashes depend on this order."""
    generator = torch.Generator().manual_seed(seed)
    image = torch.randn(IMAGE_SHAPE, generator=generator).to(device)
    cases = []
    for size in sizes:
        grid = torch.rand((1, size, size, 2), generator=generator) * 2 - 1
        output_gradient = torch.randn((*IMAGE_SHAPE[:2], size, size), generator=generator)
        cases.append(Case(size, image, grid.to(device), output_gradient.to(device)))
    return cases


def input_gradient(case: Case) -> Tensor:
    image = case.image.clone().requires_grad_()
    output = functional.grid_sample(image, case.grid, "bilinear", "zeros", align_corners=False)
    return torch.autograd.grad(output, image, case.output_gradient)[0]


def _measure_all(cases: list[Case], runs: int, log: Log) -> None:
    differences = log.details["pair_differences"] = {}
    coordinates = log.details["pair_coordinates"] = {}
    compared, points = {}, []
    for case in cases:
        pairs = compared[f"at size {case.size}"] = compare_pairs(_repeat(case, runs, log))
        differences[case.size], coordinates[case.size] = pairs.differences, pairs.coordinates
        log.check("divergence", pairs.failure(f"size {case.size}"), size=case.size, **pairs.columns())
        points.append(_point(case.size, pairs))
    report_finding(compared, log, [_chart(points)])


def _point(size: int, pairs: Pairs) -> dict[str, object]:
    count, total = max(pairs.coordinates), pairs.total_coordinates
    label = f"{count} of {total}, by up to {pairs.max_difference:.2g}" if count else "identical"
    return {"x": size, "y": 100 * count / total, "label": label}


def _chart(points: list[dict[str, object]]) -> dict[str, object]:
    title = "Coordinates that differ between runs"
    return {"block": "chart", "title": title, "across": "size", "up": "% that differ", "points": points}


def _repeat(case: Case, runs: int, log: Log) -> list[Tensor]:
    input_gradient(case)  # Warms up this geometry.
    gradients = []
    for _ in range(runs):
        gradient, ms = timed(case.image.device, input_gradient, case)
        # Cloned on the device, as in the published protocol. Other ways to keep it measure less divergence.
        gradients.append(gradient.clone())
        log.iteration(ms, f"size {case.size}", digest=digest(gradient))
    return [gradient.cpu() for gradient in gradients]


def _hashes(cases: list[Case]) -> dict[str, str]:
    hashes = {"image_sha256": sha256(cases[0].image)}
    for case in cases:
        hashes[f"grid_{case.size}_sha256"] = sha256(case.grid)
        hashes[f"output_gradient_{case.size}_sha256"] = sha256(case.output_gradient)
    return hashes
