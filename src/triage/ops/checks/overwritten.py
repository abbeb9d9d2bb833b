"""Tensors that changed after an op had written them, and under `--ops watch` the op that changed them.

Code that torch does not dispatch may write a tensor on purpose, as an extension's optimizer does. So a change
is a failure only if a custom op ran meanwhile that was not given the tensor, or if it was seen during an op.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from triage.model.finding import CAUSE, DETAIL, REMARK, Finding
from triage.model.op_findings import OPS_CHECKED, op_finding, rerun_with
from triage.model.ops import Op
from triage.ops.log.model import OpLog, op_in_process

_MOST_TENSORS = 20
_OVERRUN = "Check its kernel's bounds for these shapes, and whether it keeps a pointer from an earlier call."
_MAY_BE_MEANT = "That is no fault if the script has an extension, ctypes or another library write it."


def check(logs: Iterable[OpLog]) -> Iterator[Finding]:
    found: dict[object, Finding] = {}
    is_watched = False
    for log in logs:
        for probe, describe in (("twice", _at_its_reader), ("watch", _at_the_change)):
            for record in log.records(probe):
                is_watched |= "watched" in record
                if writer := record.get("writer"):
                    key = probe, writer["site"], record.get("after_foreign_op"), record.get("is_after")
                    if key not in found and len(found) < _MOST_TENSORS:
                        found[key] = describe(log, record, log.op_at(**writer))
    yield from found.values()
    if is_watched:
        text = "the tensors of that line were watched" if found else "no tensor of that line changed"
        yield op_finding(OPS_CHECKED, None, DETAIL if found else REMARK, text=text)


def _at_its_reader(log: OpLog, record: Mapping[str, Any], writer: Op) -> Finding:
    reader, is_failure = log.op_at(record["number"], record["site"]), record["after_foreign_op"]
    what = "was overwritten" if is_failure else "was changed by code that torch does not dispatch"
    text = f"{_tensor(writer)} {what} before {op_in_process(reader, log)}, read it"
    return op_finding(
        "overwritten" if is_failure else "written-outside",
        replace(writer, text=text),
        # It explains whatever else is found.
        CAUSE + 1 if is_failure else REMARK + 1,
        is_failure=is_failure,
        remedy=None if is_failure else _MAY_BE_MEANT,
        data=rerun_with(f"watch={writer.line}", "Name the op that changes it") if writer.line else {},
    )


def _at_the_change(log: OpLog, record: Mapping[str, Any], writer: Op) -> Finding:
    op = log.op_at(record["number"], record["site"])
    if record["is_after"]:
        text = f"{op_in_process(op, log)}, overwrites {_tensor(writer)}"
        return op_finding("overwrites", replace(op, text=text), is_failure=True, remedy=_OVERRUN)
    earlier = log.op_at(record["since"], len(log.sites))
    when = f"after {earlier.phrase}, and before {op_in_process(op, log)}"
    text = f"{_tensor(writer)} changes between two ops: {when}"
    return op_finding("written-outside", replace(op, text=text), remedy=_MAY_BE_MEANT)


def _tensor(writer: Op) -> str:
    module = f" in `{writer.module}`" if writer.module else ""
    place = f" at {writer.location}" if writer.location else ""
    return f"the {writer.output or 'tensor'} that `{writer.op}` wrote{module}{place}"
