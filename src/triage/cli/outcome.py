"""What a run leaves on stdout."""

from collections.abc import Iterator

from triage.analysis.answer.notes import inference_note
from triage.analysis.answer.summary import ArmSummary, Summary
from triage.analysis.cards.table import CardSummary
from triage.analysis.failures.causes import frame_place
from triage.analysis.failures.hang_sites import stall_evidence
from triage.analysis.stats.proportions import Rate
from triage.analysis.trial.stats import stats_of
from triage.model.blocks import Code
from triage.model.finding import DETAIL
from triage.report.next_commands import next_commands
from triage.report.plain_text import text_lines
from triage.report.sections.topics import topics
from triage.report.summary_json import summary_text
from triage.report.wording import MOST_LEADING, card_remark, patch_lines, variables_text
from triage.session.layout import bundle_path
from triage.text.humanize import milliseconds, plural
from triage.text.sanitize import one_line

_MOST_CAUSES = 4
_MOST_ROWS = 24


def print_outcome(summary: Summary, as_json: bool) -> None:
    print(summary_text(summary) if as_json else "".join(f"{line}\n" for line in _lines(summary)), end="")


def _lines(summary: Summary) -> Iterator[str]:
    session = summary.session
    yield summary.conclusion.text
    yield from _arm_lines(summary)
    yield from _card_lines(summary)
    yield from _cause_lines(summary)
    for blocks in topics(summary, (found for found in summary.findings if found.priority > DETAIL)).values():
        yield from text_lines(blocks, _MOST_ROWS)
    ratios = summary.latency_ratios
    # Of many cases, only those that show something; the report has them all.
    telling = [ratio for ratio in ratios if ratio.winner or (len(ratios) == 1 and ratio.interval)]
    yield from (one_line(ratio.text, 600) for ratio in telling[:_MOST_CAUSES])
    yield from (f"Note: {note}" for note in _notes(summary))
    path = one_line(str(session.path), 4096)
    if session.state == "recording":
        yield f"Still recording. Attach again with `triage open {path}`, or end it with `triage stop`."
        return
    for position, step in enumerate(next_commands(summary)):
        yield f"{'Or' if position else 'Next,'} {step.purpose[0].lower()}{step.purpose[1:]}:"
        yield from text_lines([Code(step.line)], _MOST_ROWS)
    yield from patch_lines(session)
    yield f"Session: {path}"
    if bundle_path(session.path).is_file():
        yield f"Bundle:  {path}.zip"


def _notes(summary: Summary) -> list[str]:
    """How progress was read matters only once its absence has counted against a trial."""
    trials = summary.session.trials
    if not trials or any(trial.stalls for trial in trials):
        return list(summary.notes)
    idle = [one_line(note, 600) for note in inference_note(stats_of(trials[0]))]
    return [note for note in summary.notes if note not in idle]


def _arm_lines(summary: Summary) -> Iterator[str]:
    """The first line has all that there is to say of a search's arms, and most of a lone arm's."""
    arms, plan = summary.failed_first_arms, summary.session.plan
    if plan.search or plan.job or (len(arms) == 1 and not arms[0].tally.not_valid):
        return
    shown = arms[:MOST_LEADING]
    names = [one_line(arm.name) for arm in shown]
    for name, arm in zip(names, shown, strict=True):
        yield f"  {name:{max(map(len, names))}}  {_arm_text(arm)}"
    yield from _rest_line("arm", [arm.has_failed for arm in arms[MOST_LEADING:]])


def _card_lines(summary: Summary) -> Iterator[str]:
    if summary.session.plan.spreads_over_cards:
        cards = summary.failed_first_cards
        yield from map(_card_line, cards[:MOST_LEADING])
        yield from _rest_line("card", [card.rate.failed > 0 for card in cards[MOST_LEADING:]])


def _rest_line(noun: str, have_failed: list[bool]) -> Iterator[str]:
    if have_failed:
        rest = plural(len(have_failed), f"more {noun}")
        yield f"  and {rest}, of which {sum(have_failed) or 'none'} failed"


def _cause_lines(summary: Summary) -> Iterator[str]:
    """What the first line had no room for: the source line, the other failures and the remedy."""
    if any(arm.command for arm in summary.session.plan.arms) and summary.session.plan.search:
        # Most failures are then of commands that the search made up and gave up.
        return
    for place in summary.places[:_MOST_CAUSES]:
        if frame := place.frame:
            source = f": {frame.source}" if frame.source else ""
            if len(summary.failures) > 1:
                yield one_line(f"{plural(len(place.trials), 'hang')} {frame_place(frame)}{source}")
            elif source:
                yield f"  {one_line(frame.location + source)}"
                stall = place.trials[0].open_stall
                if stall and (variables := variables_text(stall_evidence(stall))):
                    yield f"    with {variables}"
    for group in summary.failures[1:_MOST_CAUSES]:
        if group.verdict != "hang":
            yield f"{plural(len(group.trials), group.verdict)}: {group.cause}"


def _card_line(card: CardSummary) -> str:
    name = one_line(f"card {card.label}" if card.id else card.label)
    return f"  {name}  " + "; ".join(filter(None, [_rate_text(card.rate), card_remark(card)]))


def _rate_text(rate: Rate) -> str:
    return f"{rate.failed}/{rate.valid} failed ({rate.interval_text})" if rate.valid else "no valid trial"


def _arm_text(arm: ArmSummary) -> str:
    parts = [_rate_text(arm.tally.rate)]
    state = arm.digests.state.replace("-", " ").replace("varies", "vary")
    parts += [arm.breakdown, "" if state == "unchecked" else f"digests {state}"]
    parts += [f"{milliseconds(each.p50)} ms" for each in arm.latency if len(arm.latency) == 1]
    return "; ".join(filter(None, parts))
