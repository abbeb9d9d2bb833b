"""Writes a program as a script that loops and checks, and for ttnn as a pytest test too."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from triage.searches.extract.body import Body, call_lines, indented
from triage.searches.extract.program import Program, Step
from triage.searches.extract.references import reference_code
from triage.searches.extract.symptoms import SYMPTOMS
from triage.text.sanitize import one_line

_MODULES = ("faulthandler", "hashlib", "json", "os", "sys", "time")
_MOST_ITERATIONS = 1_000_000
# Reading results back changes the timing, on which a hang may depend.
_ITERATIONS_A_DIGEST_AT_A_HANG = 100
_LOAD = """def load(name):
    return torch.load(os.path.join(os.path.dirname(__file__), name), weights_only=True)"""
_DIGEST = """def digest(results):
    values = ({values}.cpu().flatten().contiguous() for result in results)
    return hashlib.sha256(b"".join(part.view(torch.uint8).numpy() for part in values)).hexdigest()[:16]"""
_ON_A_MESH = "ttnn.to_torch(result, mesh_composer=ttnn.ConcatMeshToTensor(result.device(), dim=0))"


@dataclass(frozen=True)
class Script:
    program: Program
    symptom: str
    # Seconds without an iteration after which it calls itself hung.
    patience: int = 120
    # The relative error past which its op is inaccurate.
    tolerance: float = 0.0

    @property
    def body(self) -> Body:
        # On ttnn a copy is one more op on the card, so it is made only where equal inputs matter.
        return Body(self.program, not self.program.is_ttnn or bool(SYMPTOMS[self.symptom].findings))

    def text(self, header: Sequence[str] = ("A draft.",)) -> str:
        if not self.program.is_ttnn:
            return self._text(header, 'if __name__ == "__main__":\n    main()')
        opening = self.program.opening
        closing = "close_mesh_device" if _is_mesh(opening) else "close_device"
        lines = (
            [*opening.needs, *call_lines(f"device = {opening.function}", _arguments(opening))]
            if opening
            else []
        )
        lines = [
            *(lines or ["device = ttnn.open_device(device_id=0)"]),
            "try:",
            "    main(device)",
            "finally:",
        ]
        lines.append(f"    ttnn.{closing}(device)")
        return self._text(header, "\n".join(['if __name__ == "__main__":', *indented(lines)]))

    def test_text(self, header: Sequence[str]) -> str:
        """Return it as a test for tt-metal's tree, whose fixture opens the device."""
        opening = self.program.opening
        given = dict(text.partition("=")[::2] for text in (_arguments(opening) if opening else ()))
        given = {name: code for name, code in given.items() if name.isidentifier() and code}
        shape = given.pop("mesh_shape", None) or (
            _arguments(opening)[0] if opening and _is_mesh(opening) else None
        )
        given.pop("device_id", None)
        if config := given.pop("dispatch_core_config", None):
            given |= {"dispatch_core_type": f"{config}.type", "dispatch_core_axis": f"{config}.axis"}
        if opening and opening.needs:
            given["fabric_config"] = opening.needs[0].partition("(")[2][:-1]
        fixture = "mesh_device" if shape else "device"
        lines = [*call_lines("DEVICE = dict", [f"{name}={code}" for name, code in given.items()]), "", ""]
        lines += [f'@pytest.mark.parametrize("mesh_device", [tuple({shape})], indirect=True)'] * bool(shape)
        lines += ['@pytest.mark.parametrize("device_params", [DEVICE], indirect=True)']
        return self._text(header, "\n".join([*lines, f"def test_repro({fixture}):", f"    main({fixture})"]))

    def _text(self, header: Sequence[str], ending: str) -> str:
        program, body = self.program, self.body
        names = ", ".join(body.inputs)
        parts = [
            *[_LOAD] * bool(body.files),
            "\n".join(
                [f"def run({names}):", *indented([*body.calls, f"return [{', '.join(body.results)}]"])]
            ),
            *(reference_code(program) if self.symptom == "inaccurate" else ()),
            *[_DIGEST.format(values=self._values)] * bool(body.results),
            "\n".join([f"def main({'device' * program.is_ttnn}):", *indented([*self._main(body)])]),
            ending,
        ]
        variables = [
            f"os.environ.setdefault({name!r}, {value!r})" for name, value in program.variables.items()
        ]
        needs = [*dict.fromkeys(need for step in program.steps for need in step.needs)]
        code = "\n".join([*parts, *variables, *needs])
        standard = [f"import {name}" for name in _MODULES if re.search(rf"\b{name}\.", code)]
        packages = (
            ["import pytest"] * ("@pytest" in ending) + ["import torch"] + ["import ttnn"] * program.is_ttnn
        )
        groups = [
            standard,
            variables,
            packages,
            [need for need in needs if need not in (*standard, *packages)],
        ]
        top = [_docstring(header)] + ["\n".join(group) for group in groups if group]
        return "\n\n\n".join(["\n\n".join(top), *parts]) + "\n"

    @property
    def _values(self) -> str:
        if not self.program.is_ttnn:
            return "result"
        return _ON_A_MESH if _is_mesh(self.program.opening) else "ttnn.to_torch(result)"

    def _main(self, body: Body) -> Iterator[str]:
        program, symptom = self.program, SYMPTOMS[self.symptom]
        before, inside, after = (
            [
                line.format(values=self._values, patience=self.patience, tolerance=self.tolerance)
                for line in lines
            ]
            for lines in (symptom.before, symptom.inside, symptom.after)
        )
        yield from (*program.settings, "torch.manual_seed(0)", *body.making)
        yield from (f"inputs = [{', '.join(body.inputs)}]", *before)
        loop = ["results = run(*inputs)" if body.results else "run(*inputs)"]
        if trace := program.trace:
            yield "run(*inputs)  # A trace takes only ops that have been compiled."
            yield f"trace = ttnn.begin_trace_capture(device, cq_id={trace.queue})"
            yield from (*loop, f"ttnn.end_trace_capture(device, trace, cq_id={trace.queue})")
            loop = [f"ttnn.execute_trace(device, trace, cq_id={trace.queue}, blocking={trace.is_blocking})"]
        if program.is_ttnn:
            loop.append("ttnn.synchronize_device(device)")
        code = "\n".join([*body.making, *body.calls])
        for card in dict.fromkeys(re.findall(r"""["']cuda(?::(\d+))?["']""", code)):
            loop.append(f"torch.cuda.synchronize({card})")
        if body.results:
            rarely = f" if i % {_ITERATIONS_A_DIGEST_AT_A_HANG} == 0 else None" * (self.symptom == "hang")
            loop.append(f"bits = digest(results){rarely}")
        digest = ', "digest": bits' * bool(body.results)
        loop.append(f'print(json.dumps({{"ev": "iter", "i": i{digest}}}), flush=True)')
        # A failure that needs many calls gets three times as many as the original had made.
        calls = 0 if symptom.findings else min(3 * program.calls, _MOST_ITERATIONS)
        yield f"for i in range({max(symptom.least_iterations, calls):_}):"
        yield from (*indented([*loop, *inside]), *after)


def _is_mesh(opening: Step | None) -> bool:
    return opening is not None and "mesh" in opening.function


def _arguments(opening: Step) -> list[str]:
    codes = (
        given.value.get("code", "...") if isinstance(given.value, dict) else repr(given.value)
        for given in opening.arguments
    )
    return [
        f"{given.name}=" * given.is_keyword + code
        for given, code in zip(opening.arguments, codes, strict=True)
    ]


def _docstring(paragraphs: Sequence[str]) -> str:
    """A module's name or a message may hold anything, and stays text here."""
    first, *rest = (textwrap.fill(one_line(paragraph, 600), 106) for paragraph in paragraphs)
    text = "\n".join([first, "", *rest]).replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    return f'"""{text}\n"""'
