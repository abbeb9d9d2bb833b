"""Hands each op to the ways of `--provoke` that act on ops."""

from __future__ import annotations

from collections.abc import Generator
from importlib import import_module
from typing import Any

from ..oplog.probing import OpCall, Probe, after_call, before_call
from ..way_table import WAYS
from ..ways.sites import IS_CONTROL, SPEC

_NAMES = dict.fromkeys(way.module for name, way in WAYS.items() if IS_CONTROL or name == SPEC.way)
_MODULES: list[Any] = [import_module(f"...ways.{name}", __name__) for name in _NAMES if name]


class Provoke(Probe):
    def around(self, call: OpCall) -> Generator[None, Any, None]:
        if waiting := before_call(_MODULES, call):
            after_call(waiting, (yield))
