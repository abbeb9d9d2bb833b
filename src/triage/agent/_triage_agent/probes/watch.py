"""Looks at the tensors that one line wrote, before and after every op, to name the op that changes them."""

from __future__ import annotations

import sys
import weakref
from collections import deque
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

from ..numerics import torch
from ..numerics.bits import checksum
from ..numerics.operands import Tensor, is_device_call, outputs_of
from ..numerics.writes import UNSEEN, Writes, may_write
from ..oplog import writer
from ..oplog.layout import OpFlag
from ..oplog.probing import OpCall, Probe

MOST_TENSORS = 1024


class Watch(Probe):
    """Its parameter is the line's number."""

    def __init__(self, parameter: str, stem: str, note: Callable[[str], None]) -> None:
        super().__init__(parameter, stem, note)
        self._writes = Writes()
        # Each gives its tensor, or None once the script has let go of it.
        self._watched: deque[Callable[[], Any]] = deque(maxlen=MOST_TENSORS)
        self._is_tracing = False

    def around(self, call: OpCall) -> Generator[None, Any, None]:
        if call.flags & OpFlag.REPLAY:
            self._writes.forget_all()
        if is_device_call(call):
            # Nothing can be read from a device that has been closed, or that is capturing a trace.
            if "close" in call.name:
                self._watched.clear()
            if call.name.endswith("_trace_capture"):
                self._is_tracing = "begin" in call.name
            return
        if self._is_tracing:
            return
        self._look(call, is_after=False)
        result = yield
        outputs = outputs_of(call, result)
        self._writes.excuse(call, may_write(call))
        if not call.flags & OpFlag.OPAQUE:
            self._writes.forget(outputs)
        self._look(call, is_after=True)
        if str(writer.current().places[call.site].line) == self.parameter and not call.flags & UNSEEN:
            for position, tensor in enumerate(outputs):
                if written := self._writes.add(call, position, tensor):
                    checksum(tensor, written.set)
                    self._watched.append(_weakly(tensor))
                    self.record_once(call, watched=True)

    def _look(self, call: OpCall, is_after: bool) -> None:
        for _ in range(len(self._watched)):
            reference = self._watched.popleft()
            tensor = reference()
            if tensor is not None and (written := self._writes.of(tensor)):
                self._watched.append(reference)
                fields = {"writer": written.writer, "is_after": is_after, "since": written.seen_at}
                written.seen_at = call.number
                checksum(tensor, written.checker(partial(self.record_at, call.number, call.site, **fields)))


def _weakly(tensor: Any) -> Callable[[], Any]:
    """Refer to a tensor without keeping its memory, since what lies beside it is the point."""
    if not isinstance(tensor, Tensor):
        # ttnn's tensors take no weak reference. This closure and the call itself hold two.
        return lambda: tensor if sys.getrefcount(tensor) > 2 else None
    reference = weakref.ref(tensor.untyped_storage())

    def whole() -> Any:
        if (storage := reference()) is None:
            return None
        return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)

    return whole
