"""Did the bits change? Digests within a trial, across trials and across arms, case by case."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from triage.analysis.trial.stats import stats_of
from triage.model.heartbeats import OTHER_CASES, OTHER_VALUES, DigestGroup, Mismatch
from triage.model.trial_stats import TrialStats, series_name
from triage.session.model import Trial
from triage.text.humanize import listed, plural

DigestState = Literal["unchecked", "stable", "varies-within-trial", "varies-across-trials"]

_HASH_KEY = re.compile(r"sha\d*(?![a-z])|hash|digest|md5|checksum|crc", re.IGNORECASE)


@dataclass(frozen=True)
class ArmDigests:
    state: DigestState
    # One line that says why.
    text: str
    # The value that most checks gave, by card and series name.
    usual: Mapping[tuple[int, str], str]


def change_within(
    name: str, groups: Sequence[DigestGroup], mismatch: Mismatch | None, distinct: int
) -> str | None:
    """How one series' digests differ, if they do. The majority is the yardstick, not the first value."""
    where = f" in {name}" if name else ""
    if distinct > 1:
        known = [group for group in groups if group.value != OTHER_VALUES]
        usual, *others = sorted(known, key=lambda group: -group.count)
        odd = others[0]
        # A flip that lasts makes the right value the rare one, so say where the script saw the change.
        flagged = f"; the script says MISMATCH from iteration {mismatch.iteration}" if mismatch else ""
        if all(group.count == 1 for group in known) and distinct > 2:
            checks = sum(group.count for group in groups) if len(groups) == distinct else distinct
            how_many = f"no two of its {checks}"
            if len(known) < len(groups):
                how_many = f"of {checks}, none of the first {len(known)}"
            return f"{how_many} digests{where} agree: {usual.value}, {odd.value} and so on{flagged}"
        if usual.count == odd.count:
            return (
                f"{distinct} different digests{where}, none in the majority: "
                f"{usual.value} from iteration {usual.first}, {odd.value} from iteration {odd.first}{flagged}"
            )
        more = f"; {distinct} different values in all" if distinct > 2 else ""
        return (
            f"digest {odd.value} at iteration {odd.first}{where} is the odd one out "
            f"({plural(odd.count, 'check')}, against {usual.count} of {usual.value}){more}{flagged}"
        )
    if mismatch:
        got = f", got {mismatch.digest}" if mismatch.digest else ""
        return f"MISMATCH at iteration {mismatch.iteration}{where}: expected {mismatch.expected}{got}"
    return None


def digest_values(trial: Trial) -> set[tuple[str, str]]:
    """Each value with the name of its series."""
    series = stats_of(trial).series
    return {(series_name(each.case, each.rank), group.value) for each in series for group in each.digests}


def arm_digests(trials: Sequence[Trial]) -> ArmDigests:
    """Trials must agree within a card. `cards/bits.py` compares the cards."""
    checks: dict[tuple[int, str], Counter[str]] = defaultdict(Counter)
    trials_by_value: dict[tuple[int, str], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    changes = []
    for trial in trials:
        for series in stats_of(trial).series:
            name = series_name(series.case, series.rank)
            if change := change_within(name, series.digests, series.mismatch, series.distinct_digests):
                changes.append(f"trial {trial.number}: {change}")
            for group in series.digests:
                checks[trial.card, name][group.value] += group.count
                trials_by_value[trial.card, name][group.value].append(trial.number)
    usual = {key: counts.most_common(1)[0][0] for key, counts in checks.items()}
    if changes:
        more = f" (and {len(changes) - 1} more)" if len(changes) > 1 else ""
        return ArmDigests("varies-within-trial", changes[0] + more, usual)
    for (_, name), by_value in trials_by_value.items():
        if len(by_value) > 1:
            return ArmDigests("varies-across-trials", _change_across(name, by_value), usual)
    if any(series.case == OTHER_CASES for trial in trials for series in stats_of(trial).series):
        return ArmDigests("unchecked", "there are too many cases to compare the digests of them all", usual)
    pooled: dict[str, Counter[str]] = defaultdict(Counter)
    for (_, name), counts in checks.items():
        pooled[name] += counts
    # Where the cards differ, only what each has repeated counts.
    is_uniform = all(len(counts) == 1 for counts in pooled.values())
    totals = [counts.total() for counts in (pooled.values() if is_uniform else checks.values())]
    if not totals or min(totals) < 2:
        return ArmDigests(
            "unchecked", "one check, and nothing to compare it with" if totals else "no digests", usual
        )
    scope = " within their card" if not is_uniform else " within their case" if len(totals) > 1 else ""
    return ArmDigests("stable", f"all {sum(totals)} checks agree{scope}", usual)


def with_op_hashes(digests: ArmDigests, trials: Sequence[Trial]) -> ArmDigests:
    """Lets the comparisons of op hashes speak for an arm that has no digests to check."""
    compared = [
        found for trial in trials for found in trial.findings if found.pair and found.pair.scope == "trials"
    ]
    if digests.state != "unchecked" or digests.usual or not compared:
        return digests
    if any(found.call for found in compared):
        return replace(digests, state="varies-across-trials", text="its op hashes differ between trials")
    is_whole = all(found.pair and found.pair.compared and not found.pair.has_gaps for found in compared)
    if is_whole and not any(trial.ops and trial.ops.has_gaps for trial in trials):
        return replace(digests, state="stable", text="its op hashes agree between trials")
    return digests


def _change_across(name: str, trials_by_value: Mapping[str, list[int]]) -> str:
    where = f" in {name}" if name else ""
    (usual, most), (odd, few), *_ = sorted(trials_by_value.items(), key=lambda item: -len(item[1]))
    if len(most) == len(few):
        more = " and more" if len(trials_by_value) > 2 else ""
        return (
            f"{len(trials_by_value)} different digests{where}, none in the majority: "
            f"{usual} in trial {most[0]}, {odd} in trial {few[0]}{more}"
        )
    which = f"trial {few[0]} is" if len(few) == 1 else f"trials {listed(map(str, few))} are"
    return f"{which} the odd one out{where}, with {odd} against {usual} in {plural(len(most), 'trial')}"


def disagreement(arms: Mapping[str, ArmDigests], across_arms: bool) -> str | None:
    """Digests that should agree and do not, beyond those that made a trial a mismatch. `arms` is by label."""
    for label, digests in arms.items():
        if digests.state == "varies-across-trials":
            return f"the digests{f' of {label}' if len(arms) > 1 else ''} disagree: {digests.text}"
    return difference_across_arms(arms) if across_arms else None


def difference_across_arms(arms: Mapping[str, ArmDigests]) -> str | None:
    """Arms may compute different bits on purpose, so this is a failure only under --same-digests."""
    by_series: dict[tuple[int, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for label, digests in arms.items():
        # An arm that disagrees with itself has no one value to hold against another's.
        for key, value in digests.usual.items() if not digests.state.startswith("varies") else ():
            by_series[key][value].append(label)
    differing = {name: by_value for (_, name), by_value in by_series.items() if len(by_value) > 1}
    if not differing:
        return None
    (name, by_value), *others = differing.items()
    values = "; ".join(f"{value} on {listed(labels)}" for value, labels in by_value.items())
    more = f", and in {plural(len(others), 'more case')}" if others else ""
    where = f" in {name}" if name else ""
    return f"the arms' digests differ{where} ({values}){more}"


def digest_letters(trials: Iterable[Trial]) -> dict[str, dict[str, str]]:
    """A letter for each value of each series, in the order first seen. Past Z they are all `*`."""
    letters: dict[str, dict[str, str]] = defaultdict(dict)
    for trial in trials:
        for series in stats_of(trial).series:
            known = letters[series_name(series.case, series.rank)]
            for group in series.digests:
                known.setdefault(group.value, chr(ord("A") + len(known)) if len(known) < 26 else "*")
    return dict(letters)


def named_hashes(stats: TrialStats) -> dict[str, tuple[str, ...]]:
    """Every hash that a trial reported, by a name that says where."""
    found: dict[str, list[str]] = defaultdict(list)
    for series in stats.series:
        name = series_name(series.case, series.rank)
        suffix = f" ({name})" if name else ""
        hashes = {"digest": [group.value for group in series.digests], **series.other_hashes}
        for key, values in hashes.items():
            found[key + suffix] += values
    for record in (stats.opened, *stats.results, *stats.objects):
        prefix = f"{record['table']}." if "table" in record else ""
        for key, value in _hashes_in(record, prefix):
            found[key].append(value)
    return {name: tuple(dict.fromkeys(values)) for name, values in found.items() if values}


def _hashes_in(record: Mapping[str, object], prefix: str) -> Iterable[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, Mapping) and prefix.count(".") < 4:
            yield from _hashes_in(value, f"{prefix}{key}.")
        elif isinstance(value, str) and _HASH_KEY.search(prefix + key):
            yield prefix + key, value
