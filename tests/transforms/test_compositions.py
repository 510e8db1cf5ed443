"""Random compositions of the transforms, three deep, around random programs, agree with PyTorch."""

import random

import pytest
from nn_twins import agree, noise

# Each step keeps a vector of 3 elements. `w` is a 3 x 3 matrix that the program closes over.
STEPS = [
    lambda lib, x, w: (x @ w).tanh(),
    lambda lib, x, w: x * x.flip(0).sin(),
    lambda lib, x, w: x.softmax(0) + x,
    lambda lib, x, w: x / (1 + x.square().sum()).sqrt(),
    lambda lib, x, w: lib.nn.functional.linear(x.sigmoid(), w, x),
    lambda lib, x, w: lib.outer(x, x.cos()).tril().mean(1),
    lambda lib, x, w: lib.cat([x[1:], x[:1].exp()]).cumsum(0) / 3,
    lambda lib, x, w: x[lib.tensor([2, 0, 0])] * x,
    lambda lib, x, w: lib.where(x > 0.1, x**3, x).sin(),
    lambda lib, x, w: x - x.amax() * x.var(),
    lambda lib, x, w: x.clone().mul_(w[0]).add_(x.sin()),
    lambda lib, x, w: lib.nn.functional.conv1d(x.view(1, 1, 3), x.cos().view(1, 1, 3), padding=1).view(3),
    lambda lib, x, w: x * x.detach() * 0 + x.logsumexp(0) * x.cos(),
]


def vmap(lib, f, w):
    return lambda x: (lib.func.vmap(f, 1)(lib.stack([x, x.sin()], 1)) * w[:2]).sum(0)


def vmap_with_shared_point(lib, f, w):
    return lambda x: lib.func.vmap(lambda row: f(x) * f(x * row))(w).mean(0)


def grad(lib, f, w):
    return lib.func.grad(lambda x: (f(x).sin() * w[1]).sum())


def grad_around_the_point(lib, f, w):
    """The inner variable and the outer one meet, and must not be confused."""
    return lambda x: lib.func.grad(lambda y: (x * f(x + y)).sum())(x)


def jvp(lib, f, w):
    return lambda x: lib.func.jvp(f, (x,), (x.cos(),))[1]


def jvp_around_the_point(lib, f, w):
    return lambda x: lib.func.jvp(lambda y: x * f(x + y), (x,), (w[2],))[1]


def vjp(lib, f, w):
    def product(x):
        y, pull_back = lib.func.vjp(f, x)
        return pull_back(y.cos())[0]

    return product


def jacrev(lib, f, w):
    return lambda x: (lib.func.jacrev(f)(x) * w).sum(1)


def jacfwd(lib, f, w):
    return lambda x: (lib.func.jacfwd(f)(x) * w).sum(0)


TRANSFORMS = [vmap, vmap_with_shared_point, grad, grad_around_the_point, jvp, jvp_around_the_point, vjp, jacrev, jacfwd]


@pytest.mark.parametrize("seed", range(120))
def test_three_transforms_and_then_backward(seed):
    choices = random.Random(seed)
    steps, transforms = choices.choices(STEPS, k=2), choices.choices(TRANSFORMS, k=3)
    is_recorded = choices.random() < 0.5

    def program(lib):
        x, w = noise(lib, 3, seed=seed, requires_grad=is_recorded), noise(lib, 3, 3, requires_grad=is_recorded)

        def f(x):
            return steps[1](lib, steps[0](lib, x, w), w)

        for transform in transforms:
            f = transform(lib, f, w)
        y = f(x / 2)
        if not is_recorded:
            return y, y.requires_grad
        (y.sum() + (x * w).sum()).backward()
        return y, x.grad, w.grad

    agree(program)
