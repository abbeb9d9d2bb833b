"""Small programs, each run twice under the agent, with a log for each run.

`run` is 0 or 1. A comment `# here` marks the line that should be named.
"""

import contextlib
import ctypes
import dataclasses
import io
import json
import math
import multiprocessing
import os
import random
import sys
import tempfile
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from _triage_agent.oplog import writer
from _triage_agent.pytorch import mode
from _triage_agent.pytorch.recorder import current
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

PROGRAMS = []
library = torch.library.Library("demo", "DEF")


def program(function):
    PROGRAMS.append(function)
    return function


def custom_op(schema):
    def define(function):
        library.define(function.__name__ + schema)
        library.impl(function.__name__, function, "CPU")
        return getattr(torch.ops.demo, function.__name__)

    return define


@custom_op("(Tensor x) -> Tensor")
def racy(x):
    return x + random.random()


@custom_op("(Tensor x) -> (Tensor, Tensor)")
def with_state(x):
    return x * 2, torch.tensor(random.getrandbits(60))


@custom_op("(Tensor x, Tensor state) -> Tensor")
def racy_with_state(x, state):
    return x + random.random()


@custom_op("(Tensor(a!) out, Tensor x) -> ()")
def racy_into(out, x):
    out.copy_(x + random.random())


def garbage(*shape):
    """As `empty` may be. Writing through the address leaves no trace in the log."""
    tensor = torch.empty(*shape)
    noise = np.random.rand(*shape).astype(np.float32)
    noise.flat[-1] = math.nan
    ctypes.memmove(tensor.data_ptr(), noise.ctypes.data, noise.nbytes)
    return tensor


def work(x, steps=3):
    for _ in range(steps):
        x = (x * 1.5).sin()
    return x


@program
def deterministic(run):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.Linear(4, 1))
    weights = [each.detach() for each in model.parameters()]
    for _ in range(2):
        model(torch.randn(8, 4)).sum().backward()
        torch._foreach_sub_(weights, [each.grad for each in model.parameters()])


@program
def state_beside_a_result(run):
    with_state(torch.ones(8))
    y, state = with_state(torch.ones(8))
    racy_with_state(y, state).sum()  # here


@program
def weights_that_a_checkpoint_overwrites(run):
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4), nn.Embedding(4, 4))
    nn.init.trunc_normal_(model[0].weight)
    nn.init.orthogonal_(model[1].weight)
    nn.utils.parametrizations.weight_norm(model[0])
    nn.utils.parametrizations.spectral_norm(model[1])
    model[2].weight = nn.Parameter(torch.randn(4, 4) * 0.02)
    file = io.BytesIO()
    torch.save({name: torch.ones_like(each) for name, each in model.double().state_dict().items()}, file)
    model.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    model[:2](torch.ones(4).double()).sum().item()


@program
def weights_that_are_replaced(run):
    model = nn.Linear(4, 4)
    model.bias = nn.Parameter(0.02 * torch.randn(4))
    model.load_state_dict({"weight": torch.ones(4, 4), "bias": torch.ones(4)}, assign=True)
    model(torch.ones(4))


@program
def weights_loaded_in_parts(run):
    weight = torch.randn(4, 4)
    weight[:2], weight[2:] = torch.ones(2, 4), torch.ones(2, 4)
    racy(weight)  # here


@program
def one_weight_that_is_not_loaded(run):
    model = nn.Linear(4, 4)
    model.bias = nn.Parameter(torch.randn(4))  # here
    model.load_state_dict({"weight": torch.ones(4, 4)}, strict=False)
    racy(torch.ones(3))
    model(torch.ones(4))


@program
def partly_filled_buffers(run):
    cache = garbage(8, 4)
    cache[:2] = 1
    cache[:2].sum()
    cache.index_copy_(0, torch.tensor([2]), torch.ones(1, 4))
    torch.where(torch.arange(8)[:, None] < 3, cache * 2, 0).sum().item()
    garbage(4).half()
    torch.rand(3)
    work(torch.ones(2))


@program
def unset_memory_that_is_read(run):
    buffer = garbage(8)
    buffer[:2] = 1
    return buffer.nansum().item(), buffer.sum().item()  # here


@program
def unset_memory_behind_a_stored_result(run):
    kept, buffer = torch.zeros(2), garbage(8)
    for row in range(2):
        kept[row] = buffer[:4].sum() / 4  # here
        kept[row].item()


@program
def an_earlier_part_of_a_buffer(run):
    buffer = torch.zeros(2, 4)
    buffer[0] = racy(torch.ones(4))  # here
    buffer[1] = 1
    buffer.sum()


@program
def a_kernel_that_fills_a_buffer(run):
    out = garbage(4)
    racy_into(out, torch.ones(4))  # here
    work(out)


@program
def unseeded_dropout(run):
    functional.dropout(torch.ones(64)).sum().item()  # here


@program
def a_draw_that_is_the_result(run):
    torch.empty(3).normal_().mul_(2)  # here


@program
def a_draw_that_the_script_reads(run):
    scale = torch.empty(1).uniform_().item()  # here
    work(torch.ones(3) * scale)


@program
def a_loader_in_order(run):
    for (batch,) in DataLoader(TensorDataset(torch.arange(16.0)), batch_size=4):
        work(batch)


@program
def a_shuffling_loader(run):
    for (batch,) in DataLoader(TensorDataset(torch.arange(64.0)), batch_size=8, shuffle=True):  # here
        work(batch)


@program
def numpy_input(run):
    list(DataLoader([1, 2]))
    torch.rand(3)
    x = torch.from_numpy(np.random.rand(4))
    work(x + 1)  # here


@program
def numpy_changes_a_tensor(run):
    x = torch.ones(4)
    x.numpy()[0] = run
    work(x + 1)  # here


@program
def a_python_number(run):
    work(torch.ones(4) * random.random())  # here


@program
def another_tensor_is_picked(run):
    batches = [torch.ones(4), torch.zeros(4)]
    work(batches[run] + 1)  # here


@program
def another_slice_is_picked(run):
    data = torch.arange(8.0).view(2, 4)
    work(data[run] + 1)  # here


@program
def a_branch(run):
    x = work(torch.ones(4))
    if not run:
        x = x.cos()  # here
        x = x + 1
    else:
        x = x.tanh()
    work(x)


@program
def a_branch_at_the_end(run):
    x = work(torch.ones(4))
    x.tanh() if run else x.cos()  # here


@program
def a_step_that_only_the_second_run_takes(run):
    x = work(torch.ones(4))
    if run:
        x = x.cos()  # here
    work(x)


@program
def a_branch_on_bits_that_differ(run):
    x = racy(torch.ones(4))  # here
    work(x.cos() if run else x.tanh())


@program
def evaluation_at_other_steps(run):
    x = torch.ones(4)
    for step in range(12):
        if step % 5 == run:
            work(torch.full((4,), step + 0.5)).sum().item()
        x = work(x + step)


@program
def extra_ops_and_then_a_race(run):
    x = torch.ones(4)
    for _ in range(3 + 4 * run):
        x.sum().item()
    racy(work(x))  # here


@program
def a_run_that_is_longer(run):
    work(torch.ones(4), 3 + 5 * run)


@program
def a_background_thread(run):
    thread = threading.Thread(target=work, args=(torch.ones(2), 5 + 20 * run))
    thread.start()
    if run:
        thread.join()
    x = work(torch.ones(4), 10)
    thread.join()
    racy(x)  # here


@program
def threads_in_another_order(run):
    thread = threading.Thread(target=work, args=(torch.ones(2),))
    for step in (0, 1):
        if step == run:
            thread.start()
            thread.join()
        torch.ones(3).cos()


@program
def a_pool_of_threads(run):
    items = [torch.full((2,), float(each)) for each in range(12)]
    with ThreadPoolExecutor(2 + run) as pool:
        meeting = threading.Barrier(2 + run)
        list(pool.map(lambda x: (meeting.wait(), work(x)), items[:: 1 - 2 * run]))


@program
def a_difference_that_is_absorbed(run):
    (racy(torch.ones(4)) > 0).sum().item()
    work(racy(torch.ones(4)))  # here


class NoisyItems(TensorDataset):
    def __getitem__(self, index):
        return self.tensors[0][index] + np.random.default_rng().random() * (index == 3)


@program
def noise_in_a_loaders_worker(run):
    for batch in DataLoader(
        NoisyItems(torch.arange(8.0)), batch_size=2, num_workers=2, multiprocessing_context="fork"
    ):
        work(batch)


def in_processes(function, *arguments):
    processes = [
        multiprocessing.get_context("fork").Process(target=function, args=each) for each in arguments
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
        assert process.exitcode == 0


def work_on(*items):
    for item in items:
        work(torch.full((2,), item))


@program
def processes_that_share_out_work(run):
    in_processes(work_on, *([(1.0, 2.0), (3.0,)] if run else [(3.0, 1.0), (2.0,)]))


def train_on_rank(rank, store, spoil):
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    # The other rank's initial weights are overwritten by those of rank 0.
    torch.manual_seed(os.getpid() * rank)
    model = nn.Linear(4, 4)
    for parameter in model.parameters():
        torch.distributed.broadcast(parameter.detach(), 0)
    for step in range(3):
        x = work(torch.ones(4), 1 + 9 * rank)
        model(spoil(x) if (rank, step) == (1, 1) else x).sum().backward()
        torch.distributed.all_reduce(model.weight.grad)
        model.weight.detach().sub_(model.weight.grad)


def on_two_ranks(spoil):
    with tempfile.TemporaryDirectory() as folder:
        in_processes(train_on_rank, *((rank, f"{folder}/store", spoil) for rank in (0, 1)))


@program
def a_race_on_one_rank(run):
    on_two_ranks(lambda x: racy(x))  # here


@program
def a_nan_on_one_rank(run):
    on_two_ranks(lambda x: (-x).sqrt())  # here


def add_up_with_a_rank_that_has_no_log(rank, store):
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    with mode.paused() if rank else contextlib.nullcontext():
        total = torch.full((4,), float(os.getpid() * rank))
        torch.distributed.all_reduce(total)
        work(total)


@program
def a_rank_with_no_log(run):
    with tempfile.TemporaryDirectory() as folder:
        in_processes(add_up_with_a_rank_that_has_no_log, *((rank, f"{folder}/store") for rank in (0, 1)))


@program
def writes_by_index(run):
    torch.zeros(4)[torch.zeros(8, dtype=torch.long)] = torch.arange(8.0)


@program
def division_by_zero(run):
    mask = torch.full((4, 4), -math.inf).triu(1) + torch.ones(4, 4).tril().log()
    scores = (torch.ones(4, 4) + mask).masked_fill(torch.eye(4) == 2, -math.inf).softmax(-1)
    functional.scaled_dot_product_attention(*[scores[None, None]] * 3, attn_mask=mask)
    torch.where(scores > 0, scores / scores, 0).sum()
    torch.zeros(2) / 0
    x = 1 / scores  # here
    (x - x).sum().item()


@program
def a_row_that_is_all_masked(run):
    scores = torch.ones(2, 2).masked_fill(torch.ones(2, 2) > 0, -math.inf)
    scores.softmax(-1).sum()  # here


@program
def a_nan_in_the_backward_pass(run):
    x = torch.zeros(2, requires_grad=True)
    y = (x * x).sqrt()  # here
    y.sum().backward()


@program
def a_nan_in_the_data(run):
    torch.where(torch.ones(2) > 0, torch.tensor(math.nan), 1.0).sum()
    work(torch.from_numpy(np.array([1, math.nan])) + 1)  # here


@program
def scaled_gradients(run):
    weight = nn.Parameter(torch.ones(2))
    # A real optimizer would import all of torch.compile, which takes seconds.
    optimizer = types.SimpleNamespace(param_groups=[{"params": [weight]}])
    scaler = torch.amp.GradScaler("cpu", 2.0**20)
    scaler.scale((weight.half() * 2).sum().float()).backward()
    assert weight.grad.isinf().all()
    scaler.step(optimizer)


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(11, 8), nn.Linear(8, 11)
        self.block = nn.TransformerEncoderLayer(8, 2, 16, 0.1, "gelu", batch_first=True, norm_first=True)
        self.block.self_attn.dropout = 0

    def forward(self, tokens):
        logits = self.head(self.block(self.embedding(tokens)))
        return functional.cross_entropy(logits.flatten(0, 1), tokens.flatten())


class Planter:
    """Flips one bit of one op's output, underneath the agent, as a faulty kernel would."""

    def __init__(self):
        self.target, self.count, self.planted = None, 0, None
        self._schema_of = mode.schema_of

    def schema_of(self, op):
        schema = self._schema_of(op)

        def call(*args, **kwargs):
            result = schema.call(*args, **kwargs)
            self.count += 1
            outputs = result if isinstance(result, tuple) else (result,)
            first = next((each for each in outputs if isinstance(each, torch.Tensor)), None)
            if self.count == self.target and first is not None and "empty" not in schema.name:
                self.planted = schema.name
                self._flip(first)
            return result

        return dataclasses.replace(schema, call=call) if schema.is_logged else schema

    def _flip(self, tensor):
        chance = random.Random(self.target)
        bits = tensor.detach().view(torch.int32) if tensor.is_floating_point() else tensor
        bits[tuple(chance.randrange(size) for size in tensor.shape)] ^= 1 << chance.randrange(23)


def plant_in_each_op(folder):
    torch.manual_seed(0)
    with mode.paused():
        model, tokens = Transformer(), torch.randint(11, (2, 5))
    planter, planted = Planter(), {}
    mode.schema_of = planter.schema_of
    mode._schemas.clear()
    for target in range(10_000):
        model.zero_grad()
        torch.manual_seed(1)
        start_log(folder / str(target))
        planter.target, planter.count, planter.planted = target, 0, None
        model(tokens).backward()
        if planter.planted:
            planted[target] = planter.planted
        if target == planter.count:
            break
    (folder / "planted.json").write_text(json.dumps(planted))


def start_log(folder):
    writer.FOLDER = str(folder)
    writer._logs.clear()
    current.forget()


def main(folder):
    for function in PROGRAMS:
        for run in (0, 1):
            torch.manual_seed(100 + run)
            start_log(folder / function.__name__ / str(run))
            function(run)
    plant_in_each_op(folder / "planted")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
