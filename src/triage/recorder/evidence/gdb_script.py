"""Runs inside gdb, and reads the symbols of only those libraries that are on some thread's stack.

Reading those of all that torch loads takes many seconds.
"""

import contextlib
import re
from typing import Any

_MOST_FRAMES = 128


def load_libraries(gdb: Any) -> None:
    loaded: set[str] = set()
    for thread in gdb.selected_inferior().threads():
        with contextlib.suppress(gdb.error):
            thread.switch()
            # The frames beyond a library can be trusted only once its unwind tables are read.
            while library := _first_unloaded(gdb, loaded):
                loaded.add(library)
                gdb.execute("sharedlibrary " + re.sub(r"[^\w/-]", ".", library), to_string=True)


def _first_unloaded(gdb: Any, loaded: set[str]) -> str | None:
    frame = gdb.newest_frame()
    for _ in range(_MOST_FRAMES):
        library = gdb.solib_name(frame.pc())
        if library and library not in loaded:
            return str(library)
        if (frame := frame.older()) is None:
            break
    return None


if __name__ == "__main__":
    import gdb  # type: ignore[import-untyped,import-not-found,unused-ignore]

    load_libraries(gdb)
    gdb.execute(f"thread apply all -ascending -c backtrace {_MOST_FRAMES}")
    gdb.execute("detach")
    gdb.execute("quit")
