"""Evidence of several processes, put together by hand."""

from dataclasses import replace

from triage.analysis.stacks.culprit import find_culprit, most_telling_first
from triage.model.evidence import Evidence, ProcessState
from triage.model.stacks import Frame, NativeFrame, Stack, ThreadStack

PYTHON, TORCH = "/usr/lib/python3.11/", "/venv/lib/python3.11/site-packages/torch/"


def own(function, source, line=10):
    return Frame("/job/train.py", line, function, source)


def collective(call, function, line):
    return (Frame(f"{TORCH}distributed/distributed_c10d.py", 1, call), own(function, "pass", line))


REDUCE, BARRIER = collective("all_reduce", "sync_metrics", 20), collective("barrier", "save_checkpoint", 30)
LOADING, SLEEPING = (own("load", "time.sleep(9)", 40),), (own("monitor", "time.sleep(1)", 50),)
ITEM = (own("step", "total += loss.item()", 60),)
JOINING = (Frame(f"{PYTHON}multiprocessing/process.py", 1, "join"), own("main", "each.join()", 70))
_GET = Frame(f"{PYTHON}multiprocessing/queues.py", 1, "get")
GETTING = (_GET, own("consume", "queue.get()", 80))
FETCHING = (_GET, Frame(f"{TORCH}utils/data/dataloader.py", 1, "_try_get_data"), own("train", "pass", 90))
WORKER = (
    Frame(f"{TORCH}utils/data/_utils/worker.py", 1, "_worker_loop"),
    Frame(f"{PYTHON}multiprocessing/process.py", 1, "_bootstrap"),
    own("train", "pass", 90),
)
IDLE_WORKER = (_GET, *WORKER)
FUTEX = NativeFrame("futex_wait", "../sysdeps/nptl/futex-internal.h", 146, "/lib/x86_64-linux-gnu/libc.so.6")


def locked(function, line):
    return (FUTEX, NativeFrame(function, "/job/locks.c", line, "/job/liblocks.so"))


def process(pid, frames, rank=None, parent=1, native=(), threads=(), **state):
    main = ThreadStack(tuple(frames), main=True, native_frames=tuple(native))
    return (
        Stack((main, *threads), pid, "agent", rank=rank),
        replace(ProcessState(pid, parent, "python train.py", "blocked", 0, 1, 1, rank=rank), **state),
    )


def ranks(*places):
    """Rank N has pid 100 + N, below a launcher with pid 99."""
    return [process(99, JOINING), *(process(100 + n, each, str(n), 99) for n, each in enumerate(places))]


def examined(*processes, behind=(), **fields):
    stacks, states = zip(*processes, strict=True)
    evidence = Evidence(0, "stall", tuple(filter(None, stacks)), states, **fields)
    return most_telling_first(replace(evidence, culprit=find_culprit(evidence, behind)))
