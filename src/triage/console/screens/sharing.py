"""The keys that take evidence out of the console: to the disk, and to the clipboard."""

from functools import partial

from triage.console.poller import Poller
from triage.console.screens.base import CLIPBOARD_CAVEAT
from triage.console.screens.dialogs import Notice
from triage.console.screens.session_layout import SessionLayout
from triage.console.views.blocks import block_lines
from triage.console.views.trial.stack import stack_text
from triage.model.blocks import Paragraph, facts
from triage.session.model import Session
from triage.text.humanize import size
from triage.text.sanitize import printable
from triage.text.shell import shell_line


class SharingActions(SessionLayout):
    def action_copy_stack(self) -> None:
        if self.state.trial and (text := stack_text(self.state.trial)):
            self.copy(text, "the stack")
        else:
            self.tell("The selected trial has no stack.")

    def action_copy_command(self) -> None:
        if (trial := self.state.trial) and trial.start.command:
            # It is to run without triage, so with the arm's variables alone.
            arm = self.state.session.plan.arm(trial.arm)
            self.copy(shell_line(trial.start.command, arm.env if arm else {}), "the command")
        else:
            self.tell("No command is known for the selected trial.")

    def action_bundle(self) -> None:
        self.run_job("Saving…", partial(_save, self.state.session, self.poller), self._show_saved)

    def write_junit(self, file: str) -> None:
        from triage.running.run import finish

        write = partial(finish, self.state.session.path, file)
        self.run_job(f"Writing {file}…", write, lambda _summary: self.tell(f"Wrote {file}."))

    def _show_saved(self, saved: tuple[dict[str, str], str]) -> None:
        paths, report = saved
        advice = f"The report is on the clipboard too. {CLIPBOARD_CAVEAT} Read both before you post them."
        blocks = (facts(paths), Paragraph(advice))
        self.app.copy_to_clipboard(printable(report))
        self.console.open_screen(Notice("Saved", partial(block_lines, blocks)))


def _save(session: Session, poller: Poller) -> tuple[dict[str, str], str]:
    """The labelled paths of what was saved, and the report's text."""
    from triage.report.bundle import write_bundle
    from triage.report.save import save_report

    paths = {}
    if session.kind == "folder":
        bundled = write_bundle(session.path)
        paths["Bundle"] = f"{bundled.path} ({size(bundled.size)})"
    elif session.kind == "bundle":
        paths["Bundle"] = str(session.path)
    with poller.locked_reader() as reader:
        report = save_report(reader)
    return {**paths, "Report": str(report.path)}, report.text
