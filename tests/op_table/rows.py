"""What a row of the table is, and the inputs that it can describe."""

import re
from dataclasses import dataclass
from math import inf, nan

import numpy as np
from op_checks import normal

N = "N"


@dataclass(frozen=True)
class Input:
    shape: tuple
    from_normal: object  # turns standard normal samples into the input's values

    def array(self, n, seed):
        return np.asarray(self.from_normal(normal(*(n if size == N else size for size in self.shape), seed=seed)))


def real(*shape):
    return Input(shape, lambda x: 2 * x)


def standard(*shape):
    return Input(shape, lambda x: x)


def positive(*shape):
    return Input(shape, lambda x: np.abs(x) + 0.3)


def unit(*shape):
    """Strictly between 0 and 1."""
    return Input(shape, lambda x: 0.5 + 0.45 * np.tanh(x))


def invertible(*shape):
    """Far from singular, but with the large elements off the diagonal, so that elimination swaps rows."""
    return Input(shape, lambda x: x + 5 * np.roll(np.eye(shape[-1]), 1, 0))


def mask(*shape):
    return Input(shape, lambda x: x > 0)


def below(limit, *shape):
    """Integers in [0, limit), with repeats."""
    return Input(shape, lambda x: (np.abs(x) * 1000).astype(np.int64) % limit)


def exactly(*values):
    return Input((), lambda _: np.array(values))


class Row:
    """A call, and which checks apply to it.

    order     how many derivatives it has
    integers  it also runs on int64 and int32 inputs
    smooth    finite differences apply
    random    it draws numbers, so only another seeded run of minigrad gives the same results
    large     its sizes choose a path through a kernel, so it runs at those alone, and not under transforms or on a tape
    """

    def __init__(self, expression, *inputs, order=2, integers=False, smooth=True, random=False, large=False):
        self.expression, self.inputs, self.order = " ".join(expression.split()), inputs, order
        self.integers, self.random, self.large = integers, random, large
        self.smooth = smooth and order > 0 and not random and not large
        body = re.sub(r"\bF\.", "lib.nn.functional.", self.expression)
        self.call = eval(f"lambda lib, a=None, b=None, c=None: ({body})", {"inf": inf, "nan": nan, "put": put})

    def __str__(self):
        return self.expression

    def arrays(self, n=3, seed=0):
        return [x.array(n, seed + i) for i, x in enumerate(self.inputs)]


def put(x, key, value):
    """x[key] = value, on a copy."""
    x = x.clone()
    x[key] = value
    return x


def rows(expressions, *inputs, **options):
    """A row for each expression in a list that semicolons separate."""
    return [Row(expression, *inputs, **options) for expression in expressions.split(";")]


def unary(names, x, **options):
    """The function, and the method that works in place."""
    return [Row(f"lib.{name}(a), a.clone().{name}_()", x, **options) for name in names.split()]


X, CUBE = real(N, 19), real(N, 4, 5)  # 19 fills a vector and leaves a tail
PAIR = (real(N, 1, 19), real(4, 1))  # each broadcasts along the other
SPECIAL = exactly(0.0, -0.0, 1.0, -1.0, 0.5, -2.5, inf, -inf, nan)
TIES = exactly([2.0, 0.0, 2.0, -1.0], [0.0, 0.0, -1.0, -1.0])
