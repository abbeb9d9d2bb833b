"""The keys that take evidence out of the console: to the disk, and to the clipboard."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from triage.console.poller import Watcher
from triage.console.screens.base import CLIPBOARD_CAVEAT, KeyedScreen
from triage.console.screens.dialogs import Notice
from triage.console.styled_text import Line, Span, labelled, paragraph, stacked
from triage.console.view_state import Look
from triage.console.views.environment import trial_command
from triage.console.views.stack import stack_text
from triage.session.model import Session
from triage.text.humanize import size
from triage.text.sanitize import printable


@dataclass(frozen=True)
class _Saved:
    paths: list[tuple[str, Span]]
    report: str

    def lines(self, width: int) -> list[Line]:
        advice = f"The report is on the clipboard too. {CLIPBOARD_CAVEAT} Read both before you post them."
        return stacked(labelled(self.paths, width), paragraph(advice, width, "dim"))


class Sharing:
    def __init__(self, screen: KeyedScreen, look: Look, watcher: Watcher) -> None:
        self._screen, self._look, self._watcher = screen, look, watcher

    def stack(self) -> None:
        if self._look.trial and (text := stack_text(self._look.trial)):
            self._screen.copy(text, "the stack")
        else:
            self._screen.tell("The selected trial has no stack.")

    def command(self) -> None:
        if (trial := self._look.trial) and trial.start.command:
            self._screen.copy(trial_command(trial, self._look.session.plan), "the command")
        else:
            self._screen.tell("No command is known for the selected trial.")

    def bundle(self) -> None:
        self._screen.once("Saving…", partial(_save, self._look.session, self._watcher), self._show)

    def _show(self, saved: _Saved) -> None:
        self._screen.app.copy_to_clipboard(printable(saved.report))
        self._screen.console.open_screen(Notice("Saved", saved.lines, wide=True))


def _save(session: Session, watcher: Watcher) -> _Saved:
    from triage.report.bundle import write_bundle
    from triage.report.save import save_report

    paths = []
    if session.kind == "folder":
        bundled = write_bundle(session.path)
        paths.append(("Bundle", Span(f"{bundled.path} ({size(bundled.size)})", "bold")))
    elif session.kind == "bundle":
        paths.append(("Bundle", Span(str(session.path), "bold")))
    with watcher.borrowed() as reader:
        report = save_report(reader)
    return _Saved([*paths, ("Report", Span(str(report.path), "bold"))], report.text)
