"""Fills what `empty` returns with nan, or integers with their largest value."""

from __future__ import annotations

import functools
import sys
from collections.abc import Generator
from contextlib import suppress
from math import nan
from typing import Any

from ..oplog.layout import OpFlag
from ..oplog.places import OWN, file_kinds, user_frame
from ..oplog.probing import OpCall
from . import sites


def around(call: OpCall) -> Generator[None, Any, None]:
    is_new = call.flags & OpFlag.UNSET and "out" not in call.kwargs
    if is_new and sites.acts_at("empty", user_frame(sys._getframe())):
        tensor = yield
        # Some layouts and types cannot be filled, and stay as they are.
        with suppress(RuntimeError, TypeError):
            if call.framework == "torch":
                _fill(sys.modules["torch"], tensor)
            elif tensor.device() is not None and "FLOAT" in tensor.dtype.name:
                sys.modules["ttnn"].fill(tensor, nan, output_tensor=tensor)


def _fill(torch: Any, tensor: Any) -> None:
    if tensor.layout != torch.strided:
        return
    is_inexact = tensor.is_floating_point() or tensor.is_complex()
    tensor.detach().fill_(nan if is_inexact else tensor.dtype == torch.bool or torch.iinfo(tensor.dtype).max)
    if tensor.is_cuda:
        # Else it could land on top of what another stream writes there.
        torch.cuda.current_stream(tensor.device).synchronize()


def watch_numpy(numpy: Any) -> None:
    """Wrap numpy's own two, which act only where the user's code calls them."""

    def filling(make: Any) -> Any:
        @functools.wraps(make)
        def filled(*args: Any, **kwargs: Any) -> Any:
            array, frame = make(*args, **kwargs), sys._getframe(1)
            is_own = file_kinds[frame.f_code.co_filename] == OWN
            if is_own and array.dtype.kind in "fciu" and sites.acts_at("empty", frame):
                array[...] = nan if array.dtype.kind in "fc" else numpy.iinfo(array.dtype).max
            return array

        return filled

    numpy.empty, numpy.empty_like = filling(numpy.empty), filling(numpy.empty_like)
