"""Which lines get the slow general path, when very many fit no template."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from triage.heartbeats.overrides import Overrides
from triage.heartbeats.parse.json_scan import LONGEST_LINE
from triage.heartbeats.parse.known_wording import HINTS

FREE_LINES = 10_000
# The last lines of each piece are always read, so that a new counter is found in the end.
_SAMPLE = 32
_THEN_A_NUMBER = rb"[^a-z\d\n]{0,12}\d"
# Patterns that start with a literal, which is found quickly.
_KNOWN_WORDING = (b"nan\\b", b"failed", *(hint + rb"[a-z]{0,5}" + _THEN_A_NUMBER for hint in HINTS))
_ANY_OBJECT = (rb"\{",)
_RECORDS = (b'"ev"', b"'ev'", b'"i"', b"digest", b"hash")


class Focus(NamedTuple):
    # Gives a word, in lower case, from the line of each counter found so far. An empty one is in every line.
    words: Callable[[], set[bytes]] = set
    # A live child writes faster than we read, so objects that cannot be heartbeats are passed over too.
    is_hurried: bool = False


class Sampler:
    def __init__(self, overrides: Overrides) -> None:
        self._overrides = overrides
        self._credit = FREE_LINES

    def wanted(
        self, data: bytes, starts: NDArray[np.intp], ends: NDArray[np.intp], focus: Focus
    ) -> NDArray[np.bool_]:
        pattern, maps = self._overrides.pattern, self._overrides.maps
        self._credit = max(self._credit + _SAMPLE - len(starts), -1)
        if len(starts) <= _SAMPLE or (
            not focus.is_hurried and (self._credit >= 0 or pattern or b"" in focus.words())
        ):
            return np.ones(len(starts), bool)
        is_wanted = ends - starts > LONGEST_LINE
        is_wanted[-_SAMPLE:] = True
        mapped = {each.key.rpartition(".")[2].lower().encode(errors="replace") for each in maps}
        words = map(_beside_a_number, (focus.words() | mapped) - {b""})
        patterns = [*_KNOWN_WORDING, *(_RECORDS if focus.is_hurried else _ANY_OBJECT), *words]
        lowered = data.lower()
        places = np.array([hit.start() for each in patterns for hit in re.finditer(each, lowered)], np.intp)
        lines = np.minimum(np.searchsorted(ends, places), len(ends) - 1)
        is_wanted[lines[(starts[lines] <= places) & (places < ends[lines])]] = True
        if pattern:
            texts = (
                data[start:end].decode(errors="replace")
                for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
            )
            is_wanted |= np.array(["\x1b" in text or pattern.search(text) is not None for text in texts])
        return is_wanted


def _beside_a_number(word: bytes) -> bytes:
    """Or, for a key whose value is text, before a colon or an equals sign."""
    word = re.escape(word)
    return rb"%s(?:%s|[\"']?[:=]|(?<=\d %s)|(?<=\d%s))" % (word, _THEN_A_NUMBER, word, word)
