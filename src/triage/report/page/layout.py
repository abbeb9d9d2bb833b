"""The page: the full report's sections, with pictures among them."""

from collections.abc import Iterator, Sequence
from importlib import resources

from triage.analysis.answer.conclusion import Conclusion
from triage.model.blocks import (
    NAME_AS_CODE,
    Block,
    Bullets,
    Chart,
    Code,
    Folded,
    Paragraph,
    Section,
    Subheading,
    Table,
    are_numbers,
)
from triage.report import templates
from triage.report.page import charts, strips
from triage.report.page.markup import Markup, element
from triage.report.report_data import ReportData

_MOST_ROWS = 2000
_LONG_CELL = 40
# Even if some text were taken for markup, it could neither run nor fetch anything.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_HEAD = Markup(
    '<meta charset="utf-8">\n<meta name="viewport" content="width=device-width, initial-scale=1">\n'
    f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
)


def page(report: ReportData) -> str:
    summary = report.summary
    document = templates.full_report(report, as_text=False)
    pictures = {
        templates.RATES: strips.trial_strip(summary),
        templates.DIGESTS: strips.digest_history(summary),
        templates.LATENCY: charts.latency(summary),
    }
    lead, *sections = document.sections
    links = [element("a", section.title, href=f"#{_anchor(section)}") for section in sections]
    body = element(
        "body",
        element(
            "header",
            element("h1", document.title),
            _conclusion(summary.conclusion),
            map(_block, lead.blocks[1:]),
            element("nav", links),
        ),
        element("main", (_section(section, list(pictures.get(section.title, ()))) for section in sections)),
    )
    style = Markup(resources.files("triage.report.page").joinpath("style.css").read_text(encoding="utf-8"))
    # Link previews show the description.
    meta = element("meta", name_="description", content=summary.conclusion.text)
    description = Markup(meta.removesuffix("</meta>"))
    head = element("head", _HEAD, description, element("title", document.title), element("style", style))
    return f"<!doctype html>\n{element('html', head, body, lang='en')}\n"


def _conclusion(conclusion: Conclusion) -> Markup:
    """In place of the lead's first paragraph. Only the answer is large."""
    rest = element("span", _inline(conclusion.text.removeprefix(conclusion.headline)))
    return element("p", _inline(conclusion.headline), rest, class_="strong")


def _anchor(section: Section) -> str:
    return section.title.lower().replace(" ", "-")


def _section(section: Section, pictures: Sequence[Markup]) -> Markup:
    heading = element("h2", section.title)
    return element("section", heading, pictures, map(_block, section.blocks), "\n", id=_anchor(section))


def _block(block: Block) -> Markup:
    match block:
        case Paragraph(text, strong):
            return element("p", _inline(text), class_="strong" if strong else None)
        case Subheading(text):
            return element("h3", text)
        case Bullets(items):
            return element("ul", (element("li", _inline(item)) for item in items))
        case Code(text):
            return element("pre", text)
        case Table():
            return element("div", _table(block), class_="table")
        case Chart():
            return element("div", charts.chart(block), _block(Folded("Its values", [block.as_table()])))
        case Folded(title, blocks):
            return element("details", element("summary", title), map(_block, blocks))


def _inline(text: str) -> list[str]:
    pieces = NAME_AS_CODE.split(text)
    return [element("code", piece[1:-1]) if at % 2 else piece for at, piece in enumerate(pieces)]


def _table(table: Table) -> Iterator[Markup]:
    shown = table.shortened(_MOST_ROWS)
    kinds = [_column_kind([row[at] for row in shown.values()]) for at in range(len(table.columns))]

    def cells(name: str, texts: Sequence[str]) -> Iterator[Markup]:
        return (element(name, text, class_=kind) for text, kind in zip(texts, kinds, strict=True))

    rows = (
        element("tr", cells("td", row), class_="failing" if at in table.failing else None)
        for at, row in shown.items()
    )
    yield element(
        "table", element("thead", element("tr", cells("th", table.columns))), element("tbody", rows)
    )
    if len(shown) < len(table.rows):
        yield element("p", f"The summary JSON has {len(table.rows) - len(shown)} more rows.")


def _column_kind(cells: Sequence[str]) -> str | None:
    if are_numbers(cells):
        return "number"
    return "long" if any(len(cell) > _LONG_CELL for cell in cells) else None
