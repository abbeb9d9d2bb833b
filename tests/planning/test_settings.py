import codecs

import pytest

from triage.planning.settings import parse_factors, parse_plan_file, parse_script_block
from triage.planning.settings_text import plan_toml
from triage.text.errors import UserError

PLAN = """# Don't run on a shared card.
command = ["python", "repro.py", "--dispatch", "{dispatch}"]
description = "café\xa0crème"
trials = 10
stall = 2.5
hold = true

[vary]
dispatch = ["eth", "worker"]
"""
SETTINGS = {
    "command": ["python", "repro.py", "--dispatch", "{dispatch}"],
    "description": "café\xa0crème",
    "trials": 10,
    "stall": 2.5,
    "hold": True,
    "vary": {"dispatch": ["eth", "worker"]},
}


def parsed(text):
    return parse_plan_file(text.encode(), "plan.toml")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_plan_reads_the_same_however_it_was_saved(encoding, line_end):
    assert parse_plan_file(PLAN.replace("\n", line_end).encode(encoding), "plan.toml") == SETTINGS


def test_a_plan_that_is_no_utf8_runs_unless_that_would_change_what_it_runs():
    plan = '# 5 µs\ndescription = "café"\ncommand = "echo {}"\n'
    assert parse_plan_file(plan.format("a").encode("cp1252"), "plan.toml")["command"] == ["echo", "a"]
    with pytest.raises(UserError, match=r"'command'.*Save the file as UTF-8"):
        parse_plan_file(plan.format("é").encode("cp1252"), "plan.toml")


@pytest.mark.parametrize(
    "text",
    [
        f"\n```toml\n{PLAN}```\n",
        PLAN.replace(" = ", "\xa0=\xa0"),
        PLAN.replace("10", '"10"').replace("2.5", '"2.5s"'),
        PLAN.replace('["eth", "worker"]', '"eth,worker"'),
        "[tool.triage]\n" + PLAN.replace("[vary]", "[tool.triage.vary]"),
        plan_toml(SETTINGS),
    ],
    ids=["fenced", "no-break spaces", "quoted numbers", "values as typed", "tool table", "written back"],
)
def test_a_plan_reads_the_same_however_it_was_pasted_or_typed(text):
    assert parsed(text) == SETTINGS


def test_keys_take_underscores_and_a_command_may_be_one_string():
    assert parsed("""until_fail = true\ncommand = "sh -c 'exit 1'"\ndevice = 0\ngrace = 0""") == {
        "until-fail": True,
        "command": ["sh", "-c", "exit 1"],
        "device": "0",
        "grace": 0.0,
    }


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("trails = 3", "unknown key 'trails'. The nearest valid name is 'trials'"),
        ("STALL = 3", "The nearest valid name is 'stall'"),
        ('arms = [{name = "a", evn = {}}]', "in arms: unknown key 'evn'. The nearest valid name is 'env'"),
        ('trials = "many"', "'trials' must be a whole number, 1 or more, not 'many'"),
        ("trials = 2.5", "'trials' must be a whole number"),
        ("trials = true", "'trials' must be a whole number"),
        ("trials = 0", "'trials' must be a whole number"),
        ("stall = nan", "'stall' must be a number of seconds above 0"),
        ('stall = "5ms"', "'stall' must be a number of seconds above 0"),
        ('hold = "yes"', "'hold' must be true or false"),
        ("reset = [1]", "'reset' must be a string"),
        ('command = "sh -c \'x"', "'command' must be a list of strings"),
        ("arms = [{values = {a = 1}}]", "each with a name"),
        ('vary = {a = ["x", "x"]}', "the same value twice"),
        ('vary = {a = "x,"}', "a value of a is empty"),
        ("```toml\nhold = true\ntrials =\n```", "line 3"),
        ("reset = “tt-smi -r 0”", "Use straight quotes"),
    ],
)
def test_a_mistake_is_named_with_its_file(text, said):
    with pytest.raises(UserError, match=r"^plan\.toml") as refusal:
        parsed(text)

    assert said in str(refusal.value)


def test_a_script_carries_settings_in_its_metadata_block():
    script = "# /// script\r\n# dependencies = []\r\n#\r\n# [tool.triage]\r\n# trials = 4\r\n# ///\r\n"

    assert parse_script_block(codecs.BOM_UTF8 + script.encode(), "repro.py") == {"trials": 4}
    assert parse_script_block(script.replace("triage", "other").encode(), "repro.py") is None


def test_an_escaped_comma_stays_in_its_value():
    assert parse_factors([r"shape=1\,2,3", "shape=4"]) == {"shape": ["1,2", "3", "4"]}
