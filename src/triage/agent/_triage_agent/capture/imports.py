"""The code with which a script gets at a custom op or a Triton kernel."""

from __future__ import annotations

import ast
import inspect
import os
import re
import sys
from contextlib import suppress
from typing import Any

from ..aten import torch


def of_custom_op(qualified_name: str) -> list[str]:
    namespace, _, name = qualified_name.partition("::")
    if defined := getattr(sys.modules.get("torch._library.custom_ops"), "OPDEFS", {}).get(qualified_name):
        return of_function(defined._init_fn)
    if namespace in ("aten", "prims", "quantized", "mkldnn"):
        return []
    if namespace in sys.modules:
        return _import(sys.modules[namespace], f"import {namespace}")
    if libraries := sorted(torch.ops.loaded_libraries):
        return [f"torch.ops.load_library({path!r})" for path in libraries]
    # torch does not say which module used `torch.library`, so it is the one that names the op.
    mention = re.compile(rf"""["'](?:{re.escape(namespace)}::)?{re.escape(name)}["'(]""")
    for module in list(sys.modules.values()):
        with suppress(Exception):
            if "-packages/" in vars(module)["__file__"]:
                continue
            if mention.search(source := inspect.getsource(module)):
                if module.__name__ != "__main__":
                    return _import(module, f"import {module.__name__}")
                statements = ast.parse(source).body
                return _statements(source, [node for node in statements if mention.search(ast.unparse(node))])
    return []


def of_function(function: Any) -> list[str]:
    """Return the statements that define it. To import the main script would run it, so its code is copied."""
    module, name = sys.modules[function.__module__], function.__name__
    if module.__name__ != "__main__":
        return _import(module, f"from {module.__name__} import {name}" if name in vars(module) else "")
    source = inspect.getsource(module)
    return _statements(source, [node for node in ast.parse(source).body if name in _bound(node)])


def _import(module: Any, statement: str) -> list[str]:
    statement, path = statement or f"import {module.__name__}", os.path.abspath(module.__file__)
    if "-packages/" in path:
        return [statement]
    root = path.removesuffix("/__init__.py").rsplit("/", module.__name__.count(".") + 1)[0]
    return [f"sys.path.append({root!r})", statement]


def _statements(source: str, wanted: list[ast.stmt]) -> list[str]:
    """Return the wanted statements and the top-level ones that they need, in the file's order."""
    body, lines = ast.parse(source).body, source.split("\n")
    chosen = {node.lineno: node for node in wanted}
    while True:
        inner = [part for node in chosen.values() for part in ast.walk(node)]
        used = {part.id for part in inner if isinstance(part, ast.Name)}
        local = {part.arg for part in inner if isinstance(part, ast.arg)}
        more = {
            node.lineno: node for node in body if node.lineno not in chosen and _bound(node) & used - local
        }
        if not more:
            break
        chosen.update(more)
    starts = {
        line: min([line, *(mark.lineno for mark in getattr(node, "decorator_list", ()))])
        for line, node in chosen.items()
    }
    return ["\n".join(lines[starts[line] - 1 : chosen[line].end_lineno]) for line in sorted(chosen)]


def _bound(node: ast.stmt) -> set[str]:
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        return {(alias.asname or alias.name).partition(".")[0] for alias in node.names}
    if isinstance(node, (ast.Assign, ast.AnnAssign)):
        names = (part for part in ast.walk(node) if isinstance(part, ast.Name))
        return {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return {node.name} if isinstance(node, (ast.FunctionDef, ast.ClassDef)) else set()
