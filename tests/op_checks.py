"""Runs one call on minigrad and on PyTorch, and compares values and gradients.

    check_against_torch(lambda lib, x, w: lib.nn.functional.linear(x, w), [normal(2, 3), normal(4, 3)])

A call gets the library and one tensor for each array, and returns a tensor or nested tuples of tensors and numbers.
"""

import functools
from contextlib import contextmanager

import numpy as np

import minigrad

# Relative, and absolute.
TOLERANCES = {"float32": (2e-5, 4e-6), "float64": (1e-10, 1e-12)}


@functools.lru_cache(32)  # each check asks for the same few again, and seeding takes longer than most ops
def _samples(shape, seed):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def normal(*shape, seed=0):
    """Float64 samples that depend only on the shape and the seed."""
    return np.array(_samples(shape, seed))


def scattered(array):
    """The same values with the dimensions in reverse order in memory, and a gap after each element."""
    result = np.zeros((*array.shape[::-1], 2), array.dtype)[..., 1].T
    result[...] = array
    return result


def contiguous_tensor(lib, array):
    return lib.from_numpy(array.copy())


def scattered_tensor(lib, array):
    return lib.from_numpy(scattered(array))


def expanded_tensor(lib, array):
    """The array's first slice, repeated through a stride of 0."""
    return lib.from_numpy(array[:1].copy()).expand(array.shape) if array.ndim else contiguous_tensor(lib, array)


def assert_matches(got, expected, what="result", tolerance=None, floor=0.0, scale=None):
    """The same shape, dtype and values. Each side is a tensor of either library, an array or a Python value.

    The absolute tolerance is in units of `scale`, or else of the largest expected value. `floor` is the size of the
    terms, for an expected value in which they cancel.
    """
    got, expected = (
        x.detach().cpu().clone().numpy() if hasattr(x, "detach") else np.asarray(x) for x in (got, expected)
    )
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), what
    if (got == expected).all():
        return
    assert expected.dtype.kind == "f", f"{what} is\n{got}\nrather than\n{expected}"
    rtol, atol = tolerance or TOLERANCES[expected.dtype.name]
    atol *= scale or max(np.abs(expected[np.isfinite(expected)]).max(initial=0), floor)
    if not np.allclose(got, expected, rtol, atol, equal_nan=True):  # much quicker than the assertion below
        np.testing.assert_allclose(got, expected, rtol, atol, err_msg=what)


@contextmanager
def on_threads(count):
    before = minigrad.get_num_threads()
    minigrad.set_num_threads(count)
    try:
        yield
    finally:
        minigrad.set_num_threads(before)


def at_any_thread_count(compute):
    """What `compute()` returns, which must be the same on one thread and on several."""
    results = []
    for count in 1, 2, 3, 4:
        with on_threads(count):
            results.append(compute())
    assert all(result == results[0] for result in results)
    return results[0]


def _flatten(value):
    return [leaf for item in value for leaf in _flatten(item)] if isinstance(value, tuple | list) else [value]


def _is_float(lib, value):
    return isinstance(value, lib.Tensor) and value.is_floating_point()


def _noise(lib, like, seed):
    return lib.from_numpy(normal(*like.shape, seed=seed)).to(like)


def _gradients(lib, outputs, inputs, cotangents, create_graph):
    """An input that is off the tape counts as having a gradient of zero."""
    live = [(y, g) for y, g in zip(outputs, cotangents, strict=True) if y.requires_grad]
    found = [None] * len(inputs)
    if live:
        roots, seeds = zip(*live, strict=True)
        found = lib.autograd.grad(roots, inputs, seeds, True, create_graph, allow_unused=True)
    return [lib.zeros_like(x) if g is None else g for g, x in zip(found, inputs, strict=True)]


def observe(lib, call, arrays, order, make=contiguous_tensor):
    """The results of a call, its inputs afterwards, and its gradients up to `order`, by stage."""
    inputs = [make(lib, array) for array in arrays]
    leaves = [x.requires_grad_() for x in inputs if order and x.is_floating_point()]
    results = _flatten(call(lib, *inputs))
    seen = {"result": results, "input after the call": inputs}
    if not leaves:
        return seen
    outputs = [y for y in results if _is_float(lib, y)]
    cotangents = [_noise(lib, y, 100 + i) for i, y in enumerate(outputs)]
    seen["gradient"] = _gradients(lib, outputs, leaves, cotangents, create_graph=False)
    if order > 1:
        cotangents = [g.requires_grad_() for g in cotangents]
        first = seen["recorded gradient"] = _gradients(lib, outputs, leaves, cotangents, create_graph=True)
        directions = [_noise(lib, x, 200 + i) for i, x in enumerate(leaves)]
        seen["second gradient"] = _gradients(lib, first, leaves + cotangents, directions, create_graph=False)
    return seen


def check_against_torch(call, arrays, dtype="float64", order=2, make=contiguous_tensor, tolerance=None, floor=0.0):
    """Compares values, and gradients up to `order` under random cotangents. Float arrays are cast to `dtype`."""
    import torch  # here, because the rest of this file also runs on emulated machines without it

    arrays = [array.astype(dtype) if array.dtype.kind == "f" else array for array in map(np.asarray, arrays)]
    ours, theirs = (observe(lib, call, arrays, order, make) for lib in (minigrad, torch))
    for stage, expected in theirs.items():
        for i, (got, wanted) in enumerate(zip(ours[stage], expected, strict=True)):
            assert isinstance(got, minigrad.Tensor) == isinstance(wanted, torch.Tensor), f"{stage} {i}"
            assert_matches(got, wanted, f"{stage} {i}", tolerance, floor)


def check_finite_differences(call, arrays, step=1e-6):
    """Compares the float64 gradient with the slope of the call along a random direction. It needs no PyTorch."""
    arrays = [np.asarray(array) for array in arrays]
    floats = [i for i, array in enumerate(arrays) if array.dtype.kind == "f"]
    directions = {i: normal(*arrays[i].shape, seed=300 + i) for i in floats}

    def projection(distance):
        moved = [np.asarray(x + distance * directions[i]) if i in floats else x for i, x in enumerate(arrays)]
        outputs = [y for y in observe(minigrad, call, moved, 0)["result"] if _is_float(minigrad, y)]
        return sum((y.detach().numpy() * normal(*y.shape, seed=100 + i)).sum() for i, y in enumerate(outputs))

    gradients = observe(minigrad, call, arrays, 1)["gradient"]
    slope = sum((g.numpy() * directions[i]).sum() for i, g in zip(floats, gradients, strict=True))
    np.testing.assert_allclose(slope, (projection(step) - projection(-step)) / (2 * step), rtol=1e-6, atol=1e-7)
