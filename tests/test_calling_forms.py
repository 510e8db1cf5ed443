"""`out=`, PyTorch's older calling forms, named results, arithmetic with arrays, and the samplers that work in place."""

import pickle

import numpy as np
import pytest
import torch
from op_checks import check_against_torch, normal

import minigrad

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize(
    "expression",
    [
        "lib.add(a, b, out=a), lib.exp(b, out=b) is b",
        "lib.mm(a, b, out=a.new_empty(0)), lib.cat([a, b], out=a.new_empty(0)), lib.gt(a, 0, out=b)",
        "lib.max(a, 1, out=(b[0], lib.zeros(0, dtype=lib.long))).indices, lib.cumprod(a, 0, out=a)",
        "lib.arange(3, out=a[0]), lib.zeros(3, out=a[:, 1]), lib.sum(b > 0, 0, out=b[0])",
        "a.add_(2, b), a.sub(0.5, b), lib.add(a, 3, b), a.addcmul_(0.1, b, b), lib.addcdiv(a, 2, a, b)",
        "lib.addmm(2, a, 3, a, b), a.clone().addmm_(2, 3, a, b), lib.addmm(2, a, a, b)",
        "a.scatter(1, (b > 0).long(), b, reduce='add'), a.scatter_(0, (b > 0).long(), 2, reduce='multiply')",
        "a.float() + array, a * array, a - array, a / array, array / a, a**array, a @ array, a % array",
        "lib.exp_(a), lib.clamp_(b, 0), a.multiply_(b), a.greater(b), a.swapdims(0, 1)",
    ],
)
def test_form(expression):
    def call(lib, a, b):
        return eval(expression, {"lib": lib, "a": a, "b": b, "array": np.array([1.0, 2, 3])})

    check_against_torch(call, [normal(3, 3), normal(3, 3, seed=1)], order=0)


@pytest.mark.parametrize("lib", [minigrad, torch])
@pytest.mark.parametrize(
    "misuse",
    [
        lambda lib, x: lib.exp(x.requires_grad_(), out=lib.ones(3)),
        lambda lib, x: lib.exp(x, out=x.long()),
        lambda lib, x: lib.exp(x, out=[1]),
        lambda lib, x: x.long().deg2rad_(),
        lambda lib, x: x[:1].hypot_(x),
        lambda lib, x: x.add_(x, x),
        lambda lib, x: x.requires_grad_() * np.ones(3),
    ],
)
def test_misuse_raises(misuse, lib):
    with pytest.raises((RuntimeError, TypeError)):
        misuse(lib, lib.ones(3))


def test_named_results_have_their_own_types():
    result = minigrad.ones(2).max(0)
    assert isinstance(result, minigrad.return_types.max)
    assert repr(result).replace("minigrad", "torch") == repr(torch.ones(2).max(0))
    assert pickle.loads(pickle.dumps(result)).indices == 0


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("cauchy_", (1, 2)), ("geometric_", (0.3,)), ("log_normal_", (1, 0.5)), ("exponential_", (2,))],
)
def test_samplers_have_the_quantiles_of_pytorchs(name, arguments):
    minigrad.manual_seed(0), torch.manual_seed(0)
    ours, theirs = (np.sort(getattr(lib.empty(20000), name)(*arguments).numpy()) for lib in (minigrad, torch))
    assert abs(ours.searchsorted(theirs) - theirs.searchsorted(theirs)).max() < 0.02 * len(ours)
