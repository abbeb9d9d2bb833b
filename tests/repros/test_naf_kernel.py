"""Our CUDA kernel. Building it and its refusals need only nvcc; the rest needs a GPU."""

import ctypes
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).resolve().parents[2] / "repros")
    from naf.build import SYMBOL, build_kernel
    from naf.library import LibrarySampler
    from naf.oracle import dense_oracle
    from naf.problem import Shape, make_problem

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

INVALID_VALUE = 1
SUPPORTED = {
    "points": 0, "width": 32, "height": 32, "low_width": 4, "low_height": 4,
    "heads": 4, "key_channels": 256, "value_channels": 1024, "kernel": 9,
}  # fmt: skip


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("cache")
        patch.setenv("XDG_CACHE_HOME", str(folder))
        yield folder


def build():
    return build_kernel(torch.cuda.get_device_capability() if torch.cuda.is_available() else (9, 0))


@pytest.fixture(scope="module")
def library(cache):
    return build()


@pytest.fixture
def sample(library):
    def sample(problem):
        out = problem.poisoned_output()
        LibrarySampler(library, SYMBOL)(problem, out)
        return out

    return sample


def on_gpu(shape):
    return make_problem(shape, 7, torch.device("cuda"), edges=True)


def assert_matches_oracle(out, problem):
    torch.testing.assert_close(out, dense_oracle(problem), rtol=3e-5, atol=3e-6)


def status_without_data(library, **changes):
    function = ctypes.CDLL(str(library))[SYMBOL]
    function.argtypes = [*[ctypes.c_void_p] * 5, *[ctypes.c_uint32] * 9, ctypes.c_void_p]
    return function(*[None] * 5, *(SUPPORTED | changes).values(), None)


def test_the_library_is_built_once_and_cached(library, cache):
    built = library.stat()
    assert build() == library
    assert library.stat().st_ino == built.st_ino
    assert [path for path in cache.rglob("*") if path.is_file()] == [library]


def test_no_points_is_no_work(library):
    assert status_without_data(library) == 0


@pytest.mark.parametrize(
    "changes",
    [
        {"kernel": 8},
        {"kernel": 0},
        {"kernel": 17},
        {"low_width": 5},
        {"low_height": 0},
        {"low_height": 64},
        {"width": 1 << 16},
        {"heads": 0},
        {"heads": 3},
        {"value_channels": 1022},
        {"points": 1},  # With null pointers.
    ],
    ids=str,
)
def test_an_unsupported_call_gets_a_status(library, changes):
    assert status_without_data(library, **changes) == INVALID_VALUE


@needs_gpu
@pytest.mark.parametrize(
    "shape",
    [
        Shape.square(64, 16, 3000),
        Shape.square(64, 32, 5),
        Shape.square(21, 21, 2000),  # A pixel to a cell, so that no two corners share a window.
        Shape.square(8, 1, 500),
        Shape.square(1, 1, 1),
        Shape(60, 26, 15, 13, 1777, heads=3, key_channels=192, value_channels=768),
        Shape(60, 26, 15, 13, 300, heads=3, key_channels=21, value_channels=3 * 130, kernel=15),
        Shape.square(16, 16, 300, heads=1, key_channels=1, value_channels=1, kernel=1),
    ],
    ids=lambda shape: f"{shape.name}/{shape.kernel}",
)
def test_the_kernel_agrees_with_the_oracle(sample, shape):
    problem = on_gpu(shape)
    assert_matches_oracle(sample(problem), problem)


@needs_gpu
def test_points_that_crowd_into_one_cell(sample):
    problem = on_gpu(Shape.square(64, 16, 5000))
    problem = replace(problem, uv=0.51 + problem.uv / 1000)
    assert_matches_oracle(sample(problem), problem)


@needs_gpu
def test_tensors_that_are_not_aligned_for_vector_loads(sample):
    problem = on_gpu(Shape.square(32, 8, 200))
    shifted = problem.v.new_empty(problem.v.numel() + 1)[1:].view_as(problem.v).copy_(problem.v)
    assert_matches_oracle(sample(replace(problem, v=shifted)), problem)


@needs_gpu
def test_coordinates_that_are_not_finite_stay_on_the_image(sample):
    problem = on_gpu(Shape.square(32, 8, 2))
    wild = problem.uv.new_tensor([[torch.nan, torch.inf], [-torch.inf, 1e38]])
    assert_matches_oracle(
        sample(replace(problem, uv=wild)), replace(problem, uv=wild.nan_to_num().clamp(0, 1))
    )


@needs_gpu
def test_the_bits_of_a_point_do_not_depend_on_the_other_points(sample):
    problem = on_gpu(Shape.square(64, 16, 3000))
    chosen = torch.randperm(3000, generator=torch.Generator().manual_seed(0))[:1000]
    fewer = replace(problem, shape=replace(problem.shape, points=1000), uv=problem.uv[chosen])
    assert torch.equal(sample(fewer), sample(problem)[chosen])


@needs_gpu
def test_concurrent_streams_and_a_graph_give_the_same_bits(sample):
    problem = on_gpu(Shape.square(64, 16, 3000))
    expected, outputs = sample(problem), []
    torch.cuda.synchronize()
    for _ in range(8):
        with torch.cuda.stream(torch.cuda.Stream()):
            outputs.append(sample(problem))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs.append(sample(problem))
    graph.replay()
    torch.cuda.synchronize()
    assert all(torch.equal(output, expected) for output in outputs)
