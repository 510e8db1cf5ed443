"""`grid_sample`'s kernels, beside PyTorch and beside the composed form."""

import numpy as np
import pytest
from op_checks import at_any_thread_count, check_against_torch, normal

import minigrad
from minigrad.nn import functional as F
from minigrad.nn.functional.warping import _composed


@pytest.mark.parametrize("corners", [False, True])
@pytest.mark.parametrize("outside", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
class TestEachMode:
    def test_images_and_volumes(self, mode, outside, corners):
        def call(lib, x, grid):
            return lib.nn.functional.grid_sample(x, grid, mode, outside, corners)

        for shape, points in [((2, 3, 5, 7), (9, 5)), ((1, 1, 1, 2), (1, 1)), ((2, 2, 3, 4, 5), (3, 2, 7))]:
            if mode != "bicubic" or len(points) == 2:
                arrays = [normal(*shape), 1.5 * normal(shape[0], *points, len(points))]
                check_against_torch(call, arrays, "float64", order=1)
                check_against_torch(call, arrays, "float32", order=1)

    def test_edges_and_positions_that_are_not_finite(self, mode, outside, corners):
        steps = minigrad.tensor([-3, -1, -0.75, 0, 0.5, 1, 2, 1e20, np.inf, np.nan], dtype=minigrad.float64)
        x, grid = minigrad.tensor(normal(1, 2, 4, 5)), minigrad.cartesian_prod(steps, steps).view(1, 10, 10, 2)
        found = []
        for sample in F.grid_sample, _composed:
            near = grid[:, :7, :7].clone().requires_grad_()
            (slopes,) = minigrad.autograd.grad(sample(x, near, mode, outside, corners).sum(), near)
            values = sample(x, grid, mode, outside, corners)
            found.append((slopes, values[..., :7, :7], values[..., -1, :]))
        for kernel, composed in zip(*found, strict=True):
            assert kernel.allclose(composed, equal_nan=True)


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
@pytest.mark.parametrize(
    ("rank", "outside", "expected"),
    [(2, "border", [1, 4, 1]), (2, "reflection", [1, 1, 1]), (3, "zeros", [0, 0, 0]), (3, "border", [8, 8, 1]),
     (3, "reflection", [8, 8, 8])],
)  # fmt: skip
def test_what_nan_and_the_infinities_read(rank, outside, expected, mode):
    """As in PyTorch on x86."""
    x = minigrad.arange(1.0, 2**rank + 1).view(1, 1, *[2] * rank)
    grid = minigrad.tensor([[np.nan] * rank, [np.inf] * rank, [-np.inf] * rank]).view(*[1] * rank, 3, rank)
    assert F.grid_sample(x, grid, mode, outside, True).flatten().tolist() == expected


def test_higher_derivatives_and_batches_of_gradients():
    x, theta = (minigrad.tensor(normal(*shape), requires_grad=True) for shape in [(1, 2, 3, 3), (1, 2, 2, 2)])

    def call(x, theta):
        return F.grid_sample(x, theta * x.mean(), "bicubic", align_corners=False)

    assert minigrad.autograd.gradcheck(call, (x, theta), check_forward_ad=True, check_batched_grad=True)
    assert minigrad.autograd.gradgradcheck(call, (x, theta))


def test_the_thread_count_changes_no_bit():
    x, grid = (minigrad.tensor(normal(*shape), requires_grad=True) for shape in [(3, 4, 9, 9), (3, 50, 50, 2)])

    def call():
        y = F.grid_sample(x, grid, align_corners=False)
        return [t.detach().numpy().tobytes() for t in (y, *minigrad.autograd.grad(y.square().sum(), (x, grid)))]

    at_any_thread_count(call)
