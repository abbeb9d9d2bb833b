#!/usr/bin/env python3
# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch", "ttnn"]
#
# [tool.triage]
# description = "Replay a ttnn.grid_sample trace with eth and with worker dispatch, looking for hangs"
# args = ["--dispatch", "{dispatch}", "--jsonl", "{jsonl}", "--out", "{trial_dir}/receipt.json"]
# vary = { dispatch = ["eth", "worker"] }
# needs = ["ttnn", "torch"]
# vendor = "tenstorrent"
# ///
"""Replay a trace of ttnn.grid_sample on a Tenstorrent device, and check that its outputs never change.

One replay samples two bf16 images, [8, 108, 192, 64] and [8, 108, 192, 96],
on one fp32 grid, [8, 400, 250, 2].
"""

from argparse import Namespace

from replay.options import replay_parser
from reprokit.errors import require_modules
from reprokit.launch import launch
from reprokit.log import Log
from reprokit.options import Parser, non_negative


def build_parser() -> Parser:
    parser = replay_parser(__doc__, ("eth", "worker"))
    parser.add_argument("--cqs", type=int, choices=(1, 2), default=1, help="command queues (default 1)")
    parser.add_argument("--device-id", type=non_negative, default=0, metavar="ID", help="default 0")
    return parser


def main(options: Namespace, log: Log) -> None:
    require_modules("numpy")
    from replay.inputs import FULL_SHAPES
    from replay.loop import Device, run_replays

    def open_device() -> Device:
        # Imported here, under the loop's stack timer: importing ttnn can hang too.
        require_modules("ttnn", "torch")
        from replay.tenstorrent import TenstorrentDevice

        return TenstorrentDevice(options.device_id, options.dispatch, options.cqs)

    run_replays(options, log, FULL_SHAPES, open_device)


if __name__ == "__main__":
    launch(build_parser(), main)
