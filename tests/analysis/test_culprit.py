"""Who is blamed for a hang, and what its reason says, from hand-built evidence."""

from dataclasses import replace

import pytest
from made_evidence import (
    BARRIER,
    FETCHING,
    FUTEX,
    GETTING,
    IDLE_WORKER,
    ITEM,
    JOINING,
    LOADING,
    REDUCE,
    SLEEPING,
    WORKER,
    collective,
    examined,
    locked,
    own,
    process,
    ranks,
)

from triage.analysis.stacks.culprit import stuck_pids
from triage.analysis.stacks.sentence import who_is_where
from triage.analysis.verdicts.ending import Ending
from triage.analysis.verdicts.judge import judge
from triage.model.evidence import Kernel
from triage.model.heartbeats import Heartbeats
from triage.model.journal import StallFlagged
from triage.model.stacks import NativeFrame, ThreadStack

ACQUIRING = (own("__getitem__", "lock.acquire()"), *WORKER)
LOADER = [process(2, FETCHING), process(3, IDLE_WORKER, parent=2)]
KERNEL = Kernel("wait_for_peer_flag", "/src/slow.cu", 3, {"grid": "(2,1,1)"})
JOBS = {
    "ahead": (ranks(REDUCE, BARRIER, REDUCE), 101),
    "behind": (ranks(LOADING, REDUCE), 100),
    "behind, while the other waits for its GPU": (ranks(ITEM, LOADING), 101),
    "behind two different collectives": (ranks(REDUCE, BARRIER, LOADING), 102),
    "two collectives": (ranks(REDUCE, BARRIER), None),
    "one collective on two lines": (ranks(REDUCE, REDUCE, collective("all_reduce", "log", 5)), None),
    "all alike": (ranks(LOADING, LOADING, LOADING), None),
    "one waits for two": (ranks(LOADING, REDUCE, LOADING), None),
    "one waits for a message": (ranks(BARRIER, collective("recv", "take", 5), BARRIER), None),
    "a rank gave no stack": ([*ranks(REDUCE, BARRIER, REDUCE), (None, process(103, (), "3", 99)[1])], None),
    "a suspended rank": ([*ranks(REDUCE), process(101, REDUCE, "1", 99, activity="suspended")], 101),
    "a rank that could not tell its number": (
        [*ranks(REDUCE, REDUCE), process(102, (*LOADING, REDUCE[-1]), parent=99)],
        102,
    ),
    "a monitor beside the ranks": ([*ranks(REDUCE, BARRIER), process(7, SLEEPING, parent=99)], None),
    "a rank's monitor": ([*ranks(REDUCE, LOADING), process(7, SLEEPING, "1", 101)], 101),
    "a launcher that polls": ([process(99, SLEEPING), *ranks(REDUCE, BARRIER)[1:]], None),
    "a launcher under srun": ([process(99, SLEEPING, "0"), *ranks(LOADING, REDUCE)[1:]], 100),
    "rank 0 started the others": ([process(99, LOADING, "0"), process(101, REDUCE, "1", 99)], 99),
    "a rank's worker": ([*ranks(REDUCE, FETCHING), process(7, (*LOADING, *WORKER), "1", 101)], 7),
    "a worker, beside a monitor": (
        [*LOADER, process(4, ACQUIRING, parent=2), process(5, SLEEPING, parent=2)],
        4,
    ),
    "a worker that waits for another's lock": (
        [*LOADER, process(4, ACQUIRING, parent=2, in_shared_wait=True)],
        None,
    ),
    "the parent of idle workers": ([process(2, LOADING), LOADER[1]], 2),
    "a producer": ([process(2, JOINING), process(3, GETTING, parent=2), process(4, LOADING, parent=2)], 4),
    "one process": ([process(2, LOADING)], None),
    "parents in a circle": ([process(2, LOADING, parent=3), process(3, LOADING, parent=2)], None),
}


def reason(evidence, behind=()):
    stall = StallFlagged(0, 1, "loop", 0, ranks=behind)
    return judge(Ending(Heartbeats(), stall=stall, stalled_seconds=30, evidence=evidence)).reason


@pytest.mark.parametrize("name", JOBS)
def test_only_a_process_that_holds_up_the_others_is_blamed(name):
    processes, culprit = JOBS[name]
    evidence = examined(*processes)
    assert evidence.culprit == culprit
    if culprit:
        assert evidence.stacks[0].pid == stuck_pids(evidence)[0] == culprit


def test_ranks_that_fell_behind_by_waiting_are_not_blamed():
    evidence = examined(*ranks(REDUCE, BARRIER, REDUCE), behind=("2", "0"))
    assert reason(evidence, ("2", "0")) == (
        "no output for 30 s, at train.py:30 in save_checkpoint: `pass`; "
        "rank 1 is in `save_checkpoint` (barrier); ranks 0 and 2 wait in `sync_metrics` (all_reduce)"
    )


def test_two_ranks_in_different_collectives_are_shown_alike():
    assert reason(examined(*ranks(REDUCE, BARRIER), behind=("0",)), ("0",)) == (
        "no output for 30 s; no single process stands out: rank 0 waits in `sync_metrics` (all_reduce) "
        "at train.py:20; rank 1 waits in `save_checkpoint` (barrier) at train.py:30"
    )


def test_a_hang_with_no_culprit_has_the_same_place_whichever_rank_is_where():
    places = {examined(*ranks(*order)).stacks[0].place for order in ((REDUCE, BARRIER), (BARRIER, REDUCE))}
    assert len(places) == 1


def test_many_ranks_are_given_as_ranges():
    evidence = examined(*ranks(*[REDUCE] * 21, LOADING, *[REDUCE] * 42))
    assert who_is_where(evidence).startswith("rank 21 is in `load`; ranks 0-20 and 22-63 wait in")


def test_both_lines_of_a_deadlock_in_c_are_named():
    other = ThreadStack((), native_frames=locked("backward", 17))
    evidence = examined(process(2, LOADING, native=locked("forward", 9), threads=[other]))
    assert reason(evidence).endswith("; in native code at locks.c:9 in forward and locks.c:17 in backward")


def test_a_cpp_program_is_placed_by_its_own_frame():
    assert reason(examined(process(2, (), native=locked("run", 9)))).endswith("30 s, at locks.c:9 in run")
    stripped = (FUTEX, NativeFrame("run", library="/job/repro"))
    assert reason(examined(process(2, (), native=stripped))).endswith("at repro:? in run")


@pytest.mark.parametrize(
    ("stuck", "is_said"),
    [
        (process(2, ITEM), False),
        (process(2, ITEM, uses_device=True), True),
        (process(2, LOADING, uses_device=True), False),
        (process(2, [own("f", "torch.cuda.synchronize()")]), True),
        (process(2, [own("f", "y = ttnn.to_torch(x)")]), True),
        (process(2, [own("f", "print(x)")], native=[NativeFrame("cuStreamSynchronize")]), True),
    ],
)
def test_a_line_that_may_only_wait_for_the_device_says_so(stuck, is_said):
    text = reason(examined(stuck))
    assert ("may only be waiting" in text) == is_said


def test_code_outside_any_function_is_known_by_its_line():
    waiting = (*FETCHING[:-1], replace(FETCHING[-1], function="<module>"))
    text = reason(examined(process(2, waiting), process(3, (*LOADING, *WORKER), parent=2)))
    assert text.endswith(f"the main process (pid 2) waits on the DataLoader at {waiting[-1].location}")
    assert "<module>" not in reason(examined(process(2, waiting)))


def test_a_known_kernel_takes_the_place_of_that_advice():
    evidence = examined(process(2, ITEM, uses_device=True), kernels=(KERNEL,))
    assert reason(evidence).endswith("item()`; the card was running `wait_for_peer_flag` at slow.cu:3")
    op = Kernel("Matmul", details={"previous op": "Tilize", "cores": "(1,1)"})
    assert reason(replace(evidence, kernels=(op,))).endswith("`Matmul` (previous op Tilize; cores (1,1))")


@pytest.mark.parametrize("status", [{"exit_code": 1}, {"signal": "SIGABRT"}])
def test_an_illegal_access_names_its_kernel(status):
    evidence = examined(process(2, ITEM), kernels=(KERNEL,))
    assert (
        "`wait_for_peer_flag` at slow.cu:3" in judge(Ending(Heartbeats(), evidence=evidence, **status)).reason
    )


@pytest.mark.parametrize(("activity", "is_said"), [("blocked", False), ("spinning", True)])
def test_a_test_that_is_blocked_in_its_own_c_is_not_taken_for_a_long_one(activity, is_said):
    evidence = examined(process(2, LOADING, native=locked("flush", 3), activity=activity))
    stall = StallFlagged(0, 1, "loop", 0)
    ending = Ending(Heartbeats(), stall=stall, evidence=evidence, silence_hint="add -s")
    assert judge(ending).reason.endswith("add -s") == is_said
