"""On ttnn, pauses the host before an op, or fills the tile padding of its outputs with nan."""

from __future__ import annotations

import sys
from collections.abc import Generator
from contextlib import suppress
from math import nan
from typing import Any

from ..oplog.places import user_frame
from ..oplog.probing import OpCall
from ..tenstorrent.tensors import storage_of, tensors_in
from . import sites

# The storage of tensors whose padding the script has set, and of those that were made from them.
_defined: set[object] = set()


def around(call: OpCall) -> Generator[None, Any, None]:
    if call.framework != "ttnn":
        return
    ttnn, frame = sys.modules["ttnn"], user_frame(sys._getframe())
    inputs = list(tensors_in([*call.args, *call.kwargs.values()], ttnn.Tensor))
    if (inputs or "device" in call.kwargs) and sites.acts_at("op-pause", frame) and sites.is_due(frame):
        sites.pause()
    sets_padding = "pad" in call.name.replace("unpad", "") or call.kwargs.get("pad_value") is not None
    is_defined = sets_padding or any(storage_of(tensor) in _defined for tensor in inputs)
    for tensor in tensors_in([(yield)], ttnn.Tensor):
        (_defined.add if is_defined else _defined.discard)(storage_of(tensor))
        if not is_defined and _has_padding(ttnn, tensor) and sites.acts_at("padding", frame):
            # It works in place, and refuses some kinds of sharding.
            with suppress(RuntimeError):
                ttnn.fill_implicit_tile_padding(tensor, nan)


def _has_padding(ttnn: Any, tensor: Any) -> bool:
    """A block format is left out, since its padding shares an exponent with real values."""
    is_tiled = tensor.device() is not None and tensor.layout == ttnn.TILE_LAYOUT
    is_plain = tensor.dtype in (ttnn.bfloat16, ttnn.float32)
    return is_tiled and is_plain and list(tensor.shape)[-2:] != list(tensor.padded_shape)[-2:]
