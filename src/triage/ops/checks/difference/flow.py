"""Where differences begin, and where each one goes from there."""

import numpy as np

from triage.ops.arrays import Groups, Indices, Mask, at, followed_to_end, marked
from triage.ops.checks.difference.alignment import Alignment
from triage.ops.log.model import OpLog, TensorState
from triage.ops.tensors import earlier_parts


class Flow:
    """All rows and outputs are those of the left log."""

    def __init__(self, alignment: Alignment) -> None:
        log, differs = alignment.left, alignment.outputs.differs & ~alignment.is_state
        self._alignment, self._differs = alignment, differs
        nearest = _nearest_difference(alignment, differs)
        causes = np.where(alignment.inputs.equal, -1, at(nearest, log.inputs.source, -1))
        readers = log.inputs.row[causes >= 0]
        self._readers = Groups(causes[causes >= 0], readers, len(log.outputs))
        earlier = at(nearest, earlier_parts(log), -1)
        later = np.flatnonzero(differs & (earlier >= 0))
        self._later_parts = Groups(earlier[later], later, len(log.outputs))
        is_origin = marked(len(log), log.outputs.row[differs]) & ~marked(len(log), readers)
        # The rows whose outputs differ though no earlier difference reaches them.
        self.origins: Indices = np.flatnonzero(is_origin)
        self.is_read: Mask = marked(len(log), log.outputs.row[causes[causes >= 0]])
        self.is_read[log.outputs.row[earlier[later]]] = True
        self._overwritten = _overwritten(log), _overwritten(alignment.right)

    def differing_outputs(self, row: int) -> list[int]:
        return [each for each in self._alignment.left.outputs.of(row) if self._differs[each]]

    def readers(self, output: int) -> list[int]:
        """The rows that read an output that differs, also through ops that could not be compared."""
        return self._readers[output]

    def consequences(self, output: int) -> list[int]:
        """The outputs that differ and were computed from this one, or that share a buffer with it."""
        computed = [each for row in self.readers(output) for each in self.differing_outputs(row)]
        return computed + self._later_parts[output]

    def is_absorbed(self, output: int) -> bool:
        """Whether ops read it, and all of them are known to have given equal bits even so."""
        outputs, equal = self._alignment.left.outputs, self._alignment.outputs.equal
        written = [outputs.of(row) for row in self.readers(output)]
        return bool(written) and all(
            each and all(equal[one] or outputs.state[one] & TensorState.UNSET for one in each)
            for each in written
        )

    def is_overwritten(self, output: int) -> bool:
        ours, theirs = self._overwritten
        return bool(ours[output] or theirs[self._alignment.right_output(output)])


def _nearest_difference(alignment: Alignment, differs: Mask) -> Indices:
    """For each output, the output that differs and may show in its storage, or -1."""
    log, outputs, inputs = alignment.left, alignment.outputs, alignment.inputs
    followed = np.full(len(log), -1, np.int32)
    # What an op that could not be compared wrote is as suspect as what it read.
    for suspect in (~inputs.equal, inputs.differs | at(differs, log.inputs.source) & ~inputs.equal):
        positions = np.flatnonzero(suspect & (log.inputs.source >= 0))
        followed[log.inputs.row[positions]] = log.inputs.source[positions]
    through = np.where(
        outputs.equal | outputs.differs | (log.outputs.state & TensorState.UNSET != 0),
        -1,
        followed[log.outputs.row],
    )
    nearest: Indices = np.where(through >= 0, through, earlier_parts(log))
    nearest[differs] = np.flatnonzero(differs)
    return followed_to_end(nearest)


def _overwritten(log: OpLog) -> Mask:
    sources = log.outputs.source
    return marked(len(log.outputs), sources[(log.outputs.state & TensorState.REPLACES != 0) & (sources >= 0)])
