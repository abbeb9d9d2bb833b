"""The line and the module that an op belongs to. A backward op has no frames, and takes its forward op's."""

from __future__ import annotations

import threading
import weakref
from types import FrameType
from typing import Any

from ..places import OWN, file_kinds, user_frame
from . import torch

MODULE_CALL = torch.nn.Module._call_impl.__code__
BACKWARD_CALL = torch.autograd.graph._engine_run_backward.__code__
# A thread remembers the forward ops of this many autograd nodes.
NODES = 1 << 18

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
        for number in range(max(self.next, following - 8), following - 1):
            self.callers[number % NODES] = self.latest
        self.latest = self.callers[(following - 1) % NODES] = (caller[0], caller[1], caller[2], True, op)
        self.next = following


class OwnNodes(threading.local):
    def __init__(self) -> None:
        self.nodes = Nodes()


own = OwnNodes()


def find_caller(op: str, frame: FrameType | None, starters_nodes: Nodes) -> tuple[Any, ...]:
    """Gives the fields of a `Place`, as a plain tuple is several times cheaper to make.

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
    """For a view, which is not logged though its backward pass may be, and for a node made inside an op."""
    if next_node_number() != own.nodes.next:
        find_caller(op, frame, starters_nodes)


def _forward_caller(innermost: FrameType | None) -> tuple[Any, ...]:
    frame, user, module = innermost, None, None
    while frame is not None:
        code = frame.f_code
        if code is MODULE_CALL:
            if module is None:
                module = _module_path(frame)
                if user is not None:
                    break
        elif user is None and file_kinds[code.co_filename] == OWN:
            user = frame
            if module is not None:
                break
        frame = frame.f_back
    user = user or user_frame(innermost)
    if user is None:
        return None, None, module, False, None
    return user.f_code.co_filename, user.f_lineno, module, False, None


def _backward_caller(node: Any, frame: FrameType | None, starters_nodes: Nodes) -> tuple[Any, ...]:
    number = node._sequence_nr()
    # Reentrant checkpointing calls `backward` again, on nodes that autograd's own thread has made.
    nodes = own.nodes if _is_below(frame, BACKWARD_CALL) else starters_nodes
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


def _module_path(frame: FrameType) -> str:
    """Hooks would tell it too, but they change the path that torch takes through a module."""
    module = frame.f_locals["self"]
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
