"""Paths that only tensors of hundreds of megabytes take."""

import pytest

import minigrad
from minigrad import _C
from minigrad.nn import functional as F

pytestmark = pytest.mark.skipif(minigrad.cuda.get_device_name() == "stand-in", reason="it would take hours on the host")


@pytest.mark.parametrize("dtype", [minigrad.float32, minigrad.bfloat16])
def test_convolution_that_unfolds_in_several_runs(dtype):
    def results(x, weight, bias, grad):
        inputs = [tensor.requires_grad_() for tensor in (x, weight, bias)]
        y = F.conv2d(*inputs, padding=1)
        return y, *minigrad.autograd.grad(y, inputs, grad)

    # Small whole numbers add up exactly in any order. Unfolded, the input takes 143 MB in 16 bits.
    shapes = (62, 128, 31, 33), (128, 128, 3, 3), (128,), (62, 128, 31, 33)
    tensors = [minigrad.randint(-2, 3, shape).to(dtype) for shape in shapes]
    for found, expected in zip(results(*[x.cuda() for x in tensors]), results(*tensors), strict=True):
        assert minigrad.equal(found.cpu(), expected)


def test_graph_whose_temporaries_share_memory():
    def branches(x):
        for _ in range(6):
            x = x.softmax(0) * 9 + x.flip(1).cumsum(1).sin()
        return x

    replayed, before = minigrad.replay(branches, strict=True), _C.cuda_counts()[1]
    x = minigrad.empty(4096, 2048, device="cuda")
    for _ in range(12):
        assert minigrad.equal(replayed(x.normal_()), branches(x))
    assert _C.cuda_counts()[1] > before
