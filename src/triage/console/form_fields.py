"""The form's fields, and the settings that their text stands for."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from triage.planning.options import OPTION_BY_KEY
from triage.planning.settings import Settings, check_settings
from triage.planning.settings_text import factor_spec
from triage.text.errors import UserError

RUN = "run"
_SEARCHES = ("shrink", "bisect", "suspects")
_KINDS = (RUN, *_SEARCHES)


@dataclass(frozen=True)
class FormField:
    key: str
    label: str
    example: str = ""
    # If it has these, one is picked. The first sets nothing.
    choices: tuple[str, ...] = ()
    # The kinds of session that have it.
    kinds: tuple[str, ...] = _KINDS

    @property
    def is_switch(self) -> bool:
        return OPTION_BY_KEY[self.key].kind == "switch"

    def help(self, kind: str) -> str:
        return _HELP.get((self.key, kind)) or _HELP.get((self.key, None)) or OPTION_BY_KEY[self.key].help


KIND = FormField("search", "What to do", choices=_KINDS)
COMMAND = FormField("command", "Command", "python repro.py --dispatch {dispatch} --jsonl {jsonl}")
ARGUMENTS = FormField("args", "Arguments", "--iters 500")
# In groups, which a tall screen sets apart.
FIELDS = (
    (
        FormField("commits", "Commits", "v1.2..HEAD", kinds=("bisect",)),
        FormField("vary", "Vary", "dispatch=eth,worker"),
        FormField("vary-env", "Vary environment", "TT_METAL_WATCHER=1,unset"),
        FormField("trials", "Trials", "10"),
        FormField("confidence", "Confidence", "0.99", kinds=_SEARCHES),
        FormField("until-fail", "Until it fails", kinds=(RUN,)),
        FormField("until-decided", "Until decided", kinds=(RUN,)),
    ),
    (
        FormField("ops", "Op log", choices=("off", "log", "hash")),
        FormField("device-dump", "Device dump"),
        FormField("hold", "Hold a hang"),
    ),
    (
        FormField("stall", "Stall, seconds", "60"),
        FormField("timeout", "Timeout, seconds", "600"),
        FormField("fail-on", "Fail on", "loss.*nan"),
        FormField("same-digests", "Same digests"),
    ),
    (
        FormField("before", "Before each trial", "rm -rf ~/.cache/kernels"),
        FormField("on-stall", "At a stall", "dmesg | tail"),
        FormField("reset", "Reset", "tt-smi -r 0"),
    ),
    (
        FormField("device", "Device", "0"),
        FormField("devices", "Devices", "all"),
        FormField("jobs", "Jobs", "4"),
        FormField("slurm", "Slurm jobs", "16"),
        FormField("sbatch", "sbatch arguments", "--gres=gpu:1"),
    ),
    (
        FormField("python", "Interpreter", "~/venv/bin/python"),
        FormField("name", "Session name", "eth-hang"),
        FormField("junit", "JUnit file", "trials.xml"),
    ),
)
# By key and kind of session, where the option's own help says too little.
_HELP = {
    ("search", RUN): "run repeats the command, and compares its arms. ← and → choose a search",
    ("search", "shrink"): "shrink finds the smallest setting that still fails",
    ("search", "bisect"): "bisect finds the first bad commit; it checks out each commit in place",
    ("search", "suspects"): "suspects finds the switches that make the failure vanish or more frequent",
    (
        "command",
        None,
    ): "any command; it may use {jsonl}, {trial}, {trial_dir}, {python} and each varied {NAME}",
    ("args", None): "for the repro, after its own",
    ("vary", RUN): "NAME=a,b makes an arm of each value and fills {NAME}; put a space between several",
    ("vary", "shrink"): "values from the simplest to the one that fails, such as batch=1..64 fused=,--fused",
    ("vary", None): "NAME=value, the one setting that fails; it fills {NAME}",
    ("before", "bisect"): "the build, which runs once for each visit of a commit",
}


def settings_from(texts: Mapping[str, str], chosen: Settings) -> Settings:
    """An empty field sets nothing, so the repro's own setting holds."""
    given = {key: _value(key, text.strip()) for key, text in texts.items() if text.strip()}
    return check_settings({**given, **chosen}, "The form")


def text_of_setting(key: str, value: Any) -> str:
    match OPTION_BY_KEY[key].kind:
        case "factors":
            return shlex.join(factor_spec(*factor) for factor in value.items())
        case "words":
            return shlex.join(value)
        case "texts":
            return "|".join(value)
        case "seconds":
            return f"{value:.12g}"
    return str(value)


def _value(key: str, text: str) -> Any:
    kind = OPTION_BY_KEY[key].kind
    if kind in ("words", "factors"):
        try:
            # `\,` must reach the factor's own parser.
            return shlex.split(text.replace("\\,", "\\\\,") if kind == "factors" else text)
        except ValueError as error:
            raise UserError(f"{key}: {str(error).lower()}. Write it as you would in a shell.") from None
    try:
        return int(text) if kind == "count" else float(text) if kind == "seconds" else text
    except ValueError:
        return text
