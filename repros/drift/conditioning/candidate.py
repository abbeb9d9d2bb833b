"""A second implementation, the way a kernel author would write it.

Reductions are split and added in a fixed order, so they round differently from the provider's.
The other stages move work around, but keep every rounding step and so every bit.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from drift.chain import Context
from drift.conditioning.provider import frequencies, rms_norm, table_rows
from drift.conditioning.weights import (
    FINAL_LINEAR,
    FINAL_NORM,
    MLP_IN,
    MLP_OUT,
    NORM,
    PARTS,
    PROJECTION,
    TAGS,
)

SPLITS = 8


def sinusoid(context: Context) -> Tensor:
    timesteps = context.inputs["timesteps"]
    angles = torch.outer(timesteps, frequencies(timesteps))
    return torch.stack([angles.cos(), angles.sin()], dim=1).flatten(1)


def mlp(context: Context) -> Tensor:
    inner = functional.silu(_split_linear(context, MLP_IN, context.tensor("sinusoid")))
    return _split_linear(context, MLP_OUT, inner)


def projection(context: Context) -> tuple[Tensor, ...]:
    return _modulation_table(context).bfloat16().chunk(PARTS, dim=1)


def gather(context: Context) -> tuple[Tensor, ...]:
    return _gather_parts(torch.cat(context.tensors("projection"), dim=1), table_rows(context))


def fused(context: Context) -> tuple[Tensor, ...]:
    """Projection and gather as one op: the table's gradient stays in fp32 between them."""
    return _gather_parts(_modulation_table(context), table_rows(context))


def norm(context: Context) -> Tensor:
    shift, scale, *_ = context.tensors("projection")
    return _modulate(rms_norm(context, NORM, context.inputs["hidden"]), shift, scale, table_rows(context))


def residual(context: Context) -> Tensor:
    gates = context.tensors("projection")[2].index_select(0, table_rows(context))
    return (context.inputs["sublayer"] * gates).add_(context.inputs["hidden"])


def final(context: Context) -> Tensor:
    table = _split_linear(context, FINAL_LINEAR, functional.silu(context.tensor("mlp"))).bfloat16()
    shift, scale = table.chunk(2, dim=1)
    normed = rms_norm(context, FINAL_NORM, context.tensor("residual"))
    return _modulate(normed, shift, scale, context.inputs["timestep_indices"])


def _split_linear(context: Context, layer: str, x: Tensor) -> Tensor:
    """In fp32: the bias, then each eighth of the reduction in turn."""
    weight = context.weights[f"{layer}.weight"]
    total = context.weights[f"{layer}.bias"].float()
    for inputs, weights in zip(x.to(weight.dtype).chunk(SPLITS, 1), weight.chunk(SPLITS, 1), strict=True):
        total = total + inputs.float() @ weights.float().T
    return total


def _modulation_table(context: Context) -> Tensor:
    table = _split_linear(context, PROJECTION, functional.silu(context.tensor("mlp")))
    return table.view(TAGS * len(table), -1)


def _modulate(normed: Tensor, shift: Tensor, scale: Tensor, rows: Tensor) -> Tensor:
    """Adds the 1 to the small table, not to every gathered row."""
    return (normed * (1 + scale).index_select(0, rows)).add_(shift.index_select(0, rows))


def _gather_parts(table: Tensor, rows: Tensor) -> tuple[Tensor, ...]:
    gathered: Tensor = _RowGather.apply(table, rows)  # type: ignore[no-untyped-call]
    return gathered.chunk(PARTS, dim=1)


class _RowGather(torch.autograd.Function):
    """Gathers bf16 rows. Its gradient is an fp32 matrix product, which needs no atomic adds."""

    @staticmethod
    def forward(saved: Any, table: Tensor, rows: Tensor) -> Tensor:
        saved.save_for_backward(rows)
        saved.table_rows, saved.table_dtype = len(table), table.dtype
        return table.bfloat16().index_select(0, rows)

    @staticmethod
    def backward(saved: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (rows,) = saved.saved_tensors
        membership = functional.one_hot(rows, saved.table_rows).float()
        return (membership.T @ gradient.float()).to(saved.table_dtype), None
