#!/usr/bin/env python3
# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch"]
#
# [tool.triage]
# description = "Is grid_sample's backward pass bit-identical from run to run, idle and under load?"
# args = ["--condition", "{condition}", "--jsonl", "{jsonl}", "--out", "{trial_dir}/receipt.json"]
# vary = { condition = ["idle", "loaded"] }
# needs = ["torch"]
# vendor = "nvidia"
# ///
"""Run grid_sample's backward pass many times on the same bytes, and compare every pair of gradients.

A larger output sends more contributions to each of the 3072 input coordinates, so if they
are added in no fixed order, divergence grows with size. Ends by asking whether PyTorch
allows the operation in deterministic mode.
"""

from argparse import Namespace

from reprokit.errors import require_modules
from reprokit.launch import launch
from reprokit.log import Log
from reprokit.options import Parser, at_least_two, non_negative, positive_list


def build_parser() -> Parser:
    parser = Parser(__doc__)
    add = parser.add_argument
    add("--condition", choices=("idle", "loaded"), default="idle", help="loaded adds background matmuls")
    add("--sizes", type=positive_list, default="16,32,64,128,256,512", help="default %(default)s")
    add("--runs", type=at_least_two, default=30, metavar="N", help="runs of each size (default %(default)s)")
    add("--seed", type=non_negative, default=42, help="default %(default)s")
    parser.add_device_option()
    return parser


def main(options: Namespace, log: Log) -> None:
    require_modules("numpy", "torch")
    from probes.divergence import run

    run(options, log)


if __name__ == "__main__":
    launch(build_parser(), main)
