"""Waits for the script to import a framework. Until then, nothing more is loaded."""

from .imports import after_import


def install() -> None:
    after_import("torch", log_torch)
    after_import("ttnn", log_ttnn)


def log_torch(torch: object) -> None:
    from .pytorch import hooks

    hooks.install()


def log_ttnn(ttnn: object) -> None:
    from .tenstorrent import hooks

    hooks.install(ttnn)
