#!/usr/bin/env python3
# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch"]
#
# [tool.triage]
# description = "Does a deterministic torch.mm still need CUBLAS_WORKSPACE_CONFIG?"
# args = ["--condition", "{condition}", "--jsonl", "{jsonl}", "--out", "{trial_dir}/receipt.json"]
# needs = ["torch", "cuda"]
# vendor = "nvidia"
#
# [[tool.triage.arms]]
# name = "probe-unset"
# values = { condition = "probe" }
# env = { CUBLAS_WORKSPACE_CONFIG = "unset" }
#
# [[tool.triage.arms]]
# name = "probe-set"
# values = { condition = "probe" }
# env = { CUBLAS_WORKSPACE_CONFIG = ":4096:8" }
#
# [[tool.triage.arms]]
# name = "deterministic-set"
# values = { condition = "deterministic" }
# env = { CUBLAS_WORKSPACE_CONFIG = ":4096:8" }
#
# [[tool.triage.arms]]
# name = "streams-unset"
# values = { condition = "streams" }
# env = { CUBLAS_WORKSPACE_CONFIG = "unset" }
#
# [[tool.triage.arms]]
# name = "streams-set"
# values = { condition = "streams" }
# env = { CUBLAS_WORKSPACE_CONFIG = ":4096:8" }
# ///
"""Test torch.mm for determinism under whatever CUBLAS_WORKSPACE_CONFIG this process was given.

CUDA reads the variable once, so each condition needs a process of its own:

  probe          does torch.mm raise in deterministic mode?
  deterministic  repeat it in deterministic mode, and compare every pair of results
  streams        the same on concurrent streams, with deterministic mode off
"""

from argparse import Namespace

from reprokit.errors import require_modules
from reprokit.launch import launch
from reprokit.log import Log
from reprokit.options import Parser, at_least_two, non_negative, positive


def build_parser() -> Parser:
    parser = Parser(__doc__)
    add = parser.add_argument
    add("--condition", choices=("probe", "deterministic", "streams"), default="probe", help="default probe")
    add("--size", type=positive, default=2048, metavar="N", help="side of the matrices (default %(default)s)")
    add("--runs", type=at_least_two, default=20, metavar="N", help="default %(default)s")
    add("--streams", type=positive, default=4, metavar="N", help="default %(default)s")
    add("--seed", type=non_negative, default=42, help="default %(default)s")
    return parser


def main(options: Namespace, log: Log) -> None:
    require_modules("numpy", "torch")
    from probes.cublas import run

    run(options, log)


if __name__ == "__main__":
    launch(build_parser(), main)
