"""One trial of stage-drift."""

import subprocess
from argparse import Namespace
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import torch

from drift.assemble import load_chain, with_candidates, with_provider_as_candidate
from drift.backward import replay_backward
from drift.chain import Chain, Settings
from drift.conditioning.build import build_chain
from drift.forward import replay_forward
from reprokit.bits import sha256
from reprokit.log import Log
from reprokit.torch_device import choose_device, device_facts
from reprokit.user_code import file_sha256

CPU_NOTE = "Running on the CPU, where the default sizes are smaller."
GIT_SECONDS = 10


def run(options: Namespace, log: Log) -> None:
    device = choose_device(options.device)
    torch.backends.cuda.matmul.allow_tf32 = options.tf32
    chain = _assemble(options, device)
    log.open(**device_facts(device, CPU_NOTE) | _facts(options, chain))
    replay_forward(chain, device, options.repeats, log)
    if chain.backward and not options.no_backward:
        replay_backward(chain, chain.backward, device, options.seed, log)
    log.done()


def _assemble(options: Namespace, device: torch.device) -> Chain:
    given = {field.name: getattr(options, field.name) for field in fields(Settings)}
    settings = replace(Settings(**given), device=device)
    chain = load_chain(options.chain, settings) if options.chain else build_chain(settings)
    if options.base == "provider":
        chain = with_provider_as_candidate(chain)
    return with_candidates(chain, options.candidate) if options.candidate else chain


def _facts(options: Namespace, chain: Chain) -> dict[str, Any]:
    facts: dict[str, Any] = {
        **chain.sizes,
        **{name: getattr(options, name) for name in ("seed", "repeats", "base", "chain", "candidate")},
        "weights": options.weights,
        # Read back, since the user's files may have changed it.
        "tf32": torch.backends.cuda.matmul.allow_tf32,
        "inputs_sha256": sha256(*chain.inputs.values()),
        "weights_sha256": sha256(*chain.weights.values()),
    }
    for name in ("chain", "candidate"):
        if facts[name]:
            facts[f"{name}_file_sha256"] = file_sha256(facts[name])
    return facts | git_state(Path(options.candidate or options.chain or __file__).resolve().parent)


def git_state(folder: Path) -> dict[str, Any]:
    """Of the checkout that holds the kernels under test. Both are None outside a checkout."""

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=GIT_SECONDS).stdout

    try:
        changes = git("status", "--porcelain", "--untracked-files=no")
        return {"git_commit": git("rev-parse", "HEAD").strip(), "git_dirty": bool(changes)}
    except (OSError, subprocess.SubprocessError):
        return {"git_commit": None, "git_dirty": None}
