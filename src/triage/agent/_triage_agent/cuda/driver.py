"""The CUDA driver and NVRTC, by ctypes. torch has loaded both, and no compiler need be installed."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_size_t, c_uint, c_uint64, c_void_p
from functools import lru_cache
from typing import Any

from ..aten import torch

PORTABLE_AND_MAPPED = 3
INVALID_CONTEXT, NOT_READY = 201, 600
# A fault of one of the script's kernels, which every later call reports, or a capture that it has broken.
SCRIPTS_ERRORS = {4, 214, 700, 702, 709, 710, 714, 715, 716, 717, 718, 719, 901}


class DriverError(Exception):
    pass


@lru_cache(maxsize=None)  # noqa: UP033
def library() -> Any:
    cuda = ctypes.CDLL("libcuda.so.1")
    cuda.cuStreamWriteValue32_v2.argtypes = c_void_p, c_uint64, c_uint, c_uint
    return cuda


def check(status: int) -> None:
    if status and status not in SCRIPTS_ERRORS:
        name = c_char_p()
        library().cuGetErrorName(status, byref(name))
        raise DriverError((name.value or b"error %d" % status).decode())


@lru_cache(maxsize=None)  # noqa: UP033
def _context(card: int) -> c_void_p:
    device, context = ctypes.c_int(), c_void_p()
    check(library().cuDeviceGet(byref(device), card))
    check(library().cuDevicePrimaryCtxRetain(byref(context), device))
    return context


@contextmanager
def on_card(card: int) -> Iterator[None]:
    check(library().cuCtxPushCurrent_v2(_context(card)))
    try:
        yield
    finally:
        library().cuCtxPopCurrent_v2(byref(c_void_p()))


@contextmanager
def despite_capture() -> Iterator[None]:
    """While any thread captures a graph, the driver refuses some calls unless told that they are safe."""
    mode = ctypes.c_int(2)
    check(library().cuThreadExchangeStreamCaptureMode(byref(mode)))
    try:
        yield
    finally:
        library().cuThreadExchangeStreamCaptureMode(byref(mode))


def share_with_cards(address: int, size: int) -> None:
    check(library().cuMemHostRegister_v2(c_void_p(address), c_size_t(size), PORTABLE_AND_MAPPED))


def address_on_card(address: int) -> int:
    found = c_uint64()
    check(library().cuMemHostGetDevicePointer_v2(byref(found), c_void_p(address), 0))
    return found.value


def zeroed_memory(size: int, stream: int) -> int:
    found = c_uint64()
    check(library().cuMemAlloc_v2(byref(found), c_size_t(size)))
    check(library().cuMemsetD8Async(found, 0, c_size_t(size), c_void_p(stream)))
    return found.value


def load_kernels(source: bytes, card: int, names: tuple[str, ...]) -> list[c_void_p]:
    module, kernels = c_void_p(), [c_void_p() for _ in names]
    check(library().cuModuleLoadData(byref(module), _compile(source, torch.cuda.get_device_capability(card))))
    for position, name in enumerate(names):
        check(library().cuModuleGetFunction(byref(kernels[position]), module, name.encode()))
    return kernels


@lru_cache(maxsize=None)  # noqa: UP033
def _compile(source: bytes, capability: tuple[int, int]) -> Any:
    major = torch.version.cuda.partition(".")[0]
    nvrtc = ctypes.CDLL("libnvrtc.so." + ("11.2" if major == "11" else major))
    program, size = c_void_p(), c_size_t()
    options = (c_char_p * 1)(b"--gpu-architecture=sm_%d%d" % capability)
    nvrtc.nvrtcCreateProgram(byref(program), source, b"hash.cu", 0, None, None)
    if nvrtc.nvrtcCompileProgram(program, len(options), options):
        nvrtc.nvrtcGetProgramLogSize(program, byref(size))
        nvrtc.nvrtcGetProgramLog(program, text := ctypes.create_string_buffer(size.value + 1))
        raise DriverError("NVRTC could not compile the hash: " + text.value.decode(errors="replace"))
    nvrtc.nvrtcGetCUBINSize(program, byref(size))
    nvrtc.nvrtcGetCUBIN(program, binary := ctypes.create_string_buffer(size.value))
    nvrtc.nvrtcDestroyProgram(byref(program))
    return binary
