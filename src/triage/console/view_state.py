"""What the session screen draws: a frozen snapshot, and what the user has chosen to see of it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from rich.cells import cell_len

from triage.analysis.answer.search import TOPIC, reader_of
from triage.analysis.answer.summary import ArmSummary, Summary
from triage.analysis.trial.stats import stats_of
from triage.console.jump_targets import JumpTarget
from triage.console.theme import ARM_STYLES
from triage.model.blocks import Block, Code
from triage.model.heartbeats import Series
from triage.model.journal import WaitBegan
from triage.model.plan import Arm
from triage.model.trial_stats import SeriesStats, series_name
from triage.report.sections.topics import awaited_topics, leading_topic, topics
from triage.session.model import Session, Trial

if TYPE_CHECKING:
    from triage.report.next_commands import NextCommand

# The findings' topics follow these.
TABS = ("Stack", "Output", "Results", "Process", "Environment", "Notes")
# Up to so many arms or cards keep the plan's order, and the chart compares them all.
FEW = 8


@dataclass(frozen=True)
class Selection:
    """Where a field is None, the console shows whatever says most."""

    trial: int | None = None
    case: str | None = None
    tab: str | None = None
    target: JumpTarget | None = None


@dataclass(frozen=True, eq=False)
class ViewState:
    summary: Summary
    selection: Selection
    now: float
    next_commands: Sequence[NextCommand] = ()

    @property
    def session(self) -> Session:
        return self.summary.session

    @property
    def live(self) -> bool:
        return self.session.state in ("recording", "following")

    @property
    def steerable(self) -> bool:
        return self.session.kind == "folder"

    @property
    def is_search(self) -> bool:
        return self.session.plan.search is not None

    @property
    def is_attached(self) -> bool:
        return self.session.plan.job is not None

    @property
    def runs_experiments(self) -> bool:
        return (search := self.session.plan.search) is not None and reader_of(search.kind).takes_steps

    @property
    def runs_trials(self) -> bool:
        """A live `why` leaves its later trials to sessions of their own."""
        return self.live and (self.session.search is None or self.session.search.runs_trials)

    @property
    def has_chart(self) -> bool:
        stats = self.selected_stats
        has_times = bool(stats and stats.latency) or any(arm.latency for arm in self.arms)
        return not self.is_search and (has_times or self.awaits_iterations)

    @property
    def awaits_iterations(self) -> bool:
        """Until the first trial shows what it prints, an empty pane says what would fill it."""
        has_shown = self.selected_stats or any(trial.end for trial in self.session.trials)
        return self.live and not self.is_attached and not has_shown

    def is_told(self, text: str) -> bool:
        """Return whether the headline, which is always in view, says this already."""
        return bool(text) and text.lower().rstrip(".") in self.summary.conclusion.headline.lower()

    @cached_property
    def arms(self) -> Sequence[ArmSummary]:
        """Of many, those that fail most come first."""
        arms = self.summary.arms
        return arms if len(arms) <= FEW else self.summary.failed_first_arms

    @property
    def awaits_release(self) -> bool:
        ending = self.session.ending
        return bool(self.session.waits_for_user) or (ending is not None and ending.why == "needs-reset")

    @property
    def waiting(self) -> WaitBegan | None:
        """What the banner shows and `h` ends: the selected trial's worker's wait, if none presses more."""
        session = self.session
        own = session.waits.get(self.trial.start.worker) if self.trial else None
        return (
            own if own and (own in session.waits_for_user or not session.waits_for_user) else session.waiting
        )

    @cached_property
    def trial(self) -> Trial | None:
        """The selected one: else a running or the newest while live, and the latest failure afterwards."""
        trials = self.session.trials
        if chosen := self.session.trial(self.selection.trial or 0):
            return chosen
        if self.live and self.session.running:
            return self.session.running
        if self.live or self.session.schedule.altered:
            return trials[-1] if trials else None
        return next((trial for trial in reversed(trials) if trial.failed), trials[-1] if trials else None)

    @cached_property
    def other_bits(self) -> dict[int, int]:
        """By trial, the earlier trial whose op hashes it should have had."""
        return {trial.number: other for trial in self.session.trials if (other := trial.differs_from)}

    @cached_property
    def failing_trial(self) -> Trial | None:
        """The selected one if it failed, else the latest that did. Other bits in an op log count too."""
        trials = filter(None, (self.trial, *reversed(self.session.trials)))
        return next((trial for trial in trials if trial.failed or trial.number in self.other_bits), None)

    @cached_property
    def cases(self) -> list[str]:
        """The names of the selected trial's series."""
        series = stats_of(self.trial).series if self.trial else ()
        return [series_name(each.case, each.rank) for each in series]

    @cached_property
    def case(self) -> str:
        """The chosen one: else one whose digests changed, else the one that began last."""
        if self.trial is None or not self.cases or self.selection.case in self.cases:
            return self.selection.case or ""
        named = zip(self.cases, stats_of(self.trial).series, strict=True)
        changed = (name for name, each in named if each.distinct_digests > 1 or each.mismatch)
        return next(changed, self.cases[-1])

    @cached_property
    def topics(self) -> dict[str, tuple[Block, ...]]:
        """Return each topic's blocks, with those about a trial that the user selected first."""
        chosen = self.selection.trial
        return topics(
            self.summary, sorted(self.summary.findings, key=lambda found: chosen not in found.trials)
        )

    @cached_property
    def tabs(self) -> tuple[str, ...]:
        awaited = awaited_topics(self.session.plan) if self.live else {}
        return tuple(dict.fromkeys([*TABS, *awaited, *topics(self.summary)]))

    @cached_property
    def tab(self) -> str:
        if self.selection.tab in self.tabs:
            return self.selection.tab
        if self.trial is None:
            return "Output"
        answer = self.topics.get(TOPIC, ()) if self.is_search else ()
        has_script = any(isinstance(block, Code) and block.language == "python" for block in answer)
        if not self.is_search or self.runs_experiments:
            among = [tab for tab in self.tabs[len(TABS) :] if tab != TOPIC]
            if topic := leading_topic(self.summary, self.trial, among):
                return topic
        elif not self.live and self.selection.trial is None and has_script:
            return TOPIC
        stats = stats_of(self.trial)
        if self.trial.open_stall or any(each.stacks for each in self.trial.evidence):
            return "Stack"
        if stats.results or (stats.objects and not stats.iterations):
            return "Results"
        if self.trial.evidence and not self.is_search:
            return "Stack"
        return "Stack" if self.summary.places and not self.trial.failed and self.live else "Output"

    @cached_property
    def compared(self) -> list[Trial]:
        """For each of the first arms, the trial nearest to the selected one with iterations of this case."""
        selected = self.trial
        if selected is None:
            return []
        nearest = []
        for arm in (*self.arms[:FEW], *(arm for arm in self.arms[FEW:] if arm.name == selected.arm)):
            # A trial that is still starting leaves its arm's last curve up; one that ended so has none.
            trials = [selected] if arm.name == selected.arm and selected.end else arm.tally.trials
            by_distance = sorted(trials, key=lambda trial: abs(trial.number - selected.number))
            nearest.append(next((trial for trial in by_distance if self.stats(trial)), None))
        return [trial for trial in nearest if trial]

    def series(self, trial: Trial) -> Series | None:
        named = (each for each in trial.heartbeats.series if series_name(each.case, each.rank) == self.case)
        return next(named, None)

    def stats(self, trial: Trial) -> SeriesStats | None:
        named = (each for each in stats_of(trial).series if series_name(each.case, each.rank) == self.case)
        return next(named, None)

    @property
    def selected_stats(self) -> SeriesStats | None:
        return self.stats(self.trial) if self.trial else None

    def label(self, arm: str) -> str:
        return self._labels.get(arm, arm)

    @cached_property
    def longest_label(self) -> int:
        return max(map(cell_len, self._labels.values()), default=0)

    def arm_style(self, arm: str) -> str:
        """A search has too many arms for a colour to tell them apart."""
        return "" if self.is_search else self._styles.get(arm, "")

    @cached_property
    def _labels(self) -> dict[str, str]:
        search = self.session.plan.search
        if search and search.factors:
            names = [factor.name for factor in search.factors]
            return {arm.name: _setting_label(arm, names) for arm in self.session.plan.arms}
        return {arm.name: arm.tally.label for arm in self.summary.arms}

    @cached_property
    def _styles(self) -> dict[str, str]:
        return {arm: f"arm{position % ARM_STYLES}" for position, arm in enumerate(self._labels)}


def _setting_label(arm: Arm, names: Sequence[str]) -> str:
    """Such as `batch=24 --fused`: a flag stands for itself, and one that is off is left out."""
    values = ((name, value) for name, value in arm.factors.items() if value and name in names)
    words = (value if re.match("--?[A-Za-z]", value) else f"{name}={value}" for name, value in values)
    return " ".join(words) or "(none)"


def should_ring(before: ViewState | None, state: ViewState) -> bool:
    """At a new stall, a wait for the user or the plan's end, but not for what preceded the console."""
    if before is None or not before.live or before.session.fraction_read < 1:
        return False
    has_begun_to_wait = len(state.session.waits_for_user) > len(before.session.waits_for_user)
    # A search brings stalls about on purpose, by the dozen.
    has_stalled = not state.is_search and _stalls(state) > _stalls(before)
    return not state.live or has_begun_to_wait or has_stalled


def _stalls(state: ViewState) -> int:
    return sum(not stall.flagged.waiting for trial in state.session.trials for stall in trial.stalls)
