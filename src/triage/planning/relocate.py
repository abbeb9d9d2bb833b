"""Points a plan at copies of its input files."""

import posixpath
import re
import shlex
from collections.abc import Container, Mapping
from dataclasses import replace

from triage.model.environment import InputFile
from triage.model.plan import Plan


def original_place(file: InputFile, plan: Plan) -> str:
    """Where the file lay on the machine that recorded it, as an absolute path."""
    base = posixpath.dirname(plan.script or "") if file.role == "helper" else ""
    return absolute(posixpath.join(base, file.path), plan)


def absolute(path: str, plan: Plan) -> str:
    return "/" + posixpath.normpath(posixpath.join("/", plan.cwd, path)).lstrip("/")


def relocated(plan: Plan, moves: Mapping[str, str], folders: Container[str] = ()) -> Plan:
    """`moves` gives each new path by its original place. Of `folders`, only an absolute path is changed."""

    def is_moved(text: str) -> bool:
        place = absolute(text, plan)
        return bool(text) and place in moves and (place not in folders or text.startswith("/"))

    def word(text: str) -> str:
        option, equals, value = text.partition("=")
        # pytest names a test after its file.
        file, colons, test = text.partition("::")
        if is_moved(file):
            return moves[absolute(file, plan)] + colons + test
        if is_moved(value):
            return option + equals + moves[absolute(value, plan)]
        return shell(text) if " " in text else text

    def shell(text: str) -> str:
        def moved(found: re.Match[str]) -> str:
            is_path = is_moved(found[0]) and re.search("[./]", found[0])
            return shlex.quote(moves[absolute(found[0], plan)]) if is_path else found[0]

        return re.sub(r"""[^\s'"=;&|<>()]+""", moved, text)

    arms = [
        replace(
            arm,
            values={name: word(value) for name, value in arm.values.items()},
            env={name: value and word(value) for name, value in arm.env.items()},
        )
        for arm in plan.arms
    ]
    factors = plan.search.factors if plan.search else ()
    factors = tuple(replace(factor, values=tuple(map(word, factor.values))) for factor in factors)
    return replace(
        plan,
        search=plan.search and replace(plan.search, factors=factors),
        command=tuple(map(word, plan.command)),
        arms=tuple(arms),
        script=plan.script and word(plan.script),
        attach=tuple(map(word, plan.attach)),
        before=plan.before and shell(plan.before),
        on_stall=plan.on_stall and shell(plan.on_stall),
        reset=plan.reset and shell(plan.reset),
    )
