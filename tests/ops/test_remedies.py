"""Every remedy has a sample: a real program's log, or the name that a real GPU's log gave an op."""

import re

import pytest
from made_op_logs import MadeLog
from workbench import FIXTURES

from triage.model.ops import OpComparison
from triage.ops import remedies
from triage.ops.checks.difference.compare import compare_logs
from triage.ops.log.model import OpFlag
from triage.ops.log.reader import read_logs

# Of op_scripts/unordered_ops.py, on an H200 with torch 2.11.
ON_GPU = dict(map(str.split, (FIXTURES / "cuda/unordered_ops.txt").read_text().splitlines()))
CUDA_SAMPLES = {
    "_scaled_dot_product_cudnn_attention_backward": "sdpa_kernel",
    "convolution_backward": "cudnn.deterministic",
    "addmm": "CUBLAS_WORKSPACE_CONFIG",
    "grid_sampler_2d_backward": "no deterministic CUDA kernel",
    "_adaptive_avg_pool2d_backward": "no deterministic CUDA kernel",
    "histc": "no deterministic CUDA kernel",
    "index_add_": "then uses a deterministic kernel",
    "embedding_dense_backward": "then uses a deterministic kernel",
    "upsample_bilinear2d_backward": "then uses a deterministic kernel",
    "reflection_pad2d_backward": "then uses a deterministic kernel",
}


@pytest.mark.parametrize(("op", "words"), CUDA_SAMPLES.items())
def test_an_op_of_a_real_gpu_gets_its_advice(op, words):
    assert words in remedies.for_equal_inputs(op, ON_GPU[op])


def test_an_op_with_no_known_cause_gets_none():
    assert [remedies.for_equal_inputs(op, ON_GPU[op]) for op in ("add", "grid_sampler_2d")] == [None, None]


def test_every_row_of_the_table_has_a_sample(paired_logs):
    (log,) = read_logs(paired_logs / "writes_by_index/0")
    samples = {"cuda": CUDA_SAMPLES, "cpu": [site.op for site in log.sites]}
    for device, rows in remedies.BY_DEVICE.items():
        given = {remedies.for_equal_inputs(op, device) for op in samples[device]}
        assert given - {None} == {advice for _, advice in rows}


def made_pair(folder, flags=0, **sizes):
    """The 15th of 30 ops, and all after it, give other bits."""
    for run in (0, 1):
        made = MadeLog(folder / str(run), hashes=True, **sizes)
        for line in range(30):
            made.op("region", line, flags=flags * (line == 14), bits=2 * line + 1 + run * (line >= 14))
    return folder


def test_every_other_remedy_is_given_for_some_pair_of_logs(paired_logs, tmp_path):
    real = [
        folder for folder in paired_logs.iterdir() if (folder / "1").is_dir() and folder.name != "planted"
    ]
    made = [made_pair(tmp_path / "opaque", OpFlag.OPAQUE), made_pair(tmp_path / "long", head=8, ring=4)]
    found = (
        compare_logs(OpComparison(scope, 1, 2), folder / "0", folder / "1").difference
        for folder in [*real, *made]
        for scope in ("trials", "arms")
    )
    given = " ".join(difference.remedy or "" for difference in found if difference)
    named = {name: text for name, text in vars(remedies).items() if re.fullmatch("[A-Z][A-Z_]+", name)}
    # test_wrong_numbers.py has a run that gets this one.
    del named["CHANGED"]
    assert [name for name, text in named.items() if isinstance(text, str) and text not in given] == []
