"""The op table on the GPU, against the CPU kernels, which the other tests hold to PyTorch."""

import re

import numpy as np
import pytest
from op_checks import assert_matches, contiguous_tensor, expanded_tensor, observe, scattered
from op_table import TABLE, N

import minigrad
from minigrad.nn import functional as F


def on_gpu(lib, array):
    return contiguous_tensor(lib, array).cuda()


def scattered_on_gpu(lib, array):
    if array.size == 0 or array.ndim == 0:
        return on_gpu(lib, array)
    block = scattered(array).base
    return lib.from_numpy(block).cuda()[..., 1].permute(*reversed(range(array.ndim)))


def expanded_on_gpu(lib, array):
    return on_gpu(lib, array[:1]).expand(array.shape) if array.ndim else on_gpu(lib, array)


def check(call, arrays, dtype="float64", order=2, make=on_gpu, make_on_cpu=contiguous_tensor, default="cpu"):
    arrays = [array.astype(dtype) if array.dtype.kind == "f" else array for array in map(np.asarray, arrays)]
    minigrad.manual_seed(0)
    expected = observe(minigrad, call, arrays, order, make_on_cpu)
    minigrad.manual_seed(0)
    minigrad.set_default_device(default)
    try:
        found = observe(minigrad, call, arrays, order, make)
    finally:
        minigrad.set_default_device("cpu")
    for stage, values in expected.items():
        for i, (got, wanted) in enumerate(zip(found[stage], values, strict=True)):
            assert not isinstance(got, minigrad.Tensor) or got.is_cuda, f"{stage} {i} left the GPU"
            assert_matches(got, wanted, f"{stage} {i}")


# As in PyTorch, a buffer is always on the CPU, and each device has its own default driver for least squares.
ROWS = [row for row in TABLE if "frombuffer" not in row.expression and "lstsq(b, a[0])" not in row.expression]


@pytest.mark.parametrize("row", ROWS, ids=str)
def test_op(row):
    call, arrays, first_order = row.call, row.arrays(), min(row.order, 1)
    if not arrays or re.search(r"lib\.(arange|asarray|eye|tensor|\w+_window|tri[lu]_indices)\(", row.expression):
        return check(call, arrays, "float64", row.order, default="cuda")  # Other rows keep the CPU as the default.
    check(call, arrays, "float64", row.order)
    check(call, arrays, "float32", first_order, on_gpu if row.large else scattered_on_gpu)
    if any(N in x.shape for x in row.inputs):
        check(call, arrays, "float32", first_order, expanded_on_gpu, expanded_tensor)
        check(call, row.arrays(n=0), "float32", first_order)
    if row.integers:
        whole = [np.asarray(np.sign(x) * np.ceil(np.abs(x))) if x.dtype.kind == "f" else x for x in arrays]
        check(call, whole, "int32", order=0)


@pytest.mark.parametrize("dtype", [minigrad.float32, minigrad.float64])
def test_same_seed_draws_the_same_numbers(dtype):
    def draws(device):
        minigrad.manual_seed(3)
        options = {"dtype": dtype, "device": device}
        exact = minigrad.rand(333, **options), F.dropout(minigrad.ones(333, **options), 0.3)
        whole = minigrad.randint(-5, 2**40, (99,), device=device), minigrad.randperm(300, device=device)
        return [x.tolist() for x in exact + whole], minigrad.randn(333, **options)

    (exact, normals), (expected_exact, expected_normals) = draws("cuda"), draws("cpu")
    assert exact == expected_exact
    assert_matches(normals, expected_normals)


@pytest.mark.parametrize("dtype", [minigrad.float16, minigrad.bfloat16, minigrad.int8, minigrad.int16])
def test_narrow_dtypes(dtype):
    def results(x):
        exact = (
            x + x.t(),
            x * 3,
            x[[2, 0]],
            x.sum(0),
            x.double(),
            x.sort(1)[0],
            x.tril(),
            x.index_add(0, x[0].long() % 5, x),
        )
        return (
            (*exact, x @ x, F.linear(x, x, x[0]), F.conv2d(x[None], x[None, None, :2]))
            if dtype.is_floating_point
            else exact
        )

    x = (minigrad.arange(25) * 7 % 9 - 4).view(5, 5).to(dtype)
    for found, expected in zip(results(x.cuda()), results(x), strict=True):
        assert (found.is_cuda, found.dtype, found.tolist()) == (True, expected.dtype, expected.tolist())


def test_tf32_is_used_only_when_it_is_allowed():
    x, identity = (
        minigrad.full((300, 64, 64), 1 + 2**-20, device="cuda"),
        minigrad.eye(64, device="cuda").repeat(300, 1, 1),
    )
    assert minigrad.equal(x @ identity, x)
    minigrad.set_float32_matmul_precision("high")
    try:
        assert minigrad.backends.cuda.matmul.allow_tf32
        assert (x @ identity == 1).all()
    finally:
        minigrad.backends.cuda.matmul.allow_tf32 = False
    assert minigrad.get_float32_matmul_precision() == "highest"


def test_transforms():
    def results(x, w):
        def loss(w, image):
            return F.conv2d(image, w).tanh().sum()

        func = minigrad.func
        return func.vmap(func.grad(loss), (None, 0))(w, x), func.jvp(lambda w: loss(w, x), (w,), (w,))[1]

    minigrad.manual_seed(0)
    x, w = minigrad.randn(3, 2, 5, 5).double(), minigrad.randn(4, 2, 3, 3).double()
    for found, expected in zip(results(x.cuda(), w.cuda()), results(x, w), strict=True):
        assert found.is_cuda
        assert_matches(found, expected)


def test_complex_arithmetic_works_and_other_functions_are_named():
    def results(z):
        w = z * z.conj() / (z - 2j) + z[[1, 0, 1]]
        return w, w.abs(), w.sum(), z == 1 + 2j, minigrad.fft.fft(w)

    z = minigrad.tensor([1 + 2j, -3j, 0.5])
    for found, expected in zip(results(z.cuda()), results(z), strict=True):
        assert found.is_cuda
        assert minigrad.allclose(found.cpu(), expected, atol=1e-5)
    with pytest.raises(NotImplementedError, match=r"tanh.*complex64.*cuda"):
        z.cuda().tanh()
