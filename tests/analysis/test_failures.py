"""Failures and findings are data: which failures are the same, and what a reader makes of any finding."""

import json

import pytest
from report.made_sessions import START, MadeSession

from triage.logs.open_any import read_summary
from triage.model import journal
from triage.model.blocks import Paragraph
from triage.model.failure import Failure
from triage.model.finding import CAUSE, DETAIL, Finding
from triage.model.plan import Arm
from triage.model.stacks import Frame
from triage.report.summary_json import summary_json

LINE = Frame("/job/train.py", 7, "step", "x = f()")


def error(message, kind="ValueError", frame=LINE):
    return Failure("error", kind, message, frame, exit_code=1)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("bad record in a.bin:17", "bad record in shard-b.bin:90210"),
        ("cannot open /tmp/tmpab_cd/x", "cannot open /data/y"),
        ("1 element is nan: [0.5]", "12 elements is inf: [1e-3, 2.5, 7]"),
        ("no key 'alpha' in <Cache at 0x7fab12>", "no key 'beta' in <Cache at 0x55c0ff>"),
    ],
)
def test_numbers_ids_and_paths_do_not_tell_failures_apart(one, other):
    assert error(one).is_same(error(other))


def test_the_type_the_words_and_the_line_do():
    moved = Frame("/elsewhere/model.py", 90, "step", "x = f()")
    others = [error("disk full"), error("diverged", "DiskFull"), error("diverged", frame=moved)]
    assert not any(error("diverged").is_same(other) for other in others)
    assert error("diverged").is_same(others[2], across_commits=True)


def test_real_exceptions_are_stored_and_grouped_by_their_class(bench):
    body = """
        class Diverged(Exception): pass
        class DiskFull(Exception): pass
        iterate(1)
        raise [Diverged, DiskFull, Diverged][int(sys.argv[1])](f"at a.bin:{sys.argv[1]}")
    """
    summary = bench.run("--trials", "3", command=[*bench.script(body), "{trial}"])
    failure = summary["trials"][1]["failure"]
    assert (failure["type"], failure["message"], failure["function"]) == (
        "DiskFull",
        "at a.bin:1",
        "<module>",
    )
    assert [(found["trials"], found["line"]) for found in summary["findings"]] == [
        ([1, 3], failure["line"]),
        ([2], failure["line"]),
    ]


@pytest.mark.parametrize("is_failure", [True, False])
def test_a_finding_of_an_unknown_kind_is_shown_and_counts_as_it_says(tmp_path, is_failure):
    made = MadeSession(tmp_path, arms=(Arm("default"),), trials=2)
    for _ in range(2):
        number = made.trial("default")
        found = Finding("later", "the moon is off", CAUSE, is_failure, "a.py", 3, trials=(number,))
        aside = Finding("aside", "a detail", DETAIL, blocks=(Paragraph("kept"), Paragraph("unknown")))
        made.record(journal.Found(START, f"moon/{number}", (found, aside)))
    folder = made.end()
    stored = (folder / "journal.jsonl").read_text()
    unknown = json.dumps({"text": "unknown", "strong": False, "block": "paragraph"})
    (folder / "journal.jsonl").write_text(stored.replace(unknown, '{"block": "hologram"}'))
    summary = read_summary(folder)
    assert (summary.conclusion.headline, summary.exit_status) == ("The moon is off.", int(is_failure))
    assert [(found["kind"], found["trials"]) for found in summary_json(summary)["findings"]] == [
        ("later", [1, 2]),
        ("aside", []),
    ]
    assert (summary.findings[1].blocks, summary.notes) == ((Paragraph("kept"),), ())
