"""The sentences of an extraction: its answer, the script's header, and why there is no script."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from triage.analysis.failures.same_failure import failure_of
from triage.model.op_findings import EQUAL_INPUTS
from triage.model.plan import Arm
from triage.searches.extract.program import Program, Step
from triage.searches.extract.symptoms import SYMPTOMS
from triage.searches.extract.target import STOPS, Target
from triage.session.model import Trial
from triage.text.humanize import listed, plural
from triage.text.sanitize import one_line
from triage.text.secret_names import is_secret_name
from triage.text.shell import shell_line

ALL_ACCURATE = (
    "There is no op to cut out: each that has a reference computes what it is asked to. If the program "
    "leaves its own reference, it calls another op there, or gives it other arguments."
)


def what_fails(target: Target, program: Program) -> str:
    """Return a clause such as: `index_add` on float32[512, 64] gives other bits on equal inputs"""
    *earlier, last = program.steps
    names = [replace(step.op, file=None, module=None).phrase for step in program.steps]
    largest = max(last.inputs, key=lambda tensor: ("int" not in tensor.dtype, tensor.elements), default=None)
    subject = names[-1] + (
        f" on {largest.dtype * (not program.is_ttnn)}{[*largest.shape]}" if largest else ""
    )
    if program.trace:
        subject = f"the replay of a trace of {plural(len(names), 'op')} ({listed(dict.fromkeys(names), 3)})"
    elif earlier:
        subject += f", after {listed(dict.fromkeys(names[:-1]), 3)},"
    failure, clause = target.failure, SYMPTOMS[target.symptom or ""].clause
    if failure and target.symptom == "error":
        is_class = failure.type and failure.type.endswith(("Error", "Exception"))
        clause += f" {failure.type if is_class else 'an error'}"
    return f"{subject} {clause}" + (
        f" with {failure.signal}" if failure and target.symptom == "crash" and failure.signal else ""
    )


def header(target: Target, program: Program, rate: str, arm: Arm) -> Iterator[str]:
    clause, op = what_fails(target, program), program.steps[-1].op
    yield f"{clause[0].upper()}{clause[1:]}."
    if target.symptom == "error" and target.failure and target.failure.message:
        said = ": ".join(filter(None, [target.failure.type, target.failure.message]))
        yield f"The original said: {one_line(said, 300)}"
    module = f", in the module `{op.module}`" if op.module else ""
    yield f"It failed in the same way in {rate}, each a fresh process, with {listed(program.versions)}."
    yield f"Cut by `triage extract` from {op.location or 'a program'}{module}."
    variables = {
        name: arm.env[name] for name in arm.env if not (name.startswith("TRIAGE_") or is_secret_name(name))
    }
    if variables:
        yield f"It ran as: {shell_line(['python', 'repro.py'], variables)}"
    yield from needs(program)


def needs(program: Program) -> Iterator[str]:
    if custom := [f"`{step.op.op}`" for step in program.steps if step.needs]:
        yield f"It needs the code of {listed(dict.fromkeys(custom))}, which it imports or has a copy of."


def unwritten(steps: Iterable[Step | None]) -> Iterator[str]:
    for step in steps:
        if step and step.missing:
            yield f"Of {step.op.phrase}, {listed(step.missing)} cannot be written out, so no script has it."


def omissions(program: Program) -> Iterator[str]:
    """Yield a sentence on each thing that a script needs, and that was saved in part or not at all."""
    yield from unwritten([program.opening, *(program.steps if program.trace else ())])
    if any(not tensor.file for tensor in program.steps[-1].inputs) and not program.trace:
        yield "An input was over the limit of 1 GB or could not be read, so every script makes it up."
    if program.is_ttnn and program.opening is None:
        yield "The call that opened the device was not seen, so the script opens it with ttnn's defaults."


def why_no_op(trial: Trial) -> str | None:
    """Say why a trial that showed the failure has no op to cut out. None if a later trial may tell more."""
    if trial.verdict in STOPS:
        notes = " ".join(trial.ops.notes) if trial.ops and not trial.ops.count else ""
        return f"There is no op to cut out: the {failure_of(trial)} is in no logged torch or ttnn op. {notes}"
    others = (found for found in trial.findings if found.is_failure and found.kind != EQUAL_INPUTS)
    return next(
        (f"No op is at fault by itself: {found.text}. {found.remedy or ''}" for found in others), None
    )


def not_seen(target: Target, trials: int, is_compile_off: bool) -> str:
    count = plural(trials, "trial")
    if is_compile_off:
        return (
            f"The failure is in a compiled region, and with torch.compile off it did not come in {count}. "
            "So it needs the compiler. TORCHDYNAMO_REPRO_AFTER=aot cuts out the graph."
        )
    if target.failure and target.failure.verdict in STOPS:
        return f"With its ops logged, the {target.failure} did not come in {count}. The log may hide it."
    return f"There is no op to cut out: in {count}, none changed its bits, gave a nan or failed."


def never_alone(target: Target, programs: Sequence[Program], trials: int) -> str:
    assert target.op
    earlier = max(len(program.steps) for program in programs) - 1
    grown = f", even with the {plural(earlier, 'op')} before it" if earlier and not programs[0].trace else ""
    causes = (
        "an earlier op, the state of the memory or the card, another thread, stream or rank, or more time"
    )
    if target.symptom == "bits":
        causes = f"a choice that each process makes once, such as an autotuner's, or {causes}"
    return (
        f"It does not fail alone: on its own data{grown}, {target.op.phrase} did not fail in the same way in "
        f"{plural(trials, 'trial')}. So the failure needs more than this op: {causes}."
    )
