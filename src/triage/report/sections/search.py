"""What a search found, and the trials that it rests on."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from triage.analysis.answer.summary import Summary
from triage.analysis.stats.proportions import Rate, percent
from triage.model.blocks import Block, Code, Folded, Paragraph, Table, table
from triage.model.plan import Arm
from triage.model.search import EFFECT_WORDS, Belief, SearchState, SuspectResult
from triage.searches.engine import Outcome
from triage.searches.hunt import Hunt
from triage.session.model import Session
from triage.text.humanize import plural

_MOST_TRIALS = 10**6
_BARS = "▁▂▃▄▅▆▇█"

Outcomes = dict[str, Counter[Outcome | None]]


def search_blocks(summary: Summary) -> Iterator[Block]:
    """The answer itself is the report's first line."""
    session, state = summary.session, summary.session.search
    if session.plan.search is None or state is None:
        return
    if state.failure:
        yield Paragraph(f"The failure that was hunted: {state.failure}. The counts below are of it alone.")
    if state.command:
        yield Paragraph(f"To run the {'answer' if state.status == 'found' else 'best answer so far'}:")
        yield Code(state.command, "sh")
    if state.suspects:
        yield _suspects_table(state)
        return
    outcomes, start = _outcomes(session), session.plan.arms[0]
    shown = [arm for arm in session.plan.arms if arm.name in (start.name, state.arm)]
    yield _arms_table(shown, outcomes, state, start)
    tried = plural(len(session.plan.arms), "commit" if start.commit else "setting")
    yield Folded(f"All {tried}, in the order tried", [_arms_table(session.plan.arms, outcomes, state, start)])
    if state.beliefs:
        yield Folded("Where the answer may lie", [_beliefs_table(state.beliefs)])


def _outcomes(session: Session) -> Outcomes:
    hunt, outcomes = Hunt(session.plan), defaultdict[str, Counter[Outcome | None]](Counter)
    for seen in hunt.catch_up(session):
        outcomes[seen.trial.arm][hunt.outcome(seen)] += 1
    return outcomes


def _rate_cells(failed: int, valid: int) -> tuple[str, str]:
    """A stranger's bundle may hold any numbers."""
    is_sound = 0 <= failed <= valid < _MOST_TRIALS
    return f"{failed} of {valid}", Rate(failed, valid).interval_text if is_sound else ""


def _arms_table(arms: Sequence[Arm], outcomes: Outcomes, state: SearchState, start: Arm) -> Table:
    answer = "the answer" if state.status == "found" else "the best so far"
    roles = {start.name: "the bad end" if start.commit else "the original", state.arm: answer}

    def row(arm: Arm) -> tuple[object, ...]:
        own = outcomes[arm.name]
        rate = _rate_cells(own["failed"], own["failed"] + own["passed"])
        return arm.name, roles.get(arm.name), *rate, own["other"] or None, own["cannot-run"] or None

    columns = (
        "Commit" if start.commit else "Setting",
        "Is",
        "Failed",
        "95% interval",
        "Failed in another way",
        "Could not run",
    )
    failing = (position for position, arm in enumerate(arms) if outcomes[arm.name]["failed"])
    return table(columns, map(row, arms), failing)


def _suspects_table(state: SearchState) -> Table:
    def row(suspect: SuspectResult) -> tuple[str, ...]:
        rate = _rate_cells(suspect.failed, suspect.valid)
        return suspect.name, suspect.switch, *rate, EFFECT_WORDS[suspect.effect], suspect.implies

    suspects = sorted(state.suspects, key=lambda suspect: not suspect.matters)
    first = (
        "baseline",
        "",
        *_rate_cells(state.start_failed, state.start_valid),
        "",
        "",
    )
    return table(
        ("Suspect", "Switch", "Failed", "95% interval", "Effect", "What that implies"),
        [first, *map(row, suspects)],
    )


def _beliefs_table(beliefs: tuple[Belief, ...]) -> Table:
    rows = (
        (
            each.name,
            each.first or "(empty)",
            _bars(each),
            each.last or "(empty)",
            each.best or "(empty)",
            _chance(each),
        )
        for each in beliefs
    )
    return table(("Of", "From", "Probability", "To", "Best", "Its probability"), rows)


def _chance(belief: Belief) -> str:
    return percent(min(max(belief.best_probability, 0.0), 0.999))


def _bars(belief: Belief) -> str:
    tallest = max(belief.probabilities, default=0.0)
    heights = (min(each / tallest, 1.0) if each > 0 else 0.0 for each in belief.probabilities)
    return "".join(_BARS[round(height * (len(_BARS) - 1))] for height in heights)
