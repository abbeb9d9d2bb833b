"""The tables and charts that a repro sends with its findings."""

from pathlib import Path

import pytest
from report.made_sessions import ETH, WORKER, MadeSession, report_data

from triage.analysis.trial.sent_blocks import merged_charts
from triage.report.bundle import write_bundle
from triage.report.markdown import markdown
from triage.report.templates import full_report


def sending(*blocks):
    return [{"ev": "finding", "text": "found", "blocks": list(blocks)}]


def chart(*values, marked=None):
    points = [{"x": x, "y": y, "marked": x == marked} for x, y in enumerate(values)]
    return {"block": "chart", "title": "Error", "points": points}


def test_a_chart_has_each_arms_medians_and_keeps_a_marked_point(tmp_path):
    made = MadeSession(tmp_path)
    for arm, sent in (
        (ETH, chart(1, 5)),
        (ETH, chart(2, 6)),
        (ETH, chart(9, 70, marked=1)),
        (WORKER, chart(0)),
    ):
        made.trial(arm, beats=sending(sent))
    (merged,) = merged_charts(report_data(made.end()).session)

    assert merged.title == "Error (the median over trials)"
    assert [(point.curve, point.y, point.marked) for point in merged.points] == [
        ("eth", 2, False),
        ("worker", 0, False),
        ("eth", 70, True),
    ]


@pytest.mark.parametrize(
    ("sent", "shown"),
    [
        (
            {"block": "table", "columns": ["a", 2], "rows": [[0.5, True, None, [1]], []]},
            "| 0.5 | yes |  | \\[1\\] |",
        ),
        ({"block": "folded", "title": "t", "blocks": [{"block": "bullets", "items": [7]}]}, "- 7"),
        ({"block": "code", "text": "x", "language": "\n```\n# owned"}, "```text\nx\n```"),
        (
            {"block": "table", "columns": ["a"], "rows": [{"a": 1}]},
            "cannot be read: Table.rows has the wrong type",
        ),
        ({"block": "table", "columns": ["a"], "rows": [[1], [2]], "failing": [1]}, "| 1 |\n| ✗ 2 |"),
        ({"block": "pie"}, '"block" is none of paragraph, subheading'),
        ("words", '"block" is none of'),
        (chart(3, "nan", None, float("inf")), "| 0 | eth | 3 |"),
    ],
)
def test_a_bundle_shows_a_block_or_says_what_is_wrong_with_it(tmp_path, sent, shown):
    made = MadeSession(tmp_path)
    made.trial(beats=sending(sent, {"block": "paragraph", "text": "Its neighbour"}))
    text = markdown(full_report(report_data(write_bundle(made.end()).path)))

    assert shown in text and "Its neighbour" in text


def test_a_bundle_from_before_blocks_keeps_its_chart():
    session = report_data(Path(__file__).parents[2] / "sessions/example-h200-divergence.zip").session
    (drawn,) = merged_charts(session)

    assert len(drawn.points) == 12
    assert (drawn.points[-2].curve, drawn.points[-2].label) == ("idle", "2966 of 3072, by up to 6.5e-05")
