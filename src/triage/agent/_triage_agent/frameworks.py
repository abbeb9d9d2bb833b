"""Waits for the script to import a framework. Until then, nothing more is loaded."""

import os

from .oplog.imports import after_import
from .probe_table import chosen_probes


def install() -> None:
    if chosen_probes(os.environ.get("TRIAGE_OPS")) is not None:
        after_import("torch", log_torch)
        after_import("ttnn", log_ttnn)
    if os.environ.get("TRIAGE_DETERMINISTIC") == "1":
        after_import("torch", lambda torch: torch.use_deterministic_algorithms(True))


def log_torch(_: object) -> None:
    from .aten import torch
    from .oplog.places import file_kinds
    from .pytorch import compiled, graphs, same_path, threads

    file_kinds.add_framework(torch.__file__)
    for part in (compiled, graphs, same_path, threads):
        part.install()


def log_ttnn(ttnn: object) -> None:
    from .tenstorrent import hooks

    hooks.install(ttnn)
