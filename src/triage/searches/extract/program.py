"""The ops that the capture probe has saved, and the ways to make them simpler. Each gives a new program."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from triage.model.ops import Op

# Smaller numbers among an op's arguments are more often an axis or a mode than a size.
LEAST_SIZE = 8


@dataclass(frozen=True)
class Tensor:
    # Tensors with the same storage are views of each other.
    storage: str
    shape: tuple[int, ...]
    dtype: str
    # None if it is contiguous and has its storage to itself.
    strides: tuple[int, ...] | None = None
    offset: int = 0
    device: str = "cpu"
    # Of an input: the span of its storage that the op's inputs cover, in elements, and the file that has it.
    start: int = 0
    length: int = 0
    file: str | None = None
    is_written: bool = False
    # The user's own name for it.
    name: str | None = None
    # Of its finite values, if they could be read.
    low: float | None = None
    high: float = 0.0
    mean: float = 0.0
    spread: float = 0.0
    has_nan: bool = False
    # Of a ttnn tensor: the keywords of `from_torch`, as code.
    placement: str | None = None
    # Of an output: where it is in the op's result, such as `[1]`, and whether its bits mean nothing.
    path: str = ""
    is_scratch: bool = False

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def order(self) -> list[int] | None:
        """Return its axes from the outermost in memory to the innermost, unless it has gaps or overlaps."""
        axes, strides = range(len(self.shape)), self.strides
        if strides is None or not self.elements:
            return [*axes]
        for order in ([*axes], sorted(axes, key=lambda axis: -strides[axis])):
            dense = _dense_strides(self.shape, order)
            if all(dense[axis] == strides[axis] or self.shape[axis] == 1 for axis in axes):
                return order
        return None

    @property
    def fills_its_span(self) -> bool:
        return self.order is not None and (self.strides is None or self.length == self.elements)


@dataclass(frozen=True)
class Argument:
    name: str
    # A JSON scalar or list, {"tensor": index}, {"code": text}, {"code": "f({})", "of": values}, or
    # {"missing": its type}.
    value: Any = None
    is_keyword: bool = False


@dataclass(frozen=True)
class Step:
    """One call of an op."""

    op: Op
    function: str
    arguments: tuple[Argument, ...]
    tensors: tuple[Tensor, ...] = ()
    # Empty if it never returned.
    outputs: tuple[Tensor, ...] = ()
    # The statements that make the function available.
    needs: tuple[str, ...] = ()
    is_random: bool = False
    # 0 for the default CUDA stream.
    stream: int = 0
    # A context manager that it runs under, as code.
    context: str | None = None
    # If above 0, it gives the gradients of so many leading arguments. Its last argument is the output's.
    gradients: int = 0

    @property
    def inputs(self) -> list[Tensor]:
        values = (part for argument in self.arguments for part in _parts(argument.value))
        return [self.tensors[value["tensor"]] for value in values if "tensor" in value]

    @property
    def missing(self) -> list[str]:
        """Name the arguments that could not be written out."""
        found = ((argument.name, part) for argument in self.arguments for part in _parts(argument.value))
        return [f"`{name}` ({value['missing']})" for name, value in found if "missing" in value]


@dataclass(frozen=True)
class Trace:
    queue: int = 0
    is_blocking: bool = False


@dataclass(frozen=True)
class Program:
    """Its last step is the op that failed, unless the steps are a ttnn trace."""

    steps: tuple[Step, ...]
    python: str = "python"
    versions: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    # The statements that set torch's flags.
    settings: tuple[str, ...] = ()
    opening: Step | None = None
    trace: Trace | None = None
    # The last step's number in the op log, and how often its line had called it by then.
    number: int = 0
    calls: int = 1

    @property
    def is_ttnn(self) -> bool:
        return self.steps[-1].function.startswith("ttnn.")

    @property
    def can_be_reshaped(self) -> bool:
        """A Triton kernel is told its sizes and strides in numbers, and would overrun other tensors."""
        return not any(step.op.op.startswith("triton.") for step in self.steps)

    @property
    def inputs(self) -> list[Tensor]:
        """Return the tensors that no earlier step has made."""
        made: set[str] = set()
        found: list[Tensor] = []
        for step in self.steps:
            found += (tensor for tensor in step.inputs if tensor.storage not in made)
            made |= {output.storage for output in step.outputs} - {tensor.storage for tensor in found}
        return found

    @property
    def saved(self) -> list[str]:
        """Return the storages that are loaded from files, the largest first."""
        inputs = sorted(self.inputs, key=lambda tensor: -tensor.length)
        return [*dict.fromkeys(tensor.storage for tensor in inputs if tensor.file)]

    @property
    def sizes(self) -> list[int]:
        """Return the lengths of axes that could be lowered, the largest first. Saved data keeps its own."""
        fixed = {size for tensor in self.inputs if tensor.file for size in tensor.shape}
        return sorted({size for tensor in self.inputs for size in tensor.shape} - fixed, reverse=True)

    def with_steps(self, steps: Sequence[Step]) -> Program:
        return replace(self, steps=tuple(steps))

    def made_up(self, storages: Container[str]) -> Program:
        return self._changed(
            lambda tensor: replace(tensor, file=None) if tensor.storage in storages else tensor
        )

    def contiguous(self) -> Program:
        """Give each made-up tensor that only one step uses a storage of its own, with no special strides."""
        users = Counter(
            name for step in self.steps for name in {t.storage for t in (*step.inputs, *step.outputs)}
        )
        free = {tensor.storage for tensor in self.inputs if not tensor.file and users[tensor.storage] == 1}

        def changed(tensor: Tensor) -> Tensor:
            if tensor.storage not in free or tensor.strides is None:
                return tensor
            name = f"{tensor.storage} {tensor.offset} {tensor.shape} {tensor.strides}"
            return replace(tensor, storage=name, strides=None, offset=0, start=0)

        return self._changed(changed)

    def resized(self, old: int, new: int) -> Program:
        """Change each axis of that length, the indices into it, and each argument that repeats the length."""
        sizes = {size for tensor in self.inputs for size in tensor.shape}

        def changed(tensor: Tensor) -> Tensor:
            shape = tuple(new if size == old else size for size in tensor.shape)
            is_index = "int" in tensor.dtype and tensor.low is not None and tensor.low >= 0
            if is_index and min((size for size in sizes if size >= tensor.high), default=0) == old:
                high = tensor.high * new // old
                tensor = replace(tensor, low=min(tensor.low or 0, high), high=high)
            if (order := tensor.order) is None or (tensor.length and not tensor.fills_its_span):
                return replace(tensor, shape=shape)
            strides = tensor.strides and _dense_strides(shape, order)
            return replace(tensor, shape=shape, strides=strides, length=tensor.length and math.prod(shape))

        def lowered(value: Any) -> Any:
            if isinstance(value, list):
                return [*map(lowered, value)]
            return new if type(value) is int and value == old >= LEAST_SIZE else value

        steps = (
            replace(
                step, arguments=tuple(replace(given, value=lowered(given.value)) for given in step.arguments)
            )
            for step in self.steps
        )
        return self.with_steps([*steps])._changed(changed)

    def _changed(self, change: Callable[[Tensor], Tensor]) -> Program:
        steps = (
            replace(step, tensors=tuple(map(change, step.tensors)), outputs=tuple(map(change, step.outputs)))
            for step in self.steps
        )
        return self.with_steps([*steps])


def _dense_strides(shape: Sequence[int], order: Sequence[int]) -> tuple[int, ...]:
    inner = {axis: order[position + 1 :] for position, axis in enumerate(order)}
    return tuple(math.prod(shape[other] for other in inner[axis]) for axis in range(len(shape)))


def _parts(value: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(value, Mapping):
        yield value
        value = value.get("of")
    for item in value if isinstance(value, list) else ():
        yield from _parts(item)
