"""The backward replay: are the parameters' gradients repeatable, and how close to the golden?"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from drift.chain import Backward, Chain, Context, Op, flatten
from reprokit.bits import digest, distance, same_bits
from reprokit.log import Log
from reprokit.torch_device import timed

# Each op, with the stage name that its output goes by.
Steps = list[tuple[str, Op]]
# By parameter. One that no gradient reached is left out.
Gradients = dict[str, Tensor]


def replay_backward(chain: Chain, backward: Backward, device: torch.device, seed: int, log: Log) -> None:
    start = Context(chain.inputs, chain.weights)
    golden_steps, modes = _steps(chain, backward)
    upstream = _upstream_gradients(modes["provider"], start, seed)
    golden = _gradients(golden_steps, start.in_fp64(), backward.parameters, upstream)
    log.details["golden_gradient_absmax"] = {name: float(g.abs().max()) for name, g in golden.items()}

    def run(mode: str) -> Gradients:
        gradients, ms = timed(device, _gradients, modes[mode], start, backward.parameters, upstream)
        log.iteration(ms, f"backward {mode}", digest=digest(*gradients.values()))
        return gradients

    for mode in modes:
        first, second = run(mode), run(mode)
        for name in backward.parameters:
            if name in first and name in second and name in golden:
                _log_gradient(mode, name, first[name], second[name], golden[name], log)
            else:  # A kernel may well be forward-only.
                log.result("gradients", parameter=name, mode=mode, note="no gradient reaches it")


def _steps(chain: Chain, backward: Backward) -> tuple[Steps, dict[str, Steps]]:
    """The golden's steps, and those of each mode."""
    names = [stage.name for stage in chain.stages]
    stages = chain.stages[: names.index(backward.last) + 1]
    candidate = [(stage.name, stage.candidate) for stage in stages]
    modes = {"candidate": candidate}
    if fused := backward.fused:
        before, after = candidate[: names.index(fused.first)], candidate[names.index(fused.last) + 1 :]
        modes["fused"] = [*before, (fused.last, fused.op), *after]
    modes["provider"] = [(stage.name, stage.provider) for stage in stages]
    return [(stage.name, stage.golden or stage.provider) for stage in stages], modes


def _forward(steps: Steps, context: Context) -> list[Tensor]:
    context = replace(context, inputs={name: tensor.clone() for name, tensor in context.inputs.items()})
    for name, op in steps:
        context = context.after(name, op(context))
    return flatten(context.earlier[steps[-1][0]])


def _upstream_gradients(provider: Steps, start: Context, seed: int) -> list[Tensor]:
    """Rounded to the provider's dtype, so that the golden is given the very same values."""
    generator = torch.Generator().manual_seed(seed + 1)
    with torch.no_grad():
        return [torch.randn(out.shape, generator=generator).to(out) for out in _forward(provider, start)]


def _gradients(steps: Steps, start: Context, parameters: Sequence[str], upstream: list[Tensor]) -> Gradients:
    leaves = {name: start.weights[name].detach().requires_grad_() for name in parameters}
    outputs = _forward(steps, replace(start, weights={**start.weights, **leaves}))
    pairs = [(out, seed) for out, seed in zip(outputs, upstream, strict=True) if out.requires_grad]
    if pairs:
        torch.autograd.backward([out for out, _ in pairs], [seed.to(out.dtype) for out, seed in pairs])
    return {name: leaf.grad for name, leaf in leaves.items() if leaf.grad is not None}


def _log_gradient(mode: str, name: str, first: Tensor, second: Tensor, golden: Tensor, log: Log) -> None:
    repeats = same_bits(first, second)
    error = distance(first, golden).max()
    failure = None
    if not repeats:
        change = float(distance(first, second).max())
        failure = f"the {mode} gradient of {name} gave other bits when repeated, by up to {change:.1e}"
    log.check(
        "gradients",
        failure,
        parameter=name,
        mode=mode,
        repeats=repeats,
        max_error=float(error),
        relative_error=float(error / golden.abs().max().clamp(min=1e-30)),
        correctly_rounded=int((first == golden.to(first.dtype)).sum()) / first.numel(),
    )
