"""Key b: the bundle and the report on disk, and the report on the clipboard."""

from __future__ import annotations

from dataclasses import dataclass

from triage.analysis.wording import size
from triage.console.screens.base import CLIPBOARD_CAVEAT, KeyedScreen
from triage.console.screens.dialogs import Notice
from triage.console.spans import Line, Span, labelled, paragraph, stacked
from triage.console.watcher import Watcher
from triage.formats.text import printable
from triage.session.model import Session


@dataclass(frozen=True)
class _Saved:
    paths: list[tuple[str, Span]]
    report: str

    def lines(self, width: int) -> list[Line]:
        advice = f"The report is on the clipboard too. {CLIPBOARD_CAVEAT} Read both before you post them."
        return stacked(labelled(self.paths, width), paragraph(advice, width, "dim"))


def save_evidence(screen: KeyedScreen, session: Session, watcher: Watcher) -> None:
    def show(saved: _Saved) -> None:
        screen.app.clear_notifications()
        screen.app.copy_to_clipboard(printable(saved.report))
        screen.app.push_screen(Notice("Saved", saved.lines, wide=True))

    screen.tell("Saving…")
    screen.in_background(lambda: _save(session, watcher), show)


def _save(session: Session, watcher: Watcher) -> _Saved:
    from triage.report.bundle import write_bundle
    from triage.report.sharing import save_report

    paths = []
    if session.kind == "folder":
        bundled = write_bundle(session.path)
        paths.append(("Bundle", Span(f"{bundled.path} ({size(bundled.size)})", "bold")))
    elif session.kind == "bundle":
        paths.append(("Bundle", Span(str(session.path), "bold")))
    with watcher.borrowed() as reader:
        report = save_report(reader)
    return _Saved([*paths, ("Report", Span(str(report.path), "bold"))], report.text)
