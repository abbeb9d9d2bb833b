"""The interpreters that trials ran under. Listing packages is slow, so each is asked only after a change."""

import contextlib
import os
import re
import time
from dataclasses import dataclass, replace

from triage.devices.probe import ProbeError
from triage.model.provenance import Interpreter
from triage.planning.interpreters import describe_interpreter
from triage.recorder.messages import PythonSeen


@dataclass(frozen=True)
class _Answer:
    asked: float
    import_path: tuple[str, ...]
    interpreter: Interpreter


class Interpreters:
    def __init__(self) -> None:
        self._answers: dict[object, _Answer] = {}

    def describe(self, python: PythonSeen) -> Interpreter:
        """Raises ProbeError."""
        # `python`, `python3` and a tool's first line name one environment in several ways.
        answer = self._answers.get(python.import_path or python.path)
        if answer is None or _packages_changed_at(answer.import_path) > answer.asked:
            asked = time.time()
            version, packages, import_path = describe_interpreter(python.path, python.import_path)
            answer = _Answer(asked, tuple(import_path), Interpreter(python.path, version, packages))
            self._answers[answer.import_path] = self._answers[python.import_path or python.path] = answer
        return replace(answer.interpreter, path=python.path)

    def describe_or_name(self, python: PythonSeen) -> Interpreter:
        try:
            return self.describe(python)
        except ProbeError:
            answer = _Answer(time.time(), (), Interpreter(python.path))
            self._answers[python.import_path or python.path] = answer
            return answer.interpreter


def _packages_changed_at(import_path: tuple[str, ...]) -> float:
    """Installing or removing a package changes its folder."""
    times = [0.0]
    for folder in import_path:
        with contextlib.suppress(OSError):
            if re.search(r"-packages/?$", folder):
                times.append(os.stat(folder).st_mtime)
    return max(times)
