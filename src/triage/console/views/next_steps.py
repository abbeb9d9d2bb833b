"""The next steps: what each would tell, the key that starts it, and its command."""

from __future__ import annotations

from triage.console import keys
from triage.console.styled_text import Line, Page, Span, gap, wrap
from triage.console.view_state import ViewState


def next_steps(state: ViewState, roomy: bool, width: int, _height: int) -> Page:
    """A small screen has two lines for the first step and one for the second. Notes has them whole."""
    most = (3, 3) if roomy else (2, 1)
    steps = zip(_step_lines(state), most, strict=False)
    return Page([line for step, count in steps for line in wrap([gap(1), *step], width - 1, 5, count)])


def _step_lines(state: ViewState) -> list[Line]:
    lines: list[Line] = []
    for position, (step, key) in enumerate(zip(state.next_commands, keys.START_STEPS, strict=False)):
        chip = (
            Span(f" {key.shown} ", "chip", f"screen.{key.action}") if state.steerable else Span(" → ", "key")
        )
        command = Span(step.line, "accent", f"screen.copy_next_step({position})")
        lines.append([chip, Span(f" {step.purpose}: "), command])
    return lines
