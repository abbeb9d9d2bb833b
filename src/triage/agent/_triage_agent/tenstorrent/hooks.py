"""Wraps ttnn's calls. Its own operation hooks never fire in the default, fast mode."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..oplog import writer
from ..oplog.places import file_kinds
from .calls import Call, TtnnRecorder
from .kinds import FUNCTIONS, METHODS, UNLOGGED

_thread = threading.local()


def install(ttnn: Any) -> None:
    file_kinds.add_framework(ttnn.__file__)
    recorder_for = functools.lru_cache(1)(lambda log: TtnnRecorder(ttnn, log))
    for kind in (ttnn.decorators.FastOperation, ttnn.decorators.Operation):
        kind.__call__ = _logged(kind.__call__, None, recorder_for)
    for owner, prefix, names in ((ttnn, "ttnn", FUNCTIONS), (ttnn.Tensor, "ttnn.Tensor", METHODS)):
        for name in names:
            if hasattr(owner, name):
                setattr(owner, name, _logged(getattr(owner, name), f"{prefix}.{name}", recorder_for))


def _logged(function: Any, name: str | None, recorder_for: Callable[[writer.Log], TtnnRecorder]) -> Any:
    """With no name, it is the `__call__` of an operation, which knows its own."""

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        op, called = (name, function) if name else (args[0].python_fully_qualified_name, args[0])
        if op in UNLOGGED:
            return None
        log = writer.current()
        if log.ops_to_skip > 0 and not name:
            log.ops_to_skip -= 1
            return None
        return Call(recorder_for(log), op, called, args if name else args[1:], kwargs)

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        # What an op calls is a part of it, and what we call to hash it is not the script's.
        if getattr(_thread, "is_in_op", False):
            return function(*args, **kwargs)
        _thread.is_in_op = True
        try:
            call = _guarded(begin, args, kwargs)
            try:
                result = function(*args, **kwargs)
            except BaseException as error:
                if call:
                    _guarded(call.raised)
                # The script's traceback does not show this wrapper.
                error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
                raise
            if call:
                _guarded(call.returned, result)
            return result
        finally:
            _thread.is_in_op = False

    return wrapper


def _guarded(step: Callable[..., Any], *args: Any) -> Any:
    """If our code fails, the log stops and the script goes on."""
    try:
        return None if writer.current().is_stopped else step(*args)
    except Exception as error:
        with suppress(Exception):
            writer.current().stop(error)
    return None
