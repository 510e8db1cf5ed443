"""float16, bfloat16, int8 and int16: casts, promotion, exchange, ops and optimizers, beside PyTorch."""

import copy
import itertools
import pickle

import numpy as np
import pytest
import torch

import minigrad
from minigrad._types import DTYPES

SIXTEEN = ["float16", "bfloat16"]


def ours(x):
    return minigrad.from_dlpack(x.detach().clone())


def theirs(x):
    return torch.from_dlpack(x.detach())


def assert_equal(got, wanted):
    torch.testing.assert_close(theirs(got), wanted, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("name", SIXTEEN)
@pytest.mark.parametrize("step", [1, 3])  # strided rows pass by the processor's own instructions
def test_every_16_bit_float_widens_exactly_and_every_tie_rounds_to_even(name, step):
    every = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(getattr(torch, name))
    assert_equal(ours(every.repeat_interleave(step))[::step].float(), every.float())
    ties = ((every[:-1].double() + every[1:].double()) / 2).float()
    values = torch.cat([ties, ties.nextafter(ties * 2), ties.nextafter(ties / 2), torch.tensor([65520, 1e30, 3.4e38])])
    assert_equal(ours(values.repeat_interleave(step))[::step].to(DTYPES[name]), values.to(every.dtype))


@pytest.mark.filterwarnings("ignore:Casting complex")
def test_every_pair_of_dtypes_casts_and_promotes_as_in_pytorch():
    values = torch.tensor([0, 1, 2.75, 100, 37.2] * 5)
    for a, b in itertools.product(DTYPES, repeat=2):
        first, second = getattr(torch, a), getattr(torch, b)
        assert_equal(ours(values.to(first)).to(DTYPES[b]), values.to(first).to(second))
        assert str(torch.promote_types(first, second)) == f"torch.{minigrad.promote_types(DTYPES[a], DTYPES[b]).name}"
        assert minigrad.can_cast(DTYPES[a], DTYPES[b]) == torch.can_cast(first, second)
        x, y = values.to(first), values[1].to(second)
        if (wanted := torch.result_type(x, y)) not in (torch.complex32, getattr(torch, "bcomplex32", None)):
            assert f"torch.{minigrad.result_type(ours(x), ours(y)).name}" == str(wanted)


@pytest.mark.parametrize("name", [name for name in DTYPES if name != "bool"])
def test_limits_printing_and_copies(name):
    info, fields = ("iinfo", "") if "int" in name else ("finfo", "eps tiny smallest_normal resolution")
    for field in f"bits min max {fields}".split():
        wanted = getattr(getattr(torch, info)(getattr(torch, name)), field)
        assert getattr(getattr(minigrad, info)(DTYPES[name]), field) == pytest.approx(wanted, rel=1e-12, abs=0)
    x = (torch.tensor([[0, 1.5, 20], [3, 4, 5]]) * (1 - 2.5j if "complex" in name else 1)).to(getattr(torch, name))
    assert repr(ours(x)).replace("minigrad", "torch") == repr(x)
    assert (ours(x).tolist(), ours(x).itemsize, ours(x).type()[8:]) == (x.tolist(), x.itemsize, x.type()[5:])
    assert_equal(minigrad.tensor(x.tolist(), dtype=DTYPES[name]), x)
    assert_equal(pickle.loads(pickle.dumps(ours(x))), x)
    assert_equal(copy.deepcopy(ours(x)), x)


def test_numpy_shares_memory_but_has_no_bfloat16():
    for name in ["float16", "int8", "int16", "complex64", "complex128"]:
        array = np.zeros(3, name)
        minigrad.from_numpy(array).fill_(2)
        assert array.tolist() == [2, 2, 2] and minigrad.from_numpy(array).numpy().dtype == name
    with pytest.raises(TypeError, match="no bfloat16"):
        minigrad.ones(2).bfloat16().numpy()


def test_view_as_another_dtype():
    x = torch.randn(3, 4)
    for name in ["int32", "int16", "uint8", "int64", "bfloat16"]:
        assert_equal(ours(x)[1:].view(DTYPES[name]), x[1:].view(getattr(torch, name)))
    y = minigrad.ones(2)
    y.view(minigrad.int32).zero_()
    assert y.tolist() == [0, 0]
    with pytest.raises(RuntimeError, match="multiples of 2"):
        minigrad.ones(3).view(minigrad.float64)
    with pytest.raises(RuntimeError, match="stride 1"):
        minigrad.ones(2, 2).t().view(minigrad.int16)
