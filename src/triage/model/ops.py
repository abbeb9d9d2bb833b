"""What op logs show. The logs themselves are large, so the journal keeps only findings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

ComparisonScope = Literal["trials", "arms", "cards", "sessions"]


@dataclass(frozen=True)
class Op:
    """One call of a torch or ttnn op."""

    op: str
    # The user's own line. For a backward op, the line of its forward op.
    file: str | None = None
    line: int | None = None
    module: str | None = None
    backward: bool = False
    # Of the output that the finding is about.
    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    # The finding, as a clause that names the op.
    text: str = ""
    # Its place in its process's log, from 1.
    number: int | None = None
    rank: str | None = None
    # Of all its outputs, in hexadecimal. Only with `--ops hash`.
    hash: str | None = None
    # For a backward op, the function whose gradient it computes.
    forward: str | None = None
    # Of a ttnn op, one on each line: each tensor's layout and memory config, and every other config.
    arguments: str | None = None

    @property
    def location(self) -> str | None:
        name = self.file and self.file.rpartition("/")[2]
        return f"{name}:{self.line}" if name and self.line else name

    @property
    def name(self) -> str:
        """Return a short name, for a table."""
        name = re.sub(r"^_scaled_dot_product_(\w*attention)(_for_cpu)?", r"\1", self.op)
        return name + " (backward)" * (self.backward and "backward" not in name)

    @property
    def phrase(self) -> str:
        """Such as: `mm` in the backward pass of `addmm`, in `head`, called at train.py:57"""
        name = f"`{self.op}`"
        if re.match(r"_scaled_dot_product_\w*attention", self.op):
            # torch picks one of several such ops for the one function that the user calls.
            name = f"{'the backward pass of ' if self.backward else ''}`scaled_dot_product_attention`"
        elif self.backward and "backward" not in self.op:
            name += f" in the backward pass of `{self.forward}`" if self.forward else " in the backward pass"
        module = self.module and f"in `{self.module}`"
        return ", ".join(filter(None, [name, module, self.location and f"called at {self.location}"]))

    @property
    def output(self) -> str:
        """Such as `float32[8, 128]`."""
        return f"{self.dtype or ''}{'' if self.shape is None else list(self.shape)}"


@dataclass(frozen=True)
class OpsInFlight:
    """Where one process's ops stood at a stall or an error."""

    # Launched and not finished. None if every op had finished, or if that cannot be known.
    op: Op | None = None
    # Oldest first.
    finished: tuple[Op, ...] = ()
    queued: tuple[Op, ...] = ()
    # On ttnn, any of these may be the one: all that were enqueued since the last completed synchronization.
    unsynchronized: tuple[Op, ...] = ()
    # A clause that says all this.
    text: str = ""
    pid: int | None = None
    rank: str | None = None


@dataclass(frozen=True)
class TrialOps:
    """What one trial's logs show by themselves."""

    count: int = 0
    # Ops with a hash of an output.
    hashed: int = 0
    # Equal for two trials whose logs hold the same ops and bits.
    digest: str | None = None
    # Whole sentences: what could not be seen into, and where a log stopped.
    notes: tuple[str, ...] = ()
    # Whether a log stopped early, or dropped ops and has no sums of them.
    has_gaps: bool = False


@dataclass(frozen=True)
class OpPair:
    """One row of two aligned logs. A side is None where only the other run has an op."""

    left: Op | None
    right: Op | None
    state: Literal["equal", "first", "unused", "differs"] = "equal"


@dataclass(frozen=True)
class OpDifference:
    op: Op
    # Such as "equal-inputs", "unseeded", "outside" or "path". It becomes the finding's kind.
    kind: str
    remedy: str | None = None
    # The ops around it, for showing side by side.
    rows: tuple[OpPair, ...] = ()
    # The finding's.
    data: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class TrialPair:
    """Two trials whose op logs were compared."""

    scope: ComparisonScope
    # Trial numbers.
    left: int
    right: int
    # Ops that both logs have hashes for.
    compared: int = 0
    # Earlier outputs that differ but are never used.
    passed_over: int = field(default=0, kw_only=True)
    # Whether a log stopped early, or dropped ops that are not known to agree.
    has_gaps: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class OpComparison(TrialPair):
    difference: OpDifference | None = None
    notes: tuple[str, ...] = ()
