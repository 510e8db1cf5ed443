"""Every kind of derivative of small nets, through `func`."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from registry import CASES, Call, Case, floats

# Each net, and the shape of one sample.
NETS: dict[str, tuple[Callable[[Any], Any], tuple[int, ...]]] = {
    "tiny mlp": (lambda nn: nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 4)), (4,)),
    "mlp": (
        lambda nn: nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 10)),
        (32,),
    ),
    "cnn": (
        lambda nn: nn.Sequential(
            nn.Conv2d(1, 8, 3), nn.Tanh(), nn.AvgPool2d(2), nn.Conv2d(8, 8, 3), nn.Flatten(-3), nn.Linear(72, 10)
        ),
        (1, 12, 12),
    ),
}

# `x` is one sample and `xs` is 64. `w` is the weights, and `ws` is 16 sets of them.
DERIVATIVES = {
    "vmap": "vmap(net, (None, 0))(w, xs)",
    "grad": "grad(loss)(w, xs)",
    "per-sample gradients": "vmap(grad(loss), (None, 0))(w, xs)",
    "ensemble gradients": "vmap(grad(loss), (0, None))(ws, xs)",
    "jvp": "jvp(lambda w: net(w, xs), (w,), (w,))",
    "grad_and_value": "grad_and_value(loss)(w, xs)",
    "vjp": "vjp(net, w, x)[1](net(w, x))",
    "jacrev": "jacrev(net, 1)(w, x)",
    "jacfwd": "jacfwd(net, 1)(w, x)",
    "hessian": "hessian(loss, 1)(w, x)",
    "Hessian-vector product": "jvp(lambda w: grad(loss)(w, xs), (w,), (w,))",
    "gradient of a slope": "grad(lambda w: vmap(grad(loss, 1), (None, 0))(w, xs).square().mean())(w)",
}


def derivative(expression: str, name: str, lib: ModuleType) -> Call:
    make, shape = NETS[name]
    module = make(lib.nn)
    weights = {key: weight.detach() for key, weight in module.named_parameters()}
    net = functools.partial(lib.func.functional_call, module)
    scope = {
        key: getattr(lib.func, key)
        for key in ("vmap", "grad", "grad_and_value", "vjp", "jvp", "jacrev", "jacfwd", "hessian")
    }
    scope |= {"net": lambda w, x: net(w, x), "loss": lambda w, x: net(w, x).square().mean()}
    scope |= {"w": weights, "ws": {key: lib.stack([weight] * 16) for key, weight in weights.items()}}
    return eval(f"lambda: {expression}", scope | {"x": floats(*shape)(lib), "xs": floats(64, *shape)(lib)})


for kind, expression in DERIVATIVES.items():
    for name in NETS:
        CASES[f"func: {kind}, {name}"] = Case(functools.partial(derivative, expression, name))
