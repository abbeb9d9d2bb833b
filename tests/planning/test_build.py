"""From flags, plan files and script blocks to a plan."""

import os
import sys

import pytest

from triage.planning.build import make_plan
from triage.planning.catalog import find_repros
from triage.planning.needs import what_is_missing
from triage.planning.script_imports import imports_of
from triage.planning.settings import check_settings
from triage.text.errors import UserError

BLOCK = """# /// script
# [tool.triage]
# description = "mine"
# args = ["--mode", "{mode}"]
# trials = 4
# [[tool.triage.arms]]
# name = "plain"
# values = { mode = "plain" }
# [[tool.triage.arms]]
# name = "exotic"
# values = { mode = "exotic" }
# needs = ["a_module_that_nobody_has"]
# ///
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "repros").mkdir()
    (tmp_path / "repros/my_probe.py").write_text(BLOCK)
    return tmp_path


def plan_of(**settings):
    return make_plan(check_settings(settings, "the test"))


def test_flags_lie_over_a_plan_file_which_lies_over_the_block(folder):
    (folder / "repros/night.toml").write_text('repro = "my_probe.py"\nargs = ["-a"]\nstall = 5\ntrials = 9\n')
    plan = plan_of(repro="repros/night.toml", args=["-b"], trials=2)
    assert (plan.name, plan.stall, plan.trials) == ("night", 5, 2)
    assert plan.command == ("{python}", "{script}", "--mode", "{mode}", "-a", "-b")


def test_an_arm_that_cannot_run_here_is_left_out_with_a_note():
    plan = plan_of(repro="my-probe")
    assert [arm.name for arm in plan.arms] == ["plain"]
    assert plan.notes == ("The arm exotic is left out: it needs a_module_that_nobody_has.",)


def test_vary_replaces_the_arms_that_set_its_name_and_crosses_the_others():
    assert [arm.name for arm in plan_of(repro="my-probe", vary=r"mode=a\,b,c").arms] == ["mode=a,b", "mode=c"]
    crossed = plan_of(repro="my-probe", vary_env="X=1,unset").arms
    assert [(arm.name, arm.env) for arm in crossed] == [
        ("plain,X=1", {"X": "1"}),
        ("plain,X=unset", {"X": None}),
    ]


def test_the_interpreter_is_the_active_one_else_the_first_that_has_what_is_needed(folder, monkeypatch):
    bare = folder / "bare/bin/python"
    bare.parent.mkdir(parents=True)
    bare.write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    bare.chmod(0o755)
    monkeypatch.setenv("PATH", str(bare.parent))
    (folder / "plain.py").write_text("import json\n")
    (folder / "needy.py").write_text("def main():\n    import numpy\n")
    assert (plan_of(repro="plain.py").python, plan_of(repro="needy.py").python) == (str(bare), sys.executable)
    monkeypatch.setenv("VIRTUAL_ENV", str(folder / "bare"))
    assert (plan_of(repro="needy.py").python, plan_of(repro="demo").python) == (str(bare), sys.executable)


def test_helpers_are_found_through_packages_and_relative_imports(folder):
    files = {"main.py": "from kit import a\nimport torch, os", "kit/__init__.py": "", "kit/unused.py": ""}
    for name, text in {**files, "kit/a.py": "from . import b", "kit/b.py": "syntax ( error"}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    found = imports_of(folder / "main.py")
    assert [os.path.relpath(path) for path in found.helpers] == ["kit/__init__.py", "kit/a.py", "kit/b.py"]
    assert found.packages == ("torch",)


def test_the_catalog_has_the_users_repros_and_says_what_is_missing(folder):
    (folder / "repros/broken.toml").write_text("trails = 3\n")
    repros = {repro.name: repro for repro in find_repros()}
    assert (repros["my-probe"].shipped, repros["stage-drift"].shipped) == (False, True)
    assert what_is_missing(repros["demo"]) is None
    assert "'trials'" in what_is_missing(repros["broken"])


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({}, "nothing to run"),
        ({"repro": "stage-drfit"}, "Did you mean stage-drift?"),
        ({"repro": "sh"}, "after --"),
        ({"command": "x --dispatch {dispatch}"}, "--vary dispatch=a,b"),
        ({"command": "x -d {dispach}", "vary": "dispatch=a,b"}, "It has {dispach}"),
        ({"command": "x {trial}", "vary": "trial=a,b"}, "cannot be varied"),
        ({"command": "x", "until_decided": True}, "only one"),
        ({"command": "x", "attach": "absent.bin"}, "Cannot attach absent.bin"),
        ({"command": "x", "python": "absent/python"}, "no interpreter"),
        ({"command": "x", "vendor": "amd"}, "tenstorrent, nvidia or none"),
        ({"command": "x", "redact": "("}, "no regular expression"),
    ],
)
def test_a_plan_that_cannot_work_is_refused_with_its_remedy(settings, said):
    with pytest.raises(UserError) as refusal:
        plan_of(**settings)
    assert said in str(refusal.value)
