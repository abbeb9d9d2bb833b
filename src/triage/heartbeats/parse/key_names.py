"""What the name of a key says that it holds."""

import re
from typing import NamedTuple

from triage.heartbeats.overrides import unit_named


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# In order of preference. A weak counter also numbers things that are no iterations.
STRONG_COUNTERS = _words("i iter iteration global_step step it itr")
WEAK_COUNTERS = _words("trial rep repeat repetition replay round loop run counter batch epoch seq idx index")
HASH_WORDS = _words("digest hash checksum sha256 sha512 sha1 sha md5 crc32 crc xxh64 xxhash fingerprint")

_COUNTERS = STRONG_COUNTERS + WEAK_COUNTERS
_COUNTER_SUFFIXES = _words("id idx index no num number count")
_DURATION_WORDS = _words("latency duration dt lat dur took delta time elapsed wall walltime runtime total")
_DURATION_QUALIFIERS = _words("iter iteration step loop replay batch run exec execution taken per")
_TOTAL_WORDS = frozenset(_words("elapsed total cumulative wall walltime runtime uptime since"))
_NO_DURATION = frozenset(_words("per timeout limit budget interval deadline eta remaining sleep stall"))
_CLOCKS = _words("t ts timestamp time_stamp unix_time unixtime datetime asctime")
_OUTPUT_WORDS = frozenset(_words("output outputs out result actual device tensor hex"))
_NO_OUTPUT = frozenset(
    _words("ref reference expected golden cpu input inputs in git commit config model weights file program")
)
_LABELS = {"case": "case", "rank": "rank", "global_rank": "rank", "local_rank": "rank"}

_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_SEPARATORS = re.compile(r"[\W_]+")


# What a line speaks of that names an iteration's number without being one.
BANNER = re.compile(
    r"(?<![a-z])(?:val(?![a-z])|valid|eval|sav(?:e|ing)|checkpoint|ckpt|resum|restor"
    r"|starts|(?:test|dev)[_ ]?(?:loss|acc)|test(?:ing)?:? +\[)",
    re.IGNORECASE,
)
PER_STEP = re.compile(r"step|iter|batch|latency|(?<![a-z])(?:dt|it|per|took)(?![a-z])", re.IGNORECASE)


def may_be_total(key: str) -> bool:
    return re.search(r"(?i)time|wall|dur", key) is not None and not PER_STEP.search(key)


class KeyMeaning(NamedTuple):
    """Of the keys for one field, the lowest `priority` wins. From GUESS up, it makes no iteration."""

    field: str
    priority: int = 0
    unit: str | None = None
    may_be_total: bool = False


GUESS = 100
# From this priority up, a digest's key has a second word, as `output_hash` does.
QUALIFIED_HASH = 20
# From this priority up, a counter as often numbers the rows of a table.
LIST_INDEX = GUESS + _COUNTERS.index("batch")
# A hash that is compared between hosts, but is not the output's digest.
OTHER_HASH = "hash"


def meaning_of(key: str) -> KeyMeaning | None:
    spaced = _CAMEL_HUMP.sub(" ", key).replace("/", " per ").lower()
    words = [word for word in _SEPARATORS.split(spaced) if word]
    if not words:
        return None
    name = "_".join(words)
    if name in _LABELS:
        return KeyMeaning(_LABELS[name], list(_LABELS).index(name))
    if name in _CLOCKS or words[0] in _CLOCKS[1:3]:
        return KeyMeaning("t")
    return _as_counter(words) or _as_hash(words) or _as_duration(words)


def _as_counter(words: list[str]) -> KeyMeaning | None:
    name = "_".join(words[:-1] if len(words) > 1 and words[-1] in _COUNTER_SUFFIXES else words)
    if name not in _COUNTERS or words == ["run", "id"]:
        return None
    return KeyMeaning("i", _COUNTERS.index(name) + (0 if name in STRONG_COUNTERS else GUESS))


def _as_hash(words: list[str]) -> KeyMeaning | None:
    kinds = [word for word in words if word in HASH_WORDS]
    rest = set(words) - set(kinds)
    if not kinds or (words[-1] not in kinds and not rest <= _OUTPUT_WORDS | _NO_OUTPUT):
        return None
    if rest & _NO_OUTPUT:
        return KeyMeaning(OTHER_HASH)
    priority = HASH_WORDS.index(kinds[0]) + (QUALIFIED_HASH if rest else 0)
    return KeyMeaning("digest", priority if rest <= _OUTPUT_WORDS else GUESS)


def _as_duration(words: list[str]) -> KeyMeaning | None:
    unit = unit_named(words[-1]) or unit_named(words[0])
    stem = [word for word in words if not unit_named(word) and word != "in"]
    if words[-2:-1] == ["per"] and unit_named(words[-1]):
        return None
    core = [word for word in stem if word not in _DURATION_QUALIFIERS]
    is_total_word = stem == ["time"] or not _TOTAL_WORDS.isdisjoint(stem)
    if stem == ["dt"]:
        unit = unit or "s"
    if (core or unit) and words != ["s"] and all(word in _DURATION_WORDS for word in core):
        # A key that states its unit beats one that does not, and a duration beats what may be a total.
        priority = len(stem) + (10 if is_total_word else 0) + (0 if unit else 20)
        return KeyMeaning("ms", priority, unit, is_total_word)
    if unit and stem and _NO_DURATION.isdisjoint(stem):
        return KeyMeaning("ms", GUESS, unit, is_total_word)
    return None
