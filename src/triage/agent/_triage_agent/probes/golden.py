"""Holds each op against a reference on the same inputs, so that its error is its own.

An op may err by a few roundings in its format, and by what a long sum gathers in float32. That is multiplied
by its conditioning: how much the reference itself moves when each input is moved by one rounding.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any

from ..numerics import torch
from ..numerics.operands import (
    RandomState,
    Tensor,
    by_products,
    eps_of,
    is_device_call,
    is_foreign,
    is_readable,
    mapped,
    outputs_of,
    reads_of,
    shards_of,
    tensors_in,
    working_eps,
)
from ..numerics.references import Reference, inputs_of, references_of
from ..oplog.layout import OpFlag
from ..oplog.probing import OpCall, Probe

ROUNDINGS, LEAST_ROUNDINGS_IN_SUMS, FLOAT32_EPS = 4, 256, 2.0**-23
PERTURBATIONS = 3
# A custom op that is this far from itself in float64 has taken those for another format.
UNFIT_FOR_FLOAT64 = 0.5
# It stands for a nan or an inf where the reference has none.
NOT_FINITE = 1e30


class Golden(Probe):
    def __init__(self, parameter: str, stem: str, note: Callable[[str], None]) -> None:
        super().__init__(parameter, stem, note)
        # By site, the largest error that is in the records.
        self._worst: dict[int, float] = {}

    def around(self, call: OpCall) -> Generator[None, Any, None]:
        inputs = reads_of(call)
        only_drives_device = is_device_call(call) and not call.flags & OpFlag.REPLAY
        if only_drives_device or call.flags & (OpFlag.UNSET | OpFlag.HOST_READ):
            return
        is_unseen = call.flags & (OpFlag.OPAQUE | OpFlag.COLLECTIVE | OpFlag.REPLAY)
        if is_unseen or not all(map(is_readable, inputs)):
            return self.record_once(call, skipped=True)
        if not any(map(eps_of, inputs)):
            return
        copies, state = None, RandomState(call) if is_foreign(call) else None
        with suppress(Exception):
            copies = None if call.flags & OpFlag.RANDOM else inputs_of(call)
        result = yield
        outputs, passed_over = outputs_of(call, result), by_products(call, result)
        judged = [at for at, tensor in enumerate(outputs) if eps_of(tensor) and id(tensor) not in passed_over]
        if not judged:
            return
        found = None
        if copies and not (state and state.has_moved()):
            found = _judge(call, copies, outputs, judged, max(map(eps_of, inputs)))
            if state:
                state.restore()
        self.record_once(call, skipped=found is None)
        if found and (found["error"] > found["tolerance"] or found["error"] > self._worst.get(call.site, -1)):
            self._worst[call.site] = max(found["error"], self._worst.get(call.site, 0))
            self.record_at(call.number, call.site, **found)


def _judge(
    call: OpCall, copies: list[Any], outputs: list[Any], judged: list[int], eps: float
) -> dict[str, Any] | None:
    """Return the figures of the output that is furthest past its tolerance, or None with no reference."""
    for reference in references_of(call):
        with suppress(Exception):
            found = []
            shards = {position: shards_of(outputs[position]) for position in judged}
            for index, given in enumerate(copies):
                expectation = Expectation(call, reference, given)
                for position in judged:
                    if position < len(expectation.expected) and expectation.expected[position].numel():
                        own_eps = max(eps, working_eps(call, outputs[position]))
                        found.append(expectation.figures(position, shards[position][index], own_eps))
            worst = max(found, key=lambda figures: figures["error"] / figures["tolerance"])
            return None if reference.is_own_code and worst["error"] > UNFIT_FOR_FLOAT64 else worst
    return None


class Expectation:
    """What a reference gives for one call's inputs."""

    def __init__(self, call: OpCall, reference: Reference, given: Any) -> None:
        self._call, self._reference, self._given = call, reference, given
        copy = mapped(given, lambda value: value.clone() if isinstance(value, Tensor) else value)
        self.expected = reference.compute(copy)
        self._perturbed: list[list[Any]] = []

    def figures(self, position: int, output: Any, eps: float) -> dict[str, Any]:
        expected = _flat(self.expected[position])
        actual, limits = _flat(output.to(expected.device)).view(expected.shape), torch.finfo(output.dtype)
        # Where the right answer does not fit the format, any will do.
        fits = expected.abs() <= limits.max
        inputs = tensors_in(self._given)
        if not actual.isfinite().all() and not all(tensor.isfinite().all() for tensor in inputs):
            fits &= actual.isfinite()
        if not fits.all():
            actual, expected = actual.where(fits, 0), expected.where(fits, 0)
        # Below its smallest normal number, a format has fewer digits.
        size = max(expected.norm().item(), limits.tiny * math.sqrt(len(expected)))
        error = (actual - expected).norm().item() / size
        error = min(error, NOT_FINITE) if math.isfinite(error) else NOT_FINITE
        tolerance = ROUNDINGS * eps + self._roundings_in_sums(output) * min(eps, FLOAT32_EPS)
        if error > tolerance:
            changes = ((_flat(outputs[position]) - expected).where(fits, 0) for outputs in self._perturb(eps))
            gains = (change.nan_to_num(0, 0, 0).norm().item() / size / eps for change in changes)
            tolerance *= max(1, *gains)
        pcc = torch.cosine_similarity(actual - actual.mean(), expected - expected.mean(), 0, 1e-150).item()
        has_pcc = math.isfinite(pcc) and len(expected) > 1 and bool(expected.max() > expected.min())
        return {
            "output": position,
            "error": error,
            "tolerance": min(tolerance, NOT_FINITE / 2),
            "pcc": pcc if has_pcc else None,
            "is_zero": error > tolerance and not actual.any(),
        }

    def _roundings_in_sums(self, output: Any) -> float:
        inputs = tensors_in(self._given)
        longest = max((size for tensor in (*inputs, output) for size in tensor.shape), default=1)
        if "upsample" in self._call.name:
            # It works out each coordinate in float32.
            return float(max(LEAST_ROUNDINGS_IN_SUMS, ROUNDINGS * longest))
        terms = max(tensor.numel() for tensor in inputs) / max(output.numel(), 1)
        return max(LEAST_ROUNDINGS_IN_SUMS, math.sqrt(max(longest, terms)))

    def _perturb(self, eps: float) -> list[list[Any]]:
        generator = torch.Generator().manual_seed(0)

        def moved(value: Any) -> Any:
            if type(value) is float and not value.is_integer() and "attention" not in self._call.name:
                return value * (1 - eps)
            if not isinstance(value, Tensor):
                return value
            if not eps_of(value):
                return value.clone()
            bits = torch.randint(2, value.shape, generator=generator, dtype=torch.int8, device="cpu")
            signs = 2 * bits.to(value.device) - 1
            return value + value * eps * signs if value.isfinite().all() else value.clone()

        while len(self._perturbed) < PERTURBATIONS:
            self._perturbed.append(self._reference.compute(mapped(self._given, moved)))
        return self._perturbed


def _flat(tensor: Any) -> Any:
    return (torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor).double().reshape(-1)
