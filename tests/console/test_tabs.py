from dataclasses import replace
from pathlib import Path

import pytest
from console.driving import SMALL, watching
from console.staging import ETH, PLAN, WORKER, Stage
from made_evidence import FUTEX, LOADING, REDUCE, examined, locked, process, ranks
from made_evidence import WORKER as IN_WORKER

from triage.console import theme
from triage.model import journal
from triage.model.evidence import Kernel
from triage.model.stacks import ThreadStack
from triage.session.layout import HEARTBEATS, STDERR

EXAMPLES = Path(__file__).parents[2] / "sessions"


@pytest.fixture
def stage():
    return Stage(Path("session"))


async def test_output_follows_the_end_until_it_is_scrolled(stage):
    stage.begin()
    stage.write(f"line {number}." for number in range(500))
    with stage.recording():
        async with watching(stage.folder) as user:
            await user.sees("line 499.", "following")
            stage.write(["a later line"])
            await user.sees("a later line")
            await user.press("2", "home")
            await user.sees("line 0.", "f follows")
            stage.write(["x" * 3000, "the last line"])
            await user.sees("stdout 7.98 kB")
            assert "line 0." in user.text
            await user.press("end")
            await user.sees("the last line", "following")


async def test_the_stack_tab_leads_with_the_culprit_and_shows_its_evidence_once(stage):
    first = examined(*ranks(REDUCE, LOADING, REDUCE))
    threads = [ThreadStack((), native_frames=each) for each in (locked("backward", 17), (FUTEX,), (FUTEX,))]
    native, _ = process(101, (*LOADING, *IN_WORKER), "1", native=locked("forward", 9), threads=threads)
    later = replace(first, stacks=(native, *first.stacks[1:]), kernels=(Kernel("spin", "/job/slow.cu", 3),))
    stage.begin()
    stage.record(
        journal.StallFlagged(stage.now, 1, "loop", stage.now),
        *(journal.EvidenceTaken(stage.now, 1, evidence) for evidence in (first, later)),
    )
    with stage.recording():
        async with watching(stage.folder, (160, 60)) as user:
            order = [
                "Rank 1 is in `load`",
                "spin at slow.cu:3",
                "rank 1, pid 101, the culprit",
                "↳ locks.c:9",
            ]
            order += ["locks.c:17", "2 idle threads", "ranks 0 and 2, main thread"]
            await user.sees(*order)
            assert sorted(order, key=user.text.index) == order
            assert user.text.count("the culprit") == 1


async def test_a_stack_that_is_being_read_stays_when_the_next_trial_starts(stage):
    stage.hanging(141)
    with stage.recording():
        async with watching(stage.folder, SMALL) as user:
            await user.press("1", "down")
            stage.begin(WORKER)
            await user.sees("2 worker running", "#1 eth hang", "f follows")
            await user.press("f")
            await user.sees("#2 worker running")
            await user.press("L")
            await user.sees("Repros")
            await user.press("escape")
            await user.sees("#2 worker running")


async def test_search_goes_through_the_matches_and_round(stage):
    stage.begin()
    stage.write(f"Alloc (warning) {n}" if n in (40, 300) else "chatter" for n in range(900))
    stage.write(["only on stderr"], STDERR)
    stage.end()
    stage.finish()
    async with watching(stage.folder, SMALL) as user:
        await user.press("/")
        await user.type("alloc (W")
        for key, number in [("enter", 40), ("n", 300), ("n", 40), ("N", 300)]:
            await user.press(key)
            await user.sees(f"▸Alloc (warning) {number}")
        await user.press("o")
        await user.sees("only on stderr")
        await user.press("n")
        await user.sees("no match for alloc (W")


async def test_a_jump_shows_the_log_around_a_heartbeat_that_was_also_printed(stage):
    stage.begin()
    for i in range(60):
        record = {"ev": "iter", "i": i, "ms": 99 if i == 30 else 1}
        stage.write([record], HEARTBEATS)
        stage.write([f"cache miss {i}", record])
    stage.end()
    stage.finish()
    async with watching(stage.folder) as user:
        await user.press("s")
        await user.sees("cache miss 30", '▸{"ev": "iter", "i": 30', "[stdout")


async def test_child_text_is_neither_markup_nor_escapes(stage):
    stage.begin()
    stage.write(["[/lib/x.so] [rank0] [bold]b[/bold] \x1b[2J\x1b]2;owned\x07end"])
    stage.end("error", "exit 1: [/red] \x1b[31mfailed")
    stage.finish()
    async with watching(stage.folder) as user:
        await user.sees("[/lib/x.so] [rank0] [bold]b[/bold] end", "exit 1: [/red] failed")
        assert "\x1b" not in user.text


async def test_results_are_tables_under_their_pictures(stage):
    for arm, coordinates in ((WORKER, 0), (ETH, 30)):
        stage.begin(arm)
        row = {"size": 64, "coordinates": coordinates, "of": 120, "max_difference": 2e-7}
        stage.write([{"ev": "result", "table": "divergence", "ok": not coordinates, **row}])
        stage.write(
            {
                "ev": "result",
                "table": "stages",
                "stage": name,
                "drift": drift,
                "isolated_drift": alone,
                "ok": True,
            }
            for name, drift, alone in [("resize", False, False), ("conv", True, True), ("norm", True, False)]
        )
        stage.end()
    stage.finish()
    async with watching(stage.folder) as user:
        await user.press("3", "m")
        await user.sees(
            "64 eth 25 ████████████ 30 of 120, by up to 2e-07",
            "64 worker 0 identical",
            "resize same bits same bits",
            "≠ conv first drift first drift",
            "≠ norm drifts same bits",
            "divergence: dispatch=eth, trial 2; 1 of 1 not ok",
            "✗ no 64 30 120 2e-07",
        )


async def test_process_and_environment_show_what_was_recorded(stage):
    stage.hanging(141)
    stage.record(journal.HookRan(stage.now, 1, "reset", "tt-smi -r 0", 4.0, 3, "reset.log", "no such board"))
    stage.finish()
    async with watching(stage.folder) as user:
        await user.click("4 Process")
        await user.sees(
            "4242 spinning 100% 912 MB 9", "power missing", "reset exit 3 4 s tt-smi -r 0", "no such board"
        )
        await user.press("5", "m")
        await user.sees("Heartbeats were read as", "ms from ms", "PYTHONUNBUFFERED=1", "0000:01:00.0")
        await user.press("end")
        await user.sees("0.81.0")


async def test_empty_panes_say_what_would_fill_them(stage):
    with stage.recording():
        async with watching(stage.folder) as user:
            await user.sees("Trials appear here", "time is drawn here", "Checks appear here", "as it comes")
            for key, words in [("1", "at a stall"), ("3", "Tables appear here"), ("4", "are shown here")]:
                await user.press(key)
                await user.sees(words)


async def test_trials_are_selected_by_key_and_mouse_and_their_reason_stays_in_view(stage):
    stage.rounds([141, 0, 77] + [0] * 7)
    stage.finish()
    async with watching(stage.folder, SMALL) as user:
        await user.sees("#5 eth hang in loop: no progress for 90 s after iteration 76")
        await user.press("F")
        await user.sees("▸ 1 eth hang", "#1 eth hang")
        await user.click("3 worker")
        await user.sees("#3 worker pass: exit 0")
        await user.press("home")
        await user.sees("▸ 20 eth pass")
        await user.press("tab", "m")
        await user.until(lambda: "Trials" not in user.text)
        await user.sees("#20 eth pass", "eth #20")
        await user.press("escape")
        await user.sees("Trials")


async def test_the_stack_and_the_command_are_copied(stage):
    stage.hanging(141)
    stage.finish()
    async with watching(stage.folder) as user:
        await user.press("y")
        assert 'File "/home/ada/tt/repro.py", line 97 in replay' in user.app.clipboard
        await user.press("Y")
        assert user.app.clipboard == "python repro.py --dispatch eth"


async def test_help_tells_of_the_pane_with_the_focus_and_the_palette_runs_commands(stage):
    stage.passing(ETH)
    stage.finish()
    async with watching(stage.folder) as user:
        await user.press("tab", "?")
        await user.sees("no spike is averaged away", "Jump to the next stall")
        await user.press("escape", "ctrl+p")
        await user.sees("Search for commands")
        await user.type("light and dark")
        await user.until(
            lambda: "Switch between light and dark" in user.text and "Go back to alt" not in user.text
        )
        await user.press("enter")
        await user.until(lambda: user.app.theme == theme.LIGHT)


async def test_a_simulated_session_says_so_in_the_bar_and_the_title():
    stage = Stage(Path("session"), replace(PLAN, simulated=True))
    stage.finish()
    async with watching(stage.folder, SMALL) as user:
        assert "SIMULATED" in user.pane("top-bar")
        assert "(simulated)" in user.app.terminal_title


async def test_a_dead_recorder_shows_as_interrupted(stage):
    stage.begin()
    async with watching(stage.folder, SMALL) as user:
        await user.sees("■ interrupted", "#1 eth interrupted", "interrupted: the recorder or the host died")


async def test_a_mismatch_with_results_opens_on_them_and_claims_no_failed_capture():
    async with watching(EXAMPLES / "example-h200-divergence.zip") as user:
        assert "exact_pairs" in user.pane("tabs")
        assert "Last output" not in user.text
        await user.press("1")
        await user.sees("It ended by itself, and printed no stack.")


async def test_a_long_median_does_not_run_into_the_count_of_iterations():
    async with watching(EXAMPLES / "example-h200-divergence.zip", SMALL) as user:
        assert " 180 0.643 ms" in user.pane("trials")


async def test_a_lone_hang_is_told_once_and_gets_no_list_of_trials():
    async with watching(EXAMPLES / "example-h200-kernel.zip") as user:
        assert user.pane("situation").strip().endswith("no progress for 4.5 s after iteration 199")
        assert user.text.count("loss.item()") == 1 and "Trials" not in user.text
        assert "Digests" not in user.text
