"""A session and its bundle in format 1. Never record them again: every release must open these."""

import json
import re
from pathlib import Path
from typing import get_args

import pytest
from report.made_sessions import members, report_data

from triage.model import journal
from triage.model.serialization import encode
from triage.report.bundle import write_bundle
from triage.report.report_data import Privacy
from triage.report.summary_json import summary_json

ROOT = Path(__file__).parents[2]
SESSION, BUNDLE = ROOT / "tests/fixtures/format-1/session", ROOT / "tests/fixtures/format-1/bundle.zip"
AS_IT_IS = Privacy(redact=False)


def holds(now, then) -> bool:
    """Keys may have been added since."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize("path", [SESSION, BUNDLE], ids=["session", "bundle"])
def test_it_opens_with_its_verdicts_figures_and_stacks(path):
    opened = report_data(path, AS_IT_IS)
    summary = summary_json(opened.summary)
    hang, _, paused, mismatch, crash, _ = trials = summary["trials"]

    assert (summary["state"], summary["conclusion"]["kind"]) == ("ended", "inconclusive")
    assert [trial["verdict"] for trial in trials] == ["hang", "pass", "pass", "mismatch", "crash", "pass"]
    assert [trial.heartbeats.iterations for trial in opened.session.trials] == [8, 12, 12, 12, 8, 12]
    assert [(arm["failed"], arm["valid"]) for arm in summary["arms"]] == [(3, 3), (0, 3)]
    assert hang["stalls"][0]["stacks"][0]["threads"][0]["frames"][0]["source"] == "time.sleep(seconds)"
    assert [hook["hook"] for hook in hang["hooks"]] == ["before", "on-stall", "reset"]
    assert paused["stalls"][0]["recovered"] and paused["results"][0]["max_error"] == 0.25
    assert holds(mismatch["digests"][1], {"value": "0badc0de5eed1234", "count": 1, "first": 6})
    assert holds(mismatch["latency_ms"], {"p50": 11.375, "max": 12.75, "max_at": 11})
    assert crash["signal"] == "SIGABRT" and crash["dumps"][0]["stacks"]
    assert [file["role"] for file in summary["inputs"]] == ["script", "helper", "attachment"]
    assert summary["environment"]["variables"] == {"CUDA_LAUNCH_BLOCKING": "1"}
    assert opened.session.plan.trials == 3 and "wait_for_device" in opened.script


def test_no_stored_field_is_lost_in_reading():
    found, session = members(BUNDLE), report_data(BUNDLE, AS_IT_IS).session

    assert holds(encode(session.header), json.loads(found["session.json"]))
    for line in (
        *found["journal.jsonl"].splitlines(),
        *(SESSION / "journal.jsonl").read_bytes().splitlines(),
    ):
        assert holds(json.loads(journal.record_line(journal.parse_record(line))), json.loads(line))
    for trial in session.trials:
        assert holds(encode(trial.stored_stats), json.loads(found[f"trials/{trial.number:04d}/figures.json"]))


def test_the_session_still_gives_every_member_and_key_of_its_bundle(tmp_path):
    then, now = members(BUNDLE), members(write_bundle(SESSION, tmp_path / "again.zip").path)

    assert set(now) >= set(then)
    for name in ("manifest.json", "summary.json"):
        assert set(json.loads(now[name])) >= set(json.loads(then[name]))


def test_the_manual_names_every_record_and_key(tmp_path):
    named = set(re.findall(r"`([\w-]+)`", (ROOT / "docs/formats.md").read_text(encoding="utf-8")))
    found = members(write_bundle(SESSION, tmp_path / "again.zip").path)
    summary = json.loads(found["summary.json"])

    keys = {*summary, *summary["arms"][0], *summary["trials"][0], *json.loads(found["manifest.json"])}
    assert {*journal.RECORD_TYPES, *keys} - named == set()
    assert set(journal.RECORD_TYPES.values()) == set(get_args(journal.Record))
