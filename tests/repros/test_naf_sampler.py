import shutil
import subprocess

import pytest
import torch

SCRIPT = "naf_sampler.py"
QUICK = ("--shape", "16,4,20", "--calls", 3)

# A third implementation, a corner at a time. MASK leaves taps outside the image out of the softmax.
PLAIN_SAMPLER = """
    import itertools, torch

    def attend(problem, x, y):
        s = problem.shape
        offsets = torch.arange(s.kernel) - s.kernel // 2
        columns = (x // (s.width // s.low_width))[:, None, None] + offsets
        rows = (y // (s.height // s.low_height))[:, None, None] + offsets[:, None]
        inside = (columns >= 0) & (columns < s.low_width) & (rows >= 0) & (rows < s.low_height)
        inside = inside.flatten(1)[..., None]
        cells = (rows * s.low_width + columns).flatten(1).clamp(0, len(problem.k) - 1)
        keys, values = ((low[cells] * inside).unflatten(2, (s.heads, -1)) for low in (problem.k, problem.v))
        scores = (problem.q[y * s.width + x].unflatten(1, (s.heads, -1))[:, None] * keys).sum(-1)
        if MASK:
            scores = scores.masked_fill(~inside, -torch.inf)
        return ((scores / keys.shape[-1] ** 0.5).softmax(1)[..., None] * values).sum(1).flatten(1)

    def sample(problem, out):
        last = problem.shape.width - 1
        position = ((((problem.uv * 2 - 1) + 1) * (last + 1) - 1) / 2).clamp(0, last)
        out.zero_()
        for step in map(torch.tensor, itertools.product((0, 1), repeat=2)):
            weight = torch.where(step == 1, position.frac(), 1 - position.frac()).prod(1, keepdim=True)
            out += weight * attend(problem, *(position.long() + step).clamp(max=last).T)

    MASK = {mask}
"""

# The sparse sampler, damaged at the benchmark's shape only.
DAMAGED_SAMPLER = """
    import itertools, torch
    from naf.sparse import sparse_sampler
    calls = itertools.count()

    def sample(problem, out):
        sparse_sampler(problem, out)
        if problem.shape.points == {points}:
            {damage}
"""

# Fills the output with zeros, but only if every argument arrived in its place.
C_LIBRARY = """
    #include <stdint.h>
    #include <string.h>
    typedef uint32_t u32;
    int zeros(float *q, float *k, float *v, float *uv, float *out, u32 points, u32 width, u32 height,
              u32 low_width, u32 low_height, u32 heads, u32 keys, u32 values, u32 kernel, void *stream) {
        if (points != 73 || width != 8 || height != 8 || low_width != 2 || low_height != 2) return 7;
        if (heads != 2 || keys != 8 || values != 16 || kernel != 3 || uv[7] != 2 || stream) return 8;
        memset(out, 0, sizeof(float) * points * values);
        return 0;
    }
"""


@pytest.fixture
def library(write, tmp_path):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    subprocess.run(
        ["cc", "-shared", "-fPIC", write("zeros.c", C_LIBRARY), "-o", tmp_path / "zeros.so"], check=True
    )
    return "zeros.so"


def test_without_a_gpu_the_sparse_sampler_is_checked_and_timed(run):
    outcome = run(SCRIPT, *QUICK)
    assert (outcome.status, outcome.opened["sampler"], outcome.opened["device"]) == (0, "sparse", "cpu")
    assert "CPU" in outcome.opened["note"]
    assert [row["width"] for row in outcome.rows("oracle") if 0 < row["max_error"] < 3e-6] == [8, 32, 48]
    (row,) = outcome.rows("benchmark")
    assert " ms a call at " in outcome.finding() and "times as fast as the dense oracle" in outcome.finding()
    assert (row["output_bytes"], row["dense_output_bytes"]) == (20 * 1024 * 4, 16 * 16 * 1024 * 4)
    assert [beat["i"] for beat in outcome.events("iter") if beat["case"] == "16/4/20"] == [0, 1, 2]


@pytest.mark.skipif(
    not torch.backends.cpu.get_cpu_capability().startswith("AVX"), reason="needs grid_sample's fused rounding"
)
def test_the_reference_rounds_as_grid_sample_on_a_width_that_is_no_power_of_two(repros, monkeypatch):
    monkeypatch.syspath_prepend(repros)
    from naf.oracle import dense_oracle
    from naf.problem import Shape, make_problem
    from naf.sparse import sparse_sampler

    shape = Shape(1500, 2, 100, 1, 3000, heads=1, key_channels=8, value_channels=8, kernel=3)
    problem = make_problem(shape, 0, torch.device("cpu"), edges=True)
    out = problem.poisoned_output()
    sparse_sampler(problem, out)
    torch.testing.assert_close(out, dense_oracle(problem), rtol=0, atol=1e-6)


@pytest.mark.parametrize("mask", [False, True])
def test_a_sampler_is_rejected_just_for_masking_its_padding(run, write, mask):
    outcome = run(SCRIPT, "--sampler", write("plain.py", PLAIN_SAMPLER.format(mask=mask)), "--no-benchmark")
    assert [row["ok"] for row in outcome.rows("oracle")] == [not mask] * 3
    assert outcome.status == mask
    assert all("disagree with the dense oracle" in reason for reason in outcome.failures())


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        ("out[3, 5] += 1e-3", "1 of 20 points disagree with the sparse sampler in FP64, by up to 1.0e-03"),
        ("out[3, 5] = torch.nan", "1 of 20 points disagree with the sparse sampler in FP64, by up to nan"),
        ("out.view(torch.int32)[3, 5] ^= next(calls) == 4", "1 of 3 calls gave other bits than the first"),
    ],
)
def test_the_benchmark_shapes_are_checked_too(run, write, damage, reason):
    outcome = run(
        SCRIPT, "--sampler", write("damaged.py", DAMAGED_SAMPLER.format(damage=damage, points=20)), *QUICK
    )
    assert (outcome.status, outcome.failures()) == (1, [f"shape 16/4/20: {reason}"])


def test_the_check_shapes_must_keep_their_bits_too(run, write):
    source = DAMAGED_SAMPLER.format(damage="out.view(torch.int32)[3, 5] ^= next(calls) == 3", points=73)
    outcome = run(SCRIPT, "--sampler", write("damaged.py", source), "--no-benchmark")
    assert outcome.failures() == ["shape 8/2/73: 1 of 2 calls gave other bits than the first"]


def test_a_library_is_called_with_the_c_signature_and_its_status_is_reported(run, library):
    outcome = run(SCRIPT, "--sampler", "sparse", "--library", library, "--symbol", "zeros")
    assert "zeros.so, not sparse" in outcome.opened["note"]
    (row,) = outcome.rows("oracle")
    assert not row["ok"]
    assert row["max_error"] > 0.1  # Not NaN, so the zeros were written.
    assert outcome.status == 2
    assert "zeros.so returned status 7 for shape 32/4/73" in outcome.stderr


def test_a_library_without_the_symbol_gets_one_line(run, library):
    line = run(SCRIPT, "--library", library).refusal()
    assert "zeros.so has no symbol makepad_cuda_pixal_naf_sample_f32" in line
    assert "--symbol" in line


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--library", "missing.so"), "cannot load"),
        (("--sampler", "fastest"), "no sampler 'fastest'"),
        (("--shape", "10,4,5"), "WIDTH a multiple of LOW"),
    ],
)
def test_bad_input_gets_one_line(run, arguments, cause):
    assert cause in run(SCRIPT, *arguments).refusal()
