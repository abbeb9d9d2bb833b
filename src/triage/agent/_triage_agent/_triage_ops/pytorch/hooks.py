"""All that is changed in torch to log its ops."""

from ..places import file_kinds
from . import compiled, graphs, threads, torch


def install() -> None:
    file_kinds.add_framework(torch.__file__)
    compiled.install()
    graphs.install()
    threads.install()
