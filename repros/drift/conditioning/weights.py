"""The chain's weights, seeded or from a checkpoint."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from reprokit.errors import SetupError, first_line, require_modules

MLP_IN = "time_embedder.linear_1"
MLP_OUT = "time_embedder.linear_2"
PROJECTION = "transformer_blocks.0.adaln_proj.linear"
NORM = "transformer_blocks.0.norm1"
FINAL_NORM = "norm_out.norm"
FINAL_LINEAR = "norm_out.linear"

FREQUENCIES = 128
TAGS = 3
PARTS = 6


def weight_shapes(hidden: int, embedding: int, mlp_width: int) -> dict[str, tuple[int, ...]]:
    linears = {
        MLP_IN: (mlp_width, 2 * FREQUENCIES),
        MLP_OUT: (embedding, mlp_width),
        PROJECTION: (TAGS * PARTS * hidden, embedding),
        FINAL_LINEAR: (2 * hidden, embedding),
    }
    shapes: dict[str, tuple[int, ...]] = {f"{norm}.weight": (hidden,) for norm in (NORM, FINAL_NORM)}
    for layer, shape in linears.items():
        shapes |= {f"{layer}.weight": shape, f"{layer}.bias": shape[:1]}
    return shapes


NAMES = tuple(weight_shapes(1, 1, 1))


def seeded_weights(hidden: int, embedding: int, generator: torch.Generator) -> dict[str, Tensor]:
    """Scaled so that activations stay near 1 at any size, as the tolerances assume."""
    weights = {}
    for name, shape in weight_shapes(hidden, embedding, mlp_width=hidden).items():
        weight = torch.randn(shape, generator=generator).mul_(shape[1] ** -0.5 if len(shape) == 2 else 0.1)
        if name.removesuffix(".weight") in (NORM, FINAL_NORM):
            weight += 1
        weights[name] = weight.to(_dtype(name))
    return weights


def load_weights(path: Path) -> dict[str, Tensor]:
    stored = _read(path)
    for name in NAMES:
        tensor = stored.get(name)
        if not isinstance(tensor, Tensor) or not tensor.is_floating_point() or not tensor.numel():
            raise SetupError(f"{path} has no floating-point tensor {name}; --help lists the names it needs")
    weights: dict[str, Tensor] = {name: stored[name].detach().to(_dtype(name)) for name in NAMES}
    hidden, embedding = sizes_of(weights)
    for name, shape in weight_shapes(hidden, embedding, weights[f"{MLP_IN}.bias"].numel()).items():
        if weights[name].shape != shape:
            raise SetupError(
                f"{name} in {path} has shape {list(weights[name].shape)}, but hidden size {hidden} and "
                f"embedding size {embedding} need {list(shape)}; give weights of one model"
            )
    return weights


def sizes_of(weights: Mapping[str, Tensor]) -> tuple[int, int]:
    """The hidden size and the embedding size."""
    return weights[f"{NORM}.weight"].numel(), weights[f"{MLP_OUT}.bias"].numel()


def _dtype(name: str) -> torch.dtype:
    return torch.float32 if name.startswith((MLP_IN, MLP_OUT)) else torch.bfloat16


def _read(path: Path) -> Mapping[str, Tensor]:
    remedy = "give --weights a .safetensors file, or a dict of tensors written by torch.save"
    if not path.is_file():
        raise SetupError(f"no such file: {path}; {remedy}")
    if path.suffix == ".safetensors":
        require_modules("safetensors")
    try:
        if path.suffix == ".safetensors":
            return _read_safetensors(path)
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise SetupError(f"cannot read {path} ({first_line(error)}); {remedy}") from error
    except Exception as error:  # A damaged file can raise nearly anything, with unsafe advice as its text.
        raise SetupError(f"{path} is not a weights file ({type(error).__name__}); {remedy}") from error
    if not isinstance(stored, Mapping):
        raise SetupError(f"{path} holds a {type(stored).__name__}; {remedy}")
    return stored


def _read_safetensors(path: Path) -> dict[str, Tensor]:
    from safetensors import safe_open  # type: ignore[import-not-found, unused-ignore]

    # Only our ten tensors: the file may be a whole model.
    with safe_open(path, framework="pt") as file:
        return {name: file.get_tensor(name) for name in set(NAMES) & set(file.keys())}
