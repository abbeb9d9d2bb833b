"""Loading a Python file that the user named."""

import hashlib
import importlib.util
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from reprokit.errors import SetupError, first_line


def load_definition(path: Path, name: str, option: str) -> Any:
    """Run the file, and return what it defines as `name`."""
    loader = SourceFileLoader(f"user_{name.lower()}", str(path))
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec is not None
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.resolve().parent))  # So that it can import its neighbours.
    try:
        loader.exec_module(module)
    except Exception as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise SetupError(f"cannot load {path} ({cause}); give {option} a Python file that runs") from error
    if not hasattr(module, name):
        raise SetupError(f"{path} does not define {name}, which {option} needs; see --help")
    return getattr(module, name)


def file_sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
