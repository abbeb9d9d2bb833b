"""The replay as a ttnn trace."""

import os
from collections.abc import Iterator
from importlib import metadata
from typing import Any

import torch
import ttnn  # type: ignore[import-not-found, unused-ignore]

from replay.inputs import Floats, Inputs
from reprokit.errors import SetupError, first_line

L1_SMALL_BYTES = 32 * 1024
TRACE_REGION_BYTES = 64 * 1024 * 1024
QUEUE = 0


class TenstorrentDevice:
    def __init__(self, device_id: int, dispatch: str, queues: int) -> None:
        self._device_id = device_id
        self._queues = queues
        cores = {"eth": ttnn.DispatchCoreType.ETH, "worker": ttnn.DispatchCoreType.WORKER}
        try:
            self._device = ttnn.open_device(
                device_id=device_id,
                dispatch_core_config=ttnn.DispatchCoreConfig(cores[dispatch]),
                num_command_queues=queues,
                l1_small_size=L1_SMALL_BYTES,
                trace_region_size=TRACE_REGION_BYTES,
            )
        except (RuntimeError, IndexError) as error:
            raise SetupError(
                f"cannot open Tenstorrent device {device_id} with {dispatch} dispatch "
                f"({_runtime_message(error)}); check the card with tt-smi, and --device-id"
            ) from error

    def facts(self) -> dict[str, Any]:
        cores = self._device.compute_with_storage_grid_size()
        facts = {
            "device": f"tenstorrent:{self._device_id}",
            "grid": f"{cores.x}x{cores.y}",
            "cqs": self._queues,
            "ttnn": _ttnn_version(),
            "torch": torch.__version__,
        }
        if os.environ.get("TT_METAL_MOCK_CLUSTER_DESC_PATH"):
            facts["note"] = "This is ttnn's mock device: no kernel runs, so timings and digests mean nothing."
        return facts

    def capture(self, inputs: Inputs, pairs: int) -> None:
        self._images = [self._upload(image, ttnn.bfloat16) for image in inputs.images]
        self._grid = self._upload(inputs.grid, ttnn.float32)
        # Kernels cannot be compiled while a trace is being recorded.
        warm_up = self._sample(pairs)
        ttnn.synchronize_device(self._device)
        for output in warm_up:
            ttnn.deallocate(output)
        self._trace = ttnn.begin_trace_capture(self._device, cq_id=QUEUE)
        self._outputs = self._sample(pairs)
        ttnn.end_trace_capture(self._device, self._trace, cq_id=QUEUE)
        ttnn.synchronize_device(self._device)

    def replay(self) -> None:
        ttnn.execute_trace(self._device, self._trace, cq_id=QUEUE, blocking=False)
        ttnn.synchronize_device(self._device)

    def read_back(self) -> Iterator[Floats]:
        for output in self._outputs:
            yield ttnn.to_torch(output).float().numpy()

    def release(self) -> None:
        ttnn.release_trace(self._device, self._trace)

    def close(self) -> None:
        ttnn.close_device(self._device)

    def _upload(self, array: Floats, dtype: Any) -> Any:
        return ttnn.from_torch(
            torch.from_numpy(array),
            dtype=dtype,
            layout=ttnn.ROW_MAJOR_LAYOUT,
            device=self._device,
            memory_config=ttnn.DRAM_MEMORY_CONFIG,
        )

    def _sample(self, pairs: int) -> list[Any]:
        return [
            ttnn.grid_sample(
                image,
                self._grid,
                mode="bilinear",
                padding_mode="zeros",
                align_corners=False,
                memory_config=ttnn.DRAM_MEMORY_CONFIG,
            )
            for image in self._images * pairs
        ]


def _runtime_message(error: Exception) -> str:
    """TT_FATAL and TT_THROW start with a source location; what went wrong follows `info:`."""
    _, _, info = str(error).partition("info:")
    return info.strip().splitlines()[0] if info.strip() else first_line(error)


def _ttnn_version() -> str | None:
    try:
        return metadata.version("ttnn")
    except metadata.PackageNotFoundError:  # A source checkout on PYTHONPATH.
        return None
