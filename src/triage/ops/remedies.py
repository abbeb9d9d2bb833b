"""What to do about a difference. The advice follows PyTorch's notes on reproducibility."""

import re
from collections.abc import Iterable

from triage.text.source import FileSource

_DETERMINISTIC = "torch.use_deterministic_algorithms(True)"

SEED = (
    "Call torch.manual_seed before this line, and seed any torch.Generator that it uses. "
    "If the script does so already, check that the seed is the same in every run."
)
OUTSIDE = (
    "Look for a clock, a file that changes, or the order of a set or of a folder's files. "
    "Seed Python's random and NumPy."
)
UNSET = (
    "Fill the tensor first, as torch.zeros does. If a kernel that torch does not dispatch fills it, "
    "such as an extension's, that kernel is the one whose bits differ."
)
PATH = (
    "Look at the condition or the loop just before that line. It depends on something that is not the same "
    "in both runs, such as a clock, a random number or a setting."
)
DROPPED = "Shorten the run, so that its log holds every op."
CHANGED = "If the script did not mean to write it, `--ops twice` helps to find the op that did."
OTHER_KERNEL = "Other cards, versions and settings may use another kernel, which rounds differently."
OTHER_SETTING = "If each arm repeats its own bits, this is where the setting that you vary takes effect."
IN_A_LOADER = "A DataLoader seeds those two in its workers from torch's seed, so call torch.manual_seed too."

# For an op that gave other bits on equal inputs: a pattern for its name, and the advice for it on CUDA.
_ON_CUDA = (
    (
        r"attention.*backward",
        f"The fused attention kernels are not deterministic in the backward pass. Call {_DETERMINISTIC} "
        "without warn_only, or run attention under torch.nn.attention.sdpa_kernel(SDPBackend.MATH).",
    ),
    (
        r"convolution",
        "Set torch.backends.cudnn.benchmark = False and torch.backends.cudnn.deterministic = True.",
    ),
    (
        r"^(add|badd|addb)?b?m[mv]$|^dot$|cudnn_rnn",
        f"Set CUBLAS_WORKSPACE_CONFIG=:4096:8 in the environment, and call {_DETERMINISTIC}.",
    ),
    (
        r"(grid_sampler_\dd|adaptive_avg_pool\dd|adaptive_max_pool2d|avg_pool3d|fractional_max_pool\dd"
        r"|ctc_loss)_backward|^(histc|bincount|nll_loss2d_forward)$",
        f"PyTorch has no deterministic CUDA kernel for this op, and under {_DETERMINISTIC} it raises an "
        "error. Run this op on the CPU, or compare the results within a tolerance.",
    ),
    (
        r"^_?(index_(add|copy|put|reduce)|scatter|put|cumsum|embedding|median|max_unpool)"
        r"|(upsample_|pad\dd|max_pool3d).*backward",
        f"Call {_DETERMINISTIC}. PyTorch then uses a deterministic kernel, or says that it has none.",
    ),
)
OPAQUE = (
    "If it draws random numbers, as dropout does, seed them first. To see the ops inside it, run it without "
    "capturing a graph or a trace, and turn torch.compile off with TORCHDYNAMO_DISABLE=1."
)
COLLECTIVE = (
    "Check that every rank has a log. The ranks' values may have been added in another order: "
    "with NCCL, set NCCL_ALGO and NCCL_PROTO to one choice each."
)
_ON_THE_CPU = f"Call {_DETERMINISTIC}, and try OMP_NUM_THREADS=1, since threads may race or add in any order."
BY_DEVICE = {"cuda": _ON_CUDA, "cpu": ((r"^_?(index_(copy|put)|put)", _ON_THE_CPU),)}


def unseeded_generator(files: Iterable[str | None]) -> str | None:
    """Name the first line of these files that makes a generator of its own, and gives it no seed."""
    for file in dict.fromkeys(file for file in files if file and "-packages/" not in file):
        text = FileSource(file).read(0, 1 << 20).decode(errors="replace")
        if found := re.search(r"(?m)^[^#\n]*\b((?:default_rng|RandomState|Random|PCG64)\((?:None)?\))", text):
            place = f"{file.rpartition('/')[2]}:{text.count(chr(10), 0, found.start()) + 1}"
            return f"`{found[1]}` at {place}"
    return None


def for_equal_inputs(op: str, device: str) -> str | None:
    rows = BY_DEVICE.get(device.partition(":")[0], ())
    return next((advice for pattern, advice in rows if re.search(pattern, op)), None)
