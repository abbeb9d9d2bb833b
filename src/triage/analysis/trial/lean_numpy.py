"""NumPy without its pool of threads, which would spin on every core beside the repro."""

import importlib
import os

_VARIABLE = "OPENBLAS_NUM_THREADS"


def import_lean_numpy() -> None:
    """The variable is put back, so that no child inherits it."""
    given = os.environ.get(_VARIABLE)
    os.environ[_VARIABLE] = "1"
    try:
        importlib.import_module("numpy")
    finally:
        del os.environ[_VARIABLE]
        if given is not None:
            os.environ[_VARIABLE] = given
