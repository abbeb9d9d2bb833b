"""The comparison of sessions from other hosts, commits or days."""

from textual.app import ComposeResult

from triage.analysis.session_diff import Comparison
from triage.console import keys
from triage.console.screens.base import KeyedScreen
from triage.console.styled_text import Page, Span
from triage.console.views.bars import title
from triage.console.views.blocks import block_lines
from triage.console.widgets.pane import Pane
from triage.report.session_diff import comparison_blocks

_ABOUT = "Comparison: a column for each session. Only the environment facts that differ are listed."


class CompareScreen(KeyedScreen):
    GROUPS = keys.COMPARE_GROUPS
    BINDINGS = keys.bindings(*GROUPS)
    AUTO_FOCUS = "#comparison"
    DEFAULT_CSS = "CompareScreen #comparison { height: 1fr; }"

    def __init__(self, comparison: Comparison) -> None:
        super().__init__()
        self._comparison = comparison
        self._only_differences = False
        self._table = Pane(self._draw, id="comparison", about=_ABOUT)

    def compose(self) -> ComposeResult:
        left = [Span(f"{len(self._comparison.summaries)} sessions", "bold")]
        yield from self.bars(
            left, [Span("! not comparable", "bold warn")] if self._comparison.problems else ()
        )
        yield self._table

    def action_differences(self) -> None:
        self._only_differences = not self._only_differences
        self._table.redraw()

    def _draw(self, width: int, _height: int) -> Page:
        lines = block_lines(comparison_blocks(self._comparison, self._only_differences), width)
        caption = [Span("only differences", "warn")] if self._only_differences else []
        return Page(lines, title("Comparison"), caption)
