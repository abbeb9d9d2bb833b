"""Small programs for the stand-in ttnn. Each runs in a fork, so that it has a log of its own."""

import contextlib
import json
import os
import sys

import numpy as np
import ttnn
from ttnn.decorators import operation

PROGRAMS = []
program = PROGRAMS.append


def opened(values=(1.0, 2.0)):
    device = ttnn.open_device(device_id=0)
    x = ttnn.to_device(ttnn.Tensor(values, ttnn.bfloat16), device)
    ttnn.synchronize_device(device)
    return device, x


def stuck_in(name):
    """The process ends inside the call, which leaves its log as a hang does."""
    return ttnn.decorators.FastOperation(f"ttnn.{name}", lambda *args: os._exit(0))


def traced(device, x):
    x + x
    trace = ttnn.begin_trace_capture(device, cq_id=0)
    y = x + x
    z = y + x
    ttnn.end_trace_capture(device, trace, cq_id=0)
    ttnn.synchronize_device(device)
    return trace, z


@operation
def broken(*args):
    raise RuntimeError("TIMEOUT: device timeout")


@operation
def racy(x):
    return ttnn.Tensor(x.values + os.getpid(), x.dtype, x.device())


@program
def several():
    _, x = opened()
    racy(x + x)
    ttnn.to_dtype(ttnn.Tensor([1.0]), ttnn.float32)
    stuck_in("to_torch")(x)


@program
def synchronized():
    _, x = opened()
    (x + x).cpu()


@program
def not_waiting():
    _, x = opened()
    x.cpu(blocking=False)


@program
def other_device_and_queue():
    (device, x), (other, _) = opened(), opened()
    x + x
    ttnn.synchronize_device(other)
    ttnn.synchronize_device(device, 1)
    stuck_in("to_torch")(x)


@program
def event():
    device, x = opened()
    x + x
    recorded = ttnn.record_event(device)
    racy(x)
    ttnn.event_synchronize(recorded)
    stuck_in("to_torch")(x)


@program
def trace():
    device, x = opened()
    ttnn.execute_trace(device, traced(device, x)[0], cq_id=0, blocking=False)
    stuck_in("to_torch")(x)


@program
def timeout():
    device, x = opened()
    x + x
    try:
        ttnn.decorators.FastOperation("ttnn.to_torch", broken)(x)
    except RuntimeError:
        ttnn.close_device(device)


@program
def freed():
    x = ttnn.Tensor([1.0])
    ttnn.deallocate(x)
    with contextlib.suppress(RuntimeError):
        broken(x)


@program
def compiling():
    stuck_in("conv2d")(opened()[1])


def differs():
    _, x = opened()
    (racy(x + x) + x).cpu()


def differs_in_a_trace():
    device, x = opened()
    trace, z = traced(device, x)
    device.traces[trace].append((z, lambda: os.getpid()))
    ttnn.execute_trace(device, trace, cq_id=0, blocking=True)
    z.cpu()


@program
def overflows():
    _, x = opened([3e38])
    with np.errstate(over="ignore"):
        (x + x + x).cpu()


@program
def defeats_the_log():
    _, x = opened()
    x.shape = None
    assert list((x + x).values) == [2, 4]


pids = {}
for each in [*PROGRAMS, differs, differs, differs_in_a_trace, differs_in_a_trace]:
    if (pid := os.fork()) == 0:
        each()
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0
    pids.setdefault(each.__name__, []).append(pid)
print(json.dumps(pids), file=sys.stderr)
