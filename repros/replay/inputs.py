"""The images and the grid that a replay samples."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reprokit.errors import SetupError, first_line

Floats = NDArray[np.float32]

GRID_REACH = 1.2


@dataclass(frozen=True)
class Shapes:
    """Images are [batch, height, width, channels]; the grid is [batch, rows, columns, 2]."""

    images: tuple[tuple[int, ...], ...]
    grid: tuple[int, ...]


FULL_SHAPES = Shapes(images=((8, 108, 192, 64), (8, 108, 192, 96)), grid=(8, 400, 250, 2))
SMALL_SHAPES = Shapes(images=((2, 12, 16, 8), (2, 12, 16, 12)), grid=(2, 16, 10, 2))


@dataclass(frozen=True)
class Inputs:
    images: tuple[Floats, ...]
    grid: Floats

    def hashes(self) -> dict[str, str]:
        named = {f"image{image.shape[-1]}": image for image in self.images} | {"grid": self.grid}
        return {f"{name}_sha256": hashlib.sha256(array.data).hexdigest() for name, array in named.items()}


def make_inputs(shapes: Shapes, grid_file: Path | None) -> Inputs:
    random = np.random.default_rng(0)
    if grid_file:
        grid = _load_grid(grid_file, shapes.grid)
    else:
        grid = random.uniform(-GRID_REACH, GRID_REACH, shapes.grid).astype(np.float32)
    return Inputs(tuple(random.standard_normal(shape).astype(np.float32) for shape in shapes.images), grid)


def _load_grid(path: Path, shape: tuple[int, ...]) -> Floats:
    remedy = f"give --grid a .npy file of floats with shape {list(shape)}"
    try:
        with path.open("rb") as file:
            grid = np.lib.format.read_array(file, allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise SetupError(f"cannot read {path} ({first_line(error)}); {remedy}") from error
    if grid.shape != shape or grid.dtype.kind != "f":
        raise SetupError(f"{path} holds {grid.dtype} with shape {list(grid.shape)}; {remedy}")
    return np.ascontiguousarray(grid, dtype=np.float32)
