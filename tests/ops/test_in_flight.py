"""The op in flight, from made-up logs. tests/agent/test_ops_on_gpu.py has a real card."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from made_op_logs import MadeLog

from triage.analysis.trial.stalls import StallDetector
from triage.analysis.verdicts.ending import Ending
from triage.analysis.verdicts.ops import ops_text, stop_cause
from triage.model.heartbeats import Heartbeats
from triage.model.op_findings import in_flight_finding
from triage.model.ops import Op, OpsInFlight
from triage.model.plan import Plan
from triage.ops.activity import is_getting_on
from triage.ops.checks.in_flight.find import ops_in_flight
from triage.ops.log.model import OpFlag, OpState


@pytest.fixture
def made(tmp_path):
    return MadeLog(tmp_path)


def found(made, cause="stall"):
    return ops_in_flight([made.read()], cause)


def lines(ops):
    return [op.line for op in ops]


def queue_five(made, stream):
    for line, op in enumerate(["add", "mul", "mm", "relu", "sum"], 1):
        made.op(op, line, stream)


@pytest.mark.parametrize("start", [0, 2**32 - 4])
def test_the_first_unmarked_op_is_named_and_not_the_one_that_waits(made, start):
    made.count_from(stream := made.stream("stream 0"), start)
    queue_five(made, stream)
    made.enter("_local_scalar_dense", 6, OpFlag.HOST_READ)
    made.card_has_finished(stream, start + 2)
    (only,) = found(made)
    assert (lines(only.finished), only.op.line, lines(only.queued)) == ([1, 2], 3, [4, 5])
    assert only.text == "the card had not finished `mm`, called at train.py:3, with 2 ops queued behind it"


def test_no_op_is_named_if_all_had_finished(made):
    queue_five(made, stream := made.stream("stream 0"))
    made.card_has_finished(stream, 5)
    (only,) = found(made)
    assert (only.op, only.finished[-1].op, only.text) == (None, "sum", "every logged op had finished")


def test_without_marks_nothing_is_said_of_the_card(made):
    queue_five(made, made.stream("stream 0"))
    (only,) = found(made)
    assert only.op is None and "finished" not in only.text


def test_each_stream_has_its_own_and_the_oldest_comes_first(made):
    first, second = made.stream("stream 0"), made.stream("stream 7")
    for line, stream in enumerate([first, second, first], 1):
        made.op("mm", line, stream)
    made.card_has_finished(first, 1)
    assert [each.text for each in found(made)] == [
        "on stream 7, the card had not finished `mm`, called at train.py:2",
        "on stream 0, the card had not finished `mm`, called at train.py:3",
    ]


def test_a_replay_is_looked_into_also_once_the_ring_has_dropped_its_capture(tmp_path):
    made = MadeLog(tmp_path, head=0, ring=16)
    live, captured, graph = made.stream("stream 0"), made.stream("graph", 1024), made.log.begin_graph()
    for line, op in enumerate(["add", "mm", "relu"], 1):
        made.op(op, line, captured, OpState.CAPTURED, graph=graph)
    made.log.end_graph(graph)
    for _ in range(40):
        made.op("CUDAGraph.replay", 9, live, flags=OpFlag.REPLAY | OpFlag.OPAQUE, graph=graph)
    made.card_has_finished(live, 38)
    made.card_has_finished(captured, 1)
    (only,) = found(made)
    assert (only.finished[-1].op, only.op.op, lines(only.queued)) == ("add", "mm", [3, 9])
    assert "train.py:2, in the graph replayed at train.py:9, with 2 ops queued" in only.text
    made.card_has_finished(captured, 3)
    assert found(made)[0].op.op == "CUDAGraph.replay"


def test_an_op_behind_a_collective_may_only_be_waiting_for_it(made):
    made.op("c10d.allreduce_", 1, stream := made.stream("stream 0"), flags=OpFlag.COLLECTIVE)
    made.card_has_finished(stream, 1)
    assert found(made)[0].text == "every logged op had returned"
    made.op("div_", 2, stream)
    assert "train.py:2, which may only be waiting for `c10d.allreduce_`" in found(made)[0].text


def test_an_error_on_the_card_blames_the_unfinished_op_and_a_crash_does_not(made):
    queue_five(made, stream := made.stream("stream 0"))
    made.op("_local_scalar_dense", 6, state=OpState.RAISED)
    made.card_has_finished(stream, 1)
    assert (found(made, "device-error")[0].op.op, found(made, "crash")) == ("mul", ())
    made.card_has_finished(stream, 5)
    (only,) = found(made, "device-error")
    assert only.op is None and only.text.endswith("from `_local_scalar_dense`, called at train.py:6")


def test_on_the_cpu_each_thread_has_its_innermost_op_however_busy_the_others_are(tmp_path):
    made = MadeLog(tmp_path, head=0, ring=16)
    with ThreadPoolExecutor(1) as other:
        other.submit(lambda: [made.enter("outer", 1), made.enter("inner", 2)])
    for _ in range(100):
        made.op("add", 3)
    for cause in ("stall", "crash"):
        assert [each.text for each in found(made, cause)] == [
            "the op in flight was `inner`, called at train.py:2"
        ]


def test_a_log_that_stopped_or_is_still_growing_names_no_op(made):
    made.op("add", 1)
    made.enter("mm", 2)
    (busy,) = ops_in_flight([made.read()], "stall", busy=[made.log.name])
    assert busy.op is None and busy.text.startswith("its ops were still finishing")
    made.log.stop(ValueError("ours"))
    assert found(made) == ()


def process(tmp_path, rank, doing):
    made = MadeLog(tmp_path)
    for _ in range(5):
        made.op("mm", 1)
        made.op("_local_scalar_dense", 2, flags=OpFlag.HOST_READ, shape=())
    for _ in range(4 * (doing == "polls")):
        made.op("eq", 3, shape=(1,))
        made.op("_local_scalar_dense", 3, flags=OpFlag.HOST_READ, shape=())
    if doing in ("is stuck", "waits"):
        made.enter("op", 4, OpFlag.COLLECTIVE * (doing == "waits"))
    return replace(made.read(), rank=str(rank))


@pytest.mark.parametrize(
    ("doings", "ranks_behind", "expected"),
    [
        (["works"], (), True),
        (["polls"], (), False),
        (["works", "waits"], (), True),
        (["works", "is stuck"], (), False),
        (["works", "sleeps"], ("1",), False),
        (["works", "sleeps"], ("0", "1"), True),
        (["polls", "sleeps"], (), False),
    ],
)
def test_which_ops_show_that_a_trial_is_getting_on(tmp_path, doings, ranks_behind, expected):
    logs = [process(tmp_path, rank, doing) for rank, doing in enumerate(doings)]
    assert is_getting_on(logs, [logs[0].name], ranks_behind) == expected


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        (
            {"exit_code": 1, "stderr": "RuntimeError: CUDA error: device-side assert triggered"},
            "device-error",
        ),
        ({"exit_code": 1, "stderr": "CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when"}, "device-error"),
        ({"exit_code": 1, "messages": {"hang": "TIMEOUT: device timeout"}}, "device-error"),
        ({"exit_code": 1, "stderr": "torch.OutOfMemoryError: CUDA out of memory."}, None),
        ({"exit_code": 0, "stderr": "caught: device-side assert triggered"}, None),
        ({"signal": "SIGSEGV"}, "crash"),
        ({"signal": "SIGTERM", "signals_sent": frozenset({"SIGTERM"})}, None),
    ],
)
def test_only_some_endings_can_be_blamed_on_an_op(ending, cause):
    assert stop_cause(Ending(Heartbeats(), **ending)) == cause


def test_a_reason_names_the_rank_unless_all_stand_at_one_op():
    def text(*texts):
        ops = tuple(OpsInFlight(text=each, pid=rank, rank=str(rank)) for rank, each in enumerate(texts))
        return ops_text(Ending(Heartbeats(), ops=tuple(map(in_flight_finding, ops))))

    assert (text("here", "here"), text("here", "there")) == ("here", "in rank 0, here")


@pytest.mark.parametrize(
    ("basis", "timeout", "last_op", "is_hung"),
    [
        ("inferred", None, 95, False),
        ("inferred", None, 1, True),
        ("declared", None, 95, True),
        ("inferred", 90, 95, True),
    ],
)
def test_ops_hold_off_neither_declared_heartbeats_nor_a_timeout(basis, timeout, last_op, is_hung):
    plan, detector = Plan("job", (), (), startup=10, grace=5, timeout=timeout), StallDetector(1, 0)
    detector.observe(Heartbeats(basis=basis), False, 0)
    detector.flag(plan, 10, 10)
    detector.observe_op(plan, last_op)
    assert detector.is_hung(plan, 100) == is_hung


@pytest.mark.parametrize("count", [1, 2])
def test_the_op_that_stands_for_a_whole_trace_is_no_row_of_its_own(count):
    op = Op("ttnn.add")
    (table,) = in_flight_finding(OpsInFlight(op, unsynchronized=(op,) * count)).blocks
    assert len(table.rows) == count
