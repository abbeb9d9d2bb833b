"""Records a hash of each output, and which output each input reads."""

from ..oplog.probing import Probe


class Hash(Probe):
    """Hashes are columns of the log itself, and on CUDA one kernel writes both a hash and the op's mark.

    So the log computes them for any probe that asks, and this one needs no code around the call.
    """

    needs_hashes = True
