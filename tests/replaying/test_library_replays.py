"""Layers and losses that could have read their values replay, and state that a plan cannot follow is noticed."""

import array
import copy
import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from replay_twins import assert_same_story, draw, labels, state_of, training_step

import minigrad
from minigrad import nn, optim
from minigrad.compat.helpers import fork_rng
from minigrad.nn import functional as F
from minigrad.nn.utils import parametrizations, prune
from minigrad.replaying import ReplayError

MODELS = {
    "average": lambda: nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4, momentum=None)),
    "lazy": lambda: nn.Sequential(nn.Linear(4, 4), nn.LazyBatchNorm1d()),
    "spectral": lambda: nn.utils.spectral_norm(nn.Linear(4, 4)),
    "weight norm": lambda: nn.utils.weight_norm(nn.Linear(4, 4)),
    "pruned": lambda: prune.l1_unstructured(nn.Linear(4, 4), "weight", 0.5),
    "cayley": lambda: parametrizations.orthogonal(nn.Linear(4, 4), orthogonal_map="cayley"),
    "householder": lambda: parametrizations.orthogonal(nn.Linear(4, 4), orthogonal_map="householder"),
}
LOOKUPS = {
    "max_norm": lambda: nn.Sequential(nn.Embedding(5, 2, max_norm=0.5), nn.Flatten()),
    "by frequency": lambda: nn.Sequential(nn.Embedding(5, 2, scale_grad_by_freq=True), nn.Flatten()),
    **{mode: lambda mode=mode: nn.EmbeddingBag(5, 4, mode=mode, padding_idx=1) for mode in ("sum", "mean", "max")},
}


@pytest.mark.parametrize("name", MODELS | LOOKUPS)
def test_layers(name):
    def story(wrap):
        model = (MODELS | LOOKUPS)[name]()
        step = wrap(training_step(model, optim.SGD(model.parameters(), 0.1)))
        for i in range(9):
            loss = step(draw(i, 6, 4) if name in MODELS else labels(i, 5, 6, 2), labels(i, 4, 6))
            yield loss, state_of(model), getattr(model, "weight", loss).detach()

    assert_same_story(story, 4)


@pytest.mark.parametrize(
    "loss_of",
    [
        lambda scores, y: (scores * F.one_hot(y, 4)).sum(),
        lambda scores, y: F.multilabel_margin_loss(scores, minigrad.stack([y, y - 1, y * 0, y], 1)),
    ],
)
def test_losses_and_their_bad_labels(loss_of):
    def story(wrap):
        model = nn.Linear(4, 4)
        step = wrap(training_step(model, optim.SGD(model.parameters(), 0.1), loss_of))
        for i in range(7):
            yield step(draw(i, 6, 4), labels(i, 4, 6)), state_of(model)
        with pytest.raises(RuntimeError, match=r"out of range|must be in"):
            step(draw(0, 6, 4), labels(0, 4, 6) + 3)
        yield state_of(model)

    assert_same_story(story, 4)


@pytest.mark.parametrize(
    ("call", "bad", "message"),
    [
        (lambda x, n: x.quantile(n / 3), [0, 1, 4], "between 0 and 1"),
        (lambda x, n: x.view(2, 3).cov(fweights=n, aweights=n + 0.5), [2, -1, 2], "negative"),
        (lambda x, n: x.view(2, 3).cov(fweights=n), [0, 0, 0], "sum to zero"),
        (lambda x, n: x[:3].masked_scatter(n > 0, x[4:]), [1, 1, 1], "3 places"),
        (lambda x, n: x.view(3, 2).repeat_interleave(n, 0, output_size=3), [2, 2, 0], "result's is 4"),
        (lambda x, n: x.view(3, 2).repeat_interleave(n, 0, output_size=3), [2, 2, -1], "at least 0"),
        (lambda x, n: x.repeat_interleave(n.sum(), output_size=18), [1, 0, 0], "result's is 6"),
    ],
)
def test_ops_that_only_check_their_values(call, bad, message):
    xs, counts = draw(0, 6, 6), minigrad.tensor([[2, 0, 1], [0, 1, 2], [1, 2, 0]] * 2)

    def story(wrap):
        function = wrap(lambda x, n: (call(x, n), minigrad.func.grad(lambda x: call(x, n).square().sum())(x)))
        yield [function(x.clone(), n.clone()) for x, n in zip(xs, counts, strict=True)]
        with pytest.raises(RuntimeError, match=message):
            function(xs[0].clone(), minigrad.tensor(bad))

    assert_same_story(story, 4)
    assert minigrad.func.vmap(call)(xs, counts).allclose(minigrad.stack(list(map(call, xs, counts))))
    with pytest.raises(RuntimeError, match=f"{message}|a check that only some of them fail"):
        minigrad.func.vmap(call)(xs[:2], minigrad.tensor([[2, 0, 1], bad]))


@pytest.mark.parametrize("call", [minigrad.inverse, minigrad.linalg.cholesky, lambda a: minigrad.linalg.solve(a, a[0])])
def test_mapped_factorizations_and_their_failures(call):
    def story(wrap):
        function = wrap(minigrad.func.vmap(lambda x: call(x @ x.mT)))
        yield [function(draw(i, 2, 3, 5)) for i in range(6)]
        with pytest.raises(minigrad.linalg.LinAlgError, match="matrix 1 of the batch"):
            function(draw(0, 2, 3, 5) * minigrad.tensor([1, 0]).view(2, 1, 1))

    assert_same_story(story, 4)


def test_packing_with_constant_lengths():
    def f(x):
        return nn.utils.rnn.pad_packed_sequence(nn.utils.rnn.pack_padded_sequence(x, [1, 3], enforce_sorted=False))

    def story(wrap):
        function = wrap(f)
        yield [function(draw(i, 3, 2)) for i in range(6)]

    assert_same_story(story, 4)


def test_transforms_of_functions_and_samplers():
    class Cube(minigrad.autograd.Function):
        forward = staticmethod(lambda ctx, x: ctx.save_for_backward(x) or x**3)
        backward = staticmethod(lambda ctx, g: 3 * g * ctx.saved_tensors[0] ** 2)

    def f(x):
        draws = minigrad.vmap(lambda a: minigrad.distributions.Gamma(a, 1.0).sample(), 0, 0, "different")(x.exp())
        return draws, minigrad.func.jacfwd(Cube.apply)(x), minigrad.func.jvp(minigrad.linalg.svdvals, (x,), (x * x,))

    def story(wrap):
        function = wrap(f)
        yield [function(draw(i, 3, 3)) for i in range(6)]

    assert_same_story(story, 4)


@pytest.mark.parametrize(
    "make",
    [
        list,
        np.array,
        lambda values: dict(enumerate(values)),
        lambda values: array.array("q", values),
        lambda values: bytearray(len(values)),
    ],
)
@pytest.mark.parametrize("size", [2000, 2_000_000])
def test_a_large_collection_is_watched_or_refused(make, size):
    table = make(range(size if make is np.array else min(size, 70_000)))

    def f(x):
        return x * float(table[1500])

    def story(wrap):
        function = wrap(f)
        for i in range(12):
            table[1500] = i // 6
            yield function(draw(i, 2))

    assert_same_story(story, 8 if size == 2000 else 0, warns=size > 2000)
    if size > 2000:
        with pytest.raises(ReplayError, match="`table`, which is too large"):
            minigrad.replay(f, strict=True)(draw(0, 2))


def test_holders_in_a_large_collection_are_watched_and_a_long_log_is_no_obstacle():
    def story(wrap):
        rows, log = tuple({"a": 1.0} for _ in range(1500)), [0] * 70_000
        function = wrap(lambda x: log.append(1) or x * rows[1400]["a"])
        for i in range(12):
            rows[1400]["a"] = float(i // 6)
            yield function(draw(i, 2))

    assert_same_story(story, 6)


@pytest.mark.parametrize(
    "read",
    [
        lambda: minigrad.initial_seed() % 7,
        lambda: minigrad.get_rng_state().sum(),
        lambda: minigrad.rand((), generator=copy.copy(minigrad.default_generator)),
    ],
)
def test_reading_a_generator_is_noticed(read):
    with pytest.raises(ReplayError, match="generator"):
        minigrad.replay(lambda x: x * read(), strict=True)(draw(0, 2))


def test_going_back_in_the_random_stream_replays():
    def f(x):
        with fork_rng():
            x = F.dropout(x)
        return minigrad.vmap(lambda v: v * minigrad.rand(2), randomness="same", chunk_size=2)(x)

    def story(wrap):
        function = wrap(f)
        yield [function(draw(i, 4, 2)) for i in range(6)], minigrad.get_rng_state()

    assert_same_story(story, 4)


@pytest.mark.parametrize("work", [lambda w: w * 2, lambda w: w.sum().item(), lambda w: w.add_(1).ndim])
def test_work_on_another_thread_is_noticed(work):
    weight = minigrad.ones(2)
    with ThreadPoolExecutor(1) as pool, pytest.raises(ReplayError, match="another thread"):
        minigrad.replay(lambda x: x * pool.submit(work, weight).result(), strict=True)(draw(0, 2))


def in_a_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]


def test_only_a_thread_that_shares_the_work_stops_a_replay():
    weight = minigrad.ones(2)
    hidden = functools.partial(next, (in_a_thread(lambda: weight * 2) for _ in range(9)))  # No watch sees into it.
    beside = minigrad.replay(lambda x: (hidden(), x * weight)[1], strict=True)
    assert [beside(minigrad.ones(2)).tolist() for _ in range(4)] == [[1, 1]] * 4 and beside.replays == 2
    with pytest.raises(ReplayError, match="another thread"):
        minigrad.replay(lambda x: x * hidden(), strict=True)(draw(0, 2))


def test_an_iterator_from_outside_is_noticed():
    schedule = iter([1] * 5 + [2] * 5)
    with pytest.raises(ReplayError, match="iterator `schedule`"):
        minigrad.replay(lambda x: x * next(schedule), strict=True)(draw(0, 2))


@pytest.mark.parametrize(
    "setup, value, change",
    [
        ("class C: pass\na = C()", "getattr(a, 'b', 1)", "a.b = 2"),
        ("class C: pass", "getattr(C, 'b', 1)", "C.b = 2"),
        ("class C(dict): pass\na = C(); a.b = 1", "a.b", "a.b = 2"),
        ("class C(nn.Module): forward = lambda self: 1\na = C()", "a()", "C.forward = lambda self: 2"),
        ("class C: b = lambda self: 1\nclass D: b = lambda self: 2\na = C()", "a.b()", "a.__class__ = D"),
        ("def a(b=1): return b", "a()", "a.__defaults__ = (2,)"),
        ("def a(): return 1", "a()", "a.__code__ = (lambda: 2).__code__"),
        ("import weakref\nclass C: b = 1\nc = C(); a = weakref.ref(c)", "a().b", "c.b = 2"),
        ("import ctypes; a = ctypes.c_double(1)", "a.value", "a.value = 2"),
        ("d = {'b': 1}; a = d.get", "a('b')", "d['b'] = 2"),
        ("d = {'b': 1}; a = d.values()", "sum(a)", "d['b'] = 2"),
    ],
)
def test_other_ways_to_change_what_a_function_names(setup, value, change):
    scope = {"nn": nn, "__name__": "notebook"}
    exec(setup, scope)
    function, x = minigrad.replay(eval(f"lambda x: x * {value}", scope), strict=True), minigrad.ones(())
    assert [function(x).item() for _ in range(4)] == [1] * 4 and function.replays == 2
    exec(change, scope)
    assert function(x).item() == 2
