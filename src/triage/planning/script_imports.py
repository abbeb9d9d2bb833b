"""What a script imports, read from its source and never run."""

import ast
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_MOST_HELPERS = 300


@dataclass(frozen=True)
class Imports:
    # Modules that lie in the script's folder or below it.
    helpers: tuple[Path, ...]
    # Top-level names that must be installed.
    packages: tuple[str, ...]


def imports_of(script: Path) -> Imports:
    root, files, packages = script.parent, [script], set()
    for file in files:
        for base, name in _imported(file, root):
            found = list(_files_of(base, name))
            files += [each for each in found if each not in files and len(files) <= _MOST_HELPERS]
            top = name.partition(".")[0]
            if base == root and top and not found and not (root / top).is_dir():
                packages.add(top)
    return Imports(tuple(files[1:]), tuple(sorted(packages - sys.stdlib_module_names)))


def _imported(file: Path, root: Path) -> Iterator[tuple[Path, str]]:
    """Each dotted name, with the folder that it is looked up in."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((root, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(file.relative_to(root).parts):
            base = file.parents[node.level - 1] if node.level else root
            yield from ((base, ".".join(filter(None, [node.module, alias.name]))) for alias in node.names)


def _files_of(base: Path, name: str) -> Iterator[Path]:
    for part in name.split("."):
        base = base / part
        yield from (file for file in (base / "__init__.py", base.with_name(f"{part}.py")) if file.is_file())
