#!/usr/bin/env python3
# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch>=2.4"]
#
# [tool.triage]
# description = "Which stage of an op chain is the first to drift from the stock ops?"
# args = ["--jsonl", "{jsonl}", "--out", "{trial_dir}/receipt.json"]
# needs = ["torch"]
# vendor = "nvidia"
# ///
"""Replay an op chain as provider (stock ops), candidate and FP64 golden, and name the first drift.

Drift that a stage never promised to avoid is information. A broken promise or an unequal
repeat is a mismatch.

A --candidate file defines CANDIDATES, a dict from stage names to functions of a
drift.chain.Context. The stages are sinusoid, mlp, projection, gather, norm, residual and
final; "fused" is projection and gather as one op, in the backward replay.

A --chain file defines build_chain(settings), which returns a drift.chain.Chain.

A --weights file holds the .weight and .bias of time_embedder.linear_1, time_embedder.linear_2,
transformer_blocks.0.adaln_proj.linear and norm_out.linear, and the .weight of
transformer_blocks.0.norm1 and norm_out.norm.
"""

from argparse import Namespace
from pathlib import Path

from reprokit.errors import require_modules
from reprokit.launch import launch
from reprokit.log import Log
from reprokit.options import Parser, at_least_two, non_negative, positive


def build_parser() -> Parser:
    parser = Parser(__doc__)
    add = parser.add_argument
    add("--candidate", type=Path, metavar="FILE.py", help="your kernels, for any of the stages")
    add(
        "--base",
        choices=("candidate", "provider"),
        default="candidate",
        help="what the other stages run: the chain's own candidate (the default), or the provider",
    )
    add("--chain", type=Path, metavar="FILE.py", help="your own chain")
    add("--weights", type=Path, metavar="FILE", help=".safetensors or torch.save (default: seeded)")
    add("--hidden", type=positive, metavar="H", help="default 5376; 672 on the CPU")
    add("--embedding", type=positive, metavar="E", help="default 2688; 336 on the CPU")
    add("--timesteps", type=positive, metavar="T", help="default 4")
    add("--rows", type=positive, metavar="S", help="default 4096; 512 on the CPU")
    add("--repeats", type=at_least_two, default=3, metavar="N", help="runs of each candidate (default 3)")
    add("--seed", type=non_negative, default=0, help="default 0")
    add("--tf32", action="store_true", help="allow TF32 in fp32 matrix products")
    add("--no-backward", action="store_true", help="skip the backward replay")
    parser.add_device_option()
    return parser


def main(options: Namespace, log: Log) -> None:
    require_modules("numpy", "torch")
    from drift.trial import run

    run(options, log)


if __name__ == "__main__":
    launch(build_parser(), main)
