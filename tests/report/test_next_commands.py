"""Each next step is a command that plans what it says, with the options of the run before it."""

import shlex
import subprocess
import sys
from dataclasses import replace

import pytest
from report.made_sessions import FACTS, STUCK, MadeSession, iterations
from warm_triage import warm_command
from workbench import QUICK

from triage.logs.open_any import read_summary
from triage.model.environment import Device
from triage.model.stacks import Frame
from triage.planning.build import make_plan
from triage.report.next_commands import next_commands
from triage.report.plan_settings import settings_of
from triage.session.layout import create_session

SLEEP = Frame("/job/train.py", 9, "load", "time.sleep(9)")
CARDS = replace(FACTS, devices=tuple(Device("nvidia", str(number)) for number in range(4)))
BLOCK = """# /// script
# [tool.triage]
# args = ["--mode", "{mode}"]
# vary = { mode = ["fast", "safe"] }
# until-fail = true
# needs = ["torch"]
# stall = 5
# ///
"""


@pytest.fixture
def after(tmp_path, monkeypatch):
    """The lines that follow a run with these settings and, for each arm, these verdicts."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TRIAGE_SESSIONS", raising=False)
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    (tmp_path / "train.py").touch()
    (tmp_path / "block.py").write_text(BLOCK)

    def lines(settings, *verdicts, frame=SLEEP, facts=FACTS, beats=(), **fields):
        plan = replace(make_plan({"repro": "train.py", **settings}), **fields)
        made = MadeSession(
            tmp_path / "sessions", facts, **{name: getattr(plan, name) for name in plan.__dataclass_fields__}
        )
        made.input(plan.script, (tmp_path / plan.script).read_bytes())
        for arm, of_arm in zip(plan.arms, verdicts, strict=True):
            for verdict in of_arm.split():
                made.trial(arm.name, verdict, beats, frame=frame)
        commands = next_commands(read_summary(made.end()))
        for each in commands:
            assert make_plan(each.settings).script == plan.script
        return [each.line for each in commands]

    return lines


def test_a_pass_that_checked_no_bits_offers_op_hashes_only_to_a_script_with_ops(after):
    more = "triage run --trials 30 --until-fail train.py"
    twice = "triage run --trials 1 --ops twice train.py"
    assert after({}, "pass", needs=("torch",)) == ["triage run --trials 2 --ops hash train.py", more]
    assert after({}, "pass") == [more]
    assert after({}, "pass", needs=("torch",), beats=iterations(20)) == [more, twice]
    assert after({"trials": 30}, "pass " * 30) == ["triage provoke train.py"]
    assert after({"trials": 9}, "hang " + "pass " * 8)[0] == "triage provoke train.py"
    assert after({}, "pass", beats=[{"ev": "finding", "text": "3 ms"}]) == []


def test_changed_bits_lead_to_op_hashes_unless_they_were_taken(after):
    assert (
        after({"stall": 9.0}, "mismatch", needs=("torch",))[0]
        == "triage run --trials 2 --stall 9 --ops hash train.py"
    )
    assert after({"ops": "hash"}, "mismatch", needs=("torch",))[0] == "triage suspects --ops hash train.py"


def test_a_wait_for_the_card_leads_to_a_dump_in_enough_trials_to_hang_again(after):
    first, _ = after({"trials": 4}, "pass hang pass pass", frame=STUCK, needs=("ttnn",))
    assert first == "triage run --trials 11 --until-fail --ops log --device-dump train.py"
    done = after({"device-dump": True, "ops": "log"}, "hang", frame=STUCK, needs=("ttnn",))
    assert done[0].startswith("triage suspects ")


def test_a_box_with_several_cards_offers_all_of_them_but_not_to_a_job_of_several_ranks(after):
    assert (
        after({"trials": 2}, "crash pass", facts=CARDS)[0] == "triage run --trials 32 --devices all train.py"
    )
    assert after({"device": "2"}, "pass", facts=CARDS) == ["triage run --trials 32 --devices all train.py"]
    ranks = [*iterations(3, rank=0), *iterations(3, rank=1)]
    assert "--devices" not in " ".join(after({}, "hang", facts=CARDS, beats=ranks))


def test_a_shrink_lowers_the_scripts_sizes_and_flags_and_drops_what_a_search_refuses(after):
    args = ["--batch-size", "32", "--seed", "7", "--fused", "--seq-len=128", "--name", "a b"]
    shrink, suspects = after({"args": args, "until-fail": True, "trials": 9, "hold": True}, "hang")
    assert shrink == (
        "triage shrink --vary batch_size=1..32 --vary fused=,--fused --vary seq_len=1..128 train.py "
        "-- --batch-size '{batch_size}' --seed 7 '{fused}' '--seq-len={seq_len}' --name 'a b'"
    )
    assert suspects == f"triage suspects train.py -- {shlex.join(args)}"


def test_a_search_goes_on_with_the_arm_that_fails_and_what_the_script_does_not_set_itself(after):
    assert after({"repro": "block.py", "trials": 8}, "pass " * 8, "hang " * 8) == [
        "triage suspects --vary mode=safe block.py"
    ]
    sizes = {"vary": {"batch": ["8", "16", "32"]}, "args": ["{batch}"], "trials": 8}
    shrink, suspects = after(sizes, "pass " * 8, "pass " * 8, "crash " * 8)
    assert shrink == "triage shrink --vary batch=16..32 train.py -- '{batch}'"
    assert suspects == "triage suspects train.py -- 32"


def test_an_option_that_the_script_sets_and_the_step_must_drop_makes_it_a_plain_command(after):
    first = after({"repro": "block.py"}, "pass", "pass")[0]
    assert "--until-fail" not in first and " --stall 5 --ops hash " in first
    assert first.endswith(" -- python3 block.py --mode '{mode}'")


def test_arms_that_are_not_told_apart_get_the_trials_that_would_and_a_plain_error_nothing(after):
    arms = {"vary": {"x": ["a", "b"]}, "args": ["{x}"], "trials": 4}
    assert (
        after(arms, "hang hang pass pass", "pass " * 4)[0]
        == "triage run --vary x=a,b --trials 15 train.py -- '{x}'"
    )
    assert after({"trials": 3}, "error error error") == []


def test_the_printed_step_runs_when_pasted_into_a_fresh_shell(bench):
    code = "import os, sys\nprint(repr(sys.argv[1]), os.environ['SIZE'])\n\t\n"
    (bench.folder / "my job.py").write_text(code)
    done = bench.triage(
        "run", *QUICK, "--sessions", "it's here", "my job.py", "--", "a  b\t$HOME", SIZE="3 4"
    )
    printed = done.stdout.splitlines()
    line = printed[printed.index("Next, look for a rarer failure:") + 1]
    bench.tool("triage", f'exec {shlex.join(warm_command())} "$@"')
    pasted = subprocess.run(
        ["sh", "-c", line.replace("--trials 30", "--trials 1")],
        cwd=bench.folder,
        env=bench.env,
        capture_output=True,
    )
    assert pasted.returncode == 0, pasted.stderr
    outputs = [path.read_text() for path in bench.folder.glob("it's here/*/trials/0001/stdout")]
    assert outputs == ["'a  b\\t$HOME' 3 4\n"] * 2


def test_a_search_with_no_typed_option_does_not_show_its_own_as_typed(tmp_path):
    (tmp_path / "job.py").write_text("import torch\n")
    plan = make_plan({"search": "provoke", "command": [sys.executable, str(tmp_path / "job.py")]})
    assert (plan.ops, plan.settings) == ("hash", {})
    session = read_summary(create_session(tmp_path, plan, "")).session
    assert settings_of(session, {}).keys() == {"search", "command"}
