"""Waits for the script to import a framework. Until then, nothing more is loaded."""

from .imports import after_import


def install() -> None:
    after_import("torch", log_torch)


def log_torch(torch: object) -> None:
    from .pytorch import hooks

    hooks.install()
