#!/usr/bin/env python3
# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch"]
#
# [tool.triage]
# description = "Check a neighbourhood-attention sampler against a dense oracle, then time it"
# args = ["--sampler", "{sampler}", "--jsonl", "{jsonl}", "--out", "{trial_dir}/receipt.json"]
# needs = ["torch"]
# vendor = "nvidia"
# files = [
#     "naf/cuda/sampler.cu", "naf/cuda/problem.cuh", "naf/cuda/binning.cuh",
#     "naf/cuda/tiled.cuh", "naf/cuda/general.cuh",
# ]
#
# [[tool.triage.arms]]
# name = "sampler=kernel"
# values = { sampler = "kernel" }
# needs = ["cuda", "nvcc"]
#
# [[tool.triage.arms]]
# name = "sampler=sparse"
# values = { sampler = "sparse" }
# ///
"""Check a sampler of neighbourhood attention against a dense PyTorch oracle, then time it.

Samplers:

  kernel   our CUDA kernel, built by nvcc on first use and cached
  sparse   plain PyTorch; also runs on the CPU
  FILE.so  a library with the C signature in naf/cuda/sampler.cu
  FILE.py  a file that defines sample(problem, out); see naf/problem.py
"""

from argparse import ArgumentTypeError, Namespace
from pathlib import Path

from naf.build import SYMBOL
from reprokit.errors import require_modules
from reprokit.launch import launch
from reprokit.log import Log
from reprokit.options import Parser, non_negative, positive


def benchmark_shape(text: str) -> tuple[int, ...]:
    sizes = tuple(positive(part) for part in text.split(","))
    if len(sizes) != 3 or sizes[0] % sizes[1]:
        raise ArgumentTypeError(f"{text!r} is not WIDTH,LOW,POINTS with WIDTH a multiple of LOW")
    return sizes


def build_parser() -> Parser:
    parser = Parser(__doc__)
    add = parser.add_argument
    add("--sampler", default="auto", help="default: kernel where there are CUDA and nvcc, else sparse")
    add("--library", type=Path, metavar="FILE.so", help="test this library, whatever --sampler says")
    add("--symbol", default=SYMBOL, help="the library's function (default %(default)s)")
    add(
        "--shape",
        type=benchmark_shape,
        action="append",
        metavar="WIDTH,LOW,POINTS",
        help="time this instead of the three standard shapes; may be repeated",
    )
    add("--calls", type=positive, metavar="N", help="timed calls of each shape (default 20; 5 on the CPU)")
    add("--no-benchmark", action="store_true", help="only check against the oracle")
    add("--seed", type=non_negative, default=19, help="default %(default)s")
    parser.add_device_option()
    return parser


def main(options: Namespace, log: Log) -> None:
    require_modules("numpy", "torch")
    from naf.trial import run

    run(options, log)


if __name__ == "__main__":
    launch(build_parser(), main)
