"""From the options to the sampler under test."""

from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

import torch

from naf.build import SYMBOL, build_kernel, find_nvcc
from naf.library import LibrarySampler
from naf.problem import Sampler
from naf.sparse import sparse_sampler
from reprokit.errors import SetupError
from reprokit.torch_device import choose_device
from reprokit.user_code import file_sha256, load_definition


@dataclass(frozen=True)
class Choice:
    sampler: Sampler
    device: torch.device
    facts: dict[str, str]
    note: str = ""


def choose_sampler(options: Namespace) -> Choice:
    if options.library:
        return _from_library(options.library, options)
    if options.sampler == "kernel":
        return _our_kernel(options)
    if options.sampler == "sparse":
        return _sparse(choose_device(options.device))
    if options.sampler == "auto":
        return _best_available(options)
    path = Path(options.sampler)
    if path.suffix == ".py":
        return _from_python(path, options)
    if ".so" in path.suffixes:
        return _from_library(path, options)
    raise SetupError(f"no sampler {options.sampler!r}; give --sampler kernel, sparse, FILE.so or FILE.py")


def _best_available(options: Namespace) -> Choice:
    device = choose_device(options.device)
    if device.type == "cuda" and find_nvcc():
        return _our_kernel(options)
    note = "Testing the sparse PyTorch sampler, since the kernel needs CUDA and nvcc."
    return _sparse(device, note)


def _sparse(device: torch.device, note: str = "") -> Choice:
    if device.type == "cpu":
        # Its operations are small and many, and on a busy host a thread pool makes them four times slower.
        torch.set_num_threads(1)
    return Choice(sparse_sampler, device, {"sampler": "sparse"}, note)


def _our_kernel(options: Namespace) -> Choice:
    if options.device == "cpu":
        raise SetupError("the kernel needs CUDA; drop --device cpu, or use --sampler sparse")
    device = choose_device("cuda")
    library = build_kernel(torch.cuda.get_device_capability())
    return Choice(LibrarySampler(library, SYMBOL), device, _file_facts("kernel", library))


def _from_library(path: Path, options: Namespace) -> Choice:
    sampler = LibrarySampler(path, options.symbol)
    facts = _file_facts("library", path) | {"symbol": options.symbol}
    note = f"The sampler under test is {path.name}."
    if options.library and options.sampler != "auto":
        note = f"The sampler under test is {path.name}, not {options.sampler}: --library replaces it."
    return Choice(sampler, choose_device(options.device), facts, note)


def _from_python(path: Path, options: Namespace) -> Choice:
    sampler = load_definition(path, "sample", "--sampler")
    if not callable(sampler):
        raise SetupError(f"sample in {path} is not a function; define sample(problem, out)")
    return Choice(sampler, choose_device(options.device), _file_facts("python", path))


def _file_facts(kind: str, path: Path) -> dict[str, str]:
    return {"sampler": kind, "sampler_file": str(path), "sampler_file_sha256": file_sha256(path)}
