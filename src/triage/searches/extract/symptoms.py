"""What a script is to show, and its check for that. Another kind of finding needs only a row here."""

from dataclasses import dataclass

from triage.model.op_findings import CHANGES_BITS, EQUAL_INPUTS, FIRST_NAN, INACCURATE


@dataclass(frozen=True)
class Symptom:
    # What the op does, as the rest of a sentence.
    clause: str
    least_iterations: int
    # The kinds of finding whose `call` has this symptom. A trial's own hang, crash or error needs none.
    findings: tuple[str, ...] = ()
    # The script's lines before its loop, in it, and after it. `run(*inputs)` gives a list of tensors, which
    # in the loop is `results`, with the digest `bits`. `{values}` gives a `result` as a torch tensor.
    # A check that finds the symptom makes the trial a mismatch, and exits with 1.
    before: tuple[str, ...] = ()
    inside: tuple[str, ...] = ()
    after: tuple[str, ...] = ()


# What happens after this, such as a slow exit of Python, is not the op's doing.
_DONE = 'print(json.dumps({{"ev": "done"}}), flush=True)'

# The first that a trial shows is the one to extract.
SYMPTOMS = {
    "hang": Symptom(
        "hangs",
        100,
        before=("faulthandler.dump_traceback_later({patience}, exit=True)",),
        inside=("faulthandler.dump_traceback_later({patience}, exit=True)",),
        after=(_DONE,),
    ),
    "crash": Symptom("crashes", 100, after=(_DONE,)),
    "error": Symptom("raises", 10),
    "nan": Symptom(
        "gives a nan or an inf",
        10,
        (FIRST_NAN,),
        inside=(
            "if not all({values}.float().isfinite().all() for result in results):",
            '    print(json.dumps({{"ev": "finding", "text": "the result is not finite", "ok": False}}))',
            "    sys.exit(1)",
        ),
    ),
    "inaccurate": Symptom(
        "is inaccurate",
        3,
        (INACCURATE,),
        before=("expected = reference(*inputs)",),
        inside=(
            "error = max(map(relative_error, [{values} for result in results], expected))",
            "if error > {tolerance:.2g}:",
            '    text = f"the relative error is {{error:.2g}}, and {tolerance:.2g} is allowed"',
            '    print(json.dumps({{"ev": "finding", "text": text, "ok": False}}))',
            "    sys.exit(1)",
        ),
    ),
    "bits": Symptom(
        "gives other bits on equal inputs",
        1_000_000,
        (EQUAL_INPUTS, CHANGES_BITS),
        # A race needs its threads to meet, which a short loop over a small op can miss altogether.
        before=("seen, began = set(), time.time()",),
        inside=(
            "seen.add(bits)",
            "if len(seen) == 10 or (i >= 30 and time.time() > began + 2):",
            "    break",
        ),
        after=("if len(seen) > 1:", '    sys.exit(f"{{len(seen)}} different results from equal inputs")'),
    ),
}
