"""The replay as a CUDA graph, or as eager launches of the same kernels."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from replay.inputs import Floats, Inputs
from reprokit.torch_device import choose_device, device_facts


class CudaDevice:
    def __init__(self, dispatch: str) -> None:
        self._device = choose_device("cuda")
        self._graph = torch.cuda.CUDAGraph() if dispatch == "graph" else None
        self._outputs: list[Tensor] = []

    def facts(self) -> dict[str, Any]:
        return device_facts(self._device)

    def capture(self, inputs: Inputs, pairs: int) -> None:
        images = [torch.from_numpy(image).to(self._device, torch.bfloat16) for image in inputs.images]
        # Channels first, the layout that PyTorch's kernel is written for.
        self._images = [image.permute(0, 3, 1, 2).contiguous() for image in images] * pairs
        self._grid = torch.from_numpy(inputs.grid).to(self._device)
        self._launch()
        torch.cuda.synchronize()
        self._outputs.clear()
        if self._graph is not None:
            with torch.cuda.graph(self._graph):
                self._launch()
            torch.cuda.synchronize()

    def replay(self) -> None:
        if self._graph is None:
            self._launch()
        else:
            self._graph.replay()
        torch.cuda.synchronize()

    def read_back(self) -> Iterator[Floats]:
        for output in self._outputs:
            yield output.permute(0, 2, 3, 1).contiguous().cpu().float().numpy()

    def release(self) -> None:
        self._outputs.clear()
        if self._graph is not None:
            self._graph.reset()

    def close(self) -> None:
        torch.cuda.synchronize()
        torch.cuda.empty_cache()

    def _launch(self) -> None:
        self._outputs.clear()
        self._outputs.extend(grid_sample(image, self._grid) for image in self._images)


def grid_sample(image: Tensor, grid: Tensor) -> Tensor:
    """PyTorch wants one dtype, and a bf16 grid would lose the coordinates."""
    sampled = functional.grid_sample(image.float(), grid, "bilinear", "zeros", align_corners=False)
    return sampled.to(image.dtype)
