"""What the probes compute from an op's tensors. They compute with torch, also if the script has only ttnn."""

from importlib import import_module
from typing import Any

torch: Any = import_module("torch")
