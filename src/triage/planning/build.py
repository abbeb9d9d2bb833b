"""From settings to a plan that is known to be sound."""

import dataclasses
import difflib
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from triage.agent._triage_agent.probe_table import OFFERED_PROBES, chosen_probes
from triage.analysis.trial.pytest_hint import silence_hint
from triage.devices.vendors import NO_VENDOR, VENDORS
from triage.heartbeats.overrides import parse_overrides
from triage.model.plan import BUILT_IN_PLACEHOLDERS, PLACEHOLDER, Plan
from triage.model.search import Search, integers_in
from triage.model.search_table import SEARCHES
from triage.planning.arms import make_arms
from triage.planning.attach import attach_plan
from triage.planning.catalog import read_repro
from triage.planning.interpreters import choose_python, unmet_needs
from triage.planning.merge_settings import gather
from triage.planning.options import OPTION_BY_KEY, STORED_KEYS
from triage.planning.provoking import with_provocation
from triage.planning.script_imports import imports_of
from triage.planning.searches import at_the_start, checked_search
from triage.planning.settings import Settings, plan_fields
from triage.planning.workers import check_workers, worker_warnings
from triage.session.layout import HEADER, JOURNAL
from triage.text.errors import UserError

_PYTHON = re.compile(r"python[\d.]*")
_SCRIPT_SUFFIXES = (".py", ".sh")
_MOST_ATTACHED = 2000
# One with no fallback, as in ${NAME:-x}, that neither triage nor a vendor's setup gives a hook.
_HOOK_VARIABLE = re.compile(r"\$\{?(?!TRIAGE_|TT_|CUDA_)([A-Z][A-Z\d_]+)\b(?![-:+=?])")


def make_plan(settings: Settings) -> Plan:
    typed = gather(settings)
    if "pids" in typed or "slurm-job" in typed:
        _check(plan := attach_plan(typed))
        return plan
    settings = at_the_start(typed)
    command, script = _command_and_script(settings)
    repro = read_repro(Path(settings["repro"])) if "repro" in settings else None
    shipped = repro is not None and repro.shipped
    python = _interpreter(settings, command, script, shipped)
    arms, notes = make_arms(settings, lambda needs: unmet_needs(python, needs))
    fields = plan_fields(settings)
    # A search may have completed one of its own options, such as a session's name to its path.
    own = {key: settings[key] for key in typed if OPTION_BY_KEY[key].only in SEARCHES and key in settings}
    fields["settings"] = {key: value for key, value in {**typed, **own}.items() if key in STORED_KEYS}
    name = settings.get("name") or (repro.name if repro else Path(script or command[0]).stem)
    fields |= {"name": name, "command": command, "arms": arms, "python": python, "script": script}
    if "search" in settings:
        fields["search"] = Search(settings["search"], settings.get("confidence", Search.confidence))
    plan = Plan(**fields, cwd=os.getcwd(), shipped=shipped, stall_given="stall" in settings)
    attach = tuple(file for name in plan.attach for file in _files_to_attach(os.path.expanduser(name)))
    plan = dataclasses.replace(plan, attach=attach, defaults_note=typed.defaults_note)
    _check(plan)
    check_workers(plan)
    _check_placeholders(plan, settings.get("vary", {}))
    plan = with_provocation(checked_search(plan))
    return dataclasses.replace(plan, notes=(*notes, *plan.notes, *_warnings(plan), *worker_warnings(plan)))


def _files_to_attach(name: str) -> list[str]:
    """List a folder's files, but no hidden one, such as .env or .git, and no earlier session."""
    if not os.path.isdir(name):
        return [name]
    found: list[str] = []
    for folder, folders, files in os.walk(name):
        if os.path.exists(os.path.join(folder, JOURNAL)) and os.path.exists(os.path.join(folder, HEADER)):
            folders[:] = files[:] = []
        folders[:] = sorted(inner for inner in folders if not inner.startswith((".", "__pycache__")))
        paths = (os.path.join(folder, file) for file in sorted(files) if not file.startswith("."))
        found += map(os.path.normpath, filter(os.path.isfile, paths))
        if len(found) > _MOST_ATTACHED:
            raise UserError(
                f"Cannot attach {name}: it has over {_MOST_ATTACHED:,} files. Attach an archive of it."
            )
    if not found:
        raise UserError(f"Cannot attach {name}: it has no files but hidden ones. Give --attach their paths.")
    return found


def _command_and_script(settings: Settings) -> tuple[tuple[str, ...], str | None]:
    arguments = settings.get("args", [])
    if "repro" in settings and "command" in settings:
        raise UserError(
            "The plan has both 'repro' and 'command'. Keep one; a repro's arguments go in 'args'."
        )
    if "repro" in settings:
        return (*_runner_of(Path(settings["repro"])), "{script}", *arguments), settings["repro"]
    words = [*settings.get("command", []), *arguments]
    if not words or not words[0]:
        raise UserError(
            "There is nothing to run. Name a repro, a script or a plan, or put a command after --."
        )
    if "python" in settings and words[0] in ("python", "python3"):
        words[0] = "{python}"
    return tuple(words), next(_scripts_among(words), None)


def _runner_of(script: Path) -> tuple[str, ...]:
    with script.open("rb") as file:
        first_line = file.readline(200)
    if script.suffix == ".py" or re.match(rb"#!.*python", first_line):
        return ("{python}",)
    if first_line.startswith((b"#!", b"\x7fELF")) and os.access(script, os.X_OK):
        return ()
    if script.suffix == ".sh":
        return ("bash",)
    raise UserError(f"{script.name} is no script or plan. To look at a log or a bundle, use `triage open`.")


def _scripts_among(words: Sequence[str]) -> Iterator[str]:
    """Also inside `sh -c '...'` and pytest's `file::test`."""
    for word in words:
        for name in (word, *re.split(r"::|[\s;&|'\"]", word)):
            if name.endswith(_SCRIPT_SUFFIXES) and os.path.isfile(name):
                yield os.path.abspath(name)


def _interpreter(settings: Settings, command: Sequence[str], script: str | None, shipped: bool) -> str:
    if "python" not in settings:
        if shipped and settings.get("simulated"):
            # The demo needs only what triage itself has, so it runs whatever environment is active.
            return sys.executable
        # Behind a wrapper, the interpreter is a later word.
        later = (word for word in command[1:] if _PYTHON.fullmatch(Path(word).name))
        if named := next(filter(None, map(_python_behind, (command[0], *later))), None):
            return named
    needs = settings.get("needs") or (imports_of(Path(script)).packages if script else ())
    return choose_python(settings.get("python"), needs)


def _python_behind(program: str) -> str | None:
    """The interpreter that a command such as `python` or `pytest` runs under."""
    found = shutil.which(program)
    if found is None or _PYTHON.fullmatch(Path(found).name):
        return found and os.path.abspath(found)
    try:
        with open(found, "rb") as file:
            named = re.fullmatch(rb"#!(/\S*/python[\d.]*)\s*", file.readline(400))
    except OSError:
        return None
    return os.fsdecode(named[1]) if named else None


def _check(plan: Plan) -> None:
    parse_overrides(plan.map, plan.pattern)
    if plan.vendor not in (None, NO_VENDOR, *VENDORS):
        raise UserError(f"There is no vendor {plan.vendor}. Give {', '.join(VENDORS)} or {NO_VENDOR}.")
    if plan.ops is not None and chosen_probes(plan.ops) is None:
        probes = ", or ".join(f"{name} to {purpose}" for name, purpose in OFFERED_PROBES.items())
        raise UserError(f"There is no --ops {plan.ops}. Give log, or {probes}.")
    for name, parameter in (chosen_probes(plan.ops) or {}).items():
        if (name == "watch" or (name == "hash" and parameter)) and not parameter.isdecimal():
            number = "the number of a line" if name == "watch" else "how many ops to leave out"
            raise UserError(f"--ops {name}= needs {number}, as in {name}=10.")
    if plan.until_decided and len(plan.arms) < 2:
        raise UserError(
            "--until-decided compares arms, and there is only one. Add --vary, or use --until-fail."
        )
    for name in plan.attach:
        if not (os.path.isfile(name) and os.access(name, os.R_OK)):
            raise UserError(
                f"Cannot attach {name}: it is no file or folder that can be read. Check the path."
            )
    for flag, patterns in (("--redact", plan.redact), ("--fail-on", plan.fail_on)):
        for pattern in patterns:
            try:
                re.compile(pattern)
            except (re.error, RecursionError, OverflowError) as error:
                raise UserError(
                    f"{flag} {shlex.quote(pattern)} is no regular expression: {error}. Escape it."
                ) from None
    if "" in plan.fail_on:
        raise UserError("--fail-on is empty, so every line would match. Give it a pattern, such as FAILED.")


def _check_placeholders(plan: Plan, varied: Settings) -> None:
    used = {name for text in plan.command for name in PLACEHOLDER.findall(text)}
    flags = {word.partition("=")[0].replace("_", "-") for word in plan.command}
    for name in _unfilled(plan):
        if f"--{name}".replace("_", "-") in flags:
            raise UserError(f"{{{name}}} in the command has no value. Give it some with --vary {name}=a,b.")
    # A hook can tell the arms apart by $TRIAGE_ARM.
    for name in varied if not plan.hooks else ():
        if name not in used:
            near = difflib.get_close_matches(name, sorted(used), n=1)
            remedy = f"It has {{{near[0]}}}: spell them alike" if near else "Put it there, or use --vary-env"
            raise UserError(
                f"The command has no {{{name}}}, so the arms of --vary {name} would not differ. {remedy}."
            )


def _unfilled(plan: Plan) -> list[str]:
    """Only a word or an option's value counts: braces inside code, as after `python -c`, are the code's."""
    known = set(BUILT_IN_PLACEHOLDERS).union(set.intersection(*(set(arm.factors) for arm in plan.arms)))
    if plan.spreads_over_cards or plan.device:
        known.add("device")
    found = (PLACEHOLDER.fullmatch(re.sub(r"^-[\w-]+=", "", word)) for word in plan.command)
    return [each[1] for each in found if each and each[1] not in known]


def _warnings(plan: Plan) -> Iterator[str]:
    for name in _unfilled(plan):
        yield f"{{{name}}} is no placeholder, so it is passed as it is. --vary {name}=a,b would fill it."
    for name, value in plan.arms[0].factors.items() if not plan.search else ():
        if len(integers_in(value) or ()) > 1:
            yield (
                f"{name}={value} is passed as it is, since only `shrink` reads ranges. List the "
                "values with commas."
            )
    if hint := silence_hint(plan.command):
        yield f"{hint}."
    for hook, command in plan.hooks.items():
        for name in dict.fromkeys(_HOOK_VARIABLE.findall(command)):
            is_set = all(name in arm.environment(os.environ) for arm in plan.arms)
            if not is_set and not re.search(rf"(?<![$\w{{]){name}\b|\bP?PID\b|(?:^|\s)\. ", command):
                yield f"The {hook} hook uses ${name}, which is not set, so it will fail."
    if (plan.until_fail or plan.until_decided) and plan.trials == 1:
        yield "--trials is the cap of --until-fail and --until-decided, and it is 1."
