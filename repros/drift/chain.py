"""What a chain is made of. A --chain or --candidate file imports from here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from torch import Tensor

# A stage's output: a tensor, or sequences of them nested to any depth.
Value = Tensor | Sequence["Value"]


@dataclass(frozen=True)
class Context:
    """What an op may read. `earlier` holds the outputs of its own path so far, by stage, in order."""

    inputs: Mapping[str, Tensor]
    weights: Mapping[str, Tensor]
    earlier: Mapping[str, Value] = field(default_factory=dict)

    def tensor(self, stage: str) -> Tensor:
        """The output of an earlier stage that gives one tensor."""
        (only,) = self.tensors(stage)
        return only

    def tensors(self, stage: str) -> list[Tensor]:
        return flatten(self.earlier[stage])

    def after(self, stage: str, output: Value) -> "Context":
        return replace(self, earlier={**self.earlier, stage: output})

    def in_fp64(self) -> "Context":
        def widen(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
            return {name: t.double() if t.is_floating_point() else t for name, t in tensors.items()}

        return Context(widen(self.inputs), widen(self.weights))


Op = Callable[[Context], Value]


@dataclass(frozen=True)
class Stage:
    """The golden is given inputs and weights in FP64; by default it is the provider's own code."""

    name: str
    provider: Op
    candidate: Op
    # The promises: equal to the provider when fed the provider's inputs, and this close to the golden.
    bitwise_when_isolated: bool
    atol: float
    rtol: float
    golden: Op | None = None


@dataclass(frozen=True)
class Fused:
    """One op that does the work of the stages from `first` to `last`."""

    first: str
    last: str
    op: Op


@dataclass(frozen=True)
class Backward:
    """Gradients of these weights, back from the output of the stage `last`."""

    last: str
    parameters: Sequence[str]
    fused: Fused | None = None


@dataclass(frozen=True)
class Chain:
    stages: Sequence[Stage]
    inputs: Mapping[str, Tensor]
    weights: Mapping[str, Tensor] = field(default_factory=dict)
    backward: Backward | None = None
    # Shown in the open record.
    sizes: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Settings:
    """The command line, for a chain's builder. None means that the user left the choice to it."""

    device: torch.device
    seed: int = 0
    weights: Path | None = None
    hidden: int | None = None
    embedding: int | None = None
    timesteps: int | None = None
    rows: int | None = None


def flatten(value: Value) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    return [tensor for item in value for tensor in flatten(item)]


def op_name(op: Op) -> str:
    return f"{op.__module__}.{getattr(op, '__qualname__', type(op).__name__)}"
