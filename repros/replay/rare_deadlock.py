"""For `triage demo --why`: a planted deadlock that almost never comes by itself. No device is involved."""

import threading
import time

cache_lock, queue_lock = threading.Lock(), threading.Lock()
cache: dict[int, int] = {}
is_over = threading.Event()


def submit(step: int) -> None:
    with queue_lock:  # noqa: SIM117
        with cache_lock:
            cache[step] = step


def evict() -> None:
    while not is_over.wait(0.004):
        with cache_lock, queue_lock:
            cache.clear()


threading.Thread(target=evict, daemon=True).start()
for step in range(20):
    time.sleep(0.005)
    submit(step)
    print(f"step {step}")
is_over.set()
