#!/usr/bin/env python3
# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy"]
#
# [tool.triage]
# description = "eth against worker dispatch on a simulated device, with injected hangs and a flipped bit"
# args = [
#     "--dispatch", "{dispatch}", "--trial", "{trial}",
#     "--jsonl", "{jsonl}", "--out", "{trial_dir}/receipt.json",
# ]
# vary = { dispatch = ["eth", "worker"] }
# needs = ["numpy"]
# vendor = "none"
# simulated = true
# trials = 6
# stall = 1.0
# grace = 0.5
# startup = 30
# teardown = 10
# reset = "{python} {script} --reset"
# ///
"""The grid_sample replay loop on a simulated device. No hardware is involved.

Of every six eth trials, four hang in a native call, one flips a bit and one passes.
Worker trials pass. --seed and --trial decide which is which.
"""

import random
from argparse import Namespace

from replay.faults import FAULTS, Faults, place_faults, scheduled_fault
from replay.options import replay_parser
from reprokit.errors import require_modules
from reprokit.launch import launch
from reprokit.log import Log
from reprokit.options import Parser, non_negative


def build_parser() -> Parser:
    parser = replay_parser(__doc__, ("eth", "worker"))
    parser.set_defaults(iters=200, check_every=10, stall_s=1.2)
    parser.add_argument("--seed", type=non_negative, default=0, help="seeds the faults, not the inputs")
    parser.add_argument("--trial", type=non_negative, default=0, help="this trial's number within its arm")
    parser.add_argument("--fault", choices=FAULTS, help="inject this instead of the scheduled fault")
    parser.add_argument("--reset", action="store_true", help="act as the reset hook, then exit")
    return parser


def main(options: Namespace, log: Log) -> None:
    require_modules("numpy")
    if options.reset:
        reset()
    else:
        run_trial(options, log)


def run_trial(options: Namespace, log: Log) -> None:
    from replay.inputs import SMALL_SHAPES
    from replay.loop import run_replays
    from replay.simulated import SimulatedDevice

    def open_device() -> SimulatedDevice:
        print(f"simulated device opened with {options.dispatch} dispatch", flush=True)
        return SimulatedDevice(options.dispatch, faults, chance)

    chance = random.Random(f"{options.seed}/{options.dispatch}/{options.trial}")
    fault = options.fault or scheduled_fault(options.dispatch, options.seed, options.trial)
    faults = place_faults(fault, chance, options.iters, options.check_every)
    run_replays(options, log, SMALL_SHAPES, open_device)


def reset() -> None:
    """The simulated device dies with its process, so all that is left of a reset is the health check."""
    from replay.inputs import SMALL_SHAPES, make_inputs
    from replay.loop import digest_of
    from replay.simulated import SimulatedDevice

    device = SimulatedDevice("worker", Faults(), random.Random(0))
    device.capture(make_inputs(SMALL_SHAPES, None), pairs=1)
    device.replay()
    print(f"simulated device reset; a test replay gave digest {digest_of(device.read_back())}")


if __name__ == "__main__":
    launch(build_parser(), main)
