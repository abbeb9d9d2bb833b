"""Lets the debugger that the trial's worker starts attach, where Yama allows that only to an ancestor."""

import os

PR_SET_PTRACER = 0x59616D61


def install() -> None:
    worker = int(os.environ.get("TRIAGE_PTRACER", 0))
    if not worker:
        return
    # `ctypes` would cost every process several times as much, and import more modules.
    import _ctypes

    class Function(_ctypes.CFuncPtr):
        _flags_ = _ctypes.FUNCFLAG_CDECL

    prctl = Function(_ctypes.dlsym(_ctypes.dlopen(None), "prctl"))  # type: ignore[call-overload,arg-type,unused-ignore]

    def allow() -> None:
        prctl(PR_SET_PTRACER, worker, 0, 0, 0)

    allow()
    # A fork does not inherit it.
    os.register_at_fork(after_in_child=allow)
