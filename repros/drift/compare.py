"""One stage's output on two paths."""

import math
from dataclasses import dataclass

import torch

from drift.chain import Value, flatten
from reprokit.bits import distance, same_bits


@dataclass(frozen=True)
class Comparison:
    bitwise_equal: bool
    max_abs: float
    within_tolerance: bool


def compare(actual: Value, expected: Value, atol: float = 0.0, rtol: float = 0.0) -> Comparison:
    """NaN is within no tolerance, and outputs of different shapes are infinitely far apart."""
    if shapes_of(actual) != shapes_of(expected):
        return Comparison(False, math.inf, False)
    bitwise, within, largest = True, True, torch.zeros((), dtype=torch.float64)
    for left, right in zip(flatten(actual), flatten(expected), strict=True):
        bitwise &= same_bits(left, right)
        if left.numel():
            error = distance(left, right)
            allowed = atol + rtol * right.double().abs().nan_to_num(posinf=0)
            within &= bool((error <= allowed).all())
            largest = largest.maximum(error.max().cpu())
    return Comparison(bitwise, float(largest), within)


def shapes_of(value: Value) -> list[list[int]]:
    return [list(tensor.shape) for tensor in flatten(value)]
