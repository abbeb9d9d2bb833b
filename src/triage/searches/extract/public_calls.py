"""The calls that a person would write for ops that have no public function of their own name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from triage.searches.extract.program import Argument, Program, Step, Tensor

_ATTENTION = re.compile(r"_scaled_dot_product_(cudnn|flash|efficient)_attention(?:_for_cpu)?(_backward)?")
_SUMS = ("none", "mean", "sum")
_MODES, _PADDINGS = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")


def with_checked_call(program: Program) -> Program:
    """`torch.linalg.cholesky` and its like are an `_ex` op, and then a check that raises."""
    *earlier, last = program.steps
    if not (found := re.fullmatch(r"_?linalg_(\w+)_ex", last.op.op)):
        return program
    arguments = tuple(argument for argument in last.arguments if argument.name != "check_errors")
    op = replace(last.op, op=f"linalg.{found[1]}")
    return program.with_steps(
        [*earlier, replace(last, op=op, function=f"torch.{op.op}", arguments=arguments, outputs=())]
    )


def with_public_call(program: Program) -> Program:
    """torch may then choose another kernel, so the result has to be tried like any other change."""
    *earlier, last = program.steps
    if last.function.startswith("torch.nn.functional."):
        return program
    given = {argument.name: argument.value for argument in last.arguments}
    if found := _ATTENTION.fullmatch(last.op.op):
        options = {name: given.get(name) for name in ("dropout_p", "is_causal", "scale")}
        options["attn_mask"] = given.get("attn_bias") or given.get("attn_mask")
        options = {name: value for name, value in options.items() if value}
        context = (
            f"torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.{found[1].upper()}_ATTENTION)"
        )
        last = replace(last, context=context, is_random="dropout_p" in options)
        last = _call(last, "scaled_dot_product_attention", ("query", "key", "value"), options)
    elif re.fullmatch(r"grid_sampler_[23]d(_backward)?", last.op.op):
        modes = {
            "mode": _MODES[given["interpolation_mode"]],
            "padding_mode": _PADDINGS[given["padding_mode"]],
        }
        last = _call(
            last, "grid_sample", ("input", "grid"), {**modes, "align_corners": given["align_corners"]}
        )
    elif re.fullmatch(r"nll_loss(2d)?_forward", last.op.op):
        options = {name: given[name] for name in ("weight", "ignore_index")}
        last = _call(
            last, "nll_loss", ("self", "target"), {**options, "reduction": _SUMS[given["reduction"]]}
        )
    elif last.op.op == "convolution_backward" and not given["transposed"]:
        options = {name: given[name] for name in ("stride", "padding", "dilation", "groups")}
        last = _call(last, f"conv{len(given['stride'])}d", ("input", "weight"), options)
    return program.with_steps([*earlier, last])


def _call(step: Step, function: str, tensors: Sequence[str], options: Mapping[str, Any]) -> Step:
    """Return a call of the forward function or, for a backward op, its gradient for the named tensors."""
    arguments = [
        replace(argument, is_keyword=False) for argument in step.arguments if argument.name in tensors
    ]
    arguments += (Argument(name, value, True) for name, value in options.items())
    gradients = len(tensors) if step.op.op.endswith("_backward") else 0
    if gradients:
        arguments.append(replace(step.arguments[0], name="gradient"))
    paths = [f"[{position}]" for position in range(gradients)] or [""]
    return replace(
        step,
        function=f"torch.nn.functional.{function}",
        arguments=tuple(arguments),
        gradients=gradients,
        outputs=tuple(Tensor(f"result{path}", (), "", path=path) for path in paths),
    )
