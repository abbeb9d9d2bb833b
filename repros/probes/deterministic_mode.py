"""torch.use_deterministic_algorithms, and whether an operation is allowed under it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from reprokit.errors import first_line


@contextmanager
def deterministic_mode(enabled: bool) -> Iterator[None]:
    before = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(enabled)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(before)


def probe_deterministic_mode(operation: Callable[[], object]) -> dict[str, str]:
    """The columns of a result row. A refusal is a finding; any other error is still an error."""
    try:
        with deterministic_mode(True):
            operation()
    except RuntimeError as error:
        if "deterministic" not in str(error).lower():
            raise
        return {"outcome": "raised", "message": first_line(error)}
    return {"outcome": "completed"}
