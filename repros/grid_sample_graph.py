#!/usr/bin/env python3
# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch"]
#
# [tool.triage]
# description = "Replay grid_sample as a CUDA graph and as eager launches, looking for hangs and changed bits"
# args = ["--dispatch", "{dispatch}", "--jsonl", "{jsonl}", "--out", "{trial_dir}/receipt.json"]
# vary = { dispatch = ["graph", "eager"] }
# needs = ["torch", "cuda"]
# vendor = "nvidia"
# ///
"""Replay grid_sample on a CUDA GPU, and check that its outputs never change.

One replay samples two bf16 images, [8, 108, 192, 64] and [8, 108, 192, 96],
on one fp32 grid, [8, 400, 250, 2].
"""

from argparse import Namespace

from replay.options import replay_parser
from reprokit.errors import require_modules
from reprokit.launch import launch
from reprokit.log import Log


def main(options: Namespace, log: Log) -> None:
    require_modules("numpy", "torch")
    from replay.cuda import CudaDevice
    from replay.inputs import FULL_SHAPES
    from replay.loop import run_replays

    run_replays(options, log, FULL_SHAPES, lambda: CudaDevice(options.dispatch))


if __name__ == "__main__":
    launch(replay_parser(__doc__, ("graph", "eager")), main)
