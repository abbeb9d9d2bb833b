"""What a console or a command can ask of the recorder."""

from dataclasses import dataclass
from typing import Literal

Action = Literal[
    "toggle",  # end the trial and stay on `arm`, or on the next arm if None
    "alternate",  # back to balanced rounds
    "rerun",  # one more trial of `arm`
    "stop",  # end the trial and the plan
    "resume",  # go on with the plan, with `number` more trials per arm
    "pause",  # start no trial after this one
    "hold",  # leave the next hang alive
    "no-hold",
    "release",  # end a hold, or confirm a reset by hand
    "dump",  # capture stacks now
    "hung",  # take the running trial for hung, without waiting for its allowance
    "add-value",  # `text` is NAME=value
    "set-trials",  # `number` trials per arm
    "set-stall",  # `number` seconds
    "set-startup",  # `number` seconds
    "note",  # attach `text` to `trial`, or to the session if None
]


@dataclass(frozen=True)
class Request:
    action: Action
    arm: str | None = None
    trial: int | None = None
    number: float | None = None
    text: str | None = None
    # The only worker that a `release`, a `dump` or a `hung` is for.
    worker: int | None = None
    # `triage why` made it, and not the user.
    is_own: bool = False

    def describe(self, is_search: bool = False) -> str:
        number, scope = f"{self.number or 0:g}", "in all" if is_search else "per arm"
        return {
            "toggle": f"switched to {self.arm}",
            "alternate": "went back to alternating",
            "rerun": f"added a trial of {self.arm}",
            "stop": "stopped the plan",
            "resume": f"resumed with {number} more trials {scope}" if self.number else "resumed the plan",
            "pause": "paused after the running trial",
            "hold": "turned hold on",
            "no-hold": "turned hold off",
            "release": "released the device",
            "dump": "asked for stacks",
            "hung": "called the running trial hung",
            "add-value": f"added {self.text}",
            "set-trials": f"set the trials {scope} to {number}",
            "set-stall": f"set the stall allowance to {number} s",
            "set-startup": f"set the startup allowance to {number} s",
            "note": f"noted{'' if self.trial is None else f' on trial {self.trial}'}: {self.text}",
        }[self.action]
