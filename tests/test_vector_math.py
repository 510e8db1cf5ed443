"""The accuracy of the vectorised mathematical functions, in units in the last place (ulp)."""

import itertools

import numpy as np
import pytest
import torch
from mpmath import mp
from op_checks import check_against_torch, normal

import minigrad
import minigrad.nn.functional as F

DTYPES = [np.float32, np.float64]
SPECIAL = [0.0, -0.0, 0.5, -0.5, 1, -1, 2, -2, 3, -3, 4, -5, 2.5, 1e30, -1e30, np.inf, -np.inf, np.nan]


def in_high_precision(function):
    """For functions that NumPy's long double lacks."""
    return np.vectorize(mp.workdps(30)(lambda x: np.longdouble(str(function(mp.mpf(float(x)))))))


# The reference, the largest argument to try and the error allowed.
FUNCTIONS = {
    "exp": (np.exp, 750, 2),
    "expm1": (np.expm1, 750, 3),
    "log": (np.log, 1e38, 2),
    "log1p": (np.log1p, 1e38, 2),
    "log2": (np.log2, 1e38, 3),
    "log10": (np.log10, 1e38, 3),
    "sin": (np.sin, 2e4, 3),
    "cos": (np.cos, 2e4, 3),
    "tan": (np.tan, 2e4, 4),
    "asin": (np.arcsin, 1.1, 3),
    "acos": (np.arccos, 1.1, 3),
    "atan": (np.arctan, 1e10, 3),
    "sinh": (np.sinh, 750, 3),
    "cosh": (np.cosh, 750, 3),
    "tanh": (np.tanh, 30, 4),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 85, 4),
    "erf": (in_high_precision(mp.erf), 7, 3),
}


def arguments(largest, dtype, count=2000, seed=0):
    """Of both signs: spread evenly over the range, over its part near zero, and over its orders of magnitude."""
    rng = np.random.default_rng(seed)
    ranges = [rng.uniform(0, min(largest, limit), count) for limit in (largest, 100, 2)]
    sizes = np.concatenate([*ranges, np.geomspace(1e-42, largest, count)])
    return (sizes * rng.choice([-1, 1], sizes.size)).astype(dtype)


def ulp_errors(function, reference, *arrays):
    got = function(*map(minigrad.from_numpy, arrays)).numpy()
    with np.errstate(all="ignore"):
        exact = reference(*(array.astype(np.longdouble) for array in arrays))
        rounded = exact.astype(got.dtype)
        is_finite = np.isfinite(rounded)
        np.testing.assert_array_equal(got[~is_finite], rounded[~is_finite])
        return np.where(is_finite, abs(got - exact) / np.spacing(abs(rounded)), 0)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_accuracy(name, dtype):
    reference, largest, allowed = FUNCTIONS[name]
    x = arguments(largest, dtype, count=300 if name == "erf" else 20_000)
    assert ulp_errors(getattr(minigrad, name), reference, x).max() <= allowed


@pytest.mark.parametrize("dtype", DTYPES)
def test_accuracy_with_two_arguments(dtype):
    a, b = arguments(1e6, dtype), np.random.default_rng(1).permutation(arguments(40, dtype, seed=1))
    assert ulp_errors(minigrad.atan2, np.arctan2, a, b).max() <= 3
    assert ulp_errors(minigrad.pow, np.power, a, b).max() <= 1
    assert ulp_errors(minigrad.pow, np.power, abs(a), b / 3).max() <= 1
    assert ulp_errors(minigrad.pow, np.power, a, b.round()).max() <= 2


@pytest.mark.parametrize(("dtype", "largest"), [(np.float32, 12), (np.float64, 37)])
def test_gelu_keeps_its_relative_accuracy_in_the_negative_tail(dtype, largest):
    x = arguments(largest, dtype, count=300)
    errors = ulp_errors(F.gelu, in_high_precision(lambda x: x * mp.ncdf(x)), x)
    assert (errors <= 6 + np.minimum(x, 0) ** 2).all()  # there, one ulp in x moves the result by x^2 ulp


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", [*FUNCTIONS, "atan2", "pow"])
def test_special_values(name, dtype):
    columns = np.array(list(itertools.product(SPECIAL, repeat=1 if name in FUNCTIONS else 2)), dtype).T.copy()
    got, expected = (getattr(lib, name)(*map(lib.from_numpy, columns)).numpy() for lib in (minigrad, torch))
    np.testing.assert_allclose(got, expected, rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu_and_its_derivatives(approximate):
    x = np.concatenate([3 * normal(100), [0, 30, -30, 1e4, -1e4]])
    for dtype in "float32", "float64":
        check_against_torch(lambda lib, x: lib.nn.functional.gelu(x, approximate=approximate), [x], dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_remainders_are_exact(dtype):
    random = np.random.default_rng(0)
    b = (random.standard_normal(4000) * 10 ** random.uniform(-9, 9, 4000)).astype(dtype)
    a = np.nextafter(
        b * random.integers(-(10**6), 10**6, 4000).astype(dtype),
        b * random.choice([-np.inf, np.inf], 4000).astype(dtype),
    )
    a[::3], a[100], b[200], b[300] = (a * random.random(4000))[::3], np.inf, np.inf, 1e-30
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(minigrad.tensor(a) % minigrad.tensor(b), np.remainder(a, b))


@pytest.mark.parametrize("exponent", [-3, -2, -1.5, -1, -0.5, 0.5, 1.5])
def test_the_powers_with_shortcuts(exponent):
    x = np.geomspace(1e-24, 1e24, 999).astype("float32")
    x = np.concatenate([x, -x, [0, np.nan, np.inf]], dtype="float32")
    with np.errstate(all="ignore"):
        expected = np.power(x.astype("float64"), exponent).astype("float32")
    np.testing.assert_allclose(minigrad.tensor(x) ** exponent, expected, rtol=4e-7, atol=3e-45)
