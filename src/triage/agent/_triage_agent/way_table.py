"""The ways to make a rare failure frequent, and the spec that names one. The recorder shares this module.

A spec is WAY[=AMOUNT][/WHO][@SITE,...], such as `pause=20ms/main@train.py:8:record:9c1f`. A site is
FILE:LINE, FILE:FIRST-LAST, or FILE:LINE:FUNCTION:ANCHOR, where the anchor is a checksum of the line's text.
"""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import quote, unquote

PROVOKE_VARIABLE, LOG = "TRIAGE_PROVOKE", "provoke.log"
# It changes nothing, and lists the lines at which each way could act.
CONTROL = "none"


class Way(NamedTuple):
    # A clause, in which {amount} and {who} are filled, and the word that leads to its lines.
    phrase: str
    preposition: str = "at"
    # Its file in ways/, if it acts on ops, and the `--ops` that shows its effect.
    module: str | None = None
    ops: str | None = None
    # The default, in milliseconds. For the NoC it is in cycles.
    amount: float = 0
    # The pattern of what may stand for WHO.
    who: str = ""


WAYS = {
    "side-stream": Way("the side stream is delayed by {amount}", "at", "streams", "hash", 20),
    "main-stream": Way("the main stream is delayed by {amount}", "at", "streams", "hash", 20),
    "pause": Way("{who} is paused for {amount}", "before", amount=20, who=r"main|thread|child|rank\d+"),
    "empty": Way("what `empty` returns is filled with nan", "at", "unset", "hash"),
    "padding": Way("the tile padding is filled with nan", "at", "tiles", "hash"),
    "op-pause": Way("the host is paused for {amount} before each ttnn op", "at", "tiles", "log", 20),
    "noc": Way("each NoC {who} is delayed by {amount}", amount=1000, who="read|write|atomic"),
    CONTROL: Way("nothing is changed"),
}

_SPEC = re.compile(r"([a-z-]+)(?:=(\d{1,6}(?:\.\d+)?)(ms|s)?)?(?:/(\w+))?(?:@(.+))?")
_SITE = re.compile(r"([^:]+):(\d{1,9})(?:-(\d{1,9})|:(\w+):([0-9a-f]{4}))?")


class Site(NamedTuple):
    file: str
    line: int
    last: int
    function: str = ""
    anchor: str = ""

    def __str__(self) -> str:
        end = f"-{self.last}" if self.last != self.line else ""
        anchor = f":{self.function}:{self.anchor}" if self.anchor else end
        return f"{quote(self.file, errors='surrogateescape')}:{self.line}{anchor}"


class Spec(NamedTuple):
    way: str
    amount: float = 0
    who: str = ""
    # With none, it acts at every line.
    sites: tuple[Site, ...] = ()

    def __str__(self) -> str:
        amount = f"={self.amount:g}{'ms' * (self.way != 'noc')}" if WAYS[self.way].amount else ""
        sites = ",".join(map(str, self.sites))
        return self.way + amount + (self.who and f"/{self.who}") + (sites and f"@{sites}")


def parse_spec(text: str) -> Spec:
    """Raise ValueError, with the cause, if the text is no spec."""
    found = _SPEC.fullmatch(text.strip())
    if not found or found[1] not in WAYS:
        raise ValueError(f"it is not WAY[=AMOUNT][/WHO][@FILE:LINE], with a way of {', '.join(WAYS)}")
    name, amount, unit, who, listed = found.groups("")
    way, sites = WAYS[name], []
    if amount and (not way.amount or (unit and name == "noc")):
        raise ValueError(f"{name} takes {'a plain number of cycles' if way.amount else 'no amount'}")
    if (who or name == "noc") and not (who and re.fullmatch(way.who, who)):
        choices = way.who.replace("|", ", /").replace(r"\d+", "N")
        raise ValueError(f"{name} takes one of /{choices}" if choices else f"{name} takes no /{who}")
    for word in listed.split(",") if listed else ():
        site = _SITE.fullmatch(word)
        if not site or name == "noc":
            raise ValueError("noc takes no line" if site else f"{word} is not FILE:LINE")
        file = re.sub(r"^(\./)+", "", unquote(site[1], errors="surrogateescape"))
        sites.append(Site(file, int(site[2]), int(site[3] or site[2]), site[4] or "", site[5] or ""))
    return Spec(name, float(amount or way.amount) * (1000 if unit == "s" else 1), who, tuple(sites))
