"""What a sampler is given."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

# Both corners, the centre, and a point far outside the image.
EDGE_POINTS = ((0.0, 0.0), (1.0, 1.0), (0.5, 0.5), (-1.0, 2.0))


@dataclass(frozen=True)
class Shape:
    """Q has width x height pixels. K and V have low_width x low_height cells, which divide them evenly."""

    width: int
    height: int
    low_width: int
    low_height: int
    points: int
    heads: int = 4
    key_channels: int = 256
    value_channels: int = 1024
    kernel: int = 9

    @classmethod
    def square(cls, width: int, low: int, points: int, **others: int) -> "Shape":
        return cls(width, width, low, low, points, **others)

    @property
    def name(self) -> str:
        return f"{self.width}/{self.low_width}/{self.points}"


@dataclass(frozen=True)
class Problem:
    """Contiguous fp32 tensors on one device."""

    shape: Shape
    q: Tensor  # [height * width, key_channels]
    k: Tensor  # [low_height * low_width, key_channels]
    v: Tensor  # [low_height * low_width, value_channels]
    uv: Tensor  # [points, 2]: x then y, with the image from 0 to 1

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return self.q, self.k, self.v, self.uv

    def poisoned_output(self) -> Tensor:
        """All NaN, so that an element left unwritten cannot pass."""
        return self.q.new_full((self.shape.points, self.shape.value_channels), torch.nan)


# Fills its second argument, [points, value_channels].
Sampler = Callable[[Problem, Tensor], None]


def make_problem(shape: Shape, seed: int, device: torch.device, *, edges: bool) -> Problem:
    """Drawn on the CPU, so that every device gets the same bytes. With `edges`, points also fall outside."""
    generator = torch.Generator().manual_seed(seed)
    cells = shape.low_width * shape.low_height
    q = torch.randn(shape.width * shape.height, shape.key_channels, generator=generator)
    k = torch.randn(cells, shape.key_channels, generator=generator)
    v = torch.randn(cells, shape.value_channels, generator=generator)
    uv = torch.rand(shape.points, 2, generator=generator)
    if edges:
        uv = torch.cat([torch.tensor(EDGE_POINTS), uv * 1.4 - 0.2])[: shape.points]
    return Problem(shape, q.to(device), k.to(device), v.to(device), uv.to(device))
