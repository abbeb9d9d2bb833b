"""The Environment tab: what ran, with what, and how its heartbeats were read."""

from __future__ import annotations

from collections.abc import Mapping

from triage.analysis.trial.results import cell_text
from triage.analysis.trial.stats import stats_of
from triage.console.styled_text import Line, Span, beside, bullets, labelled, paragraph, section, stacked
from triage.console.view_state import ViewState
from triage.model.plan import Plan
from triage.report.wording import UNKNOWN
from triage.session.model import Session, Trial
from triage.text.humanize import duration, size
from triage.text.shell import shell_line

ABOUT = (
    "Environment: the selected trial's command, every variable that triage set or removed, the keys that "
    "heartbeats are read from, the plan's limits, and the machine. Y copies the command."
)
_TWO_COLUMNS_FROM = 130


def environment(state: ViewState, width: int) -> list[Line]:
    column = (width - 3) // 2 if width >= _TWO_COLUMNS_FROM else width
    session = state.session
    run = stacked(_trial(state.trial, session, column) if state.trial else [], _plan(session, column))
    machine = _machine(session, column)
    if not run and not machine:
        return paragraph("The command, the heartbeat mapping and the machine are shown here.", width, "dim")
    return beside(run, machine, column) if column < width and machine else stacked(run, machine)


def trial_command(trial: Trial, plan: Plan) -> str:
    """As a shell line that runs it without triage, so with the arm's variables alone."""
    arm = plan.arm(trial.arm)
    return shell_line(trial.start.command, arm.env if arm else {})


def _trial(trial: Trial, session: Session, width: int) -> list[Line]:
    stats = stats_of(trial)
    command = (
        {"runs": trial_command(trial, session.plan), "in": session.plan.cwd} if trial.start.command else {}
    )
    changed = {name: "(removed)" if value is None else value for name, value in trial.start.env.items()}
    mapping = {"stream": trial.heartbeats.stream or "none yet", **stats.mapping}
    opened = {key: cell_text(value) for key, value in stats.opened.items() if key not in ("ev", "t")}
    warnings = bullets(stats.warnings, width, "warn", "!")
    return stacked(
        _listing("Command", command, width),
        [*_listing("Heartbeats are read from", mapping, width), *warnings],
        _listing("It ran", _provenance(trial, session), width),
        _listing("Variables that triage set", changed, width),
        _listing("The repro opened with", opened, width),
    )


def _provenance(trial: Trial, session: Session) -> dict[str, str | None]:
    ran = session.provenance_of(trial)
    pythons = filter(None, map(session.interpreters.get, ran.interpreters))
    return {
        **({"commit": ran.commit + (", with local changes" if ran.changes else "")} if ran.commit else {}),
        **{f"Python {each.version or UNKNOWN}": each.path for each in pythons},
        **{f"${name}": "(secret)" if value is None else value for name, value in ran.variables.items()},
    }


def _plan(session: Session, width: int) -> list[Line]:
    plan = session.plan
    if session.kind == "file":
        return _listing("Log", {"path": str(session.path), "stall": duration(plan.stall)}, width)
    stops = {", until one fails": plan.until_fail, ", until decided": plan.until_decided}
    until = "".join(text for text, applies in stops.items() if applies)
    limits = {
        "session": str(session.path),
        "trials": f"at most {plan.trials} in all" if plan.search else f"{plan.trials} per arm{until}",
        "stall": f"{duration(plan.stall)}, then {duration(plan.grace_seconds)} of grace",
        "startup": duration(plan.allowance("startup")),
        "teardown": duration(plan.allowance("teardown")),
    }
    return _listing("Plan", limits | {str(hook): command for hook, command in plan.hooks.items()}, width)


def _machine(session: Session, width: int) -> list[Line]:
    files = {
        file.path: f"{file.role}, {size(file.size)}, sha256 {file.sha256[:16]}" for file in session.inputs
    }
    sections = session.environment.sections()
    facts = (_listing(name.capitalize(), each, width) for name, each in sections.items())
    gaps = section("Could not be read", bullets(session.environment.gaps, width, "warn", "!"))
    return stacked(gaps, *facts, _listing("Files", files, width))


def _listing(heading: str, values: Mapping[str, str | None], width: int) -> list[Line]:
    pairs = [
        (name, Span(UNKNOWN, "warn") if value is None else Span(value)) for name, value in values.items()
    ]
    return section(heading, labelled(pairs, width))
