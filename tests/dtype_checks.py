"""Running one expression in minigrad and in PyTorch on the same tensors, of any dtype."""

import torch

import minigrad


def ours(x):
    return minigrad.from_dlpack(x.detach().resolve_conj().resolve_neg().clone())


def theirs(x):
    return torch.from_dlpack(x.detach())


def assert_equal(got, wanted):
    torch.testing.assert_close(theirs(got), wanted, rtol=0, atol=0, equal_nan=True)


def function_of(lib, expression, names):
    """The expression as a function. Statements may come first, each ended by a semicolon."""
    *statements, result = expression.split("; ")
    scope = {"lib": lib, "F": lib.nn.functional}
    exec(f"def function({', '.join(names)}): " + "; ".join([*statements, f"return {result}"]), scope)
    return scope["function"]


def derivatives(lib, expression, tensors, order):
    """The result, then its gradients along a fixed random direction, then those of the sum of those, and so on."""
    convert = ours if lib is minigrad else torch.clone
    inputs = {name: convert(x) for name, x in tensors.items()}
    leaves = [x.requires_grad_() for x in inputs.values() if order and (x.is_floating_point() or x.is_complex())]
    found = latest = [function_of(lib, expression, inputs)(*inputs.values())]
    generator = torch.Generator().manual_seed(0)
    for _ in range(order):
        noise = [torch.randn(2, *y.shape, generator=generator).bfloat16().float() for y in latest]
        live = [(y, convert(torch.complex(*n) if y.is_complex() else n[0])) for y, n in zip(latest, noise, strict=True)]
        live = [(y, g.to(y.dtype)) for y, g in live if y.requires_grad]
        if live:
            latest = lib.autograd.grad(
                [y for y, _ in live], leaves, [g for _, g in live], create_graph=order > 1, materialize_grads=True
            )
        else:
            latest = [lib.zeros_like(x) for x in leaves]
        found = [*found, *latest]
    return [theirs(x) if lib is minigrad else x.detach() for x in found]


def assert_same_derivatives(expression, tensors, order=2):
    torch.testing.assert_close(*(derivatives(lib, expression, tensors, order) for lib in (minigrad, torch)))
