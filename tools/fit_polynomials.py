"""Fits the polynomials of the vector math functions, and prints cpp/kernels/cpu/polynomials.h. Needs mpmath.

Each one is the shortest that meets its format's precision. Interpolating at the Chebyshev nodes of the interval comes
within a small factor of the best possible error.
"""

from collections.abc import Callable
from dataclasses import dataclass

from mpmath import mp, mpf

mp.dps = 60


@dataclass
class Fit:
    name: str
    meaning: str
    function: Callable[[mpf], mpf]
    interval: tuple[float, float]
    influence: float  # a bound on what a relative error in the polynomial counts for in the final result


def scaled_tail(u: mpf) -> mpf:
    x = 3 * (1 + u) / (1 - u)
    return mp.ncdf(-x) * mp.exp(x * x / 2) * (x + 3)


def inverse_erf_ratio(u: mpf) -> mpf:
    x = mp.sqrt(-mp.expm1(-u - 3))
    return mp.erfinv(x) / x


def odd_remainder(function: Callable[[mpf], mpf]) -> Callable[[mpf], mpf]:
    return lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


FITS = [
    Fit(
        "exp",
        "exp(x) = 1 + x + x^2 p(x), for |x| <= log(2) / 2",
        lambda x: (mp.expm1(x) - x) / x**2,
        (-0.347, 0.3471),
        0.19,
    ),
    Fit("asin", "asin(x) = x + x^3 p(x^2), for |x| <= 1 / 2", odd_remainder(mp.asin), (0, 0.25), 0.05),
    Fit("atan", "atan(x) = x + x^3 p(x^2), for |x| <= 1", odd_remainder(mp.atan), (0, 1), 1),
    Fit("erf", "erf(x) = x + x p(x^2), for |x| <= 1", lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, (0, 1), 0),
    Fit(
        "normal_tail",
        "P(normal > x) = exp(-x^2 / 2) p((x - 3) / (x + 3)) / (x + 3), for 0 <= x <= 39",
        scaled_tail,
        (-1, 0.86),
        1,
    ),
    Fit("inverse_erf", "erfinv(x) = x p(w - 3), for w = -log(1 - x^2) <= 6", inverse_erf_ratio, (-3, 3), 1),
]


def shortest(fit: Fit, precision: float) -> list[mpf]:
    """The coefficients, from the constant term up."""
    points = mp.linspace(fit.interval[0] + 1e-9, fit.interval[1], 200)
    values = [fit.function(x) for x in points]
    # A polynomial that crosses zero has no relative error; it is added to a number near one.
    weights = [fit.influence / abs(value) if fit.influence else 1 for value in values]
    for terms in range(2, 40):
        coefficients = mp.chebyfit(fit.function, fit.interval, terms)
        errors = (w * abs(mp.polyval(coefficients, x) - y) for x, y, w in zip(points, values, weights, strict=True))
        if max(errors) < precision:
            return list(reversed(coefficients))
    raise ArithmeticError(f"{fit.name} does not converge")


print("// Coefficients from the constant term up, for float and for double. Printed by tools/fit_polynomials.py.")
print("#pragma once\n\n#include <array>\n#include <utility>\n\nnamespace mg::math::fitted {\n")
for fit in FITS:
    single = ", ".join(f"{float(c):.9g}f" for c in shortest(fit, 2**-23))
    double = ", ".join(repr(float(c)) for c in shortest(fit, 2**-52))
    print(
        f"// {fit.meaning}\ninline constexpr std::pair {fit.name}{{std::array{{{single}}}, std::array{{{double}}}}};\n"
    )
print("}  // namespace mg::math::fitted")
