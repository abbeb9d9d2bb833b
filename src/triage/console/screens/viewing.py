"""The keys that choose what is seen of a session: the trial, the tab, the part of the chart or output."""

from dataclasses import replace

from triage.console.jump_targets import TargetKind, next_target
from triage.console.screens.dialogs import Prompt
from triage.console.screens.session_layout import SessionLayout
from triage.console.view_state import TABS, Selection
from triage.console.widgets.session_pane import TrialList


class ViewingActions(SessionLayout):
    def action_select(self, number: int) -> None:
        """Selecting the running trial goes back to following."""
        state = self.state
        follows = state.live and number == (state.session.running or state.session.trials[-1]).number
        self._select(replace(state.selection, trial=None if follows else number, target=None))

    def action_step_trial(self, steps: int) -> None:
        if self.state.trial:
            trials = self.state.session.trials
            position = trials.index(self.state.trial) + steps
            self.action_select(trials[max(min(position, len(trials) - 1), 0)].number)

    def on_trial_list_stepped(self, event: TrialList.Stepped) -> None:
        if self.has_state:
            self.action_step_trial(event.trials)

    def on_tabs_scrolled(self) -> None:
        if self.has_state:
            self._stay_on_trial()

    def action_next_failure(self) -> None:
        failed = [trial.number for trial in self.state.session.trials if trial.failed]
        if failed and (selected := self.state.trial):
            self.action_select(next((number for number in failed if number > selected.number), failed[0]))
        else:
            self.tell("No trial has failed.")

    def action_follow(self) -> None:
        self._select(Selection())
        self._tabs.follow()
        self.action_whole()

    def action_tab(self, position: int) -> None:
        if position < len(self.state.tabs):
            self._show_tab(self.state.tabs[position])
        else:
            self.tell("No finding has a tab there. An op log, from --ops log or --ops hash, gives one.")

    def action_later_tab(self) -> None:
        first, following = len(TABS) + 2, self.state.tabs.index(self.state.tab) + 1
        self.action_tab(following if first < following < len(self.state.tabs) else first)

    def action_unfold(self) -> None:
        self._tabs.action_unfold()

    def _show_tab(self, tab: str) -> None:
        self._select(replace(self.state.selection, tab=tab))
        if self.has_class("-only-workers"):
            self.action_workers()
        if self.maximized and self.maximized is not self._tabs:
            self.maximize(self._tabs, container=False)
        self.set_focus(self._tabs)

    def action_next_case(self) -> None:
        state = self.state
        if len(state.cases) > 1:
            following = state.cases[(state.cases.index(state.case) + 1) % len(state.cases)]
            self._select(replace(state.selection, case=following, target=None))
        else:
            self.tell('This trial has no other case or rank. Iterations name theirs with "case" or "rank".')

    def action_jump(self, kind: TargetKind) -> None:
        state = self.state
        start = state.trial.number if state.trial else 0
        if target := next_target(kind, state.session.trials, start, state.selection.target):
            self._select(Selection(target.trial, target.case, "Output", target))
            self._tabs.go_to(target)
        else:
            self.tell(f"No {kind} in this session.")

    def action_zoom(self, factor: float) -> None:
        self._chart.action_zoom(factor)

    def action_pan(self, direction: int) -> None:
        self._chart.action_sideways(direction)

    def action_whole(self) -> None:
        self._chart.change(window=None)

    def action_log_scale(self) -> None:
        self._chart.change(log=not self._chart.view.log)

    def action_histogram(self) -> None:
        self._chart.change(histogram=not self._chart.view.histogram)

    def action_find(self, backwards: bool) -> None:
        self._show_tab("Output")
        self._tabs.find(backwards)

    def action_next_stream(self) -> None:
        self._show_tab("Output")
        self._tabs.next_stream()

    def action_search(self) -> None:
        def search(text: str | None) -> None:
            if text is not None:
                self._stay_on_trial()
                self._tabs.search(text)

        self._show_tab("Output")
        hint = "Plain text, in any case. n and N go to the next match and the one before."
        self.console.open_screen(Prompt("Search the output", hint, str, self._tabs.search_text), search)

    def _stay_on_trial(self) -> None:
        """What the user is reading must not go when the next trial starts."""
        if self.state.trial:
            self._select(replace(self.state.selection, trial=self.state.trial.number))

    def _select(self, selection: Selection) -> None:
        if selection != self.state.selection:
            self.show_state(replace(self.state, selection=selection))
