"""The table of probes. Each is a file in probes/, with a subclass of the `Probe` in oplog/probing.py."""

# By its name in `--ops`, which is also its file's: its class, and what it does.
PROBES = {
    "hash": ("Hash", "record the outputs' bits too"),
    "twice": ("Twice", "run each op again on equal inputs, and check that those are as they were written"),
    "golden": ("Golden", "hold each op against float64, or ttnn's golden function"),
    "values": ("Values", "record a sketch of each output, for triage diff"),
    "watch": ("Watch", ""),
    "capture": ("Capture", ""),
    "provoke": ("Provoke", ""),
}
# Those with no words are for a search to set, and are not offered to users.
OFFERED_PROBES = {name: purpose for name, (_, purpose) in PROBES.items() if purpose}


def chosen_probes(spec: "str | None") -> "dict[str, str] | None":
    """Return each probe's parameter, from a spec such as `hash+delay=5`. None means that no log is kept."""
    chosen = dict(word.partition("=")[::2] for word in (spec or "").split("+") if word != "log")
    return chosen if chosen.keys() <= PROBES.keys() else None
