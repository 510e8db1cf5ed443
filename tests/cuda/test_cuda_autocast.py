"""Convolution in 16 bits, which wide layers leave to the matrix units."""

import pytest

import minigrad
from minigrad.nn import functional as F


@pytest.mark.parametrize("dtype", [minigrad.float16, minigrad.bfloat16])
@pytest.mark.parametrize(
    ("convolve", "channels", "groups"),
    [(F.conv2d, 32, 1), (F.conv2d, 33, 2), (F.conv_transpose2d, 32, 1), (F.conv2d, 3, 1)],
)
def test_convolution_sums_in_float32_and_rounds_once(dtype, convolve, channels, groups):
    def results(device):
        inputs = [x.to(device).requires_grad_() for x in tensors]
        with minigrad.autocast(device, dtype):
            y = convolve(*inputs, stride=2, padding=1, groups=groups)
        return y, *minigrad.autograd.grad(y, inputs, y.detach().sign())

    # The sums of these whole numbers are exact in float32, and most are too long for 16 bits.
    minigrad.manual_seed(0)
    shapes = (2, groups * channels, 5, 4), (groups * channels, channels, 3, 2), (groups * channels,)
    tensors = [minigrad.randint(-20, 30, shape).float() for shape in shapes]
    for found, expected in zip(results("cuda"), results("cpu"), strict=True):
        assert (found.dtype, found.tolist()) == (expected.dtype, expected.tolist())
