"""All that is changed in torch to log its ops."""

from ..places import file_kinds
from . import compiled, graphs, same_path, threads, torch


def install() -> None:
    file_kinds.add_framework(torch.__file__)
    compiled.install()
    graphs.install()
    same_path.install()
    threads.install()
