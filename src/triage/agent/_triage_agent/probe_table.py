"""The table of probes. Each is a file in probes/, with a subclass of the `Probe` in oplog/probing.py."""

# By its name in `--ops`, which is also its file's: its class, and what it does.
PROBES = {
    "hash": ("Hash", "record the outputs' bits too"),
    "capture": ("Capture", ""),
    "provoke": ("Provoke", ""),
}
# Those with no words are for a search to set, and are not offered to users.
OFFERED_PROBES = {name: purpose for name, (_, purpose) in PROBES.items() if purpose}


def chosen_probes(spec: "str | None") -> "dict[str, str] | None":
    """Return each probe's parameter, from a spec such as `hash+delay=5`. None means that no log is kept."""
    chosen = dict(word.partition("=")[::2] for word in (spec or "").split("+") if word != "log")
    return chosen if chosen.keys() <= PROBES.keys() else None
