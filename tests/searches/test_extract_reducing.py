"""Growing and shrinking, against faults that are functions of the program."""

import random

from triage.model.ops import Op
from triage.searches.extract.program import Argument, Program, Step, Tensor, Trace
from triage.searches.extract.reducing import Reducer, Result


def program_of(count, **more):
    def step(number):
        tensor = Tensor(f"s{number}", (4096,), "float32", length=4096, file="f", low=-1, high=1)
        return Step(Op(f"op{number}"), "torch.f", (Argument("x", {"tensor": 0}),), (tensor,))

    return Program(tuple(map(step, range(count))), **more)


def reduced(program, symptom, fault, rate=1.0):
    """Return the best program, and how many trials it took."""

    def run(candidate, purpose):
        yield
        return fault(candidate)

    reducer = Reducer(symptom, rate, run)
    trials = sum(1 for _ in reducer.reduce([program]))
    return reducer.best, trials


def names(program):
    return [step.op.op for step in program.steps]


def size(program):
    return program.steps[-1].inputs[0].elements


def test_an_earlier_op_that_is_needed_stays_and_the_others_go():
    for needed in (0, 17, 50, 62):
        best, trials = reduced(program_of(64), "error", lambda p, n=needed: Result(f"op{n}" in names(p)))
        assert names(best) == [f"op{needed}", "op63"]
        assert not best.saved and trials < 25


def test_what_never_fails_alone_gives_no_program():
    assert reduced(program_of(64), "error", lambda program: Result(0)) == (None, 4)


def test_data_stays_if_other_data_fails_for_another_reason():
    best, _ = reduced(program_of(1), "error", lambda p: Result(1, f"minor {18 if p.saved else 1}"))
    assert best.saved and size(best) == 4096


def test_sizes_stop_short_of_the_edge_where_bits_seldom_change():
    best, _ = reduced(program_of(3), "bits", lambda p: Result(min(size(p) // 32, 10) * (size(p) >= 64)))
    assert (names(best), size(best)) == (["op2"], 256)


def test_a_rare_crash_is_not_traded_for_a_much_rarer_one():
    def fault(program):
        return Result(chance.random() < (0.5 if size(program) >= 1024 else 0.02))

    chance = random.Random(0)
    found = [reduced(program_of(4), "crash", fault, 0.5)[0] for _ in range(40)]
    assert sum(best is not None and size(best) >= 1024 for best in found) >= 37
    assert sum(best is not None and size(best) < 4096 for best in found) >= 20


def test_a_long_trace_is_cut_down_and_a_short_one_stays_whole():
    best, _ = reduced(program_of(300, trace=Trace()), "hang", lambda p: Result("op7" in names(p)))
    assert "op7" in names(best) and len(best.steps) <= 4
    assert len(reduced(program_of(2, trace=Trace()), "hang", lambda p: Result(1))[0].steps) == 2
