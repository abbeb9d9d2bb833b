"""The launcher's rows: repros with what they lack, and sessions with their conclusions."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.cells import cell_len

from triage.console.styled_text import Line, Page, Span, fit, gap, paragraph, wrap
from triage.console.views.bars import title
from triage.planning.catalog import Repro
from triage.planning.settings import Settings
from triage.planning.settings_text import command_line, factor_spec
from triage.session.listing import Entry
from triage.text.humanize import plural

ABOUT_REPROS = (
    "Repros: jobs that hold a card, the demo, the newest scripts of this folder, ./repros, and the other "
    "shipped ones. ✓ can run on this machine; ✗ lacks something, which the pane at the bottom names."
)
ABOUT_SESSIONS = "Sessions: the newest first, each with its conclusion. A running one can be opened too."

# By `key_of`: what it lacks, or None for nothing. One that is not here is still being checked.
Lacks = Mapping[str, str | None]

_STATE_MARKS = {
    "recording": ("●", "good"),
    "ended": ("■", "dim"),
    "bundle": ("▣", "dim"),
    "interrupted": ("?", "warn"),
    "unreadable": ("✗", "bad"),
}


def settings_of(repro: Repro) -> Settings:
    if "pids" in repro.settings:
        return repro.settings
    if is_plain_script(repro):
        return {"search": "why", "repro": str(repro.path)}
    return {"repro": repro.name if repro.shipped else str(repro.path)}


def is_plain_script(repro: Repro) -> bool:
    """Return whether it is a script of the working folder that says nothing on how to run it."""
    return repro.path.parent == Path() and not repro.settings and not repro.description


def repro_rows(repros: Sequence[Repro], lacks: Lacks, width: int) -> list[Line]:
    names = min(max((cell_len(repro.name) for repro in repros), default=0), width // 3)
    rows: list[Line] = []
    for repro in repros:
        lack = lacks.get(key_of(repro))
        checked = Span("✗ ", "warn") if lack else Span("✓ ", "good")
        sign = checked if key_of(repro) in lacks else Span("… ", "faint")
        own = [] if repro.shipped else [Span("running " if "pids" in repro.settings else "yours ", "accent")]
        text = Span(lack, "warn") if lack else Span(repro.description, "dim")
        rows.append([sign, *fit([Span(repro.name, "" if lack else "bold")], names), gap(2), *own, text])
    return rows


def key_of(repro: Repro) -> str:
    """An edit to its settings makes it another, to be checked again."""
    return f"{repro.path} {repro.settings}"


def session_rows(entries: Sequence[Entry], marked: Sequence[Entry], width: int) -> list[Line]:
    names = min(max((cell_len(entry.path.name) for entry in entries), default=0), width * 2 // 5)
    names += len("[A] ") if marked else 0
    letters = {entry.path: chr(ord("A") + position) for position, entry in enumerate(marked)}
    rows: list[Line] = []
    for entry in entries:
        sign, style = _STATE_MARKS.get(entry.state, ("?", "dim"))
        mark = [Span(f"[{letters[entry.path]}] ", "key")] if entry.path in letters else []
        state = [Span(f"{entry.state}: ", style)] if entry.state not in ("ended", "bundle") else []
        name = fit([*mark, Span(entry.path.name)], names)
        rows.append([Span(f"{sign} ", style), *name, gap(2), *state, Span(entry.conclusion, "dim")])
    return rows


def repro_details(repro: Repro, lacks: Lacks, width: int) -> Page:
    settings, lack = repro.settings, lacks.get(key_of(repro))
    factors = {**settings.get("vary", {}), **settings.get("vary-env", {})}
    arms = [factor_spec(*each) for each in factors.items()]
    arms += [arm["name"] for arm in settings.get("arms", ())]
    if "pids" in settings:
        plan = "One look at whether it is stuck, and where. It is not touched."
    elif is_plain_script(repro):
        plan = "Run it, and then the experiments that find the cause."
    else:
        kind = settings.get("search") or f"{plural(settings.get('trials', 1), 'trial')} per arm"
        plan = "; ".join(filter(None, [" ".join(arms), kind]))
    lines = [
        *(paragraph(f"✗ {lack}", width, "warn") if lack else []),
        *paragraph(repro.description, width),
        *paragraph(plan, width, "dim"),
        *command_lines(command_line(settings_of(repro)), width),
    ]
    return Page(lines, title(repro.name))


def session_details(entry: Entry, command: str, width: int) -> Page:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(min(max(entry.created, 0), 1e11)))
    lines = [*paragraph(entry.conclusion or "No conclusion yet.", width), *command_lines(command, width)]
    return Page(lines, title(entry.path.name), [Span(f"{entry.state}, {when}", "dim")])


def command_lines(command: str, width: int) -> list[Line]:
    return wrap([Span("$ ", "dim"), Span(command, "accent")], width, 2)
