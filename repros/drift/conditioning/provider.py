"""Each stage as stock PyTorch ops. Dtypes follow the weights, so in FP64 the same code is the golden."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from drift.chain import Context
from drift.conditioning.weights import (
    FINAL_LINEAR,
    FINAL_NORM,
    FREQUENCIES,
    MLP_IN,
    MLP_OUT,
    NORM,
    PARTS,
    PROJECTION,
    TAGS,
)

MAX_PERIOD = 10000
EPSILON = 1e-5


def sinusoid(context: Context) -> Tensor:
    timesteps = context.inputs["timesteps"]
    angles = timesteps[:, None] * frequencies(timesteps)[None, :]
    return torch.cat([angles.cos(), angles.sin()], dim=1)


def mlp(context: Context) -> Tensor:
    inner = functional.silu(_linear(context, MLP_IN, context.tensor("sinusoid")))
    return _linear(context, MLP_OUT, inner)


def projection(context: Context) -> tuple[Tensor, ...]:
    table = _linear(context, PROJECTION, functional.silu(context.tensor("mlp")))
    return table.view(TAGS * len(table), -1).chunk(PARTS, dim=1)


def gather(context: Context) -> list[Tensor]:
    rows = table_rows(context)
    return [part[rows] for part in context.tensors("projection")]


def norm(context: Context) -> Tensor:
    shift, scale, *_ = context.tensors("projection")
    rows = table_rows(context)
    return rms_norm(context, NORM, context.inputs["hidden"]) * (1 + scale[rows]) + shift[rows]


def residual(context: Context) -> Tensor:
    gate = context.tensors("projection")[2]
    return context.inputs["hidden"] + gate[table_rows(context)] * context.inputs["sublayer"]


def final(context: Context) -> Tensor:
    shift, scale = _linear(context, FINAL_LINEAR, functional.silu(context.tensor("mlp"))).chunk(2, dim=1)
    rows = context.inputs["timestep_indices"]
    return rms_norm(context, FINAL_NORM, context.tensor("residual")) * (1 + scale[rows]) + shift[rows]


def frequencies(like: Tensor) -> Tensor:
    steps = torch.arange(FREQUENCIES, dtype=like.dtype, device=like.device)
    return torch.exp(-math.log(MAX_PERIOD) * steps / FREQUENCIES)


def table_rows(context: Context) -> Tensor:
    return TAGS * context.inputs["timestep_indices"] + context.inputs["tags"]


def rms_norm(context: Context, layer: str, x: Tensor) -> Tensor:
    weight = context.weights[f"{layer}.weight"]
    return functional.rms_norm(x, list(weight.shape), weight, EPSILON)


def _linear(context: Context, layer: str, x: Tensor) -> Tensor:
    weight = context.weights[f"{layer}.weight"]
    return functional.linear(x.to(weight.dtype), weight, context.weights[f"{layer}.bias"])
