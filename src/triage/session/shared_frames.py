"""The stored form of a large look at a trial's stacks, in which equal frames and equal stacks occur once."""

from dataclasses import replace
from typing import Any, TypeVar, cast

from triage.model.evidence import Evidence
from triage.model.journal import EvidenceTaken
from triage.model.serialization import DecodeError, decode, encode
from triage.model.stacks import Frame, NativeFrame, Stack

T = TypeVar("T")

# A smaller look is stored as it is, for whoever reads the journal by eye.
MANY_FRAMES = 1000
# A stranger's record could else name one long stack without end.
_MOST_FRAMES = 2_000_000
# The whole text is in the trial's stacks/ folder.
_LONGEST_RAW = 16 << 10
_KINDS: dict[str, Any] = {"frames": Frame, "native_frames": NativeFrame}


def frame_count(stacks: tuple[Stack, ...]) -> int:
    return sum(len(thread.frames) + len(thread.native_frames) for stack in stacks for thread in stack.threads)


def distinct_stacks(stacks: tuple[Stack, ...]) -> list[Stack]:
    """Return the first of each set of equal stacks, or all of them if the look is small."""
    if frame_count(stacks) <= MANY_FRAMES:
        return list(stacks)
    firsts = {tuple(thread.frames for thread in stack.threads): stack for stack in reversed(stacks)}
    return list(firsts.values())


def stored_fields(record: object) -> dict[str, Any]:
    """Return a record or a message as JSON data."""
    if isinstance(record, EvidenceTaken) and frame_count(record.evidence.stacks) > MANY_FRAMES:
        evidence, tables = _share_frames(record.evidence)
        return {**encode(replace(record, evidence=evidence)), "shared": tables}
    return dict(encode(record))


def from_stored_fields(kind: type[T], fields: Any) -> T:
    record: Any = decode(kind, fields)
    if kind is EvidenceTaken and "shared" in fields:
        record = replace(record, evidence=_restore_frames(record.evidence, fields["shared"]))
    return cast(T, record)


def _share_frames(evidence: Evidence) -> tuple[Evidence, dict[str, Any]]:
    """Return the evidence without its frames, and the tables from which `_restore_frames` puts them back."""
    threads = [thread for stack in evidence.stacks for thread in stack.threads]
    tables = {}
    for field in _KINDS:
        stacks: dict[tuple[object, ...], int] = {}
        frames: dict[object, int] = {}
        of_threads = [stacks.setdefault(getattr(thread, field), len(stacks)) for thread in threads]
        of_stacks = [[frames.setdefault(frame, len(frames)) for frame in stack] for stack in stacks]
        tables[field] = {"threads": of_threads, "stacks": of_stacks, "frames": encode(list(frames))}
    firsts = set(map(id, distinct_stacks(evidence.stacks)))
    bare = (
        replace(
            stack,
            threads=tuple(replace(thread, frames=(), native_frames=()) for thread in stack.threads),
            raw=stack.raw if len(stack.raw) <= _LONGEST_RAW and id(stack) in firsts else "",
        )
        for stack in evidence.stacks
    )
    return replace(evidence, stacks=tuple(bare)), tables


def _restore_frames(evidence: Evidence, tables: Any) -> Evidence:
    try:
        columns = {}
        for field, kind in _KINDS.items():
            frames = [decode(kind, frame) for frame in tables[field]["frames"]]
            stacks = [tuple(frames[number] for number in stack) for stack in tables[field]["stacks"]]
            columns[field] = [stacks[number] for number in reversed(tables[field]["threads"])]
        restored = []
        for stack in evidence.stacks:
            threads = [
                replace(thread, frames=columns["frames"].pop(), native_frames=columns["native_frames"].pop())
                for thread in stack.threads
            ]
            restored.append(replace(stack, threads=tuple(threads)))
    except (LookupError, TypeError):
        raise DecodeError("the table of frames is damaged") from None
    if frame_count(tuple(restored)) > _MOST_FRAMES:
        raise DecodeError("the record has too many frames")
    return replace(evidence, stacks=tuple(restored))
