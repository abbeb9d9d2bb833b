"""Words a diff's answer, with its picture and its tables."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from triage.model.blocks import Block, Chart, Paragraph, Point, table, with_content
from triage.model.finding import ANSWER, CAUSE, Finding
from triage.model.op_findings import LEAVES_REFERENCE, op_finding, rerun_with
from triage.model.ops import Op
from triage.model.search import SearchState, SearchStatus
from triage.searches.diff.jumps import Course, Jump, follow
from triage.searches.diff.pairing import TINY, Pairs, is_reordering, pair
from triage.searches.diff.values import Values
from triage.text.humanize import as_sentence, listed, relative_error

TOPIC = "Diff"
_MOST_POINTS, _MOST_PLACES, _MOST_IN_A_SPAN, _ROWS_AROUND = 200, 12, 64, 3
# An error of so many eps has accumulated. One that takes the PCC below 0.99 is beyond any format.
_ACCUMULATED, _TOO_MANY_EPS, _TOO_LARGE = 4, 500, 0.14
_LAST_FEW, _MOST_BELOW_THE_MEDIAN = 5, 100
_HEAVY = ("matmul", "attention")
_COLUMNS = ("Port", "Module", "Line", "Reference", "Its line", "Output", "Error", "PCC")
_SAME_SEED = "Give both the same seed or the same file, and draw random numbers in the same order."


def answer(reference: Values, port: Values, endings: Sequence[str]) -> tuple[SearchState, list[Finding]]:
    """`endings` are clauses about the sides that did not pass."""
    notes = tuple(
        dict.fromkeys(note for side in (reference, port) for log in side.logs for note in log.notes)
    )
    if not (len(reference) and len(port)):
        side = "port" if len(reference) else "reference"
        text = "; ".join(
            [f"nothing was compared, since the {side} gave no output of a torch or ttnn op", *endings]
        )
        return SearchState("cannot-run", as_sentence(text), notes=notes), []
    pairs = pair(reference, port)
    diff = Diff(reference, port, pairs, follow(reference, port, pairs))
    status: SearchStatus = "found"
    if not (findings := [*diff.places()]):
        status, kind, text = diff.without_a_jump(endings)
        findings = [
            Finding(kind, text, ANSWER, status == "found", topic=TOPIC, blocks=with_content(diff.picture()))
        ]
    text = as_sentence(findings[0].text)
    if findings[1:]:
        others = (finding.call.location or "" for finding in findings[1:] if finding.call)
        text += f" The error also jumps at {listed(others)}."
    places = [
        {"op": found.op, "file": found.file, "line": found.line, **found.data["place"]}
        for found in findings
        if found.call
    ]
    notes = (*map(as_sentence, endings), *notes)
    return SearchState(status, text, data={"places": places}, notes=notes), findings


@dataclass(frozen=True)
class Diff:
    reference: Values
    port: Values
    pairs: Pairs
    course: Course

    def places(self) -> Iterator[Finding]:
        """Yield a finding for the first jump on each line."""
        lines: set[object] = set()
        kept = set(self.course.kept)
        for jump in self.course.jumps:
            op = self.port.op(jump.value)
            if (op.file, op.line) not in lines and len(lines) < _MOST_PLACES:
                finding = replace(self._place(jump, op, kept, not lines), topic=TOPIC)
                lines.add((op.file, op.line))
                yield finding

    def without_a_jump(self, endings: Sequence[str]) -> tuple[SearchStatus, str, str]:
        """Return the status, the finding's kind and its text."""
        port, results = self.port, self._results()
        if not results:
            text = "nothing was compared, since no result of the port is near one of the reference's"
            return "cannot-run", "not-compared", "; ".join([text, *endings])
        last, paired = results[-1], f"{len(results):,} paired {'result' if len(results) == 1 else 'results'}"
        error, eps = self.pairs.error[last], max(port.eps[last], self.reference.eps[self.pairs.partner[last]])
        at_last = f"{relative_error(error)} (PCC {self._pcc(last)}) at {_named(port.op(last))}"
        grows = f"no op is to blame: the error only accumulates, over {paired}, to {at_last}"
        # The last result alone may be one whose terms cancel.
        typical = np.median([self.pairs.error[value] for value in results[-_LAST_FEW:]])
        if min(error, typical) > min(_TOO_LARGE, _TOO_MANY_EPS * eps):
            return "found", "accumulates", f"the port leaves the reference, and {grows}"
        kept = set(self.course.kept)
        ours = _heavy_ops_after(port, [value in kept for value in range(len(port))])
        theirs = _heavy_ops_after(self.reference, self.pairs.is_claimed)
        gaps = [*endings]
        if not (self.reference.is_whole and port.is_whole):
            gaps.append("an op log stopped early")
        if ours and theirs:
            gaps.append(
                f"both go on, and the port's {_named(port.op(ours[0]))} and what follows it have no pair"
            )
        if gaps:
            text = f"the two agree as far as they could be compared, to {at_last}, but {listed(gaps)}"
            return "cannot-run", "not-compared", text
        text = grows if error > _ACCUMULATED * eps else f"over {paired}, the error ends at {at_last}"
        if side := ours or theirs:
            name, values = ("port", port) if ours else ("reference", self.reference)
            text += f"; only the {name} computes {_named(values.op(side[0]))}, so that was not compared"
        return "none", "agrees", f"the port agrees with the reference, within its number formats: {text}"

    def picture(self) -> Iterator[Block]:
        """Yield the error along the model. Of many neighbours, the largest stands for all."""
        jumps, error = [jump.value for jump in self.course.jumps[:_MOST_PLACES]], self.pairs.error
        results = sorted({*self._results(), *jumps})
        # A few exact tables, such as of positions, would flatten all the rest.
        least = np.median([error[value] for value in results or [0]]) / _MOST_BELOW_THE_MEDIAN
        results = [value for value in results if error[value] >= least]
        step = len(results) // _MOST_POINTS + 1
        shown = {max(results[at : at + step], key=error.__getitem__) for at in range(0, len(results), step)}
        points = [
            Point(at, min(error[value], 10), "", _named(self.port.op(value)).replace("`", ""), value in jumps)
            for at, value in enumerate(results, 1)
            if value in shown or value in jumps
        ]
        yield Chart("The error along the port", "result", "relative error", points, log=True)

    def _results(self) -> list[int]:
        computed = [value for value in self.course.kept if not self.port.is_given[value]]
        computed = [value for value in computed if self.port.family[value] != "optimizer"]
        # A port of one op with one input has nothing else.
        computed = computed or [
            value
            for value in self.course.kept
            if self.port.sources[value] and self.port.family[value] != "move"
        ]
        return [value for value in computed if self.port.count[value] >= TINY] or computed

    def _place(self, jump: Jump, op: Op, kept: Container[int], is_first: bool) -> Finding:
        port, value = self.port, jump.value
        theirs, span = self.reference.op(self.pairs.partner[value]), _span(port, value, kept)
        blocks = [*(self.picture() if is_first else ()), self._around(value)]
        place = {
            "error": self.pairs.error[value],
            "before": jump.before,
            "reference": {"op": theirs.op, "file": theirs.file, "line": theirs.line},
        }
        data: dict[str, Any] = {"place": place}
        at = f"at {_named(op)} ({theirs.location})"
        if given := self._other_data(value, span, kept):
            kind, remedy = "other-inputs", _SAME_SEED
            ours, its = port.op(given[0]), self.reference.op(given[1])
            text = (
                f"the two were given other inputs or weights{'' if given[0] == value else f', {at}'}: "
                f"a tensor of {port.count[given[0]]:,} elements from {ours.location} "
                f"is not the reference's from {its.location}"
            )
        else:
            kind, remedy = LEAVES_REFERENCE, None
            text = f"the port leaves the reference {at}: {self._change(jump)}"
            data |= rerun_with("golden", "Tell whether that op is inaccurate, or is the wrong one")
            computed = (row for row in span if not port.is_given[row] and port.count[row])
            unpaired = [port.op(row) for row in computed if row not in kept]
            if lines := sorted({other.line or 0 for other in unpaired if other.file == op.file} - {op.line}):
                noun = "lines" if lines[1:] else "line"
                text += f", there or in unpaired ops of {noun} {listed(map(str, lines))}"
            if unpaired:
                names = "; ".join(dict.fromkeys(map(_named, unpaired[-8:])))
                doubt = f"The cause may also be in what leads up to it and has no pair: {names}."
                blocks.insert(0, Paragraph(doubt))
        op, priority = replace(op, text=text), ANSWER if is_first else CAUSE
        return op_finding(kind, op, priority, is_failure=True, remedy=remedy, blocks=tuple(blocks), data=data)

    def _change(self, jump: Jump) -> str:
        value = jump.value
        if self.port.has_nan(value) and not self.reference.has_nan(self.pairs.partner[value]):
            return "it gives a nan"
        before, after = relative_error(jump.before), relative_error(self.pairs.error[value])
        why = "" if self.port.norm[value] else ", since it gives only zeros"
        return f"the error goes from {before} to {after}{why}"

    def _other_data(self, value: int, span: list[int], kept: Container[int]) -> tuple[int, int] | None:
        """Return an input or a weight that leads to a jump, and the reference's, if they differ."""
        port, reference, other = self.port, self.reference, self.pairs.partner[value]
        if not port.sources[value]:
            return value, other
        agreed = {self.pairs.partner[at] for at in span if at in kept and not port.is_given[at]}
        theirs = _roots(reference, _span(reference, other, agreed))
        for root in _roots(port, span):
            alike = [its for its in theirs if reference.count[its] == port.count[root]]
            if alike and not any(is_reordering(reference, its, port, root) for its in alike):
                return root, alike[-1]
        return None

    def _around(self, value: int) -> Block:
        near = sorted({*self._results(), value})
        at = near.index(value)
        near = near[max(at - _ROWS_AROUND, 0) : at + _ROWS_AROUND + 1]
        rows = []
        for row in near:
            op, its = self.port.op(row), self.reference.op(self.pairs.partner[row])
            figures = relative_error(self.pairs.error[row]), self._pcc(row)
            rows.append((op.name, op.module, op.location, its.name, its.location, op.output, *figures))
        return table(_COLUMNS, rows, [near.index(value)], "▶", ("Output", "Module", "Reference", "PCC"))

    def _pcc(self, value: int) -> str:
        """Estimate it from the distance, the sums and the norms."""
        ours = self.port.records[self.pairs.ours[value]]
        theirs = self.reference.records[self.pairs.theirs[value]]
        our_sum, our_squares = ours["figures"][-3:-1].astype(float)
        their_sum, their_squares = theirs["figures"][-3:-1].astype(float)
        count = float(ours["count"])
        spreads = np.sqrt(np.abs([our_squares - our_sum**2 / count, their_squares - their_sum**2 / count]))
        distance = self.pairs.error[value] ** 2 * their_squares
        gap = distance - (our_sum - their_sum) ** 2 / count - np.ptp(spreads) ** 2
        return f"{np.clip(1 - gap / (2 * spreads.prod()), -1, 1):.4f}" if spreads.all() else "none"


def _named(op: Op) -> str:
    name = op.phrase.partition(", ")[0].replace("grid_sampler_2d", "grid_sample")
    return ", ".join(filter(None, [name + (f" in `{op.module}`" if op.module else ""), op.location]))


def _span(values: Values, value: int, paired: Container[int]) -> list[int]:
    """Return what a value is computed from: back to paired results, and to where inputs and weights begin."""
    found = [value]
    for at in found:
        if len(found) < _MOST_IN_A_SPAN and (at == value or at not in paired or values.is_given[at]):
            found += [source for source in values.sources[at] if source not in found]
    return sorted(found[1:])


def _roots(values: Values, span: list[int]) -> list[int]:
    return [
        at
        for at in span
        if not values.sources[at] and values.count[at] >= TINY and not values.is_constant(at)
    ]


def _heavy_ops_after(values: Values, is_paired: list[bool]) -> list[int]:
    """Return the matrix products and the like that have no pair, and lead to none."""
    lost = (at for at, is_lost in enumerate(values.lost(is_paired)) if is_lost)
    return [at for at in lost if values.family[at] in _HEAVY and values.count[at] >= TINY]
