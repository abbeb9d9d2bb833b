"""What is always in view: the top bar, the conclusion, and the selected trial's reason."""

from __future__ import annotations

from triage.analysis.trial_stats import stats_of
from triage.console.styled_text import Line, Page, Span, clip, gap, inked, spread, width_of, wrap
from triage.console.view_state import Look
from triage.console.views.bars import top_bar
from triage.console.views.marks import arm_label, mark_of
from triage.model.evidence import Telemetry
from triage.session.model import Session, Stall, Trial
from triage.text.humanize import duration

_HEADLINE_READINGS = ("temperature", "clock", "power", "utilization")
_QUIET_WORTH_TELLING = 2.0
_CONCLUSION_INKS = {"differ": "bold", "digests-vary": "bold changed"}
_WAITS = {
    "hold": ("HELD", "chip-bad", "h releases it"),
    "reset": ("RESET NEEDED", "chip-bad", "press h once it is reset"),
    "device": ("WAITING", "chip-warn", ""),
    "pause": ("PAUSED", "chip-warn", "p goes on"),
    "hook": ("…", "accent", ""),
    "stopping": ("…", "accent", ""),
}


def header(look: Look, width: int, _height: int) -> Page:
    session = look.session
    simulated = [Span(" SIMULATED ", "chip-warn"), gap(1)] * session.plan.simulated
    left = [*simulated, *clip([Span(session.plan.name, "bold")], max(width // 4, 20))]
    right = [*_modes(look), *_state(look)]
    for part in _device(session):
        if width_of([*left, *part, *right]) + 13 <= width:
            left += [gap(2), *part]
    return top_bar(left, right, width)


def terminal_title(look: Look) -> str:
    session = look.session
    failed = sum(trial.failed for trial in session.trials)
    state = alarm_word(look) or session.state
    return f"{state}, {failed} failed: {session.plan.name}{' (simulated)' * session.plan.simulated} - triage"


def alarm_word(look: Look) -> str | None:
    """What the user should come and see, if anything."""
    session = look.session
    if look.awaits_release:
        return _WAITS[session.waiting.why if session.waiting else "reset"][0]
    return "STALLED" if session.running and mark_of(session.running).word == "STALLED" else None


def conclusion(look: Look, width: int, _height: int) -> Page:
    found = look.summary.conclusion
    if look.session.fraction_read < 1:
        return Page([[Span(" Still reading: the figures cover only what has been read so far.", "warn")]])
    return Page(wrap([gap(1), Span(found.text, _CONCLUSION_INKS.get(found.kind, ""))], width - 1, 1, most=3))


def situation(look: Look, width: int, _height: int) -> Page:
    """The selected trial's reason, then what the session waits for or its most pressing note."""
    lines = wrap([gap(1), *reason(look)], width - 1, 3, most=3)
    if banner := _banner(look):
        return Page([*lines, *wrap([gap(1), *banner], width - 1, 3, most=3)])
    notes = look.summary.notes
    more = [Span(" → Notes ", "key", "screen.tab('Notes')")]
    return Page([*lines, *(spread([Span(" • ", "warn"), Span(note)], more, width) for note in notes[:1])])


def reason(look: Look) -> Line:
    trial = look.trial
    if trial is None:
        return [Span("No trial has started yet." if look.live else "No trial ran.", "dim")]
    mark = mark_of(trial)
    arm = [gap(1), arm_label(look, trial.arm)] * (len(look.summary.arms) > 1)
    start = [Span(f"{mark.sign} ", mark.ink), Span(f"#{trial.number}", "bold"), *arm, gap(1)]
    word = Span(mark.word, f"bold {mark.ink}")
    if trial.end:
        phase = f" in {trial.end.phase}" * trial.failed
        return [*start, word, Span(f"{phase}: {trial.end.reason}")]
    stall = trial.open_stall
    return [*start, word, Span(_stalled(look, stall) if stall else _running(look, trial))]


def _running(look: Look, trial: Trial) -> str:
    last, phase = stats_of(trial).last_iteration, trial.heartbeats.phase()
    text = f" in {phase}" + (", no iteration yet" if last is None else f", iteration {last}")
    if not look.live:
        return f"{text}, when this was saved"
    if look.session.kind != "file":
        text += f", {duration(max(int(look.now - trial.start.t), 0))} since launch"
    latest = max((each.columns.t[-1] for each in trial.heartbeats.series if len(each.columns.t)), default=0)
    # A repro's `t` need not be this host's Unix time.
    if phase == "loop" and trial.start.t <= latest < look.now - _QUIET_WORTH_TELLING:
        text += (
            f"; quiet for {duration(int(look.now - latest))} of {duration(look.session.plan.stall)} allowed"
        )
    return text


def _stalled(look: Look, stall: Stall) -> str:
    flagged, plan = stall.flagged, look.session.plan
    if flagged.waiting:
        return f" for the device: {flagged.waiting}"
    after = "" if flagged.last_iteration is None else f" after iteration {flagged.last_iteration}"
    ranks = f", rank {', '.join(flagged.ranks)}" * bool(flagged.ranks)
    text = f" in {flagged.phase}{ranks}: no progress{stalled_for(look, stall, ' for ')}{after}"
    left = flagged.t + plan.grace_seconds - look.now
    if look.session.state == "recording" and left >= 1:
        text += f"; a hang in {duration(int(left))}"
    return text


def stalled_for(look: Look, stall: Stall, prefix: str = " ") -> str:
    """Nothing for a saved session, whose stall has not gone on until now."""
    return prefix + duration(max(int(look.now - stall.flagged.since), 0)) if look.live else ""


def _banner(look: Look) -> Line:
    session = look.session
    if session.waiting:
        (word, ink, remedy), text = _WAITS[session.waiting.why], session.waiting.text
    elif session.ending and session.ending.why == "needs-reset":
        (word, ink, remedy), text = _WAITS["reset"], session.ending.text
    elif session.ending and session.ending.why == "halted":
        word, ink, remedy, text = "HALTED", "chip-bad", "p tries again", session.ending.text
    elif session.ending and session.ending.why == "finished" and session.schedule.pinned:
        word, ink, remedy, text = "■", "dim", "a alternates again", session.ending.text
    else:
        return ()
    hint = [Span(f" ({remedy})", "key")] * bool(remedy and look.steerable)
    return [Span(f" {word} " if ink.startswith("chip") else word, ink), Span(f" {text}"), *hint]


def _state(look: Look) -> Line:
    session = look.session
    if session.fraction_read < 1:
        return [Span(f"reading {int(100 * session.fraction_read)}%", "bold warn")]
    if word := alarm_word(look):
        return [Span(f" ▲ {word} ", "chip-warn" if word == "STALLED" else "chip-bad")]
    if session.state == "recording":
        minutes, seconds = divmod(max(int(look.now - session.header.created), 0), 60)
        clock = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)
        return [Span("● recording", "good"), Span(f" {clock}:{seconds:02}")]
    if session.state == "following":
        return [Span("● following", "good")]
    word = session.ending.why if session.ending and session.kind != "file" else session.state
    kind = {"folder": "", "bundle": "bundle, ", "file": "log, "}[session.kind]
    return [Span(f"■ {kind}{word}", "warn" if word in ("interrupted", "halted") else "")]


def _modes(look: Look) -> Line:
    schedule = look.session.schedule
    words = ["hold"] * schedule.plan.hold + ["pausing"] * (
        schedule.paused and look.session.running is not None
    )
    return inked([Span(f"{word}  ") for word in words if look.steerable], "warn")


def _device(session: Session) -> list[Line]:
    devices = session.environment.devices
    names = (
        [[Span((devices[0].name or devices[0].vendor) + f" +{len(devices) - 1}" * (len(devices) > 1))]]
        if devices
        else []
    )
    latest = _latest_telemetry(session)
    if latest is None or session.state != "recording":
        return list(names)
    if latest.problem:
        return [*names, [Span("telemetry missing", "warn")]]
    shown = (name for name in _HEADLINE_READINGS if latest.readings.get(name) is not None)
    return [*names, *([Span(latest.shown(name), "dim")] for name in shown)]


def _latest_telemetry(session: Session) -> Telemetry | None:
    """Of the first card, which is the one that the bar names."""
    polls = next((trial.telemetry for trial in reversed(session.trials) if trial.telemetry), ())
    return next((poll for poll in reversed(polls) if poll.device == polls[0].device), None)
