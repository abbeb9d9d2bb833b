"""From an op's call to a script, in this process."""

import json
from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from triage.agent._triage_agent.aten.schemas import schema_of
from triage.agent._triage_agent.capture import torch_calls
from triage.agent._triage_agent.oplog.layout import OpFlag
from triage.agent._triage_agent.oplog.probing import OpCall
from triage.model.serialization import decode
from triage.searches.extract.program import Program
from triage.searches.extract.public_calls import with_public_call
from triage.searches.extract.script import Script


class Recorded(TorchDispatchMode):
    """Describes each op as the capture probe does, and keeps what it wrote."""

    def __init__(self):
        super().__init__()
        self.steps, self.results, self.files = [], [], {}

    def program(self, *positions):
        steps = [self.steps[position] for position in positions or range(len(self.steps))]
        return decode(Program, json.loads(json.dumps({"steps": steps}, allow_nan=False)))

    def run(self, program):
        """Return the results of one iteration of the program's script."""
        script = Script(program, "error")
        files, names, seen = script.body.files, {"__name__": "repro"}, []
        exec(script.text().replace("range(10)", "range(1)"), names)
        names.update(load=lambda name: self.files[files[name]].clone(), digest=seen.append)
        names["main"]()
        return seen[0]


def dispatch(mode, op, types, args=(), kwargs=None):
    kwargs, schema = kwargs or {}, schema_of(op)
    if not schema.is_logged or schema.flags & (OpFlag.UNSET | OpFlag.HOST_READ):
        return op(*args, **kwargs)
    described = torch_calls.TorchCall(OpCall("torch", schema.name, 0, 0, op, args, kwargs, 0), 1 << 20)
    described.returned(result := op(*args, **kwargs))
    for tensor in described.step["tensors"]:
        tensor["file"] = f"{len(mode.steps)} {tensor['storage']}"
        mode.files[tensor["file"]] = described.data[tensor["storage"]]
    mode.steps.append({**described.step, "op": {"op": schema.name}})
    several = result if isinstance(result, (tuple, list)) else [result]
    mode.results.append([tensor.clone() for tensor in several if tensor is not None])
    return result


# Set in the class, it would import torch.compile.
Recorded.__torch_dispatch__ = dispatch


def bits(tensors):
    return [tensor.contiguous().flatten().view(torch.uint8).tolist() for tensor in tensors]


@pytest.fixture(scope="module")
def model_step():
    torch.manual_seed(0)
    nn, functional = torch.nn, torch.nn.functional
    embed, qkv, norm, conv = nn.Embedding(20, 16), nn.Linear(16, 48), nn.LayerNorm(16), nn.Conv2d(2, 3, 3)
    tokens, grid = torch.randint(20, (2, 12)), torch.rand(2, 5, 5, 2) * 2 - 1
    with Recorded() as recorded:
        with torch.autocast("cpu"):
            mixed = qkv(norm(embed(tokens))).float()
        heads = [part.view(2, 12, 2, 8).transpose(1, 2) for part in mixed.split(16, 2)]
        image = conv(functional.gelu(functional.scaled_dot_product_attention(*heads, is_causal=True))).relu_()
        sampled = functional.grid_sample(image, grid, align_corners=False).masked_fill(
            grid[:, :1, :, 0, None] > 0, -1e9
        )
        logits = torch.cat([sampled.flatten(1)[:, ::2], image.mean((2, 3))], 1).clamp(-torch.inf, 9)
        functional.cross_entropy(logits, tokens[:, 0]).backward()
    return recorded


def test_each_op_of_a_model_gives_the_same_bits_in_its_script(model_step):
    names = [step["op"]["op"] for step in model_step.steps]
    assert len(names) > 35
    assert {"embedding_dense_backward", "native_layer_norm_backward", "convolution_backward"} <= set(names)
    for position, name in enumerate(names):
        assert bits(model_step.run(model_step.program(position))) == bits(model_step.results[position]), name


def test_all_its_ops_in_one_script_pass_their_results_on(model_step):
    program = model_step.program()
    assert len(program.saved) < len(program.steps) / 2
    assert bits(model_step.run(program)) == bits(model_step.results[-1])


@pytest.mark.parametrize(
    ("op", "function", "size"),
    [
        ("_scaled_dot_product_flash_attention_for_cpu_backward", "scaled_dot_product_attention", 12),
        ("grid_sampler_2d_backward", "grid_sample", 5),
        ("convolution_backward", "conv2d", 2),
    ],
)
def test_a_backward_op_becomes_the_gradient_of_its_public_function(model_step, op, function, size):
    position = [step["op"]["op"] for step in model_step.steps].index(op)
    program = with_public_call(model_step.program(position))
    text = Script(program, "bits").text()
    assert f"torch.nn.functional.{function}(" in text and "aten" not in text
    assert bits(model_step.run(program)[:1]) == bits(model_step.results[position][:1])
    small = program.made_up(program.saved).contiguous().resized(size, size // 2)
    assert "load" not in Script(small, "bits").text()
    assert all(size not in result.shape and result.isfinite().all() for result in model_step.run(small))


def test_aliasing_and_strides_stay_until_they_are_dropped():
    values = torch.randn(6, 40)
    with Recorded() as recorded, pytest.raises(RuntimeError, match="single memory location"):
        values.t().sin()
        described = torch_calls.TorchCall(
            OpCall("torch", "add_", 0, 0, torch.ops.aten.add_.Tensor, (values[1:], values[:-1]), {}, 0), 0
        )
        values[1:].add_(values[:-1])
    assert ".permute(1, 0)" in Script(recorded.program(0), "bits").text()
    recorded.steps.append({**described.step, "op": {"op": "add_"}})
    program = recorded.program(-1)
    with pytest.raises(RuntimeError, match="single memory location"):
        recorded.run(program)
    assert recorded.run(program.contiguous())[0].shape == (5, 40)


def test_indices_shrink_with_the_axis_that_they_index():
    target, index, rows = torch.zeros(64, 4), torch.arange(512) % 64, torch.randn(512, 4)
    with Recorded() as recorded:
        target.index_add(0, index, rows, alpha=2)
    program = recorded.program()
    small = program.made_up(program.saved).resized(64, 8).resized(512, 32)
    text = Script(small, "bits").text()
    assert "torch.index_add(x, 0, index, source, alpha=2)" in text and "randint(0, 8, (32,))" in text
    assert recorded.run(small)[0].shape == (8, 4)


def test_a_name_or_a_message_stays_text(model_step):
    names, header = {"__name__": "repro"}, ['a """\nimport hostile\\', "coding: rot13 \\N{ \0 '''\""]
    exec(Script(model_step.program(0), "bits").text(header), names)
    assert names["__doc__"].startswith('a """ import hostile\\\n') and "\\N{" in names["__doc__"]


def test_flags_are_kept_and_an_object_is_named(model_step):
    torch.backends.cuda.matmul.allow_tf32 = True
    program = replace(model_step.program(0), settings=tuple(torch_calls.settings()))
    torch.backends.cuda.matmul.allow_tf32 = False
    assert "torch.backends.cuda.matmul.allow_tf32 = True" in Script(program, "bits").text()
    call = OpCall("torch", "mul", 0, 0, torch.ops.aten.mul.Tensor, (torch.ones(1), object()), {}, 0)
    step = {**torch_calls.TorchCall(call, 0).step, "op": {"op": "mul"}}
    assert decode(Program, {"steps": [step]}).steps[0].missing == ["`other` (object)"]
