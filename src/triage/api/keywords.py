"""The keywords of `run`, and their way into a plan's settings."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

import numpy as np

from triage.model.plan import UNSET
from triage.planning.settings import Settings, check_settings

_Path = str | os.PathLike[str]
_Value = str | float | os.PathLike[str]


class Keywords(TypedDict, total=False):
    """Each means what the option of that name means. A keyword that is None counts as not given."""

    args: Sequence[_Value]
    vary: Mapping[str, Iterable[_Value]]
    # None removes the variable.
    vary_env: Mapping[str, Iterable[_Value | None]]
    arms: Sequence[Mapping[str, Any]]
    search: Literal["shrink", "bisect", "suspects"] | None
    commits: str | None
    confidence: float | None
    trials: int | None
    until_fail: bool
    until_decided: bool
    stall: float | None
    startup: float | None
    teardown: float | None
    grace: float | None
    timeout: float | None
    fail_on: Sequence[str]
    same_digests: bool
    hold: bool
    before: str | None
    on_stall: str | None
    reset: str | None
    hook_timeout: float | None
    device: str | int | None
    devices: str | Sequence[str | int] | None
    jobs: int | None
    slurm: int | None
    sbatch: Sequence[str] | None
    allow_holder: Sequence[str | int]
    vendor: str | None
    lock_file: _Path | None
    no_lock: bool
    no_reset: bool
    no_telemetry: bool
    no_stacks: bool
    device_dump: bool
    ops: Literal["log", "hash"] | None
    collect: Sequence[str]
    attach: Sequence[_Path]
    files: Sequence[_Path]
    needs: Sequence[str]
    simulated: bool
    python: _Path | None
    map: Sequence[str]
    pattern: str | None
    redact: Sequence[str]
    name: str | None
    sessions: _Path | None
    junit: _Path | None


def settings_of(keywords: Mapping[str, object]) -> Settings:
    given = {key: _as_in_a_plan_file(value) for key, value in keywords.items() if value is not None}
    return check_settings(given, "triage.api")


def _as_in_a_plan_file(value: object) -> object:
    if value is None:
        return UNSET
    if isinstance(value, (os.PathLike, bytes)):
        return os.fsdecode(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return {key: _as_in_a_plan_file(each) for key, each in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_as_in_a_plan_file(each) for each in value]
    return value
