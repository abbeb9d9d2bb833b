"""Saves what one op is given, before it runs, for `triage extract`.

Its parameter names a JSON file, from the trial's folder, with the op's place and its number in a trial that
failed. Two calls are kept, since this run may fail sooner or later than that one:

    NAME.wanted.json   the first call at that place from that number on, with the ops before it
    NAME.latest.json   the latest other call at that place that there was time to save
"""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from importlib import import_module
from typing import Any

from ..oplog import identity, writer
from ..oplog.layout import OpFlag
from ..oplog.places import user_frame
from ..oplog.probing import OpCall, Probe
from ..tenstorrent.kinds import FUNCTIONS

WINDOW = 64
# Larger inputs are not saved, and a script makes up others.
MOST_BYTES, MOST_BYTES_OF_EARLIER_OP = 1 << 30, 16 << 20
# Saving the calls that are not the wanted one may take this long, and then this share of the time.
FREE_SECONDS, MOST_LOAD = 3.0, 0.3
OPENS = ("open_device", "open_mesh_device", "CreateDevice")


class Capture(Probe):
    sees_traced_ops = True

    def __init__(self, parameter: str, stem: str, note: Callable[[str], None]) -> None:
        super().__init__(parameter, stem, note)
        with open(os.path.join(os.environ["TRIAGE_TRIAL_DIR"], parameter)) as file:
            wanted = json.load(file)
        self._op, self._symptom = wanted["op"], wanted["symptom"]
        self._window: deque[Any] = deque(maxlen=WINDOW - 1)
        self._lock = threading.Lock()
        self._files: dict[str, list[str]] = {}
        self._calls, self._is_done = 0, False
        self._began, self._spent = time.monotonic(), 0.0
        self._opening: dict[str, Any] | None = None
        self._tracing: list[Any] | None = None
        self._traces: dict[int, list[Any]] = {}
        self._made: set[str] = set()

    def around(self, call: OpCall) -> Generator[None, Any, None]:
        if self._is_done or (call.framework == "ttnn") != self._op["op"].startswith("ttnn."):
            return
        if self._is_at_the_place(call) and self._tracing is None:
            yield from self._save(call)
        elif call.name.removeprefix("ttnn.") in FUNCTIONS and call.framework == "ttnn":
            yield from self._follow_device(call)
        elif (traced := self._tracing) is not None:
            described = _describe(call, None)
            # The trace's own tensors must be freed as they would be. Its inputs outlive it anyway.
            described.unread = {
                key: value for key, value in described.unread.items() if key not in self._made
            }
            described.returned((yield))
            self._made.update(output["storage"] for output in described.step["outputs"])
            traced.append(described)
        elif self._is_in_window(call):
            described = _describe(call, MOST_BYTES_OF_EARLIER_OP)
            described.returned((yield))
            self._window.append(described)

    def _is_at_the_place(self, call: OpCall) -> bool:
        op = self._op
        if call.name != op["op"] or op["rank"] not in (None, identity.rank()):
            return False
        place = writer.current().places[call.site]
        return (place.line, place.module, place.backward) == (op["line"], op["module"], op["backward"])

    def _is_in_window(self, call: OpCall) -> bool:
        is_near = "wanted" not in self._files and call.number > (self._op["number"] or 0) - WINDOW
        return is_near and not call.flags & (OpFlag.HOST_READ | OpFlag.COLLECTIVE)

    def _save(self, call: OpCall) -> Generator[None, Any, None]:
        self._calls += 1
        began = time.monotonic()
        is_wanted = "wanted" not in self._files and call.number >= (self._op["number"] or 0)
        has_time = self._spent < FREE_SECONDS + MOST_LOAD * (began - self._began)
        # Bits may change in any call, so one other is enough.
        if not (is_wanted or (has_time and (self._symptom != "bits" or not self._files))):
            return
        name, earlier = ("wanted", [*self._window]) if is_wanted else ("latest", [])
        is_replay = call.framework == "ttnn" and call.flags & OpFlag.REPLAY
        calls = self._replayed(call) if is_replay else [*earlier, _describe(call, MOST_BYTES)]
        program = self._program(call, calls)
        if is_replay:
            program["trace"] = {
                "queue": int(call.kwargs.get("cq_id") or 0),
                "is_blocking": bool(call.flags & OpFlag.SYNC),
            }
        self._write(name, program)
        self._spent += time.monotonic() - began
        result = yield
        if not is_replay:
            calls[-1].returned(result)
            self._write(name, program)
        if is_wanted:
            self._window.clear()
        elif not is_replay and self._is_in_window(call):
            self._window.append(calls[-1])
        if self._symptom == "nan" and not is_replay:
            self._is_done = not calls[-1].is_finite(result)
        else:
            self._is_done = is_wanted and self._symptom in ("bits", "nan", "inaccurate")
        # The rest of the run has nothing to add, but other ranks would wait for this one.
        if self._is_done and identity.rank() is None and not identity.role():
            raise SystemExit(0)

    def _program(self, call: OpCall, calls: list[Any]) -> dict[str, Any]:
        from ..aten import torch
        from ..capture import data, torch_calls

        files: list[str] = []
        for position, described in enumerate(calls):
            for storage, values in described.data.items():
                files.append(path := f"{self.stem}.{call.number}.{position}.{len(files)}.pt")
                torch.save(values, path)
                for tensor in described.step["tensors"]:
                    if tensor["storage"] == storage:
                        tensor["file"] = os.path.basename(path)
        settings = torch_calls.settings() if call.framework == "torch" else []
        return {
            "steps": [described.step for described in calls],
            "files": files,
            "settings": settings,
            "opening": self._opening,
            "number": call.number,
            "calls": self._calls,
            **data.machine(),
        }

    def _write(self, name: str, program: dict[str, Any]) -> None:
        """The process may die at any moment, so the earlier data goes only once the new is whole."""
        with self._lock:
            with open(f"{self.stem}.partial", "w") as file:
                json.dump(program, file)
            os.replace(f"{self.stem}.partial", f"{self.stem}.{name}.json")
            for path in set(self._files.get(name, ())) - set(program["files"]):
                os.unlink(path)
            self._files[name] = program["files"]

    def _follow_device(self, call: OpCall) -> Generator[None, Any, None]:
        name = call.name.removeprefix("ttnn.")
        if name in OPENS:
            import_module("torch")
            from ..capture.ttnn_calls import opening

            self._opening = opening(call)
        elif name == "begin_trace_capture":
            trace = yield
            self._tracing = self._traces[int(trace)] = []
        elif name == "end_trace_capture":
            self._tracing, self._made = None, set()

    def _replayed(self, call: OpCall) -> list[Any]:
        calls = self._traces[int(call.args[1] if call.args[1:] else call.kwargs["trace_id"])]
        for described in calls:
            described.read(MOST_BYTES // len(calls))
        return calls


def _describe(call: OpCall, most_bytes: int | None) -> Any:
    described: Any
    if call.framework == "ttnn":
        from ..capture.ttnn_calls import TtnnCall

        described = TtnnCall(call, most_bytes)
    else:
        from ..capture.torch_calls import TorchCall

        described = TorchCall(call, most_bytes or 0)
    described.step["op"] = {"op": call.name, **writer.current().places[call.site]._asdict()}
    _add_names(described.step, call)
    return described


def _add_names(step: dict[str, Any], call: OpCall) -> None:
    """Where the op has no telling name for a tensor, the script takes that of the user's variable."""
    frame = user_frame(sys._getframe())
    names = {id(value): name for name, value in [*frame.f_locals.items()]} if frame else {}
    for argument, given in zip(step["arguments"], call.args):  # noqa: B905
        value = argument["value"]
        if argument["name"] in ("self", "x") and isinstance(value, dict) and "tensor" in value:
            step["tensors"][value["tensor"]]["name"] = names.get(id(given))
