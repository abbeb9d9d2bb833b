"""Delays the side streams or the main one, with a kernel that spins on the card. The host does not wait."""

from __future__ import annotations

import sys
from collections.abc import Generator
from time import monotonic
from typing import Any

from ..oplog.layout import OpFlag
from ..oplog.places import user_frame
from ..oplog.probing import OpCall
from . import sites

# For a torch that does not tell the card's clock.
USUAL_KILOHERTZ = 1.5e6

# By stream, when the delays that it has been given will be over.
_busy_until: dict[object, float] = {}


def around(call: OpCall) -> Generator[None, Any, None]:
    if call.framework == "torch" and not call.flags & (OpFlag.UNSET | OpFlag.HOST_READ):
        _delay(sys.modules["torch"], call)
    yield from ()


def _delay(torch: Any, call: OpCall) -> None:
    cuda = torch.cuda
    if not cuda.is_initialized() or (card := _card_of(torch, call)) is None:
        return
    stream, frame, now = cuda.current_stream(card), user_frame(sys._getframe()), monotonic()
    way = "main-stream" if stream == cuda.default_stream(card) else "side-stream"
    start = max(_busy_until.get(stream, 0.0), now)
    if sites.acts_at(way, frame) and sites.is_due(frame, is_busy=start > now):
        kilohertz = getattr(cuda.get_device_properties(card), "clock_rate", USUAL_KILOHERTZ)
        with cuda.device(card):
            torch._C._cuda_sleep(int(sites.SPEC.amount * kilohertz))
        _busy_until[stream] = start + sites.SECONDS
        sites.record("acted", start, start + sites.SECONDS)


def _card_of(torch: Any, call: OpCall) -> Any:
    given = (*call.args, *call.kwargs.values())
    for value in (item for one in given for item in (one if type(one) in (list, tuple) else [one])):
        device = value.device if isinstance(value, torch.Tensor) else value
        if isinstance(device, torch.device) and device.type == "cuda":
            return device
    return torch.cuda.current_device() if call.flags & OpFlag.REPLAY else None
