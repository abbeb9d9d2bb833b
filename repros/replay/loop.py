"""Capture once, replay many times, and check that the outputs never change."""

import faulthandler
import hashlib
import time
from argparse import Namespace
from collections.abc import Callable, Iterable
from typing import Any, Protocol

from replay.inputs import Floats, Inputs, Shapes, make_inputs
from reprokit.log import Log

STARTUP_STALLS = 10
TEARDOWN_STALLS = 5


class Device(Protocol):
    """An open device."""

    def facts(self) -> dict[str, Any]: ...

    def capture(self, inputs: Inputs, pairs: int) -> None:
        """Upload, warm up, free the warm-up's outputs, and record one replay."""

    def replay(self) -> None:
        """Run the recording once and wait for it."""

    def read_back(self) -> Iterable[Floats]: ...

    def release(self) -> None:
        """Drop the recording."""

    def close(self) -> None: ...


def run_replays(options: Namespace, log: Log, shapes: Shapes, open_device: Callable[[], Device]) -> None:
    _dump_stack_after(STARTUP_STALLS * options.stall_s)
    inputs = make_inputs(shapes, options.grid)
    device = open_device()
    try:
        log.open(**device.facts(), **_settings(options), **inputs.hashes())
        device.capture(inputs, options.per_trace)
        log.event("captured")
        _replay_all(device, options, log)
        log.done()
        _dump_stack_after(TEARDOWN_STALLS * options.stall_s)
        device.release()
    finally:
        _dump_stack_after(TEARDOWN_STALLS * options.stall_s)
        device.close()
        faulthandler.cancel_dump_traceback_later()


def _replay_all(device: Device, options: Namespace, log: Log) -> None:
    digests: list[str] = []
    for index in range(options.iters):
        _dump_stack_after(options.stall_s)
        start = time.perf_counter()
        device.replay()
        ms = (time.perf_counter() - start) * 1e3
        if index % options.check_every and index != options.iters - 1:
            log.iteration(ms)
            continue
        digests.append(digest_of(device.read_back()))
        mismatch = {} if digests[-1] == digests[0] else {"MISMATCH": digests[0]}
        log.iteration(ms, digest=digests[-1], **mismatch)


def digest_of(outputs: Iterable[Floats]) -> str:
    digest = hashlib.sha256()
    for output in outputs:
        digest.update(output.tobytes())
    return digest.hexdigest()[:16]


def _settings(options: Namespace) -> dict[str, Any]:
    names = ("dispatch", "iters", "per_trace", "check_every")
    return {name: getattr(options, name) for name in names} | {"grid_file": options.grid}


def _dump_stack_after(seconds: float) -> None:
    faulthandler.dump_traceback_later(seconds, repeat=True)
