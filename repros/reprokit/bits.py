"""Tensors compared as bits, where NaN equals itself and -0.0 differs from 0.0."""

import hashlib

import torch
from torch import Tensor

INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def as_bits(tensor: Tensor) -> Tensor:
    return tensor.detach().view(INTEGERS[tensor.element_size()])


def same_bits(left: Tensor, right: Tensor) -> bool:
    return left.dtype == right.dtype and torch.equal(as_bits(left), as_bits(right))


def distance(left: Tensor, right: Tensor) -> Tensor:
    """The absolute difference in FP64. Equal infinities are 0 apart; NaN stays NaN."""
    left, right = left.detach().double(), right.detach().double()
    return (left - right).abs_().masked_fill_(left == right, 0)


def sha256(*tensors: Tensor) -> str:
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(as_bits(tensor).cpu().contiguous().numpy().data)
    return digest.hexdigest()


def digest(*tensors: Tensor) -> str:
    return sha256(*tensors)[:16]
