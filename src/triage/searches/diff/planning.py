"""Tells what each side of a diff is, and checks it."""

import os
import re
import shlex
import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from triage.model.plan import Plan
from triage.model.search import Search
from triage.planning.searches import Planner
from triage.planning.settings import Settings
from triage.searches.diff import PORT, REFERENCE, SIDES
from triage.searches.diff.values import sketched_trial
from triage.session.layout import HEADER, sessions_folder
from triage.session.reader import SessionReader
from triage.session.unzip import looks_like_zip
from triage.text.errors import UserError

_NEEDS_A_SHELL = re.compile(r"^\w+=|[|&;<>$`*]")


def words_of(side: str, folder: str, has_python: bool) -> tuple[str, ...]:
    """Return the command for a side that is a script, a script with arguments, or a command."""
    is_file = os.path.isfile(os.path.join(folder, side))
    if not is_file and _NEEDS_A_SHELL.search(side):
        return "sh", "-c", side
    try:
        program, *rest = [side] if is_file else shlex.split(side)
    except ValueError:
        raise UserError(f"{side!r} is empty, or has an open quote. Give a script or a command.") from None
    program = os.path.expanduser(program)
    path = os.path.join(folder, program)
    if os.path.isfile(path) and program.endswith((".py", ".sh")):
        return "{python}" if program.endswith(".py") else "bash", program, *rest
    if has_python and program in ("python", "python3"):
        return "{python}", *rest
    if shutil.which(path):
        return os.path.join(".", program), *rest
    if not shutil.which(program):
        raise UserError(f"There is no script, program, session or bundle {program}. Check the path.")
    return program, *rest


def _recorded(side: str, sessions: str | None = None) -> Path | None:
    for path in (os.path.expanduser(side), os.path.join(sessions_folder(sessions), side)):
        if os.path.isfile(os.path.join(path, HEADER)) or (
            os.path.isfile(path) and looks_like_zip(Path(path))
        ):
            return Path(path).absolute()
    return None


def _start(settings: Settings) -> Settings:
    if not all(side in settings for side in SIDES):
        raise UserError(
            "`triage diff` needs a reference and a port, as in `triage diff reference.py port.py`."
        )
    if any(settings.get(key) for key in ("vary", "vary-env", "command", "repro", "args")):
        raise UserError(
            "`triage diff` runs its two sides. Put a side's arguments in quotes with it: 'port.py -n 2'."
        )
    if settings.get("ops", "values") != "values":
        raise UserError("`triage diff` records both sides with --ops values. Leave out --ops.")
    paths = {side: _recorded(settings[side], settings.get("sessions")) for side in SIDES}
    commands = [words_of(settings[side], ".", "python" in settings) for side in SIDES if not paths[side]]
    scripts = (Path(word).stem for word in (commands or [()])[-1] if word.endswith(".py"))
    return {
        "name": f"{next(scripts, PORT)}-diff",
        **settings,
        **{side: str(path) for side, path in paths.items() if path},
        "command": [*commands[-1]] if commands else ["true"],
        "ops": "values",
        "trials": len(SIDES),
    }


def _checked(plan: Plan, search: Search) -> Plan:
    """The plan's one arm is the port, if that is run. The recorder adds the other side's."""
    recorded = {side: path for side in SIDES if (path := _recorded(plan.settings.get(side, "")))}
    for side, path in recorded.items():
        with closing(SessionReader(path)) as reader:
            if sketched_trial(reader.read_all(), reader.folder, side) is None:
                raise UserError(
                    f"{path} has no sketches. Record it with `triage run --ops values`, and for a bundle "
                    "add --with-data, since sketches show some of your data. If they do not fit in a "
                    "bundle, bring the session's folder."
                )
    data = {"recorded": [*recorded], "has_python": "{python}" in plan.command}
    if not recorded:
        words_of(plan.settings.get(REFERENCE, ""), plan.cwd, False)
    arm = replace(plan.arms[0], name=REFERENCE if PORT in recorded else PORT)
    return replace(
        plan, search=replace(search, data={**data, REFERENCE: plan.settings.get(REFERENCE)}), arms=(arm,)
    )


def _disclosure(search: Search) -> list[str]:
    return [f"runs or reads, as the reference: {search.data.get(REFERENCE)}"]


PLANNER = Planner(_checked, _disclosure, _start)
