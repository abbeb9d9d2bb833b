"""The commands that record, as a user types them."""

import shutil
import subprocess
import sys

import pytest
from report.commands import assert_refused
from workbench import FIXTURES, functions_of, verdicts

from triage.cli.parser import COMMANDS, build_parser


def test_the_demo_finds_a_hang_and_its_bundle_tells_the_same(bench):
    summary = bench.json("demo", "--trials", "1")
    assert (verdicts(summary), summary["status"]) == (["hang", "pass"], 1)
    assert summary["conclusion"]["text"].startswith("Simulated: ")
    assert "wait_for_completion_queue" in functions_of(summary["trials"][0]["stalls"][-1]["stacks"][0])
    assert "[2/2] dispatch=worker (simulated): pass" in summary["stderr"]
    bundled = bench.json("report", summary["bundle"])
    assert (bundled["arms"], verdicts(bundled)) == (summary["arms"], verdicts(summary))
    assert summary["conclusion"]["text"] in bench.triage("list").stdout


def test_grid_sample_trace_hangs_on_a_stand_in_whose_eth_arm_blocks(bench):
    options = ("--stall", "3", "--grace", "0", "--startup", "100", "--python", sys.executable)
    standin = {"PYTHONPATH": str(FIXTURES / "standin_ttnn"), "STANDIN_HANG_AFTER": "2"}
    summary = bench.json("run", *options, "grid-sample-trace", "--", "--iters", "3", **standin)
    eth, worker = summary["trials"]
    assert (eth["verdict"], eth["last_iteration"], worker["verdict"], worker["iterations"]) == (
        "hang",
        1,
        "pass",
        3,
    )
    (place,) = summary["places"]
    assert "/repros/" in place["frame"]["file"]
    frames = eth["stalls"][-1]["stacks"][0]["threads"][0]["frames"]
    assert any("ttnn.synchronize_device" in each["source"] and "/repros/" in each["file"] for each in frames)


def test_a_plan_file_holds_every_setting_and_sessions_are_never_overwritten(bench):
    plan = 'command = "sh -c \'exit {code}\'"\nvary = {code = [0, 3]}\nsessions = "kept"\nheadless = true\n'
    (bench.folder / "plan.toml").write_text(plan)
    runs = [bench.triage("run", "plan.toml") for _ in range(2)]
    assert [done.returncode for done in runs] == [1, 1]
    assert "code=3  1/1 failed" in runs[0].stdout
    assert len(list(bench.folder.glob("kept/*.zip"))) == len(list(bench.folder.glob("kept/*/trials"))) == 2


def test_the_child_gets_only_the_variables_that_are_recorded(bench):
    bare = subprocess.run(["env", "-0"], capture_output=True, text=True).stdout
    summary = bench.run(command=["env", "-0"])
    under = (bench.folder / summary["session"] / "trials/0001/stdout").read_text()
    added = {entry.partition("=")[0] for entry in set(under.split("\0")) - set(bare.split("\0"))}
    assert added - bench.env.keys() <= summary["trials"][0]["env"].keys()


def test_a_childs_escapes_do_not_reach_the_terminal(bench):
    done = bench.triage("run", "--", "sh", "-c", r"printf '\033]0;title\007\033[2Jboom\n' >&2; exit 1")
    assert "exit 1: boom" in done.stderr
    assert "\033" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run absent.py", "no script, plan or repro absent.py"),
        ("run --sessions /proc/none -- true", "--sessions"),
        ("run --trials none -- true", "whole number"),
        ("run --stall -1 -- true", "above 0"),
        ("run --trails 3 -- true", "Did you mean --trials?"),
        ("run demo --iters 3", "go after --"),
        ("rnu", "Did you mean `triage run`?"),
        ("stop", "No session is recording"),
        ("resume bin", "is no session"),
        ("open bin/tt-smi", "needs a terminal"),
    ],
)
def test_bad_input_gets_one_line(bench, words, cause):
    assert_refused(bench.triage(*words.split()), cause)
    assert not (bench.folder / "sessions").exists()


def test_every_command_has_an_example_in_its_help():
    helps = {name: parser.format_help() for name, parser in build_parser()[1].items()}
    assert [name for name in COMMANDS if f"triage {name}" not in helps[name].partition("example:")[2]] == []


@pytest.mark.parametrize("words", ["--help", "--version", "run -- true", "list"])
def test_no_headless_command_loads_textual(bench, words):
    done = bench.triage(*words.split(), PYTHONPROFILEIMPORTTIME="1")
    logs = done.stderr + "".join(
        log.read_text() for log in bench.folder.glob("sessions/*/private/recorder.log")
    )
    assert (done.returncode, "triage.cli" in logs, "textual" in logs) == (0, True, False)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("triage res", "resume"),
        ("triage run --until-f", "--until-fail"),
        ("triage run naf", "naf-sampler"),
        ("triage shrink --ops h", "hash"),
        ("triage sus", "suspects"),
    ],
)
def test_bash_completes_commands_flags_and_repros(bench, typed, offered):
    ask = f'COMP_WORDS=({typed}); COMP_CWORD={typed.count(" ")}; _triage; echo "${{COMPREPLY[@]}}"'
    script = bench.triage("completion", "bash").stdout
    assert (
        subprocess.run(["bash", "-c", script + ask], capture_output=True, text=True).stdout == f"{offered}\n"
    )


@pytest.mark.skipif(shutil.which("zsh") is None, reason="zsh is not installed")
def test_zsh_takes_the_completion(bench):
    script = bench.triage("completion", "zsh").stdout + "print $_comps[triage]"
    done = subprocess.run(
        ["zsh", "-fc", script], capture_output=True, text=True, env={"HOME": str(bench.folder)}
    )
    assert "_triage" in done.stdout
