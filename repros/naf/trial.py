"""Check a sampler against the oracle, then time it."""

import statistics
from argparse import Namespace

import torch
from torch import Tensor

from naf.oracle import dense_oracle
from naf.problem import Problem, Sampler, Shape, make_problem
from naf.samplers import choose_sampler
from naf.sparse import sparse_sampler
from reprokit.bits import digest, distance, same_bits, sha256
from reprokit.log import Log
from reprokit.torch_device import device_facts, timed

RTOL, ATOL = 3e-5, 3e-6
WARM_UP_CALLS = 2
CHECK_CALLS = 2
BASELINE_CALLS = 3
CHECK_SHAPES = (
    Shape.square(8, 2, 73, heads=2, key_channels=8, value_channels=16, kernel=3),
    Shape.square(32, 4, 73),
    Shape.square(48, 12, 73, key_channels=32, value_channels=64, kernel=5),
)
BENCHMARK_SHAPES = {
    "cuda": ((512, 32, 12000), (512, 64, 30000), (1024, 64, 30000)),
    # As many points to a cell as above.
    "cpu": ((128, 8, 750), (128, 16, 1875), (256, 16, 1875)),
}
CALLS = {"cuda": 20, "cpu": 5}
CPU_NOTE = "Running on the CPU, where the default benchmark shapes are smaller."


def run(options: Namespace, log: Log) -> None:
    choice = choose_sampler(options)
    device = choice.device
    torch.backends.cuda.matmul.allow_tf32 = False
    checks = [make_problem(shape, options.seed, device, edges=True) for shape in CHECK_SHAPES]
    calls = options.calls or CALLS[device.type]
    facts = device_facts(device, CPU_NOTE) | choice.facts
    if choice.note:
        facts["note"] = f"{choice.note} {facts.get('note', '')}".strip()
    hashes = {f"check_{problem.shape.width}_sha256": sha256(*problem.tensors) for problem in checks}
    log.open(**facts, seed=options.seed, calls=calls, rtol=RTOL, atol=ATOL, **hashes)
    for problem in checks:
        check(choice.sampler, problem, log)
    timings = []
    for sizes in () if options.no_benchmark else options.shape or BENCHMARK_SHAPES[device.type]:
        problem = make_problem(Shape.square(*sizes), options.seed, device, edges=False)
        timings.append(benchmark(choice.sampler, problem, calls, log))
    # The time of a wrong answer is of no interest.
    if timings and not log.failed:
        speed_up = _speed_up(choice.sampler, problem, timings[-1], checks[-1])
        log.finding(f"{timings[-1]:.4g} ms a call at {problem.shape.name}, {speed_up}")
    elif not log.failed:
        log.finding(f"The sampler agrees with the dense oracle on all {len(checks)} shapes")
    log.done()


def _speed_up(sampler: Sampler, problem: Problem, ms: float, small: Problem) -> str:
    """Against plain PyTorch. The sparse sampler is that already, so it is held against the dense oracle."""
    if sampler is not sparse_sampler:
        return f"{_median_ms(sparse_sampler, problem) / ms:.3g} times as fast as the sparse PyTorch sampler"
    dense = statistics.median(
        timed(small.poisoned_output().device, dense_oracle, small)[1] for _ in range(BASELINE_CALLS)
    )
    ratio = dense / _median_ms(sampler, small)
    return f"and {ratio:.3g} times as fast as the dense oracle at {small.shape.name}"


def _median_ms(sampler: Sampler, problem: Problem) -> float:
    return statistics.median(_call(sampler, problem)[1] for _ in range(BASELINE_CALLS))


def check(sampler: Sampler, problem: Problem, log: Log) -> None:
    shape = problem.shape
    expected = dense_oracle(problem)
    out, _, changed = _repeat_calls(sampler, problem, CHECK_CALLS, f"check {shape.name}", log)
    max_error, failure = _judge(out, expected, shape, "the dense oracle")
    failure = failure or _changed_bits(shape, changed, CHECK_CALLS)
    sizes = {"width": shape.width, "low": shape.low_width, "heads": shape.heads, "kernel": shape.kernel}
    log.check("oracle", failure, **sizes, points=shape.points, max_error=max_error)


def benchmark(sampler: Sampler, problem: Problem, calls: int, log: Log) -> float:
    """The median call's milliseconds."""
    shape = problem.shape
    log.details.setdefault("benchmark_input_sha256", {})[shape.name] = sha256(*problem.tensors)
    # The dense oracle would take gigabytes here. The sparse sampler is itself checked against it.
    expected = problem.poisoned_output().double()
    sparse_sampler(problem, expected)
    first, times, changed = _repeat_calls(sampler, problem, calls, shape.name, log)
    max_error, failure = _judge(first, expected, shape, "the sparse sampler in FP64")
    failure = failure or _changed_bits(shape, changed, calls)
    log.check(
        "benchmark",
        failure,
        width=shape.width,
        low=shape.low_width,
        points=shape.points,
        ms=round(statistics.median(times), 4),
        max_error=max_error,
        same_bits=not changed,
        output_bytes=first.numel() * first.element_size(),
        dense_output_bytes=shape.width * shape.height * shape.value_channels * first.element_size(),
    )
    return statistics.median(times)


def _repeat_calls(
    sampler: Sampler, problem: Problem, calls: int, case: str, log: Log
) -> tuple[Tensor, list[float], int]:
    """The first output, each call's milliseconds, and how many calls gave other bits."""
    for _ in range(WARM_UP_CALLS):
        _call(sampler, problem)
    first, ms = _call(sampler, problem)
    # Hashing takes hundreds of times as long as a call, so later outputs are compared on the device.
    first_digest = digest(first)
    log.iteration(ms, case, digest=first_digest)
    times, changed = [ms], 0
    for _ in range(calls - 1):
        out, ms = _call(sampler, problem)
        same = same_bits(out, first)
        log.iteration(ms, case, digest=first_digest if same else digest(out))
        times.append(ms)
        changed += not same
    return first, times, changed


def _call(sampler: Sampler, problem: Problem) -> tuple[Tensor, float]:
    out = problem.poisoned_output()
    return out, timed(out.device, sampler, problem, out)[1]


def _changed_bits(shape: Shape, changed: int, calls: int) -> str | None:
    if not changed:
        return None
    return f"shape {shape.name}: {changed} of {calls} calls gave other bits than the first"


def _judge(out: Tensor, expected: Tensor, shape: Shape, reference: str) -> tuple[float, str | None]:
    error = distance(out, expected)
    max_error = float(error.max())
    wrong = ~(error <= ATOL + RTOL * expected.abs())  # Written so that NaN is wrong.
    if not wrong.any():
        return max_error, None
    return max_error, (
        f"shape {shape.name}: {int(wrong.any(1).sum())} of {shape.points} points disagree with "
        f"{reference}, by up to {max_error:.1e}"
    )
