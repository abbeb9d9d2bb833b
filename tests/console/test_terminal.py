"""The installed command in a pseudo-terminal."""

import shlex
import signal
import sys
from pathlib import Path

import pytest
from console.driving import console
from console.real_terminal import RealTerminal
from console.recording import record

from triage.console.screens.session import SessionScreen
from triage.logs.open_any import open_reader
from triage.session.liveness import recorder_alive

TRIAGE = [sys.executable, "-m", "triage"]
HEARTBEAT = '{{"ev": "iter", "i": {}, "ms": 4.5}}\n'


@pytest.mark.parametrize(
    "prefix", [[], ["sh", "-c", 'trap "" HUP; "$@"; exit $?', "-"]], ids=["signal", "no signal"]
)
def test_the_console_exits_when_its_terminal_hangs_up_and_the_trial_goes_on(prefix):
    folder = record("eth")
    with RealTerminal([*prefix, *TRIAGE, "open", folder]) as terminal:
        terminal.sees("running")
        terminal.hang_up()
        assert terminal.exit_status() == 128 + signal.SIGHUP
    assert recorder_alive(folder)


def test_a_log_on_standard_input_leaves_the_keys_working_and_its_escapes_out():
    Path("log").write_text("\x1b]2;owned\x07banner\n" + "".join(map(HEARTBEAT.format, range(9))))
    with RealTerminal(["sh", "-c", f"cat log | {shlex.join(TRIAGE)} open -"]) as terminal:
        terminal.sees("banner", "p50 4.5")
        assert b"owned" not in terminal.written
        assert b" - triage\x07" in terminal.written
        terminal.press('/"i": 7\r')
        terminal.sees("line 9")
        terminal.press("5")
        terminal.sees("Heartbeats were read as")
        terminal.press("q")
        assert terminal.exit_status() == 0


async def test_a_big_file_is_shown_with_progress_before_it_is_all_read():
    Path("big.jsonl").write_text("".join(map(HEARTBEAT.format, range(400_003))))
    reader, titles = open_reader(Path("big.jsonl")), []
    async with console(lambda: SessionScreen(reader, Path(), closes_reader=True)) as user:
        await user.until(lambda: titles.append(user.pane("top-bar")) or " 400003 " in user.pane("trials"))
    assert any("reading" in title and "%" in title for title in titles)
