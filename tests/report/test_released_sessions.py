"""Searches and op logs that release bf55336 recorded. Never record them again.

NAME.zip is the bundle. NAME.tar.xz is the working folder, with the script, its repository and the session.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from report.made_sessions import members, report_data

from triage.report.markdown import markdown
from triage.report.summary_json import summary_json
from triage.report.templates import full_report

RECORDED = Path(__file__).parents[1] / "fixtures/bf55336"
# With a phrase of the report that only the search's or the op log's own section has.
NAMES = {
    "shrink": "the original",
    "bisect": "the bad end",
    "suspects": "It needs several OpenMP threads",
    "ops-hash": "torch.manual_seed",
    "ops-hang": "demo.wait",
}


def unpacked(name, folder):
    """Returns the session's folder, with a plan that points to this machine."""
    subprocess.run(["tar", "-xf", RECORDED / f"{name}.tar.xz", "-C", folder], check=True)
    (header,) = folder.glob("sessions/*/session.json")
    text = header.read_text().replace(f"/tmp/format-1/home/engineer/{name}", str(folder))
    header.write_text(text.replace("/tmp/format-1/env/bin/python", sys.executable))
    return header.parent


def keys_of(data, path=""):
    if isinstance(data, list):
        return {key for item in data for key in keys_of(item, path)}
    if isinstance(data, dict):
        return {path}.union(*(keys_of(item, f"{path}.{key}") for key, item in data.items()))
    return {path}


def as_released(name):
    return json.loads(members(RECORDED / f"{name}.zip")["summary.json"])


def steps_of(summary):
    """Returns the flags of each next step, without the folder and the interpreter of this machine."""
    lines = (step["command"].rpartition("&& ")[2] for step in summary["next_steps"])
    return [re.sub(r" --(python|sessions) \S+", "", line) for line in lines]


def answer_of(summary):
    ops = [summary["first_difference"], summary["first_nan"], summary["trials"][-1]["op_in_flight"]]
    return summary["search"] and summary["search"]["found"], [op and (op["op"], op["line"]) for op in ops]


@pytest.mark.parametrize("name", NAMES)
def test_the_session_and_its_bundle_open_whole(name, tmp_path):
    then = as_released(name)
    for path in (RECORDED / f"{name}.zip", unpacked(name, tmp_path)):
        report = report_data(path)
        now = summary_json(report.summary)
        assert now["conclusion"]["kind"] == then["conclusion"]["kind"]
        assert now["conclusion"]["text"] == then["conclusion"]["text"]
        assert keys_of(then) - keys_of(now) == set()
        first = [f"triage extract {path}"] if path.is_dir() and name.startswith("ops-") else []
        assert steps_of(now) == [*first, *steps_of(then)][:2]
        assert answer_of(now) == answer_of(then)
        assert NAMES[name] in markdown(full_report(report))


@pytest.mark.parametrize("name", NAMES)
def test_a_session_that_lacks_its_last_trial_resumes_and_the_bundle_reruns(name, bench):
    bench.tool("python", f'exec {sys.executable} "$@"')
    then, folder = as_released(name), unpacked(name, bench.folder)
    journal = (folder / "journal.jsonl").read_text()
    (folder / "journal.jsonl").write_text(journal[: journal.rindex('{"ev": "trial-started"')])
    shutil.rmtree(max(folder.glob("trials/*")))

    assert answer_of(bench.json("resume", folder)) == answer_of(then)
    # Its only trial has just run again, and ops-hash reruns a bundle with op logs.
    if name != "ops-hang":
        again = bench.json("rerun", "--yes", "--python", sys.executable, RECORDED / f"{name}.zip")
        assert answer_of(again) == answer_of(then)


def test_a_search_of_an_unknown_kind_is_shown_by_its_sentence_and_not_rerun(bench):
    folder = unpacked("suspects", bench.folder)
    header = folder / "session.json"
    header.write_text(header.read_text().replace('"kind": "suspects"', '"kind": "later"'))

    summary = report_data(folder).summary
    assert summary.conclusion.text == as_released("suspects")["conclusion"]["text"]
    assert (summary.findings[0].kind, summary.exit_status) == ("later", 0)
    assert "There is no search later" in bench.triage("rerun", "--yes", folder).stderr
