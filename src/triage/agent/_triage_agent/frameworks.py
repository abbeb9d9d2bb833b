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
    if os.environ.get("TRIAGE_NO_LOADER_WORKERS") == "1":
        after_import("torch", load_in_process)
    if os.environ.get("TRIAGE_TTNN"):
        after_import("ttnn", switch_ttnn)
    if os.environ.get("TRIAGE_PROVOKE"):
        provoke()


def provoke() -> None:
    """Start the ways that need no op. The others are a probe of the op log."""
    from .ways import pause, sites, unset

    if sites.IS_CONTROL or sites.SPEC.way == "empty":
        after_import("numpy", unset.watch_numpy)
    # Under any delay it also notes the script's own timeouts.
    if sites.IS_CONTROL or sites.SECONDS:
        pause.install()


def switch_ttnn(ttnn: object) -> None:
    from .tenstorrent import switches

    switches.install(ttnn)


def load_in_process(torch: object) -> None:
    loader = vars(torch)["utils"].data.DataLoader
    get_iterator = loader._get_iterator

    def without_workers(self: object) -> object:
        vars(self).update(num_workers=0, timeout=0)
        return get_iterator(self)

    loader._get_iterator = without_workers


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
