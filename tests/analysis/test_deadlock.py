from dataclasses import replace

import pytest
from made_evidence import (
    BARRIER,
    FETCHING,
    GETTING,
    JOINING,
    LOADING,
    PYTHON,
    REDUCE,
    WORKER,
    examined,
    own,
    process,
    ranks,
)

from triage.analysis.stacks.deadlock import is_deadlocked
from triage.analysis.stacks.sentence import full_pipe_text
from triage.analysis.stacks.threads import threads_text
from triage.model.finding import ANSWER, REMARK, Finding
from triage.model.stacks import Frame, ThreadStack

LOCKING = (own("save", "with cache_lock:"),)
DOWNLOADING = (Frame(f"{PYTHON}ssl.py", 1, "read"), own("fetch", "response.read()"))
EVENT = Frame(f"{PYTHON}threading.py", 1, "wait")
WAITING = (Frame(f"{PYTHON}subprocess.py", 1, "wait"), own("main", "child.wait()"))


def forked(frames, **state):
    return process(8, (*frames, *WORKER), parent=7, **{"waits_in": "futex_wait", **state})


@pytest.mark.parametrize(
    ("processes", "expected"),
    [
        ([process(7, LOCKING)], True),
        ([process(7, JOINING), process(8, GETTING, parent=7)], True),
        ([process(7, LOCKING, activity="spinning")], False),
        ([process(7, LOCKING, threads=[ThreadStack(LOADING)])], False),
        ([process(7, LOCKING, threads=[ThreadStack(DOWNLOADING)])], False),
        (
            [process(7, FETCHING, threads=[ThreadStack(LOADING)]), forked(LOCKING, waits_in="futex_wait")],
            True,
        ),
        ([process(7, FETCHING, threads=[ThreadStack(LOADING)]), forked(LOCKING, in_shared_wait=True)], False),
        ([process(7, LOCKING, threads=[ThreadStack(DOWNLOADING[:1])])], False),
        ([process(7, (EVENT, own("main", "stop.wait()")), waits_in="futex_wait")], True),
        ([process(7, (EVENT, own("main", "stop.wait(60)")), waits_in="futex_wait")], False),
        ([process(7, LOCKING, threads=[ThreadStack((own("start", "client.connect()"),))])], False),
        ([process(7, LOCKING, threads=[ThreadStack(WAITING)]), (None, process(8, (), parent=7)[1])], False),
        ([process(7, JOINING), process(8, LOADING, parent=7)], False),
        ([process(7, (own("main", "model = load()"),))], False),
    ],
)
def test_a_deadlock_needs_every_thread_to_wait_for_another(processes, expected):
    assert is_deadlocked(examined(*processes), examined(*processes)) == expected


def test_a_process_that_has_moved_is_in_no_deadlock():
    later = (own("load", "with cache_lock:", 20),)
    assert not is_deadlocked(examined(process(7, LOCKING)), examined(process(7, later)))


@pytest.mark.parametrize(("priority", "expected"), [(ANSWER, True), (REMARK, False)])
def test_ranks_are_deadlocked_if_their_collectives_cannot_meet(priority, expected):
    look = replace(examined(*ranks(REDUCE, BARRIER)), collectives=Finding("collective", "text", priority))
    assert is_deadlocked(look, look) == expected


@pytest.mark.parametrize(
    ("parent", "is_blamed"),
    [
        (process(7, WAITING), True),
        (process(7, (own("main", "child.stdout.read()"),), waits_in="pipe_read"), True),
        (process(7, LOCKING), False),
    ],
)
def test_a_full_pipe_counts_only_if_its_reader_waits_for_the_writer(parent, is_blamed):
    writer = None, process(8, (), parent=7, command="/usr/bin/ffmpeg -i a", waits_in="anon_pipe_write")[1]
    assert ("`ffmpeg`" in (full_pipe_text(examined(parent, writer)) or "")) == is_blamed


def test_the_threads_that_the_main_one_joins_are_named_though_they_only_wait():
    result = Frame(f"{PYTHON}concurrent/futures/_base.py", 1, "result")
    worker = ThreadStack((EVENT, result, own("shard", "part.result()", 8)))
    stack, _ = process(7, (EVENT, result, own("main", "pool.map(shard, sizes)")), threads=[worker])
    assert threads_text(stack) == "its other threads are at train.py:8"
