"""Every option: the fields of `Plan`, those that a search declares, and the few below, which are neither."""

from triage.model.options import (
    ANY_SEARCH,
    ATTACH,
    CARDS,
    FILE_ONLY,
    GROUPS,
    LENGTH,
    READING,
    SESSION,
    VARYING,
    Option,
)
from triage.model.plan import PLAN_OPTIONS
from triage.model.search_table import SEARCHES, search_command

_ANY_COMMAND = "any command; it may use {jsonl}, {trial}, {trial_dir}, {python} and each varied {NAME}"
_COMMAND = "python repro.py --dispatch {dispatch} --jsonl {jsonl}"
_VARY = "one arm per value; fills {NAME}. NAME=,--flag varies a flag; \\, is a comma"
_VARY_ENV = "the same for an environment variable; unset removes it"
_WATCHER = "TT_METAL_WATCHER=1,unset"
_SURE = "how sure a search must be of its answer (default 0.95)"
_NO_FIELDS = (
    Option("repro", FILE_ONLY, "text", "a shipped repro's name or a script"),
    Option("command", FILE_ONLY, "words", _ANY_COMMAND, label="Command", example=_COMMAND),
    Option(
        "args", FILE_ONLY, "words", "for the repro, after its own", label="Arguments", example="--iters 500"
    ),
    Option("description", FILE_ONLY, "text", "one line for the launcher"),
    Option("arms", FILE_ONLY, "arms", "named arms, for a plan that is no full product"),
    Option("search", FILE_ONLY, "text", "the plan is that search", label="What to do", choices=SEARCHES),
    Option("vary", VARYING, "factors", _VARY, "NAME=a,b", "Vary", "dispatch=eth,worker"),
    Option("vary-env", VARYING, "factors", _VARY_ENV, "NAME=a,b,unset", "Vary environment", _WATCHER),
    Option("confidence", LENGTH, "probability", _SURE, "P", "Confidence", "0.99", only=ANY_SEARCH),
    Option("pids", FILE_ONLY, "texts", "processes of a running job", only=ATTACH),
    Option("slurm-job", CARDS, "text", "look at this job, on all its nodes", "ID", only=ATTACH),
    Option("log", READING, "text", "the job's log, if its open files do not show it", "FILE", only=ATTACH),
    Option("python", SESSION, "text", "the repro's interpreter", "PATH", "Interpreter", "~/venv/bin/python"),
    Option(
        "name",
        SESSION,
        "text",
        "the session's name (default: the repro's)",
        "NAME",
        "Session name",
        "eth-hang",
    ),
    Option(
        "sessions", SESSION, "text", "where sessions land (default $TRIAGE_SESSIONS, else ./sessions)", "DIR"
    ),
    Option(
        "junit", SESSION, "text", "also write the trials as JUnit XML", "FILE", "JUnit file", "trials.xml"
    ),
    Option("headless", SESSION, "switch", "no console (the default without a terminal)"),
    Option("json", SESSION, "switch", "no console; print the summary JSON, alone, on stdout"),
)
_OF_SEARCHES = [
    option for command in map(search_command, SEARCHES) for option in (*command.operands, *command.options)
]
OPTIONS = tuple(
    sorted([*PLAN_OPTIONS, *_NO_FIELDS, *_OF_SEARCHES], key=lambda option: GROUPS.index(option.group))
)
OPTION_BY_KEY = {option.key: option for option in OPTIONS}
# These say where the results go, and are no part of the plan.
OUTPUT_KEYS = ("sessions", "junit", "headless", "json")
# What `Plan.settings` keeps. The command, the arms and the interpreter are fields of their own.
STORED_KEYS = {option.key for option in OPTIONS if option.is_flag or option.only} - {*OUTPUT_KEYS, "python"}
