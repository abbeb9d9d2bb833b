"""Findings of a kind that no code knows, in the console and in every other output."""

import math
import random
from pathlib import Path

import pytest
from console.driving import SMALL, watching
from console.staging import Stage
from report.made_sessions import report_data

from triage.cli.outcome import print_outcome
from triage.console.styled_text import width_of
from triage.console.views.blocks import Folds, block_lines
from triage.model.blocks import Bullets, Chart, Code, Folded, Paragraph, Point, Table, document
from triage.model.finding import CAUSE, DETAIL, Finding
from triage.model.journal import Found
from triage.report.markdown import MOST_BYTES, markdown
from triage.report.page.layout import _block, page
from triage.report.plain_text import text_lines
from triage.report.templates import TEMPLATES, full_report

LAYERS = Table(
    ("Layer", "Module", "Error"),
    [
        (str(n), f"model.decoder.layers.{n}.self_attention.query_key_value.dense.weight", f"{n}e-7")
        for n in range(40)
    ],
    frozenset({30}),
    "▶",
    optional=("Module",),
)
ERRORS = Chart(
    "Error along the model",
    "op",
    "error",
    [Point(n, 1e-2 if n >= 300 else 1e-7 * (n % 5), "", f"gelu {n}", n == 300) for n in range(500)],
    log=True,
)
WARPED = Finding(
    "warp",
    "layer 30 is warped",
    CAUSE,
    remedy="Flatten it.",
    topic="Warps",
    blocks=(LAYERS, ERRORS, Folded("The script", [Code("flatten(30)", "python")])),
)


def session_with(*findings):
    stage = Stage(Path("session"))
    stage.rounds([0])
    stage.record(Found(stage.now, "later", findings))
    stage.finish()
    return stage.folder


def text_of(lines):
    return [" ".join("".join(span.text for span in line).split()) for line in lines]


async def test_each_topic_has_a_tab_and_the_first_opens_on_its_marked_row():
    others = [Finding("k", f"remark {n}", DETAIL, topic=f"A long topic {n}") for n in range(3)]
    async with watching(session_with(WARPED, *others), SMALL) as user:
        await user.sees("7 Warps", "ayer 30 is warped", "Flatten it.", "▶ 30 30e-7", "earlier rows")
        await user.press("end")
        await user.sees("▶ gelu 300", "error, log scale, by op")
        await user.click("▸ The script")
        await user.press("end")
        await user.sees("flatten(30)")
        await user.press("z", "home")
        await user.sees("0 model.decoder.layers.0")
        for key, number in (("8", 0), ("9", 1), ("9", 2), ("9", 1)):
            await user.press(key)
            await user.sees(f"A long topic {number}", f"Remark {number}.")


def test_the_reports_and_the_terminal_draw_it_too(capsys):
    report = report_data(session_with(WARPED))
    print_outcome(report.summary, as_json=False)
    terminal, html, text = capsys.readouterr().out, page(report), markdown(full_report(report))
    forms = [markdown(template(report)) for template in TEMPLATES.values()]
    for output in (terminal, html, text, *forms):
        assert all(words in output for words in ("ayer 30 is warped", "Flatten it.", "30e-7", "gelu 300"))
    assert "## Warps" in text and "```python\nflatten(30)\n```" in text and "| ▶ 30 |" in text
    assert "gelu 299" in terminal and "gelu 301" in terminal and "gelu 1\n" not in terminal
    assert "<h2>Warps</h2>" in html and 'class="marked"' in html and "error, log scale" in html


@pytest.mark.parametrize("width", [40, 76, 156])
def test_a_table_wraps_to_fit_and_loses_no_word(width):
    table = Table(
        ("Test", "Seconds", "Message"), [("test_a", "1.5", "word " * 60), ("测试", "12", "")], frozenset({0})
    )
    lines = block_lines([table], width)
    assert max(map(width_of, lines)) <= width
    assert " ".join(text_of(lines)).count("word") == 60
    assert [line[0] for line in text_of(lines) if "test_a" in line or "测试" in line] == ["✗", "测"]


def test_a_fence_takes_no_language_but_a_plain_name():
    assert markdown(document("", ("", [Code("x", "\n```\n<img>")]))) == "```text\nx\n```\n"


def test_blocks_of_any_shape_are_drawn():
    chance, numbers = random.Random(1), [0, 1, -1, 5e-324, 1e-300, 9e299, -9e299, 1e17, math.inf, math.nan]
    deep = Folded("innermost", [Paragraph("kept")])
    for _ in range(200):
        deep = Folded("fold", [deep])
    charts = [
        Chart(
            "c",
            points=[
                Point(*chance.choices(pool, k=2), chance.choice("ab"), "测\x1b", True) for _ in range(count)
            ],
            log=log,
        )
        for pool in (numbers, *(chance.sample(numbers, 2) for _ in range(8)))
        for count in (1, 40)
        for log in (False, True)
    ]
    ragged = Table(
        ("a",), [(), ("1", "2", "3"), ("\x1b[2J",)], frozenset({-1, 1, 99}), optional=("a", "a", "b")
    )
    odd = [ragged, Table((), [()]), Table(("a",), []), Table((), [("x",) * 9999]), Bullets(["b"] * 9999)]
    whole = document("", ("", [deep, *odd, *charts, *[Folded("f" * 300, [Paragraph("p")])] * 300]))
    blocks = whole.sections[0].blocks
    assert len(markdown(whole).encode()) <= MOST_BYTES
    assert "kept" in text_of(block_lines(blocks, 76, 10, Folds(everything=True)))
    assert "<td" in "".join(map(_block, blocks))
    assert "\x1b" not in "".join(text_lines(blocks, 5))
