"""`provoke` in the recorder."""

import math
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from triage.agent._triage_agent.way_table import CONTROL, LOG, PROVOKE_VARIABLE, WAYS, Site, parse_spec
from triage.analysis.failures.timeouts import provocation_of, seconds_of
from triage.devices.vendors import vendor_of
from triage.model.command import OPS_VARIABLE
from triage.model.next_step import NextStep
from triage.model.plan import Arm
from triage.model.search import SearchState
from triage.model.serialization import encode
from triage.planning.settings_text import command_line
from triage.recorder.context import RecorderContext
from triage.report.next_commands import local_settings, variables_prefix
from triage.searches.driver import Driver
from triage.searches.hunt import Hunt, Observation
from triage.searches.provoke.engine import FIRST_CONTROLS, Provoke
from triage.searches.provoke.hunt import ProvokedHunt
from triage.searches.provoke.reading import Answer, Place, Tried
from triage.searches.provoke.survey import Candidate, candidates_in
from triage.searches.provoke.wording import condition, implication
from triage.searches.scheduler import SearchScheduler
from triage.session.layout import trial_member
from triage.text.humanize import listed, plural
from triage.text.sanitize import one_line
from triage.text.source import FileSource

_LONGEST_NAME, _LONGEST_LOG = 60, 1 << 25
# They make ttnn compile other kernels, so a control says nothing of how long they take.
_COMPILING = ("noc", "padding", "empty")


class ProvokeDriver(Driver[str]):
    def __init__(self, context: RecorderContext) -> None:
        super().__init__(context)
        self._hunt, self._engine = ProvokedHunt(context.plan), Provoke(())
        self._classes: list[Candidate] | None = None

    def new_hunt(self) -> Hunt:
        return self._hunt

    def new_engine(self) -> Provoke:
        plan, first = self.context.plan, self._hunt.controls[:FIRST_CONTROLS]
        if self._classes is None and len(first) == FIRST_CONTROLS:
            files = (FileSource(self.context.folder / trial_member(trial.number) / LOG) for trial in first)
            has_noc = (vendor := vendor_of(plan)) is not None and vendor.name == "tenstorrent"
            self._classes = candidates_in((file.read(0, _LONGEST_LOG) for file in files), plan.cwd, has_noc)
        self._engine = Provoke(self._classes or (), self.search.confidence)
        return self._engine

    def arm_of(self, setting: str) -> Arm:
        if setting == CONTROL:
            return self.start
        way, env = parse_spec(setting).way, {**self.start.env, PROVOKE_VARIABLE: setting}
        if WAYS[way].ops == "log":
            # Hashing on ttnn waits for the card after each op, which would leave nothing to race.
            env[OPS_VARIABLE] = "log"
        is_on_ttnn = any(candidate.way == "noc" for candidate in self._classes or ())
        return replace(
            self.start,
            name=_name(setting),
            env=env,
            fixed=(*self.start.fixed, OPS_VARIABLE),
            stall=None if way in _COMPILING and is_on_ttnn else self._stall(),
            compared_with=self.start.name,
        )

    def setting_of(self, arm: Arm) -> str:
        return arm.env.get(PROVOKE_VARIABLE) or CONTROL

    def _stall(self) -> float | None:
        """Return a silence that is far longer than a whole control, unless the user has set the limit."""
        plan, passed = self.context.plan, self._hunt.passed_controls
        if plan.is_stall_set or plan.startup or not passed:
            return None
        seconds = math.ceil(2 + 3 * max(map(seconds_of, passed)))
        return seconds if seconds < plan.allowance("startup") else None

    def describe(self, state: SearchState, hunt: Hunt) -> SearchState:
        rates = {spec: self._engine.rate(spec) for spec in list(self._engine.failures)}
        tried = tuple(
            Tried(_name(spec), rate.failed, rate.valid) for spec, rate in rates.items() if rate.valid
        )
        state = replace(state, data=encode(Answer(tried)), notes=(*state.notes, *self._notes()))
        if state.status == "found" and self._engine.answer:
            return self._with_answer(state, self._engine.answer, tried)
        if state.status == "none" and (timeouts := self._timeouts_text()):
            return replace(state, text=f"{state.text} {timeouts}")
        return replace(state, notes=(*state.notes, *filter(None, [self._timeouts_text()])))

    def _with_answer(self, state: SearchState, answer: Candidate, tried: tuple[Tried, ...]) -> SearchState:
        hunt, session, name = self._hunt, self.context.session, _name(answer.spec)
        failed = [seen for seen in self._trials_of(name) if hunt.outcome(seen) == "failed"]
        commonest = Counter(str(seen.failure) for seen in failed).most_common(1)[0][0]
        example = next(seen for seen in failed if str(seen.failure) == commonest)
        changed = found.call if (found := hunt.changed_op(example.trial)) else None
        own, bare, earlier = self._engine.rate(answer.spec), self._engine.rate(answer.control), hunt.earlier
        text = (
            f"It fails in {own.failed} of {plural(own.valid, 'trial')} when {condition(answer)}, "
            f"and in {bare.failed} of {bare.valid} without: {implication(answer, example.failure, changed)}."
        )
        if earlier.failure and earlier.failed:
            gain = own.fraction * earlier.valid / earlier.failed
            text += (
                f" That is {gain:.3g} times the earlier session's rate, {earlier.failed} of {earlier.valid}."
            )
        options: dict[str, Any] = {"provoke": answer.spec}
        if self.context.plan.ops == "hash":
            # A verdict shows without hashes, which would cost each arm an unprovoked trial.
            options["ops"] = "log" if WAYS[answer.way].module else None
        if example.failure is None:
            options |= {"ops": "hash"} if changed else {"same-digests": True}
        elif example.failure.verdict == "hang" and (arm := session.plan.arm(name)) and arm.stall:
            options |= dict.fromkeys(["stall", "startup"], int(arm.stall))
        settings = local_settings(session, NextStep("", "run", options, self.start))
        places = [Place(answer.way, site.file, site.line) for site in sorted(answer.lines)]
        bits = f"other bits than the controls', first in {changed.phrase}" if changed else "other digests"
        return replace(
            state,
            text=text,
            arm=name,
            failure=str(example.failure or bits),
            command=variables_prefix(session) + command_line(settings) if settings else None,
            data=encode(Answer(tried, tuple(places or [Place(answer.way)]), options)),
        )

    def _trials_of(self, arm_name: str) -> list[Observation]:
        return [seen for seen in self._hunt.observations if seen.trial.arm == arm_name]

    def _timeouts_text(self) -> str:
        places = Counter(filter(None, map(self._hunt.timeout_of, self._hunt.observations)))
        text = f"a delay tripped a timeout of the script's own, at {listed(places, 3)}, which is no finding."
        return f"In {plural(places.total(), 'trial')} {text}" if places else ""

    def _notes(self) -> Iterator[str]:
        if not self._hunt.do_bits_agree:
            yield "The controls' bits differ, so only verdicts and a new nan counted. Seed the script."
        for control in dict.fromkeys(candidate.control for candidate in self._classes or ()):
            if control != CONTROL and self._engine.failures[control][:1] == [True]:
                with_what = (
                    "the watcher on" if control.startswith("noc") else "no wait for the card after each op"
                )
                yield f"It fails with {with_what} and no delay, so {parse_spec(control).way} was not tried."
        provoked = (seen.trial for seen in self._hunt.observations if seen.trial.verdict == "pass")
        idle = {trial.arm for trial in provoked if provocation_of(trial).get("acted") is False}
        if idle := {name for name in idle if name.partition("@")[2]}:
            yield f"Nothing was changed in {listed(sorted(idle), 3)}: no such line was seen to run."


def _name(spec: str) -> str:
    """Return a short name for its arm. A checksum stands for what is left out."""
    parsed = parse_spec(spec)
    if len(parsed.sites) < 2:
        return "control" if spec == CONTROL else spec
    first = parsed.sites[0].file
    lines = (str(Site(site.file, site.line, site.last)).removeprefix(f"{first}:") for site in parsed.sites)
    short = f"{parsed._replace(sites=())}@{first}:{','.join(lines)}"
    return f"{one_line(short, _LONGEST_NAME)} ({zlib.crc32(spec.encode()):08x})"


def scheduler(context: RecorderContext) -> SearchScheduler:
    return SearchScheduler(ProvokeDriver(context))
