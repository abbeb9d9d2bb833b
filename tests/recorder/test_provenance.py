import os
import subprocess
import sys

import pytest
from report.made_sessions import members
from workbench import verdicts

BEAT = "print('Iteration 1: 1 ms')\n"


def git(folder, *words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", *identity, *words], cwd=folder, text=True).strip()


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        if text.startswith("#!"):
            (folder / name).chmod(0o755)


def provenance(summary, trial):
    return next(each for each in summary["provenance"] if each["number"] == trial["provenance"])


def stored(bench, summary, trial):
    folder = bench.folder / summary["session"]
    return {
        os.path.normpath(each["path"]): (folder / each["stored"]).read_text()
        for each in provenance(summary, trial)["files"]
    }


def in_bundle(bench, summary, name):
    return members(bench.folder / summary["bundle"])[name].decode()


def two_commits(folder):
    git(folder, "init", "-q")
    commits = {}
    for name, status in (("bad", 3), ("fix", 0)):
        write(folder, {"op.py": f"STATUS = {status}\n", "repro.py": f"{BEAT}import op\nexit(op.STATUS)\n"})
        git(folder, "add", "op.py", "repro.py")
        git(folder, "commit", "-qm", name)
        git(folder, "tag", name)
        commits[name] = git(folder, "rev-parse", "HEAD")
    return commits


def test_with_commits_as_arms_each_trial_has_its_own_code_and_commit(bench):
    commits = two_commits(bench.folder)
    options = ["--vary", "rev=bad,fix", "--before", "git checkout -q {rev}", "--trials", "3"]
    summary = bench.run(*options, command=[sys.executable, "-B", "repro.py"])
    for trial in summary["trials"]:
        rev = "bad" if trial["verdict"] == "error" else "fix"
        assert rev in trial["arm"]
        assert trial["commit"] == commits[rev]
        assert stored(bench, summary, trial)["op.py"] == f"STATUS = {3 if rev == 'bad' else 0}\n"
    assert sorted(each["path"] for each in summary["inputs"]) == ["op.py", "op.py", "repro.py"]
    assert len({trial["provenance"] for trial in summary["trials"]}) == 2
    assert not any("changed before" in note for note in summary["notes"])
    report = in_bundle(bench, summary, "report.md")
    assert all(commit in report for commit in commits.values())
    assert "it ran inputs/from-trial-2/script/op.py in place of inputs/script/op.py" in report

    git(bench.folder, "checkout", "-q", "fix")
    again = bench.json("rerun", "--yes", "--trials", "1", summary["bundle"])
    assert sorted(verdicts(again)) == ["error", "pass"]
    assert again["failure"]["same"] is True


def test_local_changes_are_kept_as_a_patch_without_their_secrets(bench):
    two_commits(bench.folder)
    write(bench.folder, {"op.py": 'STATUS = 0\nLAYERS = 4\nSECRET_KEY = "kd83Jd7sl29XmQ"\n'})
    index = (bench.folder / ".git/index").stat().st_mtime_ns
    summary = bench.run(command=[sys.executable, "repro.py"])
    patch = in_bundle(bench, summary, provenance(summary, summary["trials"][0])["changes"]["stored"])
    assert "+LAYERS = 4" in patch and "kd83Jd7sl29XmQ" not in patch
    assert (bench.folder / ".git/index").stat().st_mtime_ns == index


def test_two_interpreters_as_arms_are_both_recorded_with_what_a_hook_installs(bench):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], cwd=bench.folder, check=True)
    (packages,) = bench.folder.glob("bare/lib/*/site-packages")
    write(bench.folder, {"repro.py": BEAT, "new-1.5.dist-info/METADATA": "Name: new\nVersion: 1.5\n"})
    hook = f"test {{trial}} = 0 || cp -r new-1.5.dist-info {packages}"
    arms = f"py={sys.executable},{bench.folder}/bare/bin/python"
    summary = bench.run("--vary", arms, "--before", hook, "--trials", "2", command=["{py}", "repro.py"])
    by_number = {each["number"]: each for each in summary["interpreters"]}
    ran = [
        (trial["command"][0], by_number[provenance(summary, trial)["interpreters"][0]])
        for trial in summary["trials"]
    ]
    assert all(python == found["path"] for python, found in ran)
    assert [found["packages"] for python, found in ran if "bare" in python] == [{}, {"new": "1.5"}]
    assert all("numpy" in found["packages"] for python, found in ran if "bare" not in python)
    assert len(by_number) == 3
    assert "new==1.5" in in_bundle(bench, summary, "report.md")
    assert [each["path"] for each in summary["inputs"]] == ["repro.py"]


@pytest.mark.parametrize("command", [["./run.sh"], ["bash", "run.sh"]])
def test_what_a_wrapper_runs_and_reads_is_recorded_and_nothing_else(bench, command):
    files = {
        "run.sh": f'#!/bin/bash\nexport RANK=0\n{sys.executable} -m app.train "$BATCH"\n',
        "app/__init__.py": "",
        "app/train.py": (
            "import importlib, os, subprocess\nimportlib.import_module('app.' + 'model')\n"
            "everything = dict(os.environ), os.environ.copy()\nopen('notes.txt').read()\n"
            "os.getenv('LAY' + 'ERS'), os.environ['HF_TOKEN'], os.environ['RANK'], os.environ['HOME']\n"
            f"'FUSED' in os.environ, os.environ.get('ABSENT')\n{BEAT}"
        ),
        "app/model.py": "",
    }
    write(bench.folder, {**files, "app/unused.py": "", "notes.txt": "private"})
    env = {"LAYERS": "4", "BATCH": "two words", "FUSED": "", "UNREAD": "1", "HF_TOKEN": "kd83Jd7sl29XmQ"}
    summary = bench.run(command=command, **env)
    (trial,) = summary["trials"]
    assert stored(bench, summary, trial) == files
    expected = {"BATCH": "two words", "FUSED": "", "HF_TOKEN": None, "LAYERS": "4"}
    assert provenance(summary, trial)["variables"] == expected
    steps = in_bundle(bench, summary, "report.md").partition("How to reproduce")[2].partition("\n## ")[0]
    assert "BATCH='two words' FUSED='' LAYERS=4 triage run" in steps and "UNREAD" not in steps
    assert "kd83Jd7sl29XmQ" not in (bench.folder / summary["session"] / "journal.jsonl").read_text()


def test_a_native_program_and_its_library_are_kept(bench):
    main = """
        #include <stdio.h>
        #include <stdlib.h>
        void stick(void);
        int main() { getenv("TILES"); puts("Iteration 1: 1 ms"); fflush(0); stick(); }
    """
    write(bench.folder, {"main.c": main, "op.c": "#include <unistd.h>\nvoid stick(void) { pause(); }"})
    build = "cc -shared -fPIC op.c -o libop.so && cc main.c -L. -lop -Wl,-rpath,'$ORIGIN' -o repro"
    summary = bench.run("--before", build, command=["./repro"], TILES="8")
    ran = provenance(summary, summary["trials"][0])
    assert {each["stored"] for each in ran["files"]} == {"inputs/loaded/repro", "inputs/loaded/libop.so"}
    assert ran["variables"] == {"TILES": "8"}


def test_a_file_that_changes_while_it_runs_is_noted(bench):
    script = f"import importlib, os\nimportlib.import_module('op')\nos.utime('op.py', (1, 1))\n{BEAT}"
    write(bench.folder, {"repro.py": script, "op.py": ""})
    (note,) = bench.trial(command=[sys.executable, "repro.py"])["notes"]
    assert "op.py changed while it ran" in note


def test_the_agent_is_in_no_traceback_and_breaks_no_compiled_graph(bench):
    script = """
        import ctypes, traceback, torch
        import_module, getitem = __import__, os.environ.__getitem__
        for call, name in ((getitem, "ABSENT"), (ctypes.CDLL, "./absent.so"), (import_module, "broken")):
            try:
                call(name)
            except Exception:
                assert "_triage" not in traceback.format_exc()
        @torch.compile(backend="eager", fullgraph=True)
        def scaled(x):
            return x * 2 if os.environ.get("SCALE") == "2" else x
        assert scaled(torch.ones(1)) == 2 and ctypes.CDLL("libc.so.6")._name == "libc.so.6"
        os.environ["LATER"]
    """
    write(bench.folder, {"broken.py": "1 / 0"})
    summary = bench.run(command=bench.script(script), SCALE="2", LATER="1")
    assert verdicts(summary) == ["pass"], summary["trials"][0]["reason"]
    assert provenance(summary, summary["trials"][0])["variables"]["LATER"] == "1"
    assert os.path.exists(bench.folder / summary["session"] / "inputs/script/broken.py")
