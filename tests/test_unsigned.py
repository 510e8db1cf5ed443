"""uint16 and uint32 arrays on their way to another dtype, against PyTorch."""

import copy
import pickle

import numpy as np
import pytest
import torch

import minigrad
from minigrad.utils.data import DataLoader, TensorDataset
from minigrad.vision.transforms import functional


def numbers(dtype):
    top = np.iinfo(dtype).max
    return np.array([[0, 1, top // 2 + 9], [top, 7, 3]], dtype)


@pytest.mark.parametrize("dtype", ["uint16", "uint32"])
@pytest.mark.parametrize(
    "expression",
    [
        "x.long(), x.float(), x.int(), x.short(), x.bool(), x.to('cpu', lib.float64), x.type(lib.LongTensor)",
        "x[0, 1:], x[:, [2, 0]], x.t().reshape(-1), x.to('cpu'), lib.stack([x, x]), *x.split(1), *x, x.clone()",
        "x / 255, 0.5 * x, x == 7, x.sum(), lib.ones(3) - x / 2, lib.zeros(2, 3).copy_(x)",
        "lib.tensor(a), lib.as_tensor(a), lib.tensor(a, dtype=lib.long), lib.Tensor(a), lib.tensor([x[1, 0], x[0, 0]])",
        "x.tolist(), x[1, 0].item(), int(x[1, 0]), float(x[0, 2]), len(x), x.dtype == getattr(lib, dtype)",
    ],
)
def test_values_and_dtypes(expression, dtype):
    ours, theirs = (
        eval(f"[{expression}]", {"lib": lib, "a": numbers(dtype), "x": lib.from_numpy(numbers(dtype)), "dtype": dtype})
        for lib in (minigrad, torch)
    )
    for result, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(np.asarray(result), np.asarray(expected), rtol=1e-6, strict=True)


@pytest.mark.parametrize(
    "expression",
    ["x * 2", "x + x", "x.max()", "x.zero_()", "x.__setitem__(0, 1)", "minigrad.cat([x, x.short()])", "x.long().to(x)",
     "minigrad.tensor([x[1, 0], 5])", "minigrad.zeros_like(x)", "minigrad.nn.Buffer(x)",
     "x.as_subclass(minigrad.Tensor)", "minigrad.vmap(minigrad.sum)(x)",
     "setattr(minigrad.zeros(2, 3).cfloat(), 'imag', x)"],
)  # fmt: skip
def test_what_would_depend_on_the_width_raises(expression):
    with pytest.raises(NotImplementedError, match="uint16"):
        eval(expression, {"minigrad": minigrad, "x": minigrad.from_numpy(numbers("uint16"))})


def test_memory_is_shared_and_copies_are_not():
    array = numbers("uint16")
    x = minigrad.from_numpy(array)
    copies = [minigrad.tensor(array), copy.deepcopy(x), pickle.loads(pickle.dumps(x))]
    array[0, 0] = 50000
    assert x[0, 0].item() == 50000 and np.shares_memory(x.numpy(), array)
    assert [each.tolist() for each in copies] == [numbers("uint16").tolist()] * 3
    assert repr(x[0, :1]) == "tensor([50000], dtype=minigrad.uint16)"


def test_loaders_and_images():
    array = numbers("uint16")
    x = minigrad.from_numpy(array)
    for batch in *DataLoader(list(array), 2), *DataLoader(x, 2), next(iter(DataLoader(TensorDataset(x), 2)))[0]:
        assert batch.long().tolist() == array.tolist()
    np.testing.assert_allclose(functional.convert_image_dtype(functional.to_tensor(array))[0], array / 65535, 1e-6)


def test_a_function_saves_and_returns_one():
    class Scale(minigrad.autograd.Function):
        @staticmethod
        def forward(ctx, x, counts):
            ctx.save_for_backward(counts, x)
            return x * counts, counts

        @staticmethod
        def backward(ctx, g, _):
            return g * ctx.saved_tensors[0], None

    x = minigrad.ones(2, 3, requires_grad=True)
    y, counts = Scale.apply(x, minigrad.from_numpy(numbers("uint16")))
    y.sum().backward()
    assert x.grad.tolist() == counts.tolist() == numbers("uint16").tolist()


def test_the_storage_is_that_of_the_bits_and_the_dtype_survives_a_copy():
    x = minigrad.from_numpy(numbers("uint16")).clone()
    assert x.untyped_storage().nbytes() == 12
    assert x.share_memory_().bits.is_shared()
    assert pickle.loads(pickle.dumps(x.dtype)) is copy.deepcopy(x.dtype) is x.dtype
    with pytest.raises(NotImplementedError, match="storage"):
        x.storage()
