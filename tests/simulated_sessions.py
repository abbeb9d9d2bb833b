"""Sessions of made-up outcomes, run through the real schedule and analysis with no process."""

from dataclasses import replace
from pathlib import Path

from triage.analysis.answer.summary import summarise
from triage.model import journal
from triage.model.plan import Arm, Plan
from triage.recorder.scheduler import next_trial, settlement
from triage.session.layout import FORMAT, Header
from triage.session.model import Session
from triage.session.replay import apply
from triage.session.schedule_state import ScheduleState


def _empty(arms, **settings):
    plan = Plan("simulated", ("true",), tuple(Arm(name) for name in arms), **settings)
    return Session(Path("simulated"), "folder", "recording", Header(FORMAT, 0, "", plan), ScheduleState(plan))


def _started(session, arm, card=0):
    index = session.schedule.started.get(arm, 0)
    return apply(session, journal.TrialStarted(0, len(session.trials) + 1, arm, index, card=card))


def _ended(session, number, failed):
    session = apply(session, journal.TrialEnded(0, number, "hang" if failed else "pass", "loop", ""))
    settled = settlement(session, session.trial(number))
    return apply(session, journal.PlanSettled(0, settled)) if settled else session


def simulate(fails, arms=("a", "b"), **settings):
    """`fails(arm, index)` gives each trial's outcome."""
    session = _empty(arms, **settings)
    while asked := next_trial(session):
        session = _started(session, asked.arm)
        start = session.trials[-1].start
        session = _ended(session, start.trial, fails(start.arm, start.index))
    return replace(session, state="ended")


def simulate_cards(draw, rates, arms=("a", "b"), **settings):
    """Each card fails at its own rate, or at `rate[arm]`, all at once. A hang takes five times as long."""
    session, cards = _empty(arms, devices="all", **settings), range(1, len(rates) + 1)
    for card in cards:
        session = apply(session, journal.WorkerStarted(0, card, "box", 0, card, str(card - 1)))
    now, running = 0.0, {}
    while True:
        for card in cards:
            if card not in running and (asked := next_trial(session, card, cards)):
                session, rate = _started(session, asked.arm, card), rates[card - 1]
                failed = draw.random() < (rate[asked.arm] if isinstance(rate, dict) else rate)
                running[card] = (now + draw.uniform(1, 2) * (5 if failed else 1), len(session.trials), failed)
        if not running:
            return replace(session, state="ended")
        now, number, failed = running.pop(min(running, key=running.get))
        session = _ended(session, number, failed)


def conclusion_of(failures, trials, **settings):
    """`failures` maps each arm to how many of its first trials fail."""
    session = simulate(lambda arm, index: index < failures[arm], tuple(failures), trials=trials, **settings)
    return summarise(session).conclusion
