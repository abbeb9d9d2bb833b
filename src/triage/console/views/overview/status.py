"""What is always in view: the top bar, the conclusion, the next steps and the selected trial's reason."""

from triage.analysis.answer.notes import inference_note
from triage.analysis.cards.names import card_names
from triage.analysis.failures.hang_sites import stall_evidence
from triage.analysis.failures.same_failure import failure_of
from triage.analysis.stacks.culprit import culprit_of
from triage.analysis.trial.stats import stats_of
from triage.console import keys
from triage.console.styled_text import Line, Page, Span, clip, gap, spread, width_of, wrap
from triage.console.view_state import ViewState
from triage.console.views.bars import top_bar
from triage.console.views.marks import arm_label, verdict_style
from triage.model.evidence import Telemetry
from triage.report.wording import plan_title, verdict_sign, verdict_word
from triage.session.model import Session, Stall, Trial
from triage.text.humanize import duration

_HEADLINE_READINGS = ("temperature", "clock", "power", "utilization")
_CONCLUSION_STYLES = {"digests-vary": "bold changed"}
# In lines.
_LONGEST_ANSWER = 5
# So many characters tell one message from another. The headline may have cut the rest.
_QUOTED = 60
# By why a session waits or has ended: a word, its style, and the key that goes on.
_BANNERS = {
    "hold": ("HELD", "chip-bad", "h releases it"),
    "reset": ("RESET NEEDED", "chip-bad", "press h once it is reset"),
    "device": ("WAITING", "chip-warn", ""),
    "pause": ("PAUSED", "chip-warn", "p goes on"),
    "hook": ("…", "accent", ""),
    "stopping": ("…", "accent", ""),
    "needs-reset": ("RESET NEEDED", "chip-bad", "press h once it is reset"),
    "halted": ("HALTED", "chip-bad", "p tries again"),
    "finished": ("■", "dim", "a alternates again"),
}


def header(state: ViewState, width: int, _height: int) -> Page:
    session = state.session
    simulated = [Span(" SIMULATED ", "chip-warn"), gap(1)] if session.plan.simulated else []
    left = [*simulated, *clip([Span(session.plan.name, "bold")], max(width // 4, 20))]
    right = [*_modes(state), *_session_state(state)]
    for part in _device(session):
        if width_of([*left, *part, *right]) + 13 <= width:
            left += [gap(2), *part]
    return top_bar(left, right, width)


def terminal_title(state: ViewState) -> str:
    session = state.session
    failed = sum(trial.failed for trial in session.trials)
    return f"{alarm_word(state) or session.state}, {failed} failed: {plan_title(session.plan)} - triage"


def alarm_word(state: ViewState) -> str | None:
    """What the user should come and see, if anything."""
    session = state.session
    if state.awaits_release:
        return _BANNERS[session.waiting.why if session.waiting else "reset"][0]
    return "STALLED" if session.running and verdict_word(session.running) == "STALLED" else None


def conclusion(state: ViewState, width: int, _height: int) -> Page:
    """The first sentence is the answer, so only what follows it is cut short."""
    found = state.summary.conclusion
    if state.session.fraction_read < 1:
        return Page([[Span(" Still reading: the figures cover only what has been read so far.", "warn")]])
    if state.is_attached and state.live and not (state.trial and state.trial.end):
        return Page([[Span(" Looking at the job, to see whether it makes progress.", "bold")]])
    answer = [gap(1), Span(found.headline, _CONCLUSION_STYLES.get(found.kind, "bold"))]
    most = max(len(wrap(answer, width - 1, 1, _LONGEST_ANSWER)), 5 if state.runs_experiments else 3)
    return Page(wrap([*answer, Span(found.text.removeprefix(found.headline))], width - 1, 1, most))


def situation(state: ViewState, width: int, _height: int) -> Page:
    """The selected trial's reason, then what the session waits for or its most pressing note."""
    # A search changes trials quickly, and the panes must not jump with the length of each reason.
    most = 1 if state.is_search and state.selection.trial is None else 3
    lines = wrap([gap(1), *_reason(state)], width - 1, 3, most) if _has_reason(state) else []
    if banner := _banner(state):
        return Page([*lines, *wrap([gap(1), *banner], width - 1, 3, most=3)])
    notes = _pressing_notes(state)
    more = [Span(" → Notes ", "key", "screen.tab(5)")]
    return Page([*lines, *(spread([Span(" • ", "warn"), Span(note)], more, width) for note in notes[:1])])


def _pressing_notes(state: ViewState) -> list[str]:
    """Leave to the Notes tab what the top bar says, and how progress was read once that cannot change."""
    usual: list[str] = []
    for stats in map(stats_of, state.session.trials[:1]):
        usual += [] if state.live and not state.is_search else inference_note(stats)
        usual += [str(stats.opened.get("note"))] if state.session.plan.simulated else []
    return [note for note in state.summary.notes if note not in usual and not state.is_told(note)]


def _has_reason(state: ViewState) -> bool:
    """The headline tells how a look went, and the list of experiments that a first run passed."""
    trial = state.trial
    if state.selection.trial is not None:
        return True
    if state.is_attached:
        return bool(trial and trial.open_stall and not trial.end)
    return not (state.runs_experiments and (trial is None or trial.verdict == "pass"))


def _untold(state: ViewState, trial: Trial, reason: str) -> str:
    """Return the reason up to where the conclusion or the open Stack tab takes over. Notes has it whole."""
    for finding in state.summary.findings:
        if state.is_told(finding.text):
            reason = reason.removeprefix(f"{finding.text}; ")
    if state.is_told(reason):
        return ""
    failure, conclusion = failure_of(trial), state.summary.conclusion.text
    if failure and failure.text and state.is_told(failure.text[:_QUOTED]):
        reason = reason.partition(f": {failure.text[:_QUOTED]}")[0]
    if failure and failure.place and (failure.place in conclusion or state.tab == "Stack"):
        reason = reason.partition(f", at {failure.place}")[0]
    return reason


def _reason(state: ViewState) -> Line:
    trial = state.trial
    if trial is None:
        return [Span("No trial has started yet." if state.live else "No trial ran.", "dim")]
    style = verdict_style(trial)
    arm = [gap(1), arm_label(state, trial.arm)] if len(state.summary.arms) > 1 else []
    card = [Span(f" on {card_names(state.session).get(trial.card)}", "dim")] if trial.card else []
    start = [Span(f"{verdict_sign(trial)} ", style), Span(f"#{trial.number}", "bold"), *arm, *card, gap(1)]
    word = Span(verdict_word(trial), f"bold {style}")
    if trial.end:
        phase = f" in {trial.end.phase}" if trial.failed else ""
        earlier = state.other_bits.get(trial.number)
        bits = [Span(f"; its bits differ from those of #{earlier}", "changed")] if earlier else []
        reason = _untold(state, trial, trial.end.reason)
        return [*start, word, Span(phase + (reason and f": {reason}")), *bits]
    stall = trial.open_stall
    return [*start, word, Span(_stalled(state, stall) if stall else _running(state, trial))]


def _running(state: ViewState, trial: Trial) -> str:
    last, phase = stats_of(trial).last_iteration, trial.heartbeats.phase()
    text = f" in {phase}" + (", no iteration yet" if last is None else f", iteration {last}")
    if not state.live:
        return f"{text}, when this was saved"
    if state.session.kind != "file" and not state.is_attached:
        text += f", {_since(state, trial.start.t)} since launch"
    if trial.silent_since:
        silent = _since(state, trial.silent_since)
        text += f"; silent for {silent} of {duration(state.session.plan.allowance(phase))} allowed"
    return text


def _stalled(state: ViewState, stall: Stall) -> str:
    flagged, plan = stall.flagged, state.session.plan
    if flagged.waiting:
        return f" for the device: {flagged.waiting}"
    after = "" if flagged.last_iteration is None else f" after iteration {flagged.last_iteration}"
    culprit = culprit_of(stall_evidence(stall))
    ranks = f", rank {culprit.rank}" if culprit and flagged.ranks == (culprit.rank,) else ""
    text = f" in {flagged.phase}{ranks}: no progress{stalled_for(state, stall, ' for ')}{after}"
    left = flagged.t + plan.grace_seconds - state.now
    if state.session.state == "recording" and left >= 1:
        text += f"; a hang in {duration(int(left))}"
    return text


def stalled_for(state: ViewState, stall: Stall, prefix: str = " ") -> str:
    """Nothing for a saved session, whose stall has not gone on until now."""
    return prefix + _since(state, stall.flagged.since) if state.live else ""


def _since(state: ViewState, t: float) -> str:
    return duration(max(int(state.now - t), 0))


def _banner(state: ViewState) -> Line:
    waiting, ending = state.waiting, state.session.ending
    if waiting and waiting.why == "hook" and state.runs_experiments and not state.runs_trials:
        # The list of experiments shows the one that is running.
        return ()
    if waiting:
        why, text = str(waiting.why), waiting.text
    elif ending and ending.why in _BANNERS and (ending.why != "finished" or state.session.schedule.pinned):
        why, text = ending.why, ending.text
    else:
        return ()
    word, style, remedy = _BANNERS[why]
    hint = [Span(f" ({remedy})", "key")] if remedy and state.steerable else []
    return [Span(f" {word} " if style.startswith("chip") else word, style), Span(f" {text}"), *hint]


def _session_state(state: ViewState) -> Line:
    session = state.session
    if session.fraction_read < 1:
        return [Span(f"reading {int(100 * session.fraction_read)}%", "bold warn")]
    if word := alarm_word(state):
        return [Span(f" ▲ {word} ", "chip-warn" if word == "STALLED" else "chip-bad")]
    if session.state == "recording":
        minutes, seconds = divmod(max(int(state.now - session.header.created), 0), 60)
        clock = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)
        return [Span("● recording", "good"), Span(f" {clock}:{seconds:02}")]
    if session.state == "following":
        return [Span("● following", "good")]
    word = session.ending.why if session.ending and session.kind != "file" else session.state
    kind = {"folder": "", "bundle": "bundle, ", "file": "log, "}[session.kind]
    return [Span(f"■ {kind}{word}", "warn" if word in ("interrupted", "halted") else "")]


def _modes(state: ViewState) -> Line:
    schedule = state.session.schedule
    modes = {"hold": schedule.plan.hold, "pausing": schedule.paused and state.session.running is not None}
    return [Span(f"{word}  ", "warn") for word, is_on in modes.items() if is_on and state.steerable]


def _device(session: Session) -> list[Line]:
    devices = session.environment.devices
    more = f" +{len(devices) - 1}" if len(devices) > 1 else ""
    names: list[Line] = [[Span((first.name or first.vendor) + more)] for first in devices[:1]]
    latest = _latest_telemetry(session)
    if latest is None or session.state != "recording" or session.plan.is_parallel:
        return names
    if latest.problem:
        return [*names, [Span("telemetry missing", "warn")]]
    shown = (name for name in _HEADLINE_READINGS if latest.readings.get(name) is not None)
    return [*names, *([Span(latest.shown(name), "dim")] for name in shown)]


def _latest_telemetry(session: Session) -> Telemetry | None:
    """Of the first card, which is the one that the bar names."""
    polls = next((trial.telemetry for trial in reversed(session.trials) if trial.telemetry), ())
    return next((poll for poll in reversed(polls) if poll.device == polls[0].device), None)


def next_steps(state: ViewState, roomy: bool, width: int, _height: int) -> Page:
    """A small screen has two lines for the steps together. Notes has them whole."""
    most = 3 if roomy else 1 if len(state.next_commands) > 1 else 2
    lines: list[Line] = []
    for position, (step, key) in enumerate(zip(state.next_commands, keys.START_STEPS, strict=False)):
        chip = Span(f" {key.shown} ", "chip", f"screen.{key.action}")
        command = Span(step.line, "accent", f"screen.copy_next_step({position})")
        line = [gap(1), chip if state.steerable else Span(" → ", "key"), Span(f" {step.purpose}: "), command]
        lines += wrap(line, width - 1, 5, most)
    return Page(lines)
