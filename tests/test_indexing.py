"""Subscripts, and the paths of the indexing and sorting kernels that only larger inputs take."""

import math

import numpy as np
import pytest
import torch
from op_checks import at_any_thread_count, check_against_torch, contiguous_tensor, normal, scattered_tensor

import minigrad

ROWS, MASK = np.array([2, 0]), normal(3, 4, 5) > 0
s = np.s_
# fmt: off
KEYS = [
    1, -1, np.int64(2), np.array(1), (), ..., None, True, False, s[1:], s[::2, -3:99], s[2:1], s[-99:2, ..., 1],
    s[1, 2, 3], s[None, 1, None, :, None], s[..., None], s[np.int32(1) : 3], s[0, True], s[:, False, 1],
    [], [1], [2, 0], range(2), ROWS, ROWS.astype(np.int32), ROWS - 3, [True, False, True], s[:, (3, 1)], s[ROWS, ROWS],
    s[ROWS, :, ROWS], s[ROWS[:, None], [1, 3, 0]], s[1, :, ROWS], s[ROWS, None, ROWS], s[..., ROWS, 1:3],
    s[ROWS, ..., [-1]], s[:, [], []], MASK, MASK[0, :3, 0], MASK[..., 0], s[:, MASK[0]], s[MASK[..., 0], ::2],
    s[MASK[..., 0], [1]], s[[1], MASK[0]], s[..., MASK[0, 0]], np.zeros((3, 4), bool), [[0, 1], ROWS],
]
# fmt: on


@pytest.mark.filterwarnings("ignore:Using a non-tuple sequence")
@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
@pytest.mark.parametrize("make", [contiguous_tensor, scattered_tensor])
def test_reading_and_writing(key, make):
    def read_and_write(lib, x, values, single):
        copies = [x.clone() for _ in range(4)]
        copies[0][key] = values
        copies[1][key] = single
        copies[2][key] = -3
        copies[3][key] *= values
        return x[key], copies

    shape = torch.zeros(3, 4, 5)[key].shape
    check_against_torch(read_and_write, [normal(3, 4, 5), normal(*shape, seed=1), normal()], make=make)


def test_plain_subscripts_are_views_and_tensors_make_copies():
    x = minigrad.zeros(3, 4)
    x[1][::2].add_(1)
    x[minigrad.tensor(2)].add_(2)
    x[[0]].add_(5)
    x[x > 0].add_(5)
    assert x.tolist() == [[0, 0, 0, 0], [1, 0, 1, 0], [2, 2, 2, 2]]
    assert x[...] is not x and x[:]._base is x


def test_a_write_reads_its_index_and_values_before_changing_them():
    x = minigrad.tensor([1, 2, 0])
    x[x] = x * 10
    assert x.tolist() == [0, 10, 20]
    x[[2, 1, 0]] = x
    assert x.tolist() == [20, 10, 0]
    flags = minigrad.tensor([True, False, True])
    flags[flags] = False
    assert not flags.any()


def test_the_last_write_to_an_element_wins():
    x = minigrad.zeros(2, dtype=minigrad.int64)
    x[minigrad.arange(100_000) % 2] = minigrad.arange(100_000)
    assert x.tolist() == [99_998, 99_999]


@pytest.mark.parametrize(
    ("key", "error"),
    [
        (3, IndexError),
        (-4, IndexError),
        (2**70, IndexError),
        ([0, 3], IndexError),
        (s[[0, 1], [0, -5]], IndexError),
        (s[0, 0, 0], IndexError),
        (s[[0, 1], [0, 1, 2]], IndexError),
        ([True, False], IndexError),
        (np.ones((3, 4, 1), bool), IndexError),
        (np.array([0.0]), IndexError),
        (1.0, IndexError),
        ("a", IndexError),
        (s[::-1], ValueError),
        (s[::0], ValueError),
        (s[0.5:], TypeError),
    ],
)
def test_a_bad_key_raises_and_changes_nothing(key, error):
    x = minigrad.zeros(3, 4)
    with pytest.raises(error):
        x[key]
    with pytest.raises(error):
        x[key] = 1
    assert not x.any()


def test_bad_values_raise_and_change_nothing():
    x, index = minigrad.zeros(3, 4), minigrad.tensor([0, 3])
    for write, error, message in [
        (lambda: x.__setitem__([0, 1], minigrad.ones(3)), RuntimeError, "broadcast"),
        (lambda: x.__setitem__([0], minigrad.ones(4).double()), RuntimeError, "float64"),
        (lambda: x.__setitem__(0, "a"), TypeError, "str"),
        (lambda: x.__delitem__(0), TypeError, "delet"),
        (lambda: x.index_add_(0, index, minigrad.ones(2, 4)), IndexError, "index 3 is out of bounds"),
        (lambda: x.scatter_(0, index[None], 1), RuntimeError, "index 3 is out of bounds"),
        (lambda: x.scatter_(1, index[None], 1, reduce="max"), RuntimeError, "reduce"),
        (lambda: x.masked_fill_(minigrad.ones(4), 1), RuntimeError, "bool"),
        (lambda: x[:1].expand(3, 4).__setitem__([0], 1), RuntimeError, "single memory location"),
    ]:
        with pytest.raises(error, match=message):
            write()
    assert not x.any()


@pytest.mark.parametrize("read", [lambda x, i: x[i], lambda x, i: x.gather(0, i), lambda x, i: x.index_select(0, i)])
def test_an_overwritten_index_is_detected(read):
    index = minigrad.tensor([0, 1])
    y = read(minigrad.ones(3, requires_grad=True), index)
    index.add_(1)
    with pytest.raises(RuntimeError, match="add_"):
        y.sum().backward()


def test_large_selections_are_shared_among_threads():
    def select(lib, x, rows, picks):
        table = lib.embedding(x, rows, 5) if lib is torch else minigrad._C.embedding(rows, x, 5)
        return table, x[rows], x[:, rows], x.gather(0, picks), x.gather(1, picks), x[picks, picks.flip(0)], x[x > 1]

    rng = np.random.default_rng(0)
    arrays = [normal(70, 700), rng.integers(70, size=(9, 31)), rng.integers(70, size=(70, 700))]
    at_any_thread_count(lambda: check_against_torch(select, arrays, order=1))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "int32", "uint8", "bool"])
@pytest.mark.parametrize("length", [1, 7, 32, 65, 129, 257, 3000])
def test_every_way_of_sorting_is_stable(dtype, length):
    values = (normal(3, length) * [[1], [30], [1e6]]).round(1)
    if "float" in dtype:
        values[:, ::5] = np.resize([math.nan, math.inf, -0.0, 0.0, -math.inf, -math.nan], values[:, ::5].shape)
    values = values.astype(dtype) if "float" in dtype else values.astype("int64").astype(dtype)
    for descending in [False, True]:
        expected = torch.from_numpy(values).argsort(descending=descending, stable=True)
        for k in {1, length // 30, length // 2, length}:
            assert minigrad.from_numpy(values).topk(k, largest=descending).indices.tolist() == expected[:, :k].tolist()


def test_a_scattered_product_has_every_derivative_where_its_factors_are_zero():
    def derivatives(product):
        x = minigrad.tensor([0.0, 3, 0, 5, 0, 2], dtype=minigrad.float64, requires_grad=True)
        found = [product(x)]
        for position in 0, 2, 4:
            (slopes,) = minigrad.autograd.grad(found[-1].sum(), x, create_graph=True)
            found += [slopes, slopes[position]]
        return [y.tolist() for y in found]

    index = minigrad.tensor([0, 0, 0, 1, 0, 1])
    scattered = derivatives(lambda x: x.new_ones(2).scatter_reduce(0, index, x, "prod"))
    assert scattered == derivatives(lambda x: minigrad.stack([x[0] * x[1] * x[2] * x[4], x[3] * x[5]]))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "uint8", "float16"])
@pytest.mark.parametrize("length", [1, 5, 64, 65, 129, 1000])
def test_an_element_of_a_given_rank_is_the_one_that_a_stable_sort_puts_there(length, dtype):
    x = (minigrad.randn(6, length) * minigrad.tensor([0, 1e-3, 1, 5, 50, 100])[:, None]).to(getattr(minigrad, dtype))
    if x.is_floating_point():
        x[2, ::3], x[3, ::7], x[3, 1::7] = float("nan"), float("inf"), -float("inf")
    order = x.argsort(stable=True)
    for k in {1, length // 3 + 1, length}:
        assert x.kthvalue(k).indices.equal(order[:, k - 1]) and x.T.kthvalue(k, 0).indices.equal(order[:, k - 1])
