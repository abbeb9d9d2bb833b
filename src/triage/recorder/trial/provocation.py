"""What `--provoke` has done in a running trial. The agent's half is in its ways/sites.py."""

import json
from contextlib import suppress
from pathlib import Path

from triage.agent._triage_agent.way_table import LOG
from triage.model.command import PROVOKED
from triage.model.finding import DETAIL, Finding
from triage.text.source import FileSource

_CHUNK, _MOST_TIMEOUTS = 1 << 22, 50


class ProvocationLog:
    def __init__(self, trial_folder: Path) -> None:
        self._source, self._offset = FileSource(trial_folder / LOG), 0
        self._has_acted = False
        self._timeouts: dict[str, None] = {}
        # The seconds in which some delay was on, when the last one ends, and how many have been given out.
        self._delayed = self._until = self._given = 0.0

    def new_delay(self, now: float) -> float:
        """Return how long the trial has been held up since the last call. Delays that overlap count once."""
        data = self._source.read(self._offset, _CHUNK)
        self._offset += data.rfind(b"\n") + 1
        for line in data.split(b"\n")[:-1]:
            with suppress(ValueError):
                match json.loads(line):
                    case ["acted", float(start) | int(start), float(end) | int(end)]:
                        self._delayed += max(end - max(start, self._until), 0)
                        self._has_acted, self._until = True, max(self._until, end)
                    case ["timeout", str(place)] if len(self._timeouts) < _MOST_TIMEOUTS:
                        self._timeouts[place] = None
        new = max(self._delayed - max(self._until - now, 0) - self._given, 0)
        self._given += new
        return new

    def finding(self) -> Finding:
        data = {"acted": self._has_acted, "delayed": round(self._given, 3), "timeouts": [*self._timeouts]}
        text = "triage provoked the script" if self._has_acted else "the script was not provoked"
        return Finding(PROVOKED, text, DETAIL, data=data)
