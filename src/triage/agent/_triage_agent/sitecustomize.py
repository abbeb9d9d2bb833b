"""Loaded into every Python process of a trial, under the repro's own interpreter, however old.

It imports nothing of triage, never raises, and goes on to the sitecustomize that it hides.
"""

import os
import sys

try:
    import _triage_inputs  # type: ignore[import-not-found]
    import _triage_ptrace  # type: ignore[import-not-found]
    import _triage_pytest  # type: ignore[import-not-found]
    import _triage_stacks  # type: ignore[import-not-found]

    _triage_pytest.install()
    _triage_stacks.install()
    _triage_inputs.install()
    _triage_ptrace.install()
except Exception:
    pass

try:
    if os.environ.get("TRIAGE_OPS") in ("log", "hash"):
        # Its folder is about to leave the path.
        import _triage_rank  # type: ignore[import-not-found]  # noqa: F401
        from _triage_ops import start  # type: ignore[import-not-found]

        start.install()
except Exception:
    pass

try:
    if os.environ.get("TRIAGE_DETERMINISTIC") == "1":
        from _triage_ops.imports import after_import  # type: ignore[import-not-found]

        after_import("torch", lambda torch: torch.use_deterministic_algorithms(True))
except Exception:
    pass

sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
ours = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError as error:
    if getattr(error, "name", __name__) != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, ours)
