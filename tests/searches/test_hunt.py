"""Which failure a search hunts, and what each trial says about it."""

from pathlib import Path

from triage.model import journal
from triage.model.evidence import Evidence
from triage.model.heartbeats import DigestGroup
from triage.model.plan import Arm, Plan
from triage.model.search import Search
from triage.model.stacks import Frame, Stack, ThreadStack
from triage.model.trial_stats import SeriesStats, TrialStats
from triage.searches.hunt import Hunt
from triage.session.layout import Header
from triage.session.model import Session
from triage.session.replay import apply
from triage.session.schedule_state import ScheduleState

WAIT = Frame("/job/train.py", 57, "step", "queue.get()")
SYNC = Frame("/job/train.py", 60, "step", "synchronize()")


def hang(frame):
    return {"verdict": "hang", "frame": frame}


def error(reason, **more):
    return {"verdict": "error", "reason": reason, **more}


def bits(digest):
    return {"digest": digest}


def records(number, verdict="pass", reason="", frame=None, digest=None, **more):
    if frame:
        yield journal.StallFlagged(number, number, "loop", 0)
        stack = Stack((ThreadStack((frame,)),))
        yield journal.EvidenceTaken(number, number, Evidence(number, "stall", stacks=(stack,)))
    if digest:
        series = SeriesStats("", None, 1, 0, None, (DigestGroup(digest, 1, 0),), 1, 0, None)
        yield journal.TrialMeasured(number, number, TrialStats(series=(series,)))
    yield journal.TrialEnded(number, number, verdict, "loop", reason, **more)


def outcomes(kind, *trials):
    """Each trial is an arm's name and how it ended. The first arm is the starting point."""
    names = dict.fromkeys(arm for arm, _ in trials)
    arms = tuple(Arm(name, commit=name if kind == "bisect" else None) for name in names)
    plan = Plan("job", ("job",), arms, search=Search(kind))
    session = Session(Path(), "folder", "recording", Header(1, 0, "", plan), ScheduleState(plan))
    for number, (arm, ending) in enumerate(trials, 1):
        for record in (journal.TrialStarted(number, number, arm), *records(number, **ending)):
            session = apply(session, record)
    hunt = Hunt(plan, ["blocking launches"])
    return [hunt.outcome(seen) for seen in hunt.catch_up(session)]


def test_only_the_same_verdict_at_the_same_place_counts():
    others = [hang(SYNC), error("exit 1: ValueError"), {"verdict": "setup"}, {"verdict": "stopped"}, {}]
    seen = outcomes("shrink", ("big", hang(WAIT)), *(("small", each) for each in [hang(WAIT), *others]))
    assert seen == ["failed", "failed", "other", "other", "cannot-run", "passed"]


def test_a_rare_failure_that_came_first_gives_way_to_the_usual_one():
    trials = [("big", error("exit 1: OSError")), *[("big", hang(WAIT))] * 3]
    assert outcomes("shrink", *trials[:3]) == ["failed", "other", "other"]
    assert outcomes("shrink", *trials) == ["other", "failed", "failed", "failed"]


def test_a_line_may_move_from_commit_to_commit():
    moved, elsewhere = (
        Frame("/job/loop.py", 12, "step", "queue.get()"),
        Frame("/job/train.py", 9, "load", "queue.get()"),
    )
    seen = outcomes("bisect", ("bad", hang(WAIT)), ("a", hang(moved)), ("b", hang(elsewhere)))
    assert seen == ["failed", "failed", "other"]


def test_blocking_launches_may_move_a_hang_and_load_may_not():
    trials = ("baseline", hang(SYNC)), ("blocking launches", hang(WAIT)), ("CPU load", hang(WAIT))
    assert outcomes("suspects", *trials) == ["failed", "failed", "other"]


def test_a_suspect_may_show_a_hang_first_but_its_own_error_is_not_hunted():
    trials = ("baseline", {}), ("throttling", error("exit 1")), ("CPU load", hang(WAIT))
    assert outcomes("suspects", *trials) == ["passed", "other", "failed"]
    assert outcomes("suspects", *trials, ("baseline", hang(SYNC)))[2:] == ["other", "failed"]


def test_the_parameters_of_a_test_may_be_what_is_shrunk():
    tests = ("t.py::test_a[64]", "t.py::test_a[8]", "t.py::test_b[8]")
    trials = ((test, error("exit 1: AssertionError", test=test)) for test in tests)
    assert outcomes("shrink", *trials) == ["failed", "failed", "other"]


def test_an_error_before_the_first_heartbeat_is_still_hunted_once_other_settings_send_some():
    early = error("exit 1: MemoryError", sent_heartbeats=False)
    trials = ("big", early), ("small", {"sent_heartbeats": True}), ("middle", early)
    assert outcomes("shrink", *trials) == ["failed", "passed", "failed"]


def test_bits_are_compared_within_a_setting_and_hunted_only_while_nothing_else_fails():
    trials = [("big", bits("a")), ("big", bits("b")), ("small", bits("c")), ("small", bits("c"))]
    assert outcomes("shrink", *trials) == [None, "failed", None, "passed"]
    assert outcomes("shrink", *trials, ("big", hang(WAIT))) == [*["passed"] * 4, "failed"]
