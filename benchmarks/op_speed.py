"""What an op log costs a GPT-2 step on a GPU, beside the bare step and PyTorch's DebugMode with hashes.

It needs an NVIDIA GPU with 40 GB, and transformers. Each way of running is a process of its own, and they
take turns. Name some ways to run only those. Exits 1 if a target is missed.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WAYS = ("bare", "empty mode", "log", "hash", "values", "twice", "DebugMode")
LOGGED = ("log", "hash", "values", "twice")
SIZES = ((16, 1024), (1, 128))
TARGETS = {((16, 1024), "hash"): 1.3, ((16, 1024), "log"): 1.12, ((1, 128), "hash"): 3.5}
TARGETS |= {((16, 1024), "values"): 1.5, ((16, 1024), "twice"): 3.0}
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
    """Answers each line, which holds what to measure, a batch size and a length, with one line of JSON."""
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    with torch.device("cuda"):
        model = GPT2LMHeadModel(GPT2Config(attn_pdrop=0, embd_pdrop=0, resid_pdrop=0))

    def run(tokens: torch.Tensor, steps: int = 1) -> tuple[float, float]:
        """The seconds of a step, and those until the host had queued the last forward pass."""
        torch.cuda.synchronize()
        began = time.perf_counter()
        for _ in range(steps):
            model.zero_grad()
            with observer(way):
                with torch.autocast("cuda", torch.bfloat16):
                    loss = model(tokens, labels=tokens).loss
                queued = time.perf_counter()
                loss.backward()
        torch.cuda.synchronize()
        return (time.perf_counter() - began) / steps, queued - began

    def times(tokens: torch.Tensor) -> dict[str, float]:
        steps = 1 if way == "DebugMode" else STEPS
        run(tokens, WARM_UP)
        step, forward = map(statistics.median, zip(*(run(tokens) for _ in range(steps)), strict=True))
        return {"step": step, "forward": forward, "unwaited": run(tokens, steps)[0]}

    def kernels(tokens: torch.Tensor) -> dict[str, float]:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            run(tokens)
        seconds = {"model": 0.0, "triage": 0.0}
        for event in profile.key_averages():
            seconds["triage" if event.key.startswith("triage_") else "model"] += event.device_time_total / 1e6
        return seconds

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}", flush=True)
    for wanted, *size in map(str.split, sys.stdin):
        tokens = torch.randint(50257, tuple(map(int, size)), device="cuda")
        answer = {"times": times, "kernels": kernels}[wanted](tokens)
        torch.cuda.empty_cache()
        print(json.dumps(answer), flush=True)


def start(way: str, folder: Path, marks: str) -> subprocess.Popen[str]:
    from triage.recorder.command import agent_variables, environment_with

    changes = {}
    if way in LOGGED:
        changes = agent_variables(folder, os.environ.get("PYTHONPATH"))
        changes |= {"TRIAGE_OPS": way, "TRIAGE_TRIAL_DIR": str(folder / way), "TRIAGE_OP_MARKS": marks}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(
        [sys.executable, __file__, "serve", way], env=environment_with(changes), text=True, **pipes
    )


def ask(child: subprocess.Popen[str], wanted: str, size: tuple[int, int]) -> dict[str, float]:
    print(wanted, *size, file=child.stdin, flush=True)
    return json.loads(child.stdout.readline())


def measure(children: dict[str, subprocess.Popen[str]], size: tuple[int, int]) -> bool:
    turns = [{way: ask(child, "times", size) for way, child in children.items()} for _ in range(TURNS)]
    print(f"{size[0]} x {size[1]}")
    is_met = True
    for way in children:
        ratios = [turn[way]["step"] / turn["bare"]["step"] for turn in turns]
        unwaited = statistics.median(turn[way]["unwaited"] / turn["bare"]["unwaited"] for turn in turns)
        step, forward = (statistics.median(turn[way][key] for turn in turns) for key in ("step", "forward"))
        ratio, target = statistics.median(ratios), TARGETS.get((size, way))
        print(
            f"  {way:<11}{ratio:.3f} ({min(ratios):.3f} to {max(ratios):.3f}), target {target or 'none'};",
            f"{unwaited:.3f} with no wait between steps;",
            f"a step takes {step * 1e3:.1f} ms, and queueing its forward pass {forward * 1e3:.1f} ms",
        )
        is_met &= target is None or ratio <= target
    return is_met


def main(ways: list[str]) -> int:
    from triage.ops.log.reader import read_logs

    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory(dir="/dev/shm") as marks:
        children = {way: start(way, Path(folder), marks) for way in dict.fromkeys(["bare", *ways])}
        print(*{child.stdout.readline().strip() for child in children.values()})
        are_met = [measure(children, size) for size in SIZES]
        # This comes last, since launches stay slower once the profiler has run.
        logged = [way for way in LOGGED if way in children]
        for size, way in itertools.product(SIZES, logged):
            seconds = ask(children[way], "kernels", size)
            print(
                *size, way, "on the card:", *(f"{name} {each * 1e3:.1f} ms" for name, each in seconds.items())
            )
        for child in children.values():
            child.communicate()
        for way in logged:
            (log,) = read_logs(Path(folder) / way / "ops", Path(marks))
            print(f"{way}: {log.total:,} ops", *log.notes)
            # A log that has stopped costs nothing.
            are_met.append(not log.stopped)
    return 0 if all(are_met) else 1


if __name__ == "__main__":
    sys.exit(serve(sys.argv[2]) if "serve" in sys.argv else main(sys.argv[1:] or [*WAYS]))
