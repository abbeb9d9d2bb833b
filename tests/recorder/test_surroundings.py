"""Closed streams, moved folders, failing disks and hooks that leave processes."""

import errno
import os
import shutil
import subprocess
import sys
from contextlib import closing

import psutil
import pytest
from report.commands import TRIAGE
from workbench import is_gone, iterating, recorder_of, until, verdicts

from triage.cli.headless import follow, journal_size
from triage.model.journal import RecorderEnded
from triage.model.plan import Arm, Plan
from triage.recorder.context import RecorderContext
from triage.session.git_guard import sparing_git
from triage.session.layout import EXPERIMENTS, create_session, was_deleted
from triage.session.reader import SessionReader


def shell(bench, line):
    words = ["sh", "-c", line, "sh", *TRIAGE]
    return subprocess.run(
        words, cwd=bench.folder, env={**os.environ, **bench.env}, capture_output=True, text=True
    )


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-"])
def test_a_closed_standard_stream_changes_nothing(bench, closed):
    done = shell(bench, f'"$@" run -- sleep 0.3 {closed}')
    assert (done.returncode, "Traceback" in done.stderr) == (0, False)


def test_piped_input_is_said_not_to_reach_the_repro(bench):
    done = shell(bench, f'echo hi | "$@" run -- {sys.executable} -c "input()"')
    assert done.stderr.startswith("Warning: the repro does not get standard input")


def test_a_live_session_may_be_renamed(bench):
    command = bench.script("iterate(1)\nawait_file('go')\nhealthy()")
    viewer, folder = bench.start("--stall", "60", "--trials", "2", command=command, is_warm=False)
    iterating(folder)
    until(lambda: any(folder.samefile(each) for each in _descriptors(viewer.pid)))
    folder.rename(folder.with_name("renamed"))
    (bench.folder / "go").touch()
    summary = bench.finish(viewer)
    assert (verdicts(summary), [trial["iterations"] for trial in summary["trials"]]) == (["pass"] * 2, [6, 6])
    assert summary["bundle"].endswith("renamed.zip")


@pytest.mark.parametrize("command", [["sh", "-c", "git clean -xdfq"], ["sh", "build.sh"]])
def test_a_git_clean_in_the_command_spares_the_session(bench, command):
    top = bench.folder / "checkout"
    subprocess.run(["git", "init", "-q", top], check=True)
    (top / "build.sh").write_text("git -C . clean -xffdq\n")
    done = bench.triage("run", "--", *command, cwd=top)
    assert (done.returncode, (top / "build.sh").exists()) == (0, False)
    assert len(list(top.glob("sessions/*.zip"))) == 1


def test_a_git_clean_in_an_experiment_spares_the_session_around_it(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    plan = Plan("x", (), (Arm("default"),))
    outer = create_session(tmp_path / "sessions", plan, "")
    inner = create_session(outer / EXPERIMENTS, plan, "")
    env = {**os.environ, "PATH": sparing_git(inner, os.environ["PATH"])}
    subprocess.run(["git", "clean", "-xdfq"], cwd=tmp_path, env=env, check=True)
    assert not (was_deleted(outer) or was_deleted(inner))


def test_a_command_that_deletes_the_session_is_ended_and_the_remedy_is_named(bench):
    done = bench.triage(
        "run", "--trials", "3", "--", "sh", "-c", "echo $$ >> pid; rm -rf sessions; sleep 600"
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert "disappeared while it recorded" in done.stderr and "give --sessions" in done.stderr
    assert until(lambda: is_gone(int((bench.folder / "pid").read_text())))


def test_a_view_of_a_session_that_is_deleted_says_so(tmp_path):
    folder = create_session(tmp_path, Plan("x", (), (Arm("default"),)), "")
    reader = SessionReader(folder)
    shutil.rmtree(folder)
    assert "was moved or deleted" in reader.poll().notices[0].text


def test_a_trial_that_deletes_its_logs_is_no_pass(bench):
    summary = bench.run("--trials", "2", command=["rm", "-r", "{trial_dir}"])
    assert (summary["status"], verdicts(summary)) == (125, ["interrupted"])
    assert "logs were deleted" in summary["ending"]["text"]


def _descriptors(pid):
    return [path for name in os.listdir(f"/proc/{pid}/fd") if os.path.isdir(path := f"/proc/{pid}/fd/{name}")]


def test_a_hook_that_times_out_takes_its_daemon_with_it(bench):
    hook = 'setsid -f sh -c "echo \\$\\$ > pid; exec sleep 60"; sleep 60'
    assert bench.trial("--hook-timeout", "1", "--before", hook, command=["true"])["verdict"] == "setup"
    assert until(lambda: is_gone(int((bench.folder / "pid").read_text())))


def test_resume_leaves_a_server_that_a_hook_started(bench):
    hook = "[ -e pid ] || { sleep 60 & echo $! > pid; }"
    command = bench.script("iterate(1)\nawait_file('go')")
    viewer, folder = bench.start("--stall", "60", "--before", hook, command=command)
    child = iterating(folder).running.child.pid
    server = psutil.Process(int((bench.folder / "pid").read_text()))
    recorder_of(folder).kill()
    bench.finish(viewer)
    bench.triage("stop", folder)
    assert (is_gone(child), is_gone(server.pid)) == (True, False)
    server.kill()


@pytest.mark.parametrize("call", ["write", "fsync"])
def test_a_failed_write_to_the_journal_is_named_and_no_record_is_doubled(tmp_path, monkeypatch, call):
    folder = create_session(tmp_path, Plan("x", (), (Arm("default"),)), "")
    real = getattr(os, call)

    def fail_once(*_):
        monkeypatch.setattr(os, call, real)
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    with closing(RecorderContext(folder)) as context:
        monkeypatch.setattr(os, call, fail_once)
        context.journal.write(RecorderEnded(1, "finished", ""))
        assert "Input/output error" in context.disk.trouble()
        assert "full" not in context.disk.trouble()
    assert (folder / "journal.jsonl").read_text().count("recorder-ended") == 1


def test_progress_is_printed_after_the_clock_has_stepped_back(tmp_path, capsys):
    folder = create_session(tmp_path, Plan("x", (), (Arm("default"),)), "")
    with (folder / "journal.jsonl").open("a", buffering=1) as journal:
        journal.write('{"ev": "noticed", "t": 2e9, "text": "earlier"}\n')
        since = journal_size(folder)
        journal.write('{"ev": "noticed", "t": 1e9, "text": "later"}\n')
    follow(folder, since)
    assert capsys.readouterr().err == "later\n"


def test_a_script_with_toml_in_its_name_is_run(bench):
    bench.script("healthy()", "read.toml.py")
    assert verdicts(bench.json("run", "read.toml.py")) == ["pass"]
