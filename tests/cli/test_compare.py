import json
from dataclasses import replace

import pytest
from report.commands import assert_refused, triage
from report.made_sessions import DIGEST, ETH, FACTS, OTHER_DIGEST, WORKER, MadeSession

from triage.report.bundle import write_bundle


def session_on(folder, firmware, verdict, digest, **settings):
    card = replace(FACTS.devices[0], details={"firmware": firmware})
    made = MadeSession(folder, replace(FACTS, devices=(card,)), **settings)
    beats = [{"ev": "iter", "i": i, "ms": 12.0, "digest": digest} for i in range(5)]
    row = {"ev": "result", "table": "checks", "shape": "small", "max_error": len(verdict) / 8, "ok": True}
    made.trial(ETH, verdict, beats)
    made.trial(WORKER, "pass", [*beats, row])
    return made.end()


@pytest.fixture
def pair(tmp_path):
    old = session_on(tmp_path / "old", "18.5.0", "hang", DIGEST)
    return old, write_bundle(session_on(tmp_path / "new", "19.1.0", "mismatch", OTHER_DIGEST)).path


def test_the_json_has_rates_hashes_results_and_only_the_facts_that_differ(pair, tmp_path):
    done = triage("compare", *pair, "--json", cwd=tmp_path)
    found = json.loads(done.stdout)

    assert done.returncode == 0 and found["comparable"]
    assert [each["arms"][0]["failed"] for each in found["sessions"]] == [1, 1]
    assert found["environment"] == [
        {"name": "device 0.firmware", "values": ["18.5.0", "19.1.0"], "differs": True}
    ]
    assert found["hashes"][0]["values"] == [DIGEST, OTHER_DIGEST]
    assert found["results"][0]["values"] == ["max_error 0.5, ok yes", "max_error 1, ok yes"]
    assert not found["latency"][0]["differs"]


def test_the_text_puts_the_sessions_side_by_side(pair, tmp_path):
    lines = [line.split() for line in triage("compare", *pair, cwd=tmp_path).stdout.splitlines()]

    assert ["≠", "device", "0.firmware", "18.5.0", "19.1.0"] in lines
    assert ["≠", "dispatch=eth:", "digest", DIGEST, OTHER_DIGEST] in lines
    assert "ttnn" not in str(lines)


def test_values_too_wide_for_columns_are_stacked(pair, tmp_path):
    wide = session_on(tmp_path / "wide", "v" * 150, "pass", DIGEST)
    text = triage("compare", pair[0], wide, pair[0], cwd=tmp_path).stdout

    assert f"≠ device 0.firmware\n    A,C  18.5.0\n    B  {'v' * 150}\n" in text


def test_a_session_does_not_differ_from_its_own_bundle(pair, tmp_path):
    text = triage("compare", pair[0], write_bundle(pair[0]).path, cwd=tmp_path).stdout

    assert "No recorded fact differs." in text and "≠" not in text


def test_sessions_that_are_not_comparable_are_said_to_be(pair, tmp_path):
    other = session_on(tmp_path / "other", "18.5.0", "pass", DIGEST, simulated=True, command=("./other",))
    done = triage("compare", pair[0], other, cwd=tmp_path)

    assert done.returncode == 0
    assert "not comparable" in done.stdout and "B is simulated, and A is not." in done.stdout
    assert_refused(triage("compare", other, "nothing", cwd=tmp_path), "does not exist")
