"""A sampler in a shared library, with the C signature of cuda/sampler.cu."""

import ctypes
from pathlib import Path

import torch
from torch import Tensor

from naf.problem import Problem
from reprokit.errors import RunError, SetupError, first_line


class LibrarySampler:
    def __init__(self, path: Path, symbol: str) -> None:
        try:
            library = ctypes.CDLL(str(path.resolve()))
        except OSError as error:
            raise SetupError(f"cannot load {first_line(error)}; name a shared library built here") from error
        try:
            self._function = library[symbol]
        except AttributeError as error:
            raise SetupError(
                f'{path} has no symbol {symbol}; export it as extern "C", or name yours with --symbol'
            ) from error
        self._function.argtypes = [*[ctypes.c_void_p] * 5, *[ctypes.c_uint32] * 9, ctypes.c_void_p]
        self._function.restype = ctypes.c_int
        self._name = path.name

    def __call__(self, problem: Problem, out: Tensor) -> None:
        shape = problem.shape
        status = self._function(
            *(tensor.data_ptr() for tensor in (*problem.tensors, out)),
            *(shape.points, shape.width, shape.height, shape.low_width, shape.low_height),
            *(shape.heads, shape.key_channels, shape.value_channels, shape.kernel),
            torch.cuda.current_stream().cuda_stream if out.is_cuda else None,
        )
        if status:
            hint = "" if out.is_cuda else "; it was given CPU memory, and a CUDA library needs a GPU"
            raise RunError(f"{self._name} returned status {status} for shape {shape.name}{hint}")
