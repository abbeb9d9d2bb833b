"""Secrets and hostile text, planted in everything that a user or a child controls."""

import json
import random
import re
import string
import zipfile
from html.parser import HTMLParser
from itertools import pairwise

import pytest
from markdown_it import MarkdownIt
from report.made_sessions import HOST, START, MadeSession, members, report_data

from triage.model import journal
from triage.model.environment import Device, Environment
from triage.model.evidence import Evidence, ProcessState, Telemetry
from triage.model.plan import Arm
from triage.model.requests import Request
from triage.model.stacks import Frame, Stack, ThreadStack
from triage.report.bundle import write_bundle
from triage.report.markdown import markdown
from triage.report.page.layout import page
from triage.report.summary_json import summary_text
from triage.report.templates import TEMPLATES, full_report

HOSTILE = (
    "<script>alert('EVIL')</script>",
    '"><img src=EVIL onerror=alert(1)>',
    "</pre></title></style></svg><iframe src=EVIL>",
    "<!-- EVIL",
    "\n```\n# EVIL\n",
    "\n````````\n<b>EVIL</b>\n~~~\n",
    "`EVIL`",
    " | EVIL | \\| x |",
    "\n\n| EVIL | b |\n|---|---|\n",
    "[EVIL](javascript:alert(1)) ![EVIL](x.png)",
    " **EVIL** _EVIL_ ~~EVIL~~ ",
    "\n> EVIL\n- EVIL\n1. EVIL\n===\n",
    "&lt;EVIL&#62;\\",
    "\x1b[2J\x1b]0;EVIL\x07\x1b]52;c;RVZJTA==\x07\x9b31m\r\u202e\x08",
)
OUR_TAGS = """
    html head meta title style body header nav main section h1 h2 h3 p a ul li pre details summary code div
    table thead tbody tr th td figure figcaption dl dt dd span b i svg g text line polyline circle
"""
OUR_ATTRIBUTES = """
    lang charset name content http-equiv class id href title viewbox role aria-label x y x1 x2 y1 y2
    points cx cy r
"""


class Planter:
    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        self.cores = ["".join(self.rng.choices(string.ascii_letters + string.digits, k=36)) for _ in range(6)]
        known, quoted, github, url, option, custom = self.cores
        self.environment = {"WANDB_API_KEY": known, "DB_PASSWORD": f'{quoted[:18]}"\\é{quoted[18:]}'}
        self.option = option
        self.pattern = r"acme-\w+"
        self.secrets = [
            *self.environment.values(),
            f"ghp_{github}",
            f"https://me:{url}@git.example/x",
            option,
        ]
        self.secrets += [f"acme-{custom}", *HOST.values()]

    def __call__(self) -> str:
        parts = [self.rng.choice(HOSTILE), f" {self.rng.choice(self.secrets)} ", self.rng.choice(HOSTILE)]
        self.rng.shuffle(parts)
        return "".join(parts)

    def file_name(self) -> str:
        secret = self.rng.choice([each for each in self.secrets if "/" not in each])
        return f"{secret} {self.rng.choice(HOSTILE)}".replace("/", " ")


def planted_session(sessions, text: Planter):
    host = {**HOST, "os": text()}
    device = Device("nvidia", text(), text(), text(), text(), {text(): text()})
    facts = Environment(
        host, {"path": text()}, {text(): text()}, {"remote": text()}, (device,), {"CUDA_X": text()}, (text(),)
    )
    arms = tuple(Arm(f"{side}{text()}", {"v": text(), "w": text()}, {"E": text()}) for side in "ab")
    made = MadeSession(
        sessions,
        facts,
        text.environment,
        name=text.rng.choice([text(), f"run {text.cores[0]}"]),
        command=("{python}", "{script}", "--token", text.option, text()),
        arms=arms,
        redact=(text.pattern,),
        **{key: text() for key in ("cwd", "script", "before", "on_stall", "reset", "device", "python")},
        **{key: (text(),) for key in ("notes", "collect", "attach")},
    )
    made.input(text.file_name(), text().encode())
    made.input(text.file_name(), text().encode(), "attachment")
    for arm, verdict in zip(arms * 2, ("hang", "crash", "mismatch", "pass"), strict=True):
        _planted_trial(made, arm.name, verdict, text)
    made.record(journal.WaitBegan(START, "hold", text()), journal.RecorderEnded(START, "halted", text()))
    return made.folder


def _planted_trial(made: MadeSession, arm: str, verdict: str, text: Planter) -> None:
    case = text()
    beats = [
        {"ev": "open", "note": text(), text(): text()},
        *(
            {"ev": "iter", "i": i, "ms": 1.5, "case": case, "digest": text(), "MISMATCH": text()}
            for i in range(3)
        ),
        {"ev": "result", "table": text(), "ok": False, text(): text(), "nested": {text(): [text()]}},
        {"ev": "result", "table": "stages", "stage": text(), "drift": True},
        {"ev": "result", "table": "divergence", "size": 8, "coordinates": 1, "of": 2, "max_difference": 1},
        {text(): text()},
    ]
    files = {name: f"{text()}\n{text()}" for name in ("stdout", "stderr", "reset.log", "stacks/1.txt")}
    files[f"collected/{text.file_name()}"] = text()
    files["receipt.json"] = json.dumps({text(): text()}, indent=1)
    frame = Frame(text(), 1, text(), text())
    number = made.trial(arm, verdict, beats, files, text(), frame)
    stack = Stack((ThreadStack((frame,), text(), text()),), 7, "output", text(), text())
    process = ProcessState(7, 1, text(), "blocked", 0.0, 1, 1, text(), text())
    made.record(
        journal.EvidenceTaken(START, number, Evidence(START, "exit", (stack,), (process,), *[(text(),)] * 3)),
        journal.HookRan(START, number, "reset", text(), 1.0, 1, f"trials/{number:04d}/reset.log", text()),
        journal.TelemetryRead(START, number, Telemetry(START, 0.1, text(), {text(): 1.0}, text())),
        journal.Requested(START, Request("note", trial=number, text=text())),
        journal.NoteAdded(START, text()),
    )


class Tags(HTMLParser):
    def __init__(self, html: str) -> None:
        super().__init__()
        self.names: list[str] = []
        self.attributes: list[tuple[str, str | None]] = []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.names.append(tag)
        self.attributes += attrs

    def handle_comment(self, data):
        self.names.append("comment")


def assert_markdown_is_text(text: str) -> None:
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    inlines = [(before, token) for before, token in pairwise(tokens) if token.type == "inline"]
    assert not {token.type for token in tokens} & {"blockquote_open", "ordered_list_open", "hr"}
    for token in (token for token in tokens if token.type == "html_block"):
        assert re.fullmatch(r"(<details><summary>[\w ()]+</summary>|</details>)\n", token.content)
    for before, inline in inlines:
        kinds = [child.type for child in inline.children if child.type not in ("text", "code_inline")]
        is_ours = re.match(r"\*(Not shown|Shortened|\*.* in \d+ of \d+ trial.*\*\*$)", inline.content)
        assert not kinds or (is_ours and len(kinds) == 2), inline.content
        assert before.tag != "h2" or "EVIL" not in inline.content
    assert [token.tag for token in tokens].count("h1") <= 2
    for table in (token for token in tokens if token.type == "table_open"):
        lines = text.split("\n")[slice(*table.map)]
        assert len({len(re.findall(r"(?<!\\)\|", line)) for line in lines}) == 1


@pytest.mark.parametrize("seed", range(8))
def test_no_secret_leaves_and_hostile_text_stays_text(tmp_path, seed):
    planter = Planter(seed)
    folder = planted_session(tmp_path, planter)
    bundle = write_bundle(folder, tmp_path / "posted.zip").path
    found, opened = members(bundle), [report_data(folder), report_data(bundle)]
    outlines = (full_report, *TEMPLATES.values())
    reports = [
        found["report.md"].decode(),
        *(markdown(outline(each)) for each in opened for outline in outlines),
    ]
    pages = [found["report.html"].decode(), *map(page, opened)]
    summaries = [summary_text(each.summary, lambda path: "") for each in opened]

    with zipfile.ZipFile(bundle) as archive:
        texts = [
            *archive.namelist(),
            *reports,
            *pages,
            *summaries,
            *(data.decode() for data in found.values()),
        ]
    for private in (
        *(core[at : at + 12] for core in planter.cores for at in (0, 24)),
        "marguerite",
        "lab-box",
    ):
        leaks = [text[max(text.find(private) - 80, 0) :][:120] for text in texts if private in text]
        assert not leaks
    assert [trial.verdict for trial in opened[1].session.trials] == ["hang", "crash", "mismatch", "pass"]
    for name, data in found.items():
        for record in data.splitlines() if name.endswith(".jsonl") else [data] * name.endswith(".json"):
            assert isinstance(json.loads(record), dict)
    for text in (*reports, *pages):
        assert "EVIL" in text and not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", text)
    for report in reports:
        assert len(report) < 65_536
        assert_markdown_is_text(report)
    for tags in map(Tags, pages):
        assert set(tags.names) <= set(OUR_TAGS.split())
        assert {name for name, _ in tags.attributes} <= set(OUR_ATTRIBUTES.split())
        assert all(value.startswith("#") for name, value in tags.attributes if name == "href")
