"""Every setting of a run, once: the command line, plan.toml and `[tool.triage]` all read this table."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

OptionKind = Literal["switch", "text", "texts", "words", "count", "seconds", "probability", "factors", "arms"]


@dataclass(frozen=True)
class Option:
    key: str
    kind: OptionKind
    help: str
    # None for a setting that only a file can hold; empty for a switch.
    metavar: str | None = None
    # The task that it serves, as a heading in --help.
    group: str = ""


def _group(title: str, *options: Option) -> list[Option]:
    return [replace(option, group=title) for option in options]


OPTIONS = (
    *_group(
        "in a plan file only",
        Option("repro", "text", "a shipped repro's name or a script"),
        Option("command", "words", "any command, in place of a repro"),
        Option("args", "words", "the repro's arguments"),
        Option("description", "text", "one line for the launcher"),
        Option("arms", "arms", "named arms, for a plan that is no full product"),
        Option("needs", "texts", "modules that the repro imports, or cuda, or nvcc"),
        Option("files", "texts", "files beside the script that belong in the bundle"),
        Option("simulated", "switch", "mark every view and report as simulated"),
        Option("search", "text", "shrink, bisect or suspects: the plan is that search"),
        Option("commits", "text", "GOOD..BAD, the commits that bisect searches"),
    ),
    *_group(
        "what to vary",
        Option(
            "vary",
            "factors",
            "one arm per value; fills {NAME}. NAME=,--flag varies a flag; \\, is a comma",
            "NAME=a,b",
        ),
        Option(
            "vary-env", "factors", "the same for an environment variable; unset removes it", "NAME=a,b,unset"
        ),
    ),
    *_group(
        "how long to run",
        Option(
            "trials", "count", "trials per arm (default 1); for a search, the most in all (default 2000)", "N"
        ),
        Option("until-fail", "switch", "stop at the first failure; --trials is the cap", ""),
        Option("until-decided", "switch", "stop once the arms are known to differ; --trials is the cap", ""),
        Option("confidence", "probability", "how sure a search must be of its answer (default 0.95)", "P"),
    ),
    *_group(
        "what counts as a failure",
        Option(
            "stall", "seconds", "seconds without progress that make a stall in the loop (default 60)", "S"
        ),
        Option("startup", "seconds", "the same before the first iteration (default 10 times --stall)", "S"),
        Option("teardown", "seconds", "the same after done (default 5 times --stall)", "S"),
        Option(
            "grace", "seconds", "a stall that lasts this much longer is a hang (default half of --stall)", "S"
        ),
        Option("timeout", "seconds", "the longest a trial may take; at it, the trial is a hang", "S"),
        Option("fail-on", "texts", "a line of output that matches makes the trial a mismatch", "REGEX"),
        Option("same-digests", "switch", "the digests of all arms and cards must agree too", ""),
    ),
    *_group(
        "look deeper",
        Option(
            "ops", "text", "record every torch or ttnn op; hash also records its outputs' bits", "log|hash"
        ),
        Option(
            "device-dump", "switch", "at a hang, ask the card what it runs: a CUDA core dump or tt-triage", ""
        ),
        Option("hold", "switch", "leave a hung trial alive until it is released", ""),
        Option("no-stacks", "switch", "capture no stacks from outside, and add no thread to the child", ""),
        Option("no-telemetry", "switch", "do not poll the device", ""),
    ),
    *_group(
        "hooks",
        Option("before", "text", "shell hook before each trial", "CMD"),
        Option("on-stall", "text", "shell hook at a stall, once the evidence is on disk", "CMD"),
        Option("reset", "text", "shell hook after a hang, a crash or a kill", "CMD"),
        Option("hook-timeout", "seconds", "deadline of a hook (default 300)", "S"),
    ),
    *_group(
        "cards and workers",
        Option("device", "text", "the card to lock, watch and name in hooks", "ID"),
        Option("devices", "text", "one worker on each of these cards; {device} is its id", "all|ID,ID"),
        Option("jobs", "count", "N workers with no card, for work on the CPU", "N"),
        Option("slurm", "count", "N workers as a Slurm job array; the sessions folder must be shared", "N"),
        Option("sbatch", "text", "arguments for sbatch, such as '--gres=gpu:1 --time=2:00:00'", "ARGS"),
        Option("allow-holder", "texts", "a process, such as a daemon, that may hold the card", "NAME|PID"),
        Option("vendor", "text", "tenstorrent, nvidia or none (default: whichever has a card here)", "NAME"),
        Option("lock-file", "text", "lock this file too, to take turns with another tool", "FILE"),
        Option("no-lock", "switch", "take no device lock", ""),
        Option("no-reset", "switch", "go on after a dirty ending without waiting for a reset", ""),
    ),
    *_group(
        "reading output",
        Option("map", "texts", "read a heartbeat field from another key", "FIELD=KEY[:UNIT]"),
        Option("pattern", "text", "read heartbeats from plain lines, by named groups", "REGEX"),
    ),
    *_group(
        "the session and its bundle",
        Option("python", "text", "the repro's interpreter", "PATH"),
        Option("collect", "texts", "keep matching files that a trial wrote", "GLOB"),
        Option("attach", "texts", "put an input file in the bundle", "FILE"),
        Option("redact", "texts", "also remove this from the bundle and the report", "REGEX"),
        Option("name", "text", "the session's name (default: the repro's)", "NAME"),
        Option("sessions", "text", "where sessions land (default $TRIAGE_SESSIONS, else ./sessions)", "DIR"),
        Option("junit", "text", "also write the trials as JUnit XML", "FILE"),
        Option("headless", "switch", "no console (the default without a terminal)", ""),
        Option("json", "switch", "no console; print the summary JSON, alone, on stdout", ""),
    ),
)
OPTION_BY_KEY = {option.key: option for option in OPTIONS}
