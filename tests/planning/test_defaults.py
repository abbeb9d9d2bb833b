"""A box's defaults, --env, and a folder for --attach."""

import sys
import zipfile

import pytest

from triage.planning.build import make_plan
from triage.planning.settings import check_settings
from triage.text.errors import UserError

BOX = 'reset = "true"\nlock-file = "box.lock"\nstall = 7\nenv = { ARCH = "wormhole", LEVEL = 1 }\n'


@pytest.fixture
def defaults(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "config/triage/defaults.toml"
    path.parent.mkdir(parents=True)
    path.write_text(BOX)
    return path


def planned(**settings):
    return make_plan(check_settings({"command": ["true"], **settings}, "the test"))


def test_flags_lie_over_the_defaults_and_variables_add_up(defaults):
    plan = planned(stall=3, env=["LEVEL=a=b,c"], vary_env="ARCH=x,unset")
    assert (plan.reset, plan.stall) == ("true", 3)
    assert [arm.env for arm in plan.arms] == [{"ARCH": value, "LEVEL": "a=b,c"} for value in ("x", None)]
    assert plan.arms[0].factors == {"ARCH": "x"}
    assert plan.defaults_note.endswith("gave --reset, --lock-file, --env.")


def test_the_interpreter_behind_a_wrapper_is_the_plans(defaults):
    (python := defaults.with_name("python3")).symlink_to(sys.executable)
    assert planned(command=["timeout", "9", str(python), "-c", "pass"]).python == str(python)


def test_no_default_reset_runs_for_work_that_has_no_card(defaults):
    plans = [planned(jobs=2), planned(no_reset=True), planned(reset=""), make_plan({"repro": "demo"})]
    assert [plan.hooks.get("reset") == "true" for plan in plans] == [False] * 4


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("rest = 'x'", "'reset'"),
        ("command = 'x'", "not to a box"),
        ("env = ['A']", "NAME=VALUE"),
        ("a b", "TOML"),
    ],
)
def test_a_wrong_file_is_named(defaults, text, said):
    defaults.write_text(text)
    with pytest.raises(UserError, match=f"defaults.toml.*{said}"):
        planned()


def test_a_session_says_what_applied_and_its_bundle_has_the_folder_and_no_secret(bench, defaults):
    defaults.write_text(BOX + 'sessions = "elsewhere"')
    for name in ("data/a.txt", "data/deep/a.txt", "data/.env"):
        (bench.folder / name).parent.mkdir(exist_ok=True)
        (bench.folder / name).write_text(name)
    options = ("--attach", "data/", "--env", "MY_TOKEN=correct-horse-91")
    summary = bench.run(*options, command=["sh", "-c", '[ "$ARCH$LEVEL" = wormhole1 ]'])
    assert (summary["status"], summary["arms"][0]["factors"]) == (0, {})
    assert any("defaults.toml gave --reset" in note for note in summary["notes"])
    with zipfile.ZipFile(bench.folder / summary["bundle"]) as bundle:
        members = {name: bundle.read(name) for name in bundle.namelist()}
    assert sorted(data for name, data in members.items() if "attached/" in name) == [
        b"data/a.txt",
        b"data/deep/a.txt",
    ]
    assert [name for name, data in members.items() if b"correct-horse" in data] == []
    assert "elsewhere" in summary["session"]
    assert bench.triage("report", summary["session"].rpartition("/")[2]).returncode == 0
