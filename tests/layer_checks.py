"""Compares a function of float tensors, and its gradients, with the same function in float64 PyTorch."""

import numpy as np
import torch
from op_checks import assert_matches, at_any_thread_count

import minigrad

# The largest error, relative to the root mean square of the expected values.
TOLERANCES = {np.float32: 2e-5, np.float64: 1e-12}


def layer(name, **options):
    return lambda lib, *tensors: getattr(lib.nn.functional, name)(*tensors, **options)


def normal(*shape, dtype=np.float64, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def derivatives(lib, function, arrays, order, source_dtype):
    """The result, then its gradients under a random cotangent, then the gradients of those."""

    def noise(like, seed):
        return lib.from_numpy(normal(*like.shape, dtype=source_dtype, seed=seed).astype(arrays[0].dtype))

    def gradients(outputs, inputs, cotangents, **options):
        found = lib.autograd.grad(outputs, inputs, cotangents, allow_unused=True, **options)
        return [lib.zeros_like(x) if g is None else g for g, x in zip(found, inputs, strict=True)]

    inputs = [lib.from_numpy(array).requires_grad_() for array in arrays]
    results = [function(lib, *inputs)]
    cotangent = noise(results[0], 1)
    if order >= 1:
        results += gradients(results[:1], inputs, [cotangent], retain_graph=True)
    if order >= 2:
        first = gradients(results[:1], inputs, [cotangent.requires_grad_()], create_graph=True)
        results += first + gradients(first, [*inputs, cotangent], [noise(g, 2) for g in first])
    return [result.detach().numpy() for result in results]


def assert_matches_torch(function, *arrays, order=2):
    """`function(lib, *tensors)` gives the same values and derivatives in both libraries."""
    dtype = arrays[0].dtype.type
    ours = derivatives(minigrad, function, arrays, order, dtype)
    theirs = derivatives(torch, function, [array.astype(np.float64) for array in arrays], order, dtype)
    for position, (got, want) in enumerate(zip(ours, theirs, strict=True)):
        assert got.dtype == dtype
        finite = want[np.isfinite(want)]
        scale = max(1.0, np.sqrt(np.mean(finite**2))) if finite.size else 1.0
        assert_matches(got.astype(np.float64), want, f"value {position}", (0, TOLERANCES[dtype]), scale=scale)


def assert_same_bits_on_any_thread_count(function, *arrays):
    at_any_thread_count(lambda: [x.tobytes() for x in derivatives(minigrad, function, arrays, 1, arrays[0].dtype)])
