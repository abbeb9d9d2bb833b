"""The line and the module that an op belongs to. A backward op has no frames, and takes its forward op's."""

from __future__ import annotations

import threading
import weakref
from types import FrameType
from typing import Any

from ..aten import torch
from ..oplog.places import LIBRARY, OWN, file_kinds, user_line

MODULE_CALL = torch.nn.Module._call_impl.__code__
BACKWARD_CALL = torch.autograd.graph._engine_run_backward.__code__
# A thread remembers the forward ops of this many autograd nodes.
NODES = 1 << 18
OUTSIDE = "_triage_outside"

current_node = torch._C._current_autograd_node
next_node_number = torch.autograd._get_sequence_nr
_paths: dict[int, tuple[str, object]] = {}


class Nodes:
    """The forward op of each autograd node that one thread has made. Each thread numbers its own from 0."""

    def __init__(self) -> None:
        self.next = next_node_number()
        self.callers: dict[int, tuple[Any, ...]] = {}
        self.latest: tuple[Any, ...] = (None, None, None, True, None)

    def add(self, caller: tuple[Any, ...], op: str, following: int) -> None:
        # A write to a view makes further nodes after its op has run.
        if following > self.next + 1:
            for number in range(max(self.next, following - 8), following - 1):
                self.callers[number % NODES] = self.latest
        self.latest = self.callers[(following - 1) % NODES] = (caller[0], caller[1], caller[2], True, op)
        self.next = following


class OwnNodes(threading.local):
    def __init__(self) -> None:
        self.nodes = Nodes()


own = OwnNodes()


def find_caller(op: str, frame: FrameType | None, starters_nodes: Nodes) -> tuple[Any, ...]:
    """Gives the fields of a `OpPlace`, as a plain tuple is several times cheaper to make.

    On a thread of autograd, `starters_nodes` are those of the thread that called `backward`.
    """
    node = current_node()
    if node is None or (torch.is_grad_enabled() and _is_recomputing(frame)):
        caller = _forward_caller(frame)
    else:
        caller = _backward_caller(node, frame, starters_nodes)
    nodes, following = own.nodes, next_node_number()
    if following != nodes.next:
        nodes.add(caller, op, following)
    return caller


def claim_nodes(op: str, frame: FrameType | None, starters_nodes: Nodes) -> None:
    """A view is not logged, but its backward pass may be."""
    if next_node_number() != own.nodes.next:
        find_caller(op, frame, starters_nodes)


def claim_inner_nodes(op: str, frame: FrameType | None, starters_nodes: Nodes) -> None:
    """An op that is logged as a whole may have made any number of nodes."""
    nodes = own.nodes
    first = max(nodes.next, next_node_number() - NODES)
    claim_nodes(op, frame, starters_nodes)
    nodes.callers.update((number % NODES, nodes.latest) for number in range(first, nodes.next))


def _forward_caller(innermost: FrameType | None) -> tuple[Any, ...]:
    file, line, module, function = _walk(innermost)
    if file is None:
        file, line = user_line(innermost)[:2]
    return file, line, module, False, None, function


def _walk(frame: FrameType | None) -> tuple[Any, Any, Any, Any]:
    """Returns the user's file and line, the module's path, and the library's function inside both."""
    file = line = function = None
    while frame is not None:
        code = frame.f_code
        if code is MODULE_CALL:
            # The frames further out stand still while this one lives, so what they say is kept with it.
            variables = frame.f_locals
            if OUTSIDE not in variables:
                variables[OUTSIDE] = (*_walk(frame.f_back)[:2], _module_path(variables["self"], frame))
            outside: tuple[Any, Any, Any] = variables[OUTSIDE]
            return (*outside, function) if file is None else (file, line, outside[2], function)
        if file is None:
            kind = file_kinds[code.co_filename]
            if kind == OWN:
                file, line = code.co_filename, frame.f_lineno
            elif kind == LIBRARY and function is None:
                function = code.co_name
        frame = frame.f_back
    return file, line, None, function


def _backward_caller(node: Any, frame: FrameType | None, starters_nodes: Nodes) -> tuple[Any, ...]:
    number = node._sequence_nr()
    # Reentrant checkpointing calls `backward` again, on nodes that autograd's own thread has made.
    nodes = own.nodes if frame and _is_below(frame, BACKWARD_CALL) else starters_nodes
    caller = nodes.callers.get(number % NODES) if nodes.next - NODES <= number < nodes.next else None
    return caller or (*_forward_caller(frame)[:3], True, None)


def _is_below(frame: FrameType | None, code: object) -> bool:
    while frame is not None and frame.f_code is not code:
        frame = frame.f_back
    return frame is not None


def _is_recomputing(frame: FrameType | None) -> bool:
    """Checkpointing runs forward code during the backward pass."""
    while frame is not None and frame.f_code is not BACKWARD_CALL:
        if frame.f_code.co_filename.endswith("/checkpoint.py") or frame.f_code is MODULE_CALL:
            return True
        frame = frame.f_back
    return False


def _module_path(module: Any, frame: FrameType) -> str:
    """Hooks would tell it too, but they change the path that torch takes through a module."""
    known = _paths.get(id(module))
    return known[0] if known else _learn_paths(module, frame)


def _learn_paths(module: Any, frame: FrameType | None) -> str:
    """Paths start at the outermost running module that holds this one. That one goes by its class."""
    running = []
    while frame is not None:
        if frame.f_code is MODULE_CALL:
            running.append(frame.f_locals["self"])
        frame = frame.f_back
    for root in reversed(running):
        members = list(torch.nn.Module.named_modules(root))
        if any(member is module for _, member in members):
            for path, member in members:
                _remember(member, path or type(member).__name__)
            break
    return _paths[id(module)][0]


def _remember(module: Any, path: str) -> None:
    key, forget = id(module), _paths.pop
    _paths[key] = path, weakref.ref(module, lambda _: forget(key, None))
