"""A sampler in plain PyTorch that attends only at the four pixels around each point."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from naf.problem import Problem, Shape

# A point gathers 400 kB of values at the benchmark's shapes, so this bounds the workspace.
BATCH_POINTS = {"cuda": 2048, "cpu": 32}


@dataclass(frozen=True)
class Axis:
    """Where points fall along x or y. Their two pixels' windows fit in kernel + 1 cells, called taps."""

    pixels: Tensor  # [points, 2]
    weights: Tensor  # [points, 2]
    taps: Tensor  # [points, kernel + 1], as positions in the padded map
    in_window: Tensor  # [points, 2, kernel + 1]


def sparse_sampler(problem: Problem, out: Tensor) -> None:
    """Computes in the dtype of `out`, so that an FP64 `out` gives a reference."""
    shape = problem.shape
    keys, values = (_padded(low.to(out.dtype), shape) for low in (problem.k, problem.v))
    batch = BATCH_POINTS[out.device.type]
    for uv, part in zip(torch.split(problem.uv, batch), torch.split(out, batch), strict=True):
        x = _axis(uv[:, 0], shape.width, shape.low_width, shape.kernel)
        y = _axis(uv[:, 1], shape.height, shape.low_height, shape.kernel)
        patch = (slice(None), y.taps[:, :, None], x.taps[:, None, :])
        weights = _merged_weights(problem, x, y, keys[patch].flatten(2, 3))
        part.copy_((weights @ values[patch].flatten(2, 3)).transpose(0, 1).flatten(1))


def _merged_weights(problem: Problem, x: Axis, y: Axis, keys: Tensor) -> Tensor:
    """[heads, points, 1, taps]: the four corners' softmaxes, blended bilinearly."""
    heads, points, taps, depth = keys.shape
    pixels = y.pixels[:, :, None] * problem.shape.width + x.pixels[:, None, :]
    queries = problem.q[pixels].to(keys.dtype).view(points, 4, heads, depth).permute(2, 0, 1, 3)
    in_window = y.in_window[:, :, None, :, None] & x.in_window[:, None, :, None, :]
    scores = (queries @ keys.mT * depth**-0.5).masked_fill(~in_window.view(points, 4, taps), -torch.inf)
    blend = y.weights[:, :, None].to(keys.dtype) * x.weights[:, None, :]
    return torch.matmul(blend.view(points, 1, 4), scores.softmax(-1))


def _axis(unit: Tensor, size: int, cells: int, kernel: int) -> Axis:
    # Rounded in fp32 as grid_sample(2 * uv - 1) does: on a wide image one ulp is more than the tolerance.
    # Its multiply and subtract are fused, and going through FP64 rounds once as they do.
    shifted = (unit * 2 - 1) + 1
    position = ((shifted.double() * size - 1) / 2).float().clamp(0, size - 1)
    first, fraction = position.long(), position.frac()
    pixels = torch.stack([first, (first + 1).clamp(max=size - 1)], 1)
    cell = pixels // (size // cells)
    taps = cell[:, :1] + torch.arange(kernel + 1, device=unit.device)
    place = taps[:, None, :] - cell[:, :, None]
    return Axis(pixels, torch.stack([1 - fraction, fraction], 1), taps, (place >= 0) & (place < kernel))


def _padded(low: Tensor, shape: Shape) -> Tensor:
    """[heads, rows, columns, depth]. The zeros give an outside tap its score of 0 and value of 0."""
    margin = shape.kernel // 2
    cells = low.view(shape.low_height, shape.low_width, shape.heads, -1).permute(2, 0, 1, 3)
    return functional.pad(cells, (0, 0, margin, margin + 1, margin, margin + 1)).contiguous()
