"""Calls a function once the script has imported a module."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_waiting: dict[str, list[Callable[[Any], None]]] = {}
_tracer: Any = None
_bootstrap = vars(sys.modules["_frozen_importlib"])
_load = _bootstrap["_load_unlocked"]


def after_import(name: str, action: Callable[[Any], None]) -> None:
    """`action` gets the module, after whatever other import hooks do to it. Its failure stops the log."""
    if name in sys.modules:
        _run(action, sys.modules[name])
    else:
        _waiting.setdefault(name, []).append(action)
        _bootstrap["_load_unlocked"] = _load_unlocked


def untrace_imports(tracer: Any) -> None:
    """Switch this trace function off while an installed package is imported, which it would slow by half."""
    global _tracer
    _tracer, _bootstrap["_load_unlocked"] = tracer, _load_unlocked


def _load_unlocked(spec: Any) -> Any:
    is_untraced = _tracer and sys.gettrace() is _tracer and "-packages/" in str(spec.origin)
    if is_untraced:
        sys.settrace(None)
    try:
        module = _load(spec)
    finally:
        if is_untraced and sys.gettrace() is None:
            sys.settrace(_tracer)
    for action in _waiting.pop(spec.name, ()):
        _run(action, module)
    return module


# Tracebacks and the `stacklevel` of warnings pass over the frames of importlib, which they know by this name.
_load_unlocked.__code__ = _load_unlocked.__code__.replace(co_filename=_load.__code__.co_filename)


def _run(action: Callable[[Any], None], module: Any) -> None:
    try:
        action(module)
    except Exception as error:
        try:
            from .writer import current

            current().stop(error)
        except Exception:
            return
