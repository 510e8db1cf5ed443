"""Convolution against PyTorch, at shapes that reach each algorithm and each way of cutting images into patches."""

import numpy as np
import pytest
import torch
from layer_checks import assert_matches_torch, assert_same_bits_on_any_thread_count, layer, normal
from op_checks import assert_matches, observe

import minigrad
from minigrad import _C

FLOATS = [np.float32, np.float64]


def operands(x, weight, channels, dtype=np.float64):
    return normal(*x, dtype=dtype), normal(*weight, dtype=dtype, seed=1), normal(channels, dtype=dtype)


LAYERS = {
    "few channels": ((19, 3, 32, 32), (6, 3, 5, 5), {}),
    "borders skip padding": ((32, 6, 14, 14), (16, 6, 5, 5), {}),
    "one image": ((1, 6, 14, 14), (16, 6, 5, 5), {}),
    "large image": ((1, 2, 150, 211), (5, 2, 7, 7), {"stride": 2, "padding": 3}),
    "blocks of channels": ((2, 150, 5, 5), (70, 150, 3, 3), {"stride": 2, "padding": 1}),
    "winograd": ((17, 16, 16, 16), (24, 16, 3, 3), {"padding": 1}),
    "winograd with partial tiles": ((3, 21, 37, 30), (19, 21, 3, 3), {}),
    "winograd with wide padding": ((9, 32, 9, 10), (32, 32, 3, 3), {"padding": (3, 2)}),
    "depthwise": ((9, 24, 16, 16), (24, 1, 3, 3), {"padding": 1, "groups": 24}),
    "strided depthwise": ((9, 12, 17, 16), (24, 1, 5, 5), {"padding": 2, "stride": 2, "groups": 12}),
    "pointwise": ((9, 20, 16, 16), (33, 20, 1, 1), {}),
    "pointwise on one image": ((1, 70, 23, 21), (90, 70, 1, 1), {}),
    "strided pointwise": ((9, 16, 15, 16), (32, 16, 1, 1), {"stride": 2}),
    "weights a power of two apart": ((17, 32, 16, 16), (10, 16, 4, 4), {"stride": 2, "padding": 1, "groups": 2}),
    "pointwise with many weights": ((3, 200, 5, 7), (190, 200, 1, 1), {}),
    "far dilation": ((2, 4, 40, 40), (4, 4, 3, 3), {"dilation": 17, "padding": 17}),
    "as large as the image": ((5, 7, 6, 6), (9, 7, 6, 6), {}),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", LAYERS)
def test_layers(name, dtype):
    x, weight, options = LAYERS[name]
    arrays = operands(x, weight, weight[0], dtype)
    assert_matches_torch(layer("conv2d", **options), *arrays, order=1)
    assert_same_bits_on_any_thread_count(layer("conv2d", **options), *arrays)


@pytest.mark.parametrize("seed", range(120))
def test_random_shapes(seed):
    rng = np.random.default_rng(seed)
    dims, is_transposed, dtype = 1 + (seed % 5 > 0), seed % 3 == 0, FLOATS[seed % 2]
    groups, fan_in, fan_out, batch = (int(rng.integers(1, most)) for most in (4, 6, 9, 20))
    taps, stride, dilation, padding = (rng.integers(*bounds, dims) for bounds in [(1, 6), (1, 4), (1, 4), (0, 5)])
    options = {"stride": stride.tolist(), "dilation": dilation.tolist(), "padding": padding.tolist(), "groups": groups}
    if is_transposed:
        size = 2 * padding // stride + rng.integers(2, 9, dims)
        weight = (groups * fan_in, fan_out, *taps)
        options["output_padding"] = rng.integers(stride).tolist()
    else:
        size = np.maximum((taps - 1) * dilation + 1 - 2 * padding, 1) + rng.integers(
            20 if dims == 2 else 300, size=dims
        )
        weight = (groups * fan_out, fan_in, *taps)
    name = f"conv{'_transpose' * is_transposed}{dims}d"
    assert_matches_torch(
        layer(name, **options), *operands((batch, groups * fan_in, *size), weight, groups * fan_out, dtype)
    )


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("padding", ["same", "valid"])
@pytest.mark.parametrize("taps", [(3, 3), (2, 4)])
def test_named_padding(padding, taps):
    assert_matches_torch(layer("conv2d", padding=padding, dilation=(1, 3)), *operands((2, 3, 7, 12), (4, 3, *taps), 4))


@pytest.mark.parametrize("name", ["conv2d", "conv_transpose2d"])
@pytest.mark.parametrize("shape", [(3, 6, 7), (0, 3, 6, 7)])
def test_unbatched_and_empty_inputs(name, shape):
    assert_matches_torch(layer(name), *operands(shape, (3, 3, 2, 3), 3), order=1)


def test_strided_operands_and_no_bias():
    x, weight, _ = operands((2, 3, 6, 7), (4, 3, 2, 3), 4)
    assert_matches_torch(layer("conv2d"), np.asfortranarray(x), np.asfortranarray(weight))


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_a_value_that_is_not_finite_reaches_only_its_own_windows(special):
    x, weight, options = LAYERS["winograd"]
    arrays = operands(x, weight, weight[0], np.float32)
    arrays[0][3, 5, 6, 9] = special
    assert_matches_torch(layer("conv2d", **options), *arrays, order=1)


@pytest.mark.parametrize("name", [name for name in LAYERS if "winograd" in name])
def test_winograd_when_it_is_allowed(name):
    x, weight, options = LAYERS[name]
    arrays = operands(x, weight, weight[0], np.float32)
    with minigrad.backends.cpu.flags(allow_winograd=True):
        assert_matches_torch(layer("conv2d", **options), *arrays, order=1)
        arrays[0][1, 5, 6, 3] = np.inf
        assert_matches_torch(layer("conv2d", **options), *arrays, order=1)


@pytest.mark.parametrize("dtype", [minigrad.float32, minigrad.float64])
def test_each_pass_depends_on_its_own_window_alone(dtype):
    x = minigrad.zeros(16, 32, 16, 16, dtype=dtype)
    x[:, :, 5, 6] = minigrad.rand(16, 32) + 1
    x, weight = x.requires_grad_(), (minigrad.rand(32, 32, 3, 3, dtype=dtype) + 1).requires_grad_()
    y = minigrad.conv2d(x, weight, padding=1)
    y.backward(x.detach())
    assert [int(t.count_nonzero()) for t in (y, x.grad, weight.grad)] == [16 * 32 * 9, 16 * 32 * 9, 32 * 32]


def test_huge_stride_and_padding_need_no_huge_memory():
    far = 10**9
    out = minigrad.nn.functional.conv2d(minigrad.ones(1, 1, 1, 1), minigrad.ones(1, 1, 1, 1), stride=far, padding=far)
    assert out.tolist() == [[[[0, 0, 0], [0, 1, 0], [0, 0, 0]]]]


@pytest.mark.parametrize(
    ("name", "x", "weight", "options", "message"),
    [
        ("conv2d", (4, 4), (1, 1, 3, 3), {}, "3-d .* or 4-d"),
        ("conv2d", (1, 2, 4, 4), (1, 2, 3), {}, "4-d weight"),
        ("conv2d", (1, 2, 4, 4), (1, 3, 3, 3), {}, "takes 3 channels"),
        ("conv2d", (1, 2, 4, 4), (3, 1, 3, 3), {"groups": 2}, "multiple of groups"),
        ("conv2d", (1, 2, 4, 4), (1, 2, 3, 3), {"groups": 0}, "groups must be positive"),
        ("conv2d", (1, 2, 4, 4), (1, 2, 3, 3), {"dilation": 2}, "spans 5"),
        ("conv2d", (1, 2, 4, 4), (1, 2, 3, 3), {"stride": 0}, "stride must be at least 1"),
        ("conv2d", (1, 2, 4, 4), (1, 2, 3, 3), {"stride": (1, 1, 1)}, "or a pair"),
        ("conv2d", (1, 2, 4, 4), (1, 2, 3, 3), {"padding": -1}, "padding must be at least 0"),
        ("conv2d", (1, 2, 4, 4), (1, 2, 3, 3), {"padding": "full"}, "'full'"),
        ("conv2d", (1, 2, 4, 4), (1, 2, 3, 3), {"padding": "same", "stride": 2}, "stride of 1"),
        ("conv_transpose2d", (1, 2, 4, 4), (2, 2, 3, 3), {"output_padding": 1}, "output_padding"),
        ("conv_transpose2d", (1, 2, 4, 4), (2, 2, 3, 3), {"padding": 4}, "-2 elements"),
    ],
)
def test_bad_arguments(name, x, weight, options, message):
    with pytest.raises(RuntimeError):
        layer(name, **options)(torch, torch.ones(x), torch.ones(weight))
    with pytest.raises(RuntimeError, match=message):
        layer(name, **options)(minigrad, minigrad.ones(x), minigrad.ones(weight))


@pytest.mark.parametrize("seed", range(40))
def test_every_tuned_path_gives_what_the_plain_loops_give(seed):
    random = np.random.default_rng(seed)
    groups, window = random.choice([1, 1, 2, 5]).item(), random.choice([1, 3, 3, 4]).item()
    batch, inputs, outputs, height, width = random.integers([1, 1, 1, 7, 7], [10, 12, 12, 15, 15]).tolist()
    options = {"stride": int(random.choice([1, 1, 2])), "padding": int(random.integers(window)), "groups": groups}
    shapes = (batch, groups * inputs, height, width), (groups * outputs, inputs, window, window), (groups * outputs,)
    arrays = [normal(*shape).astype(np.float32) for shape in shapes]

    def call(lib, *tensors):
        return lib.conv2d(*tensors, **options)

    _C.convolve_plainly(True)
    try:
        expected = observe(minigrad, call, [array.astype(np.float64) for array in arrays], 1)
    finally:
        _C.convolve_plainly(False)
    with minigrad.backends.cpu.flags(allow_winograd=seed % 2 == 1):
        found = observe(minigrad, call, arrays, 1)
    for stage in "result", "gradient":
        for got, wanted in zip(found[stage], expected[stage], strict=True):
            assert_matches(got, wanted.float(), stage)
