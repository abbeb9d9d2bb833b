"""The definition, computed densely: attend at every pixel, then sample. It shares nothing with a sampler."""

from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

from naf.problem import Problem, Shape


def dense_oracle(problem: Problem) -> Tensor:
    shape = problem.shape
    queries = problem.q.view(shape.height, shape.width, shape.heads, -1)
    scores = torch.stack([(queries * keys).sum(-1) for keys in _taps(problem.k, shape)])
    attention = (scores * queries.shape[-1] ** -0.5).softmax(0)
    dense = queries.new_zeros(*queries.shape[:3], shape.value_channels // shape.heads)
    for weights, values in zip(attention, _taps(problem.v, shape), strict=True):
        dense += weights[..., None] * values
    planes = dense.flatten(2).permute(2, 0, 1)[None]
    grid = (problem.uv * 2 - 1)[None, None]
    return functional.grid_sample(planes, grid, "bilinear", "border", align_corners=False)[0, :, 0].T


def _taps(low: Tensor, shape: Shape) -> list[Tensor]:
    """For each tap, what every pixel sees there: the upsampled map, shifted by whole cells, zero outside."""
    step_y, step_x = shape.height // shape.low_height, shape.width // shape.low_width
    cells = low.view(shape.low_height, shape.low_width, shape.heads, -1)
    pixels = cells.repeat_interleave(step_y, 0).repeat_interleave(step_x, 1)
    margin_y, margin_x = shape.kernel // 2 * step_y, shape.kernel // 2 * step_x
    padded = functional.pad(pixels, (0, 0, 0, 0, margin_x, margin_x, margin_y, margin_y))
    return [
        padded.narrow(0, row * step_y, shape.height).narrow(1, column * step_x, shape.width)
        for row, column in product(range(shape.kernel), repeat=2)
    ]
