"""Generators, and samplers by their statistics. Each bound is about five standard errors wide."""

import copy
import itertools
import math
import pickle
from collections import Counter

import numpy as np
import pytest
from op_checks import at_any_thread_count

import minigrad
from minigrad import _C

COUNT = 100_000
FLOATS = [minigrad.float32, minigrad.float64]


@pytest.fixture(autouse=True)
def seeded():
    minigrad.manual_seed(0)


def assert_follows(samples, distribution_function):
    """Kolmogorov and Smirnov's test, and no correlation between elements at the distances that the kernel pairs."""
    ranks = distribution_function(samples.double()).numpy()
    assert np.abs(np.sort(ranks) - np.linspace(0, 1, len(ranks))).max() < 2.6 / math.sqrt(len(ranks))
    for values, lag in itertools.product([ranks, (ranks - 0.5) ** 2], [1, 2, 16, 32, 512, 4096]):
        assert abs(np.corrcoef(values[lag:], values[:-lag])[0, 1]) < 5 / math.sqrt(len(ranks))


def assert_frequencies(outcomes, probabilities):
    counts, total = Counter(outcomes), len(outcomes)
    assert set(counts) <= set(probabilities)
    for outcome, p in probabilities.items():
        assert abs(counts[outcome] / total - p) <= 5 * math.sqrt(p * (1 - p) / total), outcome


def philox(seed, draw, counter):
    a, b, c, d, key = counter, 0, draw, 0, [seed % 2**32, seed >> 32]
    for _ in range(10):
        left, right = divmod(a * 0xD2511F53, 2**32), divmod(c * 0xCD9E8D57, 2**32)
        a, b, c, d = right[0] ^ b ^ key[0], right[1], left[0] ^ d ^ key[1], left[1]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    return a, b, c, d


def test_stream_is_philox_whatever_the_vector_width():
    assert philox(0, 0, 0) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)  # the published test vector
    seed = 0x123456789ABCDEF
    minigrad.manual_seed(seed)
    for draw in range(2):
        values = minigrad.rand(10_000).tolist()
        for i in [*range(70), 511, 512, 4095, 4096, 9999]:
            word = philox(seed, draw, i // 64 * 16 + i % 32 // 2)[i % 64 // 32 * 2 + i % 2]
            assert values[i] == (word >> 8) / 2**24


@pytest.mark.parametrize("dtype", FLOATS)
def test_continuous_distributions(dtype):
    def standard_normal(x):
        return (1 + (x / math.sqrt(2)).erf()) / 2

    blank = minigrad.empty(COUNT, dtype=dtype)
    assert_follows(minigrad.rand(COUNT, dtype=dtype), lambda x: x)
    assert_follows(blank.uniform_(-3, 5), lambda x: (x + 3) / 8)
    assert_follows(minigrad.randn_like(blank), standard_normal)
    assert_follows(minigrad.normal(2, 3, (COUNT,), dtype=dtype), lambda x: standard_normal((x - 2) / 3))
    assert_follows(blank.exponential_(2), lambda x: 1 - (-2 * x).exp())
    mean, std = minigrad.linspace(-5, 5, COUNT, dtype=dtype), minigrad.linspace(1, 2, COUNT, dtype=dtype)
    assert_follows(minigrad.normal(mean, std), lambda x: standard_normal((x - mean) / std))
    assert_frequencies((minigrad.randn(COUNT, dtype=dtype).abs() > 3).tolist(), {True: 0.0027, False: 0.9973})


def test_uniform_never_reaches_its_upper_bound():
    assert minigrad.empty(1000).uniform_(1, 1 + 2**-23).unique().tolist() == [1]


def test_discrete_distributions():
    assert_frequencies(minigrad.randint(-2, 3, (COUNT,)).tolist(), dict.fromkeys(range(-2, 3), 0.2))
    assert_frequencies(minigrad.randint_like(minigrad.empty(COUNT), 4).tolist(), dict.fromkeys(range(4), 0.25))
    assert_frequencies((minigrad.randint(-(2**63), 2**63 - 1, (COUNT,)) < 0).tolist(), {True: 0.5, False: 0.5})
    for p in [0, 0.01, 0.7, 1]:
        assert_frequencies(minigrad.empty(COUNT).bernoulli_(p).tolist(), {1: p, 0: 1 - p})
        assert_frequencies(minigrad.bernoulli(minigrad.full((COUNT,), float(p))).tolist(), {1: p, 0: 1 - p})


def test_randperm_gives_every_order_equally_often():
    orders = [tuple(minigrad.randperm(4).tolist()) for _ in range(10_000)]
    assert_frequencies(orders, dict.fromkeys(itertools.permutations(range(4)), 1 / 24))
    assert minigrad.randperm(5000).sort().values.tolist() == list(range(5000))
    assert minigrad.randperm(0).shape == (0,)


def test_multinomial():
    p = [0.0, 0.5, 0.0, 0.2, 0.3, 0.0]
    weights = minigrad.tensor(p) * 7
    assert_frequencies(weights.multinomial(20_000, True).tolist(), dict(enumerate(p)))
    assert_frequencies(weights.expand(20_000, 6).multinomial(1).flatten().tolist(), dict(enumerate(p)))
    pairs = [tuple(pair) for pair in weights.expand(20_000, 6).multinomial(2).tolist()]
    assert_frequencies(pairs, {(i, j): p[i] * p[j] / (1 - p[i]) for i, j in itertools.permutations(range(6), 2)})


@pytest.mark.parametrize("dtype", FLOATS)
def test_dropout_and_its_derivatives_share_one_mask(dtype):
    x = minigrad.rand(300, 333, dtype=dtype).add_(1).t().requires_grad_()
    y = _C.dropout(x, 0.25)
    assert_frequencies((y == 0).flatten().tolist(), {True: 0.25, False: 0.75})
    scale = (y != 0).to(dtype) / 0.75
    (slope,) = minigrad.autograd.grad(y.square().sum(), x, create_graph=True)
    minigrad.testing.assert_close(y, x * scale)
    minigrad.testing.assert_close(slope, 2 * x * scale**2)
    minigrad.testing.assert_close(minigrad.autograd.grad(slope.sum(), x)[0], 2 * scale**2)
    assert _C.dropout(minigrad.full((9,), math.inf), 1).tolist() == [0] * 9
    assert _C.dropout(x, 0).equal(x)


def draw_everything(size, generator=None):
    return [
        minigrad.rand(size, generator=generator).tolist(),
        minigrad.randn(size, generator=generator, dtype=minigrad.float64).tolist(),
        minigrad.randint(100, (size,), generator=generator).tolist(),
        minigrad.empty(size).bernoulli_(generator=generator).tolist(),
        minigrad.randperm(size, generator=generator).tolist(),
        minigrad.ones(size).multinomial(5, generator=generator).tolist(),
    ]


def test_samples_do_not_depend_on_the_number_of_threads():
    at_any_thread_count(lambda: draw_everything(20_001, minigrad.manual_seed(1)))


def test_generators_are_independent_and_can_be_restored():
    generator, untouched = minigrad.Generator().manual_seed(-7), minigrad.get_rng_state()
    assert generator.initial_seed() == 2**64 - 7
    first = draw_everything(50, generator)
    twins = [copy.copy(generator), pickle.loads(pickle.dumps(generator))]
    twins.append(minigrad.Generator().set_state(generator.get_state()))
    second = draw_everything(50, generator)
    assert all(a != b for a, b in zip(first, second, strict=True))
    assert all(draw_everything(50, twin) == second for twin in twins)
    assert minigrad.get_rng_state().equal(untouched)


def test_filling_a_view_leaves_the_rest_and_cuts_the_gradient():
    x = minigrad.full((4, 6), 9.0, requires_grad=True)
    y = x.clone()
    y[:, ::2].uniform_()
    y.sum().backward()
    assert (y[:, ::2] < 1).all() and (y[:, 1::2] == 9).all()
    assert x.grad.tolist() == [[0, 1] * 3] * 4


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: minigrad.rand(2, dtype=minigrad.int64), RuntimeError, "int64"),
        (lambda: minigrad.rand(2, generator=3), TypeError, "Generator"),
        (lambda: minigrad.empty(2).uniform_(1, 0), RuntimeError, "from <= to"),
        (lambda: minigrad.empty(2).normal_(0, -1), RuntimeError, "std"),
        (lambda: minigrad.normal(0, minigrad.tensor([1.0, -1.0])), RuntimeError, "std"),
        (lambda: minigrad.randint(3, 3, (2,)), RuntimeError, "low < high"),
        (lambda: minigrad.randint(0, 3), TypeError, "size"),
        (lambda: minigrad.randint(300, (2,), dtype=minigrad.uint8), RuntimeError, "cannot hold"),
        (lambda: minigrad.randperm(-1), RuntimeError, "negative"),
        (lambda: minigrad.bernoulli(minigrad.tensor([0.5, math.nan])), RuntimeError, "between 0 and 1"),
        (lambda: minigrad.tensor([1.0, -1.0]).multinomial(1), RuntimeError, "< 0"),
        (lambda: minigrad.zeros(2).multinomial(1), RuntimeError, "sum to 0"),
        (lambda: minigrad.ones(2).multinomial(3), RuntimeError, "without replacement"),
        (lambda: _C.dropout(minigrad.ones(2), 1.5), ValueError, "1.5"),
        (lambda: minigrad.manual_seed(2**64), ValueError, "64 bits"),
        (lambda: minigrad.set_rng_state(minigrad.zeros(5056).byte()), RuntimeError, "16 bytes"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
