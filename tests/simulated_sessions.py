"""Sessions of made-up outcomes, run through the real schedule and analysis with no process."""

from dataclasses import replace
from pathlib import Path

from triage.analysis.summary import summarise
from triage.model import journal
from triage.model.plan import Arm, Plan
from triage.recorder.scheduler import next_trial, settlement
from triage.session.layout import FORMAT, Header
from triage.session.model import Session
from triage.session.replay import apply
from triage.session.schedule_state import ScheduleState


def simulate(fails, arms=("a", "b"), **settings):
    """`fails(arm, index)` gives each trial's outcome."""
    plan = Plan("simulated", ("true",), tuple(Arm(name) for name in arms), **settings)
    session = Session(
        Path("simulated"), "folder", "recording", Header(FORMAT, 0, "", plan), ScheduleState(plan)
    )
    done = dict.fromkeys(arms, 0)
    while asked := next_trial(session):
        number, index = len(session.trials) + 1, done[asked.arm]
        done[asked.arm] += 1
        verdict = "hang" if fails(asked.arm, index) else "pass"
        session = apply(session, journal.TrialStarted(0, number, asked.arm, index))
        session = apply(session, journal.TrialEnded(0, number, verdict, "loop", ""))
        if settled := settlement(session, session.trials[-1]):
            session = apply(session, journal.PlanSettled(0, settled))
    return replace(session, state="ended")


def conclusion_of(failures, trials, **settings):
    """`failures` maps each arm to how many of its first trials fail."""
    session = simulate(lambda arm, index: index < failures[arm], tuple(failures), trials=trials, **settings)
    return summarise(session).conclusion
