"""The tracks of one or two streams, and which of them are the trial's iterations."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from triage.heartbeats.rows import FEWEST_LINES, MISMATCH, Lane, Rows, Tier, Total, in_stream_order
from triage.heartbeats.series.builder import Track
from triage.heartbeats.series.deduplicate import Twins
from triage.heartbeats.series.running_total import RunningTotal
from triage.model.heartbeats import Series

MOST_SERIES = 1024
OTHER_CASES = "(other cases)"

# How many counters, over all lanes, are remembered while one stream leads the other.
_LEAD_WITH_ROWS = 1 << 20
_LEAD_WITHOUT_ROWS = 1 << 15


def surest_tier(counts: Mapping[Tier, int]) -> Tier | None:
    """A single line of a surer kind, such as a closing summary, does not overrule a loop."""
    seen = [tier for tier, count in counts.items() if count >= FEWEST_LINES.get(tier, 1)]
    return max(seen, key=lambda tier: (tier >= Tier.NATIVE or counts[tier] > 1, tier), default=None)


class Lanes:
    def __init__(self, streams: Sequence[str], keep_rows: bool) -> None:
        self.streams = list(streams)
        self.counts: dict[str, Counter[Tier]] = {stream: Counter() for stream in streams}
        # The lines of each tier in the stream that has most of them.
        self.most: Counter[Tier] = Counter()
        # The tier whose lines are the iterations.
        self.tier: Tier | None = None
        self._keep_rows = keep_rows
        self._twins: dict[Lane, Twins] = {}
        # For each lane, its most preferred stream and its turn in that stream.
        self._order: dict[Lane, tuple[int, int]] = {}
        self._tracks_made = 0

    def within_limit(self, batch: dict[Lane, Rows]) -> dict[Lane, Rows]:
        """Lanes past the limit share one. Their digests may rightly differ, so those are left out."""
        room = MOST_SERIES - len(self._twins)
        if len(batch) <= room:
            return batch
        parts: dict[Lane, list[Rows]] = defaultdict(list)
        for lane, rows in batch.items():
            room -= lane not in self._twins
            if lane in self._twins or room >= 0:
                parts[lane].append(rows)
            else:
                texts = {key: column for key, column in rows.texts.items() if key == MISMATCH}
                parts[Lane(lane.tier, OTHER_CASES, None)].append(replace(rows, texts=texts))
        return {lane: in_stream_order(pieces) for lane, pieces in parts.items()}

    def add(self, stream: str, lane: Lane, rows: Rows, total: Total, growth: float) -> None:
        side = self.streams.index(stream)
        twins = self._twins.get(lane) or self._twins.setdefault(lane, Twins(self._keep_rows))
        if side not in twins.tracks:
            twins.tracks[side] = Track(lane.case, lane.rank, stream, self._keep_rows)
            self._tracks_made += 1
            place = (side, self._tracks_made)
            self._order[lane] = min(self._order.get(lane, place), place)
        advancing = twins.tracks[side].add(rows, total, growth)
        self.counts[stream][lane.tier] += len(rows)
        self.most[lane.tier] = max(self.most[lane.tier], self.counts[stream][lane.tier])
        if lane.tier != self.tier:
            self.tier = surest_tier(self.most)
        if len(self.streams) > 1:
            lead = _LEAD_WITH_ROWS if self._keep_rows else _LEAD_WITHOUT_ROWS
            twins.note(side, advancing, max(lead // len(self._twins), 1))

    def set_aside(self, tier: Tier | None) -> int:
        """The most lines of any other tier that could well be a loop."""
        counts = self.most
        return max((counts[other] for other in counts if other != tier and other > Tier.TABULAR), default=0)

    def series(self, tier: Tier | None) -> tuple[Series, ...]:
        lanes = sorted((lane for lane in self._twins if lane.tier == tier), key=self._order.__getitem__)
        return tuple(self._twins[lane].series() for lane in lanes if not self._is_untagged_copy(lane))

    def totals(self, tier: Tier | None) -> list[RunningTotal]:
        chosen = (twins for lane, twins in self._twins.items() if lane.tier == tier)
        return [track.total for twins in chosen for track in twins.tracks.values() if track.total]

    def _is_untagged_copy(self, lane: Lane) -> bool:
        """A launcher tags what ranks print, but not the same records as they write them to the file."""
        tracks = self._twins[lane].tracks
        if lane.rank is not None or list(tracks) != [0] or not self.counts[self.streams[-1]][lane.tier]:
            return False
        return any(
            other[:2] == lane[:2]
            and list(twins.tracks) == [1]
            and twins.tracks[1].first_row == tracks[0].first_row
            for other, twins in self._twins.items()
            if other.rank is not None
        )
