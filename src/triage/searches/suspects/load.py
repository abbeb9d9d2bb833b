"""CPU load: one busy process for each CPU that a trial may use. They die with the recorder."""

import functools
import os
import subprocess

from triage.recorder.context import Halt
from triage.recorder.process.tree import die_with_parent


class CpuLoad:
    def __init__(self) -> None:
        self._processes: list[subprocess.Popen[bytes]] = []

    def start(self) -> None:
        try:
            while len(self._processes) < len(os.sched_getaffinity(0)):
                self._processes.append(_busy_process())
        except OSError as error:
            raise Halt(f"Cannot start the CPU load: {error.strerror}. Raise `ulimit -u`.") from None

    def stop(self) -> None:
        for process in self._processes:
            process.kill()
        while self._processes:
            self._processes.pop().wait()


def _busy_process() -> subprocess.Popen[bytes]:
    # Linux may share the CPU among process sessions first, and then one session would hardly slow a trial.
    return subprocess.Popen(
        ["/bin/sh", "-c", "while :; do :; done", "triage-cpu-load"],
        preexec_fn=functools.partial(die_with_parent, os.getpid()),
        start_new_session=True,
    )
