"""Runs one piece of code on minigrad and on PyTorch, and compares what it returns."""

from collections.abc import Mapping

import numpy as np
import torch
from op_checks import assert_matches

import minigrad


def noise(lib, *shape, seed=0, requires_grad=False):
    """The same float64 normal numbers in either library."""
    values = np.random.default_rng([seed, *shape]).normal(size=shape)
    return lib.tensor(values, dtype=lib.float64, requires_grad=requires_grad)


def seeded(lib, module):
    """`module` in float64, with parameters that are the same in either library."""
    module.double()
    with lib.no_grad():
        for i, parameter in enumerate(module.parameters()):
            parameter.copy_(0.5 * noise(lib, *parameter.shape, seed=100 + i))
    return module


def with_gradients(lib, output, *leaves):
    """`output`, and each leaf's gradient under a fixed random cotangent."""
    return output, lib.autograd.grad(output, leaves, noise(lib, *output.shape, seed=99), allow_unused=True)


def assert_same(ours, theirs, path="result"):
    if isinstance(theirs, torch.Tensor):
        assert isinstance(ours, minigrad.Tensor), path
        assert_matches(ours, theirs, path, (1e-5, 1e-6) if theirs.dtype == torch.float32 else (1e-9, 1e-11), scale=1)
    elif isinstance(theirs, Mapping):
        assert list(ours) == list(theirs), path
        for key in theirs:
            assert_same(ours[key], theirs[key], f"{path}[{key!r}]")
    elif isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs), path
        for i, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, f"{path}[{i}]")
    else:
        assert ours == theirs, path


def agree(program):
    """Asserts that `program(library)` returns the same for both libraries."""
    theirs = program(torch)
    assert theirs is not None, "the program returns nothing to compare"
    assert_same(program(minigrad), theirs)


def twin_test(program):
    """Makes a test of a function that takes the library."""

    def test():
        agree(program)

    return test


def raised(call):
    """The name of the exception that `call()` raises, or None."""
    try:
        call()
    except Exception as error:
        return type(error).__name__
    return None
