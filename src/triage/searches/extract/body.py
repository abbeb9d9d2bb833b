"""Writes a program's inputs and calls as Python statements."""

from __future__ import annotations

import keyword
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from triage.searches.extract.program import Program, Step, Tensor

_WIDTH = 102
# The names that the rest of a script uses.
_TAKEN = """torch ttnn json sys os time faulthandler run main digest load inputs results result seen
began bits i reference expected relative_error error text wide
device trace leaves forward range print len set all float complex slice"""


@dataclass(frozen=True)
class Variable:
    code: str
    # What it holds. It is None for a flat buffer, of which the ops are given views.
    tensor: Tensor | None
    # The place of its first element in the original storage, and the place after its last.
    start: int = 0
    end: float = float("inf")


class Body:
    """`making` makes the `inputs`, and `calls` is a function of them that ends by giving the `results`."""

    def __init__(self, program: Program, copies_written: bool) -> None:
        self.making: list[str] = []
        self.calls: list[str] = []
        self.inputs: list[str] = []
        # By its name beside the script, each file of the capture.
        self.files: dict[str, str] = {}
        self._names = {*_TAKEN.split(), *(step.function.partition("[")[0] for step in program.steps)}
        self._variables: dict[str, Variable] = {}
        self._streams: dict[int, str] = {0: "torch.cuda.default_stream()"}
        self._written: dict[str, str] = {}
        results: dict[str, str] = {}
        for position, step in enumerate(program.steps):
            read = {tensor.storage for tensor in step.inputs}
            # Any op of a trace may be the one, so all that it leaves counts.
            results = {name: code for name, code in results.items() if program.trace and name not in read}
            results |= self._add(step, program.steps[position - 1].stream if position else 0)
        self.results = [*results.values()]
        copies = [f"{name} = {copy}" for name, copy in self._written.items() if copies_written]
        reseeding = ["torch.manual_seed(0)"] * any(step.is_random for step in program.steps)
        self.calls = [*copies, *reseeding, *self.calls]

    def _add(self, step: Step, earlier_stream: int) -> dict[str, str]:
        """Add a step's call, and return the code of what it writes, by storage."""
        values = [self._value(argument.value, argument.name, step) for argument in step.arguments]
        given = [
            f"{argument.name}={value}" if argument.is_keyword else value
            for argument, value in zip(step.arguments, values, strict=True)
        ]
        read = {tensor.storage for tensor in step.inputs}
        new = [output for output in step.outputs if output.storage not in read]
        name = self._new_name("gradients" if step.gradients else "out") if new else ""
        assignment, function = f"{name} = " * bool(new), step.function
        if function.startswith("torch.Tensor."):
            function = f"{given.pop(0)}.{function.removeprefix('torch.Tensor.')}"
        if count := step.gradients:
            self.calls.append(
                f"leaves = [leaf.detach().requires_grad_() for leaf in ({', '.join(given[:count])})]"
            )
            lines = call_lines(f"forward = {function}", ["*leaves", *given[count:-1]])
            lines.append(f"{assignment}torch.autograd.grad(forward, leaves, {values[-1]})")
        else:
            lines = call_lines(assignment + function, given)
        stream = self._stream(step.stream)
        # The capture does not see which streams wait for which, and a script must not add a race of its own.
        if step.stream != earlier_stream:
            self.calls.append(f"{stream}.wait_stream({self._stream(earlier_stream)})")
        for context in filter(None, [step.context, step.stream and f"torch.cuda.stream({stream})"]):
            lines = [f"with {context}:", *indented(lines)]
        self.calls += lines
        self._variables |= {output.storage: Variable(name + output.path, output) for output in new}
        written = [tensor for tensor in step.inputs if tensor.is_written]
        for tensor in written:
            if (code := self._variables[tensor.storage].code) in self.inputs:
                self._written[code] = f"ttnn.clone({code})" if tensor.placement else f"{code}.clone()"
        kept = (tensor for tensor in (*written, *new) if not tensor.is_scratch)
        return {tensor.storage: self._variables[tensor.storage].code for tensor in kept}

    def _stream(self, stream: int) -> str:
        if stream not in self._streams:
            name = self._streams[stream] = self._new_name("stream")
            self.making.append(f"{name} = torch.cuda.Stream()")
            self.inputs.append(name)
        return self._streams[stream]

    def _value(self, value: Any, name: str, step: Step) -> str:
        if isinstance(value, list):
            return f"[{', '.join(self._value(item, name, step) for item in value)}]"
        if not isinstance(value, dict):
            return repr(value)
        if "tensor" in value:
            return self._tensor(step.tensors[value["tensor"]], name)
        if value.get("code") == "device" and "device" not in self.inputs:
            self.inputs.append("device")
        if "of" in value:
            return str(value["code"].format(*(self._value(item, name, step) for item in value["of"])))
        return str(value.get("code", "..."))

    def _tensor(self, tensor: Tensor, name: str) -> str:
        known = self._variables.get(tensor.storage)
        reach = sum(
            (size - 1) * stride for size, stride in zip(tensor.shape, tensor.strides or (), strict=False)
        )
        if known is None or (tensor.strides and not known.start <= tensor.offset < known.end - reach):
            known = self._variables[tensor.storage] = self._make(tensor, name)
        whole = known.tensor
        if whole and (whole.shape, whole.strides, whole.offset) == (
            tensor.shape,
            tensor.strides,
            tensor.offset,
        ):
            return known.code
        if tensor.strides is None:
            return known.code
        if whole and whole.elements == tensor.elements and all(map(_is_contiguous, (whole, tensor))):
            return f"{known.code}.view({tensor.shape})"
        return f"{known.code}.as_strided({tensor.shape}, {tensor.strides}, {tensor.offset - known.start})"

    def _make(self, tensor: Tensor, name: str) -> Variable:
        is_whole = tensor.fills_its_span
        order = (tensor.order or []) if is_whole else [0]
        shape = tuple(tensor.shape[axis] for axis in order) if is_whole else (tensor.length,)
        name = self._new_name(
            (tensor.name or ("x" if name == "self" else name.strip("_"))) + "_storage" * (not is_whole)
        )
        if tensor.file:
            self.files[f"repro_{name}.pt"] = tensor.file
            code = f'load("repro_{name}.pt")' + f".view({shape})" * (len(shape) != 1)
            code += f'.to("{tensor.device}")' * (tensor.device != "cpu")
        else:
            code = _made_up(tensor, shape)
        if order != sorted(order):
            code += f".permute{tuple(map(order.index, range(len(order))))}"
        if tensor.placement:
            self.making += call_lines(f"{name} = ttnn.from_torch", [code, tensor.placement])
        else:
            self.making.append(f"{name} = {code}")
        self.inputs.append(name)
        return Variable(name, tensor if is_whole else None, tensor.start, tensor.start + tensor.length)

    def _new_name(self, wish: str) -> str:
        wish = wish if wish.isidentifier() and not keyword.iskeyword(wish) else "x"
        names = (wish if number == 1 else f"{wish}{number}" for number in range(1, len(self._names) + 2))
        self._names.add(name := next(name for name in names if name not in self._names))
        return name


def _is_contiguous(tensor: Tensor) -> bool:
    return tensor.order == [*range(len(tensor.shape))]


def _made_up(tensor: Tensor, shape: tuple[int, ...]) -> str:
    """Return code for seeded values with the range, or the mean and spread, of the original's."""
    low, high, is_float = tensor.low, tensor.high, "int" not in tensor.dtype and tensor.dtype != "bool"
    # torch draws no numbers of these types.
    is_cast = tensor.dtype.startswith(("float8", "bool", "uint16", "uint32", "uint64"))
    options = "" if is_cast or tensor.dtype == "float32" else f", dtype=torch.{tensor.dtype}"
    options += f', device="{tensor.device}"' * (tensor.device != "cpu")
    if low is None or low == high == 0:
        code = f"torch.{'randn' if is_float and low is None else 'zeros'}({shape}{options})"
    elif low == high:
        code = f"torch.full({shape}, {low if is_float else int(low)}{options})"
    elif tensor.dtype == "bool":
        return f"(torch.rand({shape}{options}) < {tensor.mean:.2g})"
    elif not is_float:
        code = (
            f"torch.randint({int(low)}, {int(high) + 1}, {shape}{options.replace(', dtype=torch.int64', '')})"
        )
    elif low >= 0 or high <= 0 or high - low < 3.6 * tensor.spread:
        code = f"torch.empty({shape}{options}).uniform_({low:.3g}, {high:.3g})"
    elif abs(tensor.mean) < 0.1 and abs(tensor.spread - 1) < 0.1:
        code = f"torch.randn({shape}{options})"
    else:
        code = f"torch.empty({shape}{options}).normal_({tensor.mean:.2g}, {tensor.spread:.2g})"
    return code + f".to(torch.{tensor.dtype})" * is_cast


def call_lines(function: str, arguments: Sequence[str], width: int = _WIDTH) -> list[str]:
    """Return a call on one line, or else with its arguments filling the lines below."""
    text = f"{function}({', '.join(arguments)})"
    if len(text) <= width:
        return [text]
    lines = [""]
    for argument in _split(", ".join(arguments)):
        inner = re.fullmatch(r"([\w.=]+)\((.*)\)", argument)
        if inner and len(argument) > width - 4 and ")." not in argument:
            *first, last = call_lines(inner[1], [inner[2]], width - 4)
            lines += [*first, f"{last},", ""]
        elif len(lines[-1]) + len(argument) < width - 6:
            lines[-1] = f"{lines[-1]} {argument},".lstrip()
        else:
            lines.append(f"{argument},")
    return [f"{function}(", *indented([*filter(None, lines)]), ")"]


def _split(arguments: str) -> list[str]:
    """Split code at each comma that is in no bracket or string."""
    parts, depth = [""], 0
    for token in re.findall(r"""(?s)"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|, |.""", arguments):
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if token == ", " and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return parts


def indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" for line in lines]
