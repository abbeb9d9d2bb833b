"""Finds the workload that a trial's client, such as `docker exec`, has had a daemon start in a container."""

import contextlib
import os
from collections.abc import Sequence

import psutil

from triage.planning.jobs import is_in_our_namespace, variables_of

# The kernel counts a process's start in ticks.
_CLOCK_SLACK = 0.05


def workloads_of(
    own: Sequence[psutil.Process], command: Sequence[str], trial_folder: str
) -> list[psutil.Process]:
    """Returns the processes in other namespaces that began after the trial, and run the end of its command.

    Of a chain of such processes it returns the outermost. More than one means that it cannot be told.
    """
    commands, began = [list(command)], float("inf")
    for process in own:
        with contextlib.suppress(psutil.Error):
            commands.append(process.cmdline())
            began = min(began, process.create_time())
    found = []
    for process in psutil.process_iter() if own else ():
        with contextlib.suppress(psutil.Error):
            if process in own or process.create_time() < began - _CLOCK_SLACK:
                continue
            if is_in_our_namespace(process.pid, "pid") and is_in_our_namespace(process.pid, "mnt"):
                continue
            is_anothers = variables_of(process).get("TRIAGE_TRIAL_DIR", trial_folder) != trial_folder
            if not is_anothers and any(_ends_with(words, process.cmdline()) for words in commands):
                found.append(process)
    return [process for process in found if not _descends(process, found)]


def _ends_with(client: list[str], workload: list[str]) -> bool:
    """A shell may have split one word of the client's, and a tool may have its interpreter before it."""
    given = " ".join(client).split()
    for skipped in (0, 1):
        words = " ".join(workload[skipped:]).split()
        tail = given[-len(words) :] if 0 < len(words) < len(given) else []
        is_telling = len(words) > 1 or (bool(words) and ("." in words[0] or "/" in words[0]))
        is_same_program = tail and os.path.basename(tail[0]) == os.path.basename(words[0])
        if is_telling and is_same_program and tail[1:] == words[1:]:
            return True
    return False


def _descends(process: psutil.Process, others: Sequence[psutil.Process]) -> bool:
    with contextlib.suppress(psutil.Error):
        return any(parent in others for parent in process.parents())
    return False
