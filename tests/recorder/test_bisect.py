"""`bisect` on real repositories."""

import os
import py_compile
import subprocess
import sys

import pytest
from workbench import recorder_of, session_when

from triage.logs.open_any import read_summary
from triage.model.requests import Request
from triage.planning.build import make_plan
from triage.planning.searches import checked_search
from triage.recorder.client import submit
from triage.recorder.context import Halt
from triage.rerun.stage_inputs import restage
from triage.searches.bisect import repository as planning
from triage.searches.bisect.checkout import Checkout
from triage.text.errors import UserError


class Repository:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(exist_ok=True)
        self.git("init", "-q", "-b", "main")

    def git(self, *words):
        settings = ["user.name=test", "user.email=test@example.invalid", "protocol.file.allow=always"]
        command = ["git", *(word for each in settings for word in ("-c", each)), *words]
        return subprocess.check_output(command, cwd=self.folder, text=True, stderr=subprocess.PIPE).strip()

    def commit(self, subject, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).write_text(text)
        self.git("add", "--force", "--", *files)
        self.git("commit", "-q", "--allow-empty", "-m", subject)
        return self.git("rev-parse", "HEAD")

    def count_to(self, last, first=0):
        return [self.commit(f"Step {number}", {"n": str(number)}) for number in range(first, last + 1)]

    @property
    def branch(self):
        return self.git("branch", "--show-current")


@pytest.fixture
def repository(bench, monkeypatch):
    monkeypatch.chdir(bench.folder)
    return Repository(bench.folder)


def planned(commits, **more):
    return make_plan(
        {"search": "bisect", "commits": commits, "command": [sys.executable, "repro.py"], **more}
    )


def refusal(commits, **more):
    with pytest.raises(UserError) as raised:
        planned(commits, **more)
    return str(raised.value)


def checkout_of(repository):
    return Checkout(planning.Repository(repository.folder), "a-session")


def test_a_flaky_commit_is_found_behind_a_merge_and_a_broken_build_also_after_a_kill(bench, repository):
    good = repository.commit("Start", {"source": "ok", "lib.py": "RACY = 0\n"})
    repository.git("checkout", "-q", "-b", "side")
    repository.commit("Prepare", {"side": "1", "source": "broken"})
    repository.commit("Mend the build", {"source": "ok"})
    culprit = repository.commit("Drop the lock", {"lib.py": "RACY = 1\n"})
    repository.commit("Polish", {"side": "2"})
    repository.git("checkout", "-q", "main")
    repository.count_to(1)
    repository.git("merge", "-q", "--no-edit", "side")
    repository.commit("Break the build", {"source": "broken"})
    repository.commit("Mend it again", {"source": "ok"})
    command = bench.script("""
        import lib
        iterate(1)
        assert not (lib.RACY and int(sys.argv[1]) % 2)
    """)
    build = "git rev-parse HEAD >> builds; grep -q ok source"
    process, folder = bench.start(
        f"{good}..HEAD", "--before", build, command=[*command, "{trial}"], kind="bisect"
    )
    session_when(folder, lambda now: len(now.plan.arms) > 2)
    recorder_of(folder).kill()
    bench.finish(process)
    assert repository.branch == ""
    assert f"triage stop {folder}" in refusal(f"{good}..HEAD")

    summary = bench.json("resume", folder)
    assert (summary["status"], summary["search"]["found"]) == (0, culprit)
    assert not any("environment changed" in note for note in summary["notes"])
    assert f'{culprit[:10]} "Drop the lock"' in summary["conclusion"]["text"]
    assert (repository.branch, repository.git("status", "--short", "-uno")) == ("main", "")
    trials = [trial for trial in read_summary(folder).session.trials if trial.valid]
    assert all(trial["commit"].startswith(trial["arm"]) for trial in summary["trials"] if trial["commit"])
    assert [bool(trial.hooks) for trial in trials] == [not trial.start.skips_before for trial in trials]
    assert len((bench.folder / "builds").read_text().split()) < len(trials)

    session = read_summary(folder).session
    again = checked_search(restage(session, folder, bench.folder / "staging").plan)
    assert (again.arms, again.search, again.cwd) == (
        session.header.plan.arms,
        session.plan.search,
        os.getcwd(),
    )
    os.remove("repro.py")
    with pytest.raises(UserError, match=r"copy inputs/script/repro\.py from the bundle"):
        restage(session, folder, bench.folder / "staging")


def test_same_digests_finds_where_the_bits_changed_and_an_edit_on_the_way_is_kept(bench, repository):
    repository.commit("Start", {"notes": "mine"})
    commits = repository.count_to(3)
    script = """test -e edited || echo more | tee edited >> notes
        printf '{"iter": 0, "digest": "%016d"}\\n' $(($(cat n) / 2))"""
    halted = bench.json("bisect", f"{commits[0]}..", "--same-digests", "--", "sh", "-c", script)
    assert halted["status"] == 1
    assert any("tracked files changed while it ran: notes" in note for note in halted["notes"])
    assert (repository.branch, (bench.folder / "notes").read_text()) == ("main", "minemore\n")
    repository.git("stash", "-q")
    assert bench.json("resume", halted["session"])["search"]["found"] == commits[2]


def test_slower_finds_the_commit_from_which_iterations_take_longer(bench, repository):
    commits = repository.count_to(3)
    script = """for i in 0 1 2 3; do echo '{"iter": '$i', "ms": '$((10 + $(cat n) * $(cat n)))'}'; done"""
    found = bench.json("bisect", f"{commits[0]}..", "--slower", "1.3", "--", "sh", "-c", script)
    assert (found["status"], found["search"]["found"]) == (0, commits[2])
    assert "takes 14 ms at that commit, and 10 ms at the good end" in found["conclusion"]["text"]
    none = bench.json("bisect", f"{commits[0]}..", "--slower", "2", "--", "sh", "-c", script)
    assert (none["status"], len(none["trials"])) == (1, 7)
    assert none["conclusion"]["text"].startswith("The bad end is not 2 times as slow")


def test_a_stop_puts_the_checkout_back(bench, repository):
    good = repository.count_to(4)[0]
    command = ["sh", "-c", "test $(cat n) = 4 || exec sleep 600; exit 1"]
    process, folder = bench.start(f"{good}..HEAD", command=command, kind="bisect")
    session_when(folder, lambda now: now.running and now.running.child and len(now.plan.arms) > 1)
    submit(folder, Request("stop"), attended=False)
    assert bench.finish(process)["search"]["found"] is None
    assert (repository.branch, (bench.folder / "n").read_text()) == ("main", "4")


def test_a_submodule_follows_and_a_detached_head_comes_back(repository, tmp_path_factory):
    library = Repository(tmp_path_factory.mktemp("library"))
    library.count_to(1)
    repository.git("submodule", "add", "-q", str(library.folder), "library")
    old = repository.count_to(0)[0]
    repository.git("-C", "library", "checkout", "-q", "HEAD~")
    repository.git("add", "library")
    new = repository.count_to(1, 1)[0]
    repository.git("checkout", "-q", "--detach")
    checkout, version = checkout_of(repository), repository.folder / "library/n"
    checkout.visit(old)
    assert version.read_text() == "1"
    assert checkout.restore() is None
    assert (repository.branch, repository.git("rev-parse", "HEAD"), version.read_text()) == ("", new, "0")


def test_the_working_directory_stays_and_stale_bytecode_goes(repository):
    old = repository.commit("Start", {"lib.py": "A = 0"})
    repository.commit("Add a folder", {"lib.py": "A = 1", "work/readme": ""})
    cached = py_compile.compile("lib.py", cfile=os.path.abspath("__pycache__/lib.cpython-310.pyc"))
    os.chdir("work")
    checkout_of(repository).visit(old)
    assert os.listdir(os.getcwd()) == []
    assert not os.path.exists(cached)


def test_an_ignored_file_that_an_old_commit_has_is_not_overwritten(repository):
    old = repository.commit("Start", {"config": "theirs", ".gitignore": "config"})
    repository.git("rm", "-q", "config")
    repository.count_to(0)
    (repository.folder / "config").write_text("mine")
    checkout = checkout_of(repository)
    with pytest.raises(Halt, match="config"):
        checkout.visit(old)
    assert checkout.restore() is None
    assert (repository.branch, (repository.folder / "config").read_text()) == ("main", "mine")


def test_neither_an_edit_nor_a_branch_of_the_user_is_forced_away(repository):
    old, new = repository.count_to(1)
    checkout = checkout_of(repository)
    checkout.visit(old)
    (repository.folder / "n").write_text("edited")
    assert "git checkout main" in checkout.restore()
    assert (repository.folder / "n").read_text() == "edited"

    repository.git("stash", "-q")
    checkout = checkout_of(repository)
    checkout.visit(old)
    repository.git("checkout", "-q", "-b", "mine")
    with pytest.raises(Halt, match="Another commit or branch"):
        checkout.visit(new)
    assert "not put back" in checkout.restore()
    assert repository.branch == "mine"


def test_what_cannot_be_bisected_is_refused_with_a_remedy(repository):
    first, second = repository.count_to(1)
    assert "as GOOD..BAD" in refusal("main")
    assert "no commit v9" in refusal("v9..main")
    assert "the same commit" in refusal("main..HEAD")
    assert "name the older commit" in refusal(f"{second}..{first}")
    assert "Leave out --jobs" in refusal("HEAD~..HEAD", jobs=2)
    repository.commit("Add the repro", {"repro.py": ""})
    assert "The good end has no repro.py" in planned("HEAD~..HEAD").notes[0]
    repository.git("bisect", "start")
    assert "git bisect reset" in refusal("HEAD~..HEAD")
    repository.git("bisect", "reset")
    (repository.folder / "n").write_text("edited")
    assert "local changes in n" in refusal("HEAD~..HEAD")


def test_a_good_end_on_another_branch_stands_for_the_commit_where_they_part(repository):
    fork = repository.count_to(1)[0]
    repository.git("checkout", "-q", "-b", "release", fork)
    repository.commit("Mend it here", {"other": ""})
    assert planned("release..main").search.good == fork


def test_a_submodule_that_stays_behind_is_named_and_a_shallow_clone_gets_its_hint(
    repository, tmp_path_factory
):
    library = Repository(tmp_path_factory.mktemp("library"))
    library.count_to(0)
    repository.git("submodule", "add", "-q", str(library.folder), "third party/library")
    old = repository.count_to(0)[0]
    repository.git("rm", "-q", "third party/library")
    repository.count_to(1, 1)
    checkout = checkout_of(repository)
    checkout.visit(old)
    checkout.restore()
    assert planning.Repository(repository.folder).stray_submodules() == ["third party/library/"]
    repository.git("clone", "-q", "--depth=1", repository.folder.as_uri(), "shallow")
    with pytest.raises(UserError, match="--unshallow"):
        planning.Repository(repository.folder / "shallow").ends_of("HEAD~1..HEAD")
