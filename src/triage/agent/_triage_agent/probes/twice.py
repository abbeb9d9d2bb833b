"""Runs each op again on equal inputs, and checks that those are as they were written."""

from __future__ import annotations

import math
import random
import re
import sys
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

from ..numerics import bits
from ..numerics.operands import (
    RandomState,
    Tensor,
    is_device_call,
    is_foreign,
    is_on_tenstorrent,
    is_readable,
    mapped,
    outputs_of,
    reads_of,
    schema_for,
)
from ..numerics.writes import UNSEEN, Writes, may_write
from ..oplog.layout import OpFlag
from ..oplog.probing import OpCall, Probe

# They fill their further outputs only in some modes.
FIRST_OUTPUT_ONLY = re.compile(
    r"_embedding_bag(_forward_only)?|nll_loss(2d)?_forward|.*batch_norm(?!.*backward).*"
)
# On a card, an input is not read again if only so many ops have run since, all of them torch's own.
TRUSTED_OPS = 4


class Twice(Probe):
    def __init__(self, parameter: str, stem: str, note: Callable[[str], None]) -> None:
        super().__init__(parameter, stem, note)
        self._writes = Writes()
        self._latest_foreign = 0

    def around(self, call: OpCall) -> Generator[None, Any, None]:
        if call.flags & OpFlag.REPLAY:
            self._writes.forget_all()
            self.record_once(call, skipped=True)
        if is_device_call(call):
            return
        changeable = may_write(call)
        inputs = reads_of(call)
        if not call.flags & (OpFlag.COLLECTIVE | OpFlag.OPAQUE):
            self._check(call, inputs)
        is_repeated = not call.flags & UNSEEN or call.name.startswith("triton.")
        again = _prepared(call, inputs, changeable) if is_repeated else None
        result = yield
        outputs = outputs_of(call, result)
        if changeable:
            self._writes.excuse(call, changeable)
        if is_foreign(call) and not call.flags & OpFlag.COLLECTIVE:
            self._latest_foreign = call.number
        repeated = again(result) if again and outputs else None
        if repeated is None or len(repeated) != len(outputs):
            self._writes.forget(outputs)
            if outputs and not call.flags & (OpFlag.UNSET | OpFlag.HOST_READ):
                self.record_once(call, skipped=True)
            return
        self.record_once(call, skipped=False)
        unset = _unset(call, result)
        for position, (first, second) in enumerate(zip(outputs, repeated)):  # noqa: B905
            if id(first) not in unset and is_readable(first) and math.prod(first.shape):
                self._compare(call, position, first, second)

    def _check(self, call: OpCall, inputs: list[Any]) -> None:
        for tensor in inputs:
            written = self._writes.of(tensor)
            if written is None or written.seen_at == call.number:
                continue
            is_recent = (
                call.number - written.seen_at <= TRUSTED_OPS and self._latest_foreign <= written.seen_at
            )
            if is_recent and getattr(tensor, "is_cuda", False):
                continue
            since, written.seen_at = written.seen_at, call.number
            fields = {"writer": written.writer, "after_foreign_op": self._latest_foreign > since}
            bits.checksum(tensor, written.checker(partial(self.record_at, call.number, call.site, **fields)))

    def _compare(self, call: OpCall, position: int, first: Any, second: Any) -> None:
        number, site, elements = call.number, call.site, math.prod(first.shape)
        device = "cuda" if getattr(first, "is_cuda", False) else "cpu"

        def compared(count: int, ulps: int) -> None:
            if count:
                share = min(count / elements, 1)
                self.record_at(number, site, output=position, share=share, ulps=ulps, device=device)

        written = self._writes.add(call, position, first)
        if first.shape == second.shape:
            bits.compare(first, second, compared, written.set if written else None)
        else:
            compared(elements, 0)


def _unset(call: OpCall, result: Any) -> set[int]:
    """Return the ids of the outputs whose bits mean nothing."""
    schema = schema_for(call)
    if schema is None or type(result) is not tuple:
        return set()
    positions = range(1, len(result)) if FIRST_OUTPUT_ONLY.fullmatch(call.name) else schema.scratch
    return {id(result[position]) for position in positions}


def _prepared(
    call: OpCall, inputs: list[Any], changeable: list[Any]
) -> Callable[[Any], list[Any] | None] | None:
    """Keep what the first call will change. Return a function that gives the outputs of a second."""
    if not all(map(is_readable, inputs + changeable)):
        return None
    if call.framework == "ttnn":
        return _on_ttnn(call, changeable)
    try:
        second = _with_copies(call, changeable) if changeable else call
    except RuntimeError:
        return None
    before = RandomState(call) if call.flags & OpFlag.RANDOM or is_foreign(call) else None

    def again(_: Any) -> list[Any] | None:
        put_back = _rewound(call, before) if before else []
        try:
            return outputs_of(second, second.function(*second.args, **second.kwargs))
        except Exception:
            # There may be no memory for a second result.
            return None
        finally:
            for restore in put_back:
                restore()

    return again


def _rewound(call: OpCall, before: RandomState) -> list[Callable[[], None]]:
    """Put torch's generators back. Return the functions that make all as the first call left them."""
    put_back = [RandomState(call).restore]
    if is_foreign(call):
        put_back.append(partial(random.setstate, random.getstate()))
        if numpy_random := sys.modules.get("numpy.random"):
            put_back.append(partial(numpy_random.set_state, numpy_random.get_state()))
    before.restore()
    return put_back


def _with_copies(call: OpCall, changeable: list[Any]) -> OpCall:
    """Copy the arguments that share memory with a changeable one. Other strides could mean another kernel."""
    storages = {tensor.untyped_storage().data_ptr() for tensor in changeable}
    copies: dict[int, Any] = {}

    def copy(value: Any) -> Any:
        if not isinstance(value, Tensor) or value.untyped_storage().data_ptr() not in storages:
            return value
        if id(value) not in copies:
            source = value.detach()
            if 0 in source.stride():
                copies[id(value)] = source.clone()
            else:
                copies[id(value)] = source.new_empty_strided(source.shape, source.stride()).copy_(source)
        return copies[id(value)]

    return call._replace(args=mapped(call.args, copy), kwargs=mapped(call.kwargs, copy))


def _on_ttnn(call: OpCall, given: list[Any]) -> Callable[[Any], list[Any] | None] | None:
    """Repeat an op only if it has left its arguments alone, since a copy would lie elsewhere on the card."""
    if call.flags & OpFlag.RANDOM:
        return None
    on_device = [tensor for tensor in given if is_on_tenstorrent(tensor)]

    def sums() -> list[int]:
        found: list[int] = []
        for tensor in on_device:
            bits.checksum(tensor, found.append)
        return found

    def again(result: Any) -> list[Any] | None:
        buffers = {tensor.buffer_unique_id() for tensor in on_device if is_readable(tensor)}
        outputs = [tensor for tensor in outputs_of(call, result) if is_on_tenstorrent(tensor)]
        is_in_place = any(tensor.buffer_unique_id() in buffers for tensor in outputs)
        if is_in_place or not all(map(is_readable, on_device)) or sums() != before:
            return None
        try:
            return outputs_of(call, call.function(*call.args, **call.kwargs))
        except Exception:
            return None

    before = sums()
    return again
