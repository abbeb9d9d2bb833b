"""What pairs a process or a thread with its counterpart in another trial."""

from __future__ import annotations

import sys
import threading

from ..rank import find_rank


def rank() -> str | None:
    found = find_rank()
    return None if found is None else str(found)


def role() -> str:
    worker = getattr(sys.modules.get("torch.utils.data._utils.worker"), "_worker_info", None)
    if worker is not None:
        return f"DataLoader worker {worker.id}"
    processes = sys.modules.get("multiprocessing.process")
    return str(processes.current_process().name) if processes and processes.parent_process() else ""


def thread_name() -> str:
    """`current_thread` would add a native thread, such as autograd's, to those that the script can list."""
    thread = vars(threading)["_active"].get(threading.get_ident())
    if thread is not None and not thread.name.startswith("Dummy-"):
        return str(thread.name)
    with open(f"/proc/self/task/{threading.get_native_id()}/comm") as file:
        return file.read().strip()
