"""The seven stages with their promises, and seeded inputs for them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from drift.chain import Backward, Chain, Fused, Settings, Stage
from drift.conditioning import candidate, provider
from drift.conditioning.weights import (
    MLP_IN,
    MLP_OUT,
    PROJECTION,
    TAGS,
    load_weights,
    seeded_weights,
    sizes_of,
)
from reprokit.errors import SetupError

STAGES = (
    Stage("sinusoid", provider.sinusoid, candidate.sinusoid, True, atol=1e-5, rtol=1e-5),
    Stage("mlp", provider.mlp, candidate.mlp, False, atol=1e-4, rtol=1e-4),
    Stage("projection", provider.projection, candidate.projection, False, atol=5e-2, rtol=2e-2),
    Stage("gather", provider.gather, candidate.gather, True, atol=5e-2, rtol=2e-2),
    Stage("norm", provider.norm, candidate.norm, True, atol=5e-2, rtol=2e-2),
    Stage("residual", provider.residual, candidate.residual, True, atol=5e-2, rtol=2e-2),
    Stage("final", provider.final, candidate.final, False, atol=5e-2, rtol=2e-2),
)
BACKWARD = Backward(
    last="gather",
    parameters=[f"{layer}.{kind}" for layer in (MLP_IN, MLP_OUT, PROJECTION) for kind in ("weight", "bias")],
    fused=Fused("projection", "gather", candidate.fused),
)
SUBLAYER_SCALE = 3.0


@dataclass(frozen=True)
class Sizes:
    hidden: int
    embedding: int
    timesteps: int
    rows: int


DEFAULT_SIZES = {"cuda": Sizes(5376, 2688, 4, 4096), "cpu": Sizes(672, 336, 4, 512)}


def build_chain(settings: Settings) -> Chain:
    default = DEFAULT_SIZES[settings.device.type]
    weights = _weights(settings, default)
    sizes = Sizes(*sizes_of(weights), settings.timesteps or default.timesteps, settings.rows or default.rows)
    inputs = _inputs(sizes, torch.Generator().manual_seed(settings.seed + 2))
    return Chain(
        stages=STAGES,
        inputs={name: tensor.to(settings.device) for name, tensor in inputs.items()},
        weights={name: tensor.to(settings.device) for name, tensor in weights.items()},
        backward=BACKWARD,
        sizes=vars(sizes),
    )


def _weights(settings: Settings, default: Sizes) -> dict[str, Tensor]:
    if settings.weights is None:
        hidden, embedding = settings.hidden or default.hidden, settings.embedding or default.embedding
        return seeded_weights(hidden, embedding, torch.Generator().manual_seed(settings.seed))
    if settings.hidden or settings.embedding:
        raise SetupError("--weights fixes the sizes; drop --hidden and --embedding")
    return load_weights(settings.weights)


def _inputs(sizes: Sizes, generator: torch.Generator) -> dict[str, Tensor]:
    """`hidden` and `sublayer` stand in for the token states and the attention output."""
    stream = (1, sizes.rows, sizes.hidden)
    return {
        "timesteps": torch.rand(sizes.timesteps, generator=generator),
        "timestep_indices": torch.randint(sizes.timesteps, (sizes.rows,), generator=generator),
        "tags": torch.randint(TAGS, (sizes.rows,), generator=generator),
        "hidden": torch.randn(stream, generator=generator).bfloat16(),
        "sublayer": (SUBLAYER_SCALE * torch.randn(stream, generator=generator)).bfloat16(),
    }
