"""The tables of trials on which a search's answer rests."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from triage.analysis.stats.proportions import Rate, percent
from triage.model.blocks import Block, Folded, Table, table
from triage.model.plan import Arm
from triage.model.search import Belief, SearchState
from triage.searches.engine import Outcome
from triage.searches.hunt import Hunt
from triage.session.model import Session
from triage.text.humanize import plural

_MOST_TRIALS = 10**6
_BARS = "▁▂▃▄▅▆▇█"

Outcomes = dict[str, Counter[Outcome | None]]


def tried_blocks(session: Session, state: SearchState, noun: str, start_role: str) -> Iterator[Block]:
    """Yields the start and the answer, then every arm and the beliefs. `noun` says what an arm is."""
    outcomes, arms = _outcomes(session), session.plan.arms
    roles = {
        arms[0].name: start_role,
        state.arm: "the answer" if state.status == "found" else "the best so far",
    }
    yield _arms_table([arm for arm in arms if arm.name in roles], outcomes, roles, noun)
    yield Folded(
        f"All {plural(len(arms), noun)}, in the order tried", [_arms_table(arms, outcomes, roles, noun)]
    )
    if state.beliefs:
        yield Folded("Where the answer may lie", [_beliefs_table(state.beliefs)])


def _outcomes(session: Session) -> Outcomes:
    hunt, outcomes = Hunt(session.plan), defaultdict[str, Counter[Outcome | None]](Counter)
    for seen in hunt.catch_up(session):
        outcomes[seen.trial.arm][hunt.outcome(seen)] += 1
    return outcomes


def rate_cells(failed: int, valid: int) -> tuple[str, str]:
    """Returns a count and its interval. A stranger's bundle may hold any numbers."""
    is_sound = 0 <= failed <= valid < _MOST_TRIALS
    return f"{failed} of {valid}", Rate(failed, valid).interval_text if is_sound else ""


def _arms_table(arms: Sequence[Arm], outcomes: Outcomes, roles: Mapping[str | None, str], noun: str) -> Table:
    def row(arm: Arm) -> tuple[object, ...]:
        own = outcomes[arm.name]
        rate = rate_cells(own["failed"], own["failed"] + own["passed"])
        return arm.name, roles.get(arm.name), *rate, own["other"] or None, own["cannot-run"] or None

    columns = (noun.capitalize(), "Is", "Failed", "95% interval", "Failed in another way", "Could not run")
    failing = (position for position, arm in enumerate(arms) if outcomes[arm.name]["failed"])
    return table(columns, map(row, arms), failing)


def _beliefs_table(beliefs: tuple[Belief, ...]) -> Table:
    def row(belief: Belief) -> tuple[str, ...]:
        first, last, best = (value or "(empty)" for value in (belief.first, belief.last, belief.best))
        return (
            belief.name,
            first,
            _bars(belief),
            last,
            best,
            percent(min(max(belief.best_probability, 0.0), 0.999)),
        )

    return table(("Of", "From", "Probability", "To", "Best", "Its probability"), map(row, beliefs))


def _bars(belief: Belief) -> str:
    tallest = max(belief.probabilities, default=0.0)
    heights = (min(chance / tallest, 1.0) if chance > 0 else 0.0 for chance in belief.probabilities)
    return "".join(_BARS[round(height * (len(_BARS) - 1))] for height in heights)
