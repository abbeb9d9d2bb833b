"""What an op log costs a GPT-2 step on a GPU, beside the bare step and PyTorch's DebugMode with hashes.

It needs an NVIDIA GPU with 40 GB, and transformers. Each way of running is a process of its own, and they
take turns. Exits 1 if a target is missed.
"""

from __future__ import annotations

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WAYS = ("bare", "empty mode", "log", "hash", "DebugMode")
SIZES = ((16, 1024), (1, 128))
TARGETS = {((16, 1024), "hash"): 1.25, ((16, 1024), "log"): 1.12, ((1, 128), "hash"): 2.7}
TURNS, WARM_UP, STEPS = 5, 2, 5


def observer(way: str) -> contextlib.AbstractContextManager[object]:
    from torch.utils._debug_mode import DebugMode
    from torch.utils._python_dispatch import TorchDispatchMode

    class Empty(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            return op(*args, **(kwargs or {}))

    stack = contextlib.ExitStack()
    if way == "DebugMode":
        stack.enter_context(DebugMode())
        stack.enter_context(DebugMode.log_tensor_hashes())
    elif way == "empty mode":
        stack.enter_context(Empty())
    return stack


def serve(way: str) -> None:
    """For each line with a batch size and a length, prints the median seconds of some steps."""
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    with torch.device("cuda"):
        model = GPT2LMHeadModel(GPT2Config(attn_pdrop=0, embd_pdrop=0, resid_pdrop=0))

    def step(tokens: torch.Tensor) -> float:
        torch.cuda.synchronize()
        began = time.perf_counter()
        with observer(way):
            with torch.autocast("cuda", torch.bfloat16):
                loss = model(tokens, labels=tokens).loss
            loss.backward()
        torch.cuda.synchronize()
        model.zero_grad()
        return time.perf_counter() - began

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}", flush=True)
    for line in sys.stdin:
        tokens = torch.randint(50257, tuple(map(int, line.split())), device="cuda")
        seconds = [step(tokens) for _ in range(WARM_UP + (1 if way == "DebugMode" else STEPS))]
        torch.cuda.empty_cache()
        print(statistics.median(seconds[WARM_UP:]), flush=True)


def start(way: str, folder: Path, marks: str) -> subprocess.Popen[str]:
    from triage.recorder.command import agent_variables, environment_with

    changes = {}
    if way in ("log", "hash"):
        changes = agent_variables(folder, None)
        changes |= {"TRIAGE_OPS": way, "TRIAGE_TRIAL_DIR": str(folder / way), "TRIAGE_OP_MARKS": marks}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(
        [sys.executable, __file__, way], env=environment_with(changes), text=True, **pipes
    )


def take_turn(child: subprocess.Popen[str], size: tuple[int, int]) -> float:
    print(*size, file=child.stdin, flush=True)
    return float(child.stdout.readline())


def measure(children: dict[str, subprocess.Popen[str]], size: tuple[int, int]) -> bool:
    turns = [{way: take_turn(child, size) for way, child in children.items()} for _ in range(TURNS)]
    print(f"{size[0]} x {size[1]}: bare {statistics.median(turn['bare'] for turn in turns) * 1000:.1f} ms")
    is_met = True
    for way in WAYS[1:]:
        ratios = [turn[way] / turn["bare"] for turn in turns]
        ratio, target = statistics.median(ratios), TARGETS.get((size, way))
        goal = f", target {target}" if target else ""
        print(f"  {way:<11}{ratio:.3f} ({min(ratios):.3f} to {max(ratios):.3f}){goal}")
        is_met &= target is None or ratio <= target
    return is_met


def main() -> int:
    from triage.ops.log.reader import read_logs

    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory(dir="/dev/shm") as marks:
        children = {way: start(way, Path(folder), marks) for way in WAYS}
        print(*{child.stdout.readline().strip() for child in children.values()})
        are_met = [measure(children, size) for size in SIZES]
        for child in children.values():
            child.communicate()
        for way in ("log", "hash"):
            (log,) = read_logs(Path(folder) / way / "ops", Path(marks))
            print(f"{way}: {log.total:,} ops", *log.notes)
            # A log that has stopped costs nothing.
            are_met.append(not log.stopped)
    return 0 if all(are_met) else 1


if __name__ == "__main__":
    sys.exit(serve(sys.argv[1]) if sys.argv[1:] else main())
