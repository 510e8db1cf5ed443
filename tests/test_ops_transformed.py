"""Each smooth row of the op table gives the same derivatives under `jvp` and `vmap` as it does under `backward`."""

import pytest
from op_checks import assert_matches, normal
from op_table import TABLE

import minigrad
from minigrad import func
from minigrad._nests import leaves_of


@pytest.mark.parametrize("row", [row for row in TABLE if row.smooth], ids=str)
def test_transforms_agree_with_the_backward_pass(row):
    inputs = list(map(minigrad.tensor, row.arrays()))
    first = next(x for x in inputs if x.is_floating_point())

    def score(x):
        results = leaves_of(row.call(minigrad, *(x if y is first else y for y in inputs)))
        return (
            sum((y * minigrad.tensor(normal(*y.shape))).sum() for y in results if y.is_floating_point()) + 0 * x.sum()
        )

    def gradient(x):
        x = x.clone().requires_grad_()
        return minigrad.autograd.grad(score(x), x)[0]

    direction = minigrad.tensor(normal(*first.shape, seed=7))
    terms = gradient(first) * direction
    assert_matches(func.jvp(score, (first,), (direction,))[1], terms.sum(), floor=terms.abs().sum().item())
    samples = minigrad.stack([first, first * 0.9])
    assert_matches(func.vmap(func.grad(score))(samples), minigrad.stack([gradient(x) for x in samples]), floor=1)
