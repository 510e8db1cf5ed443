"""Each op and its rule, replayed on new values. A kernel that marks its operands wrongly fails here."""

import warnings

import pytest
from op_checks import contiguous_tensor, scattered_tensor
from op_table import TABLE
from replay_twins import observed

import minigrad
from minigrad._nests import leaves_of, map_tensors


def assert_replays_alike(row, make=contiguous_tensor):
    """Returns whether it was replayed, which an op that reads values is not."""

    def with_gradients(*inputs):
        leaves = [x.requires_grad_() for x in inputs if x.is_floating_point()]
        results = row.call(minigrad, *inputs)
        outputs = [y for y in leaves_of(results) if y.requires_grad]
        seeds = [minigrad.randn_like(y) for y in outputs]
        gradients = minigrad.autograd.grad(outputs, leaves, seeds, allow_unused=True) if outputs else None
        return map_tensors(lambda y: y.detach() * 1, (results, gradients))

    def last_result(function, seeds):
        for seed in seeds:
            minigrad.manual_seed(seed)
            result = function(*(make(minigrad, array) for array in row.arrays(seed=9 * seed)))
        return observed(result)

    replayed = minigrad.replay(with_gradients)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(reads a tensor|NumPy)")
        warnings.filterwarnings("error", ".*differed")
        assert last_result(replayed, range(4)) == last_result(with_gradients, [3])
    return replayed.replays > 0


@pytest.mark.parametrize("make", [contiguous_tensor, scattered_tensor])
def test_the_op_table(make):
    replayed = [assert_replays_alike(row, make) for row in TABLE if row.order and not row.large]
    assert sum(replayed) > 0.8 * len(replayed)


@pytest.mark.parametrize("row", [row for row in TABLE if row.large], ids=str)
def test_the_large_rows(row):
    reads_values = "[a > 0]" in row.expression or "lstsq" in row.expression
    assert assert_replays_alike(row) or reads_values
