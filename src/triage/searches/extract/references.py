"""The code with which a script holds its op against a reference, as `--ops golden` did."""

from triage.searches.extract.program import Program

_ERROR = """def relative_error(result, expected):
    result, expected = result.cpu().double().flatten(), expected.cpu().double().flatten()
    error = (result - expected)[expected.isfinite()].norm() / expected.nan_to_num(0, 0, 0).norm().clamp(1e-30)
    return error.nan_to_num(float("inf")).item()"""
_FLOAT64 = """class Float64(torch.utils._python_dispatch.TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        args, kwargs = torch.utils._pytree.tree_map(wide, (args, kwargs or {{}}))
        if op.namespace == "aten":
            return op(*args, **kwargs)
        with self:  # The ops inside a custom op run in float64 too.
            return op.redispatch(torch._C.DispatchKeySet(torch._C.DispatchKey.{key}), *args, **kwargs)


def wide(value):
    if isinstance(value, torch.Tensor):
        return value.to(wide(value.dtype))
    return torch.float64 if isinstance(value, torch.dtype) and value.is_floating_point else value


def reference(*inputs):
    inputs = [wide(value){move} if isinstance(value, torch.Tensor) else value for value in inputs]
    with Float64():
        return run(*inputs)"""
_GOLDEN = """def reference(*inputs):
    from unittest import mock

    def golden(*args, op={function}, **kwargs):
        args, kwargs = op.preprocess_golden_function_inputs(args, kwargs)
        wide = [x.float() if torch.is_tensor(x) and x.is_floating_point() else x for x in args]
        return ttnn.get_golden_function(op)(*wide, **kwargs)

    with mock.patch.object({owner}, "{name}", {golden}):
        return run(*inputs)"""


def reference_code(program: Program) -> list[str]:
    """Return the functions `reference`, which takes what `run` takes, and `relative_error`."""
    step = program.steps[-1]
    if program.is_ttnn:
        owner, _, name = step.function.rpartition(".")
        golden = "lambda tensor, *args, **kwargs: tensor" if name == "from_torch" else "golden"
        return [_GOLDEN.format(function=step.function, owner=owner, name=name, golden=golden), _ERROR]
    is_on_card = any(tensor.device != "cpu" for tensor in step.inputs)
    # A custom op may have no kernel for the CPU.
    stays = is_on_card and "." in step.op.op
    return [
        _FLOAT64.format(key="CUDA" if stays else "CPU", move=".cpu()" * (is_on_card and not stays)),
        _ERROR,
    ]
