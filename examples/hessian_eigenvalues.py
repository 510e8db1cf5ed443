"""The largest eigenvalues of the Hessian of LeNet's loss, which say how sharp the loss is at its weights.

The matrix would have four billion elements. Lanczos's method needs only its products with a few vectors, and each of
those is the tangent of a gradient.
"""

import numpy as np

import minigrad
from minigrad.func import functional_call, grad, jvp
from minigrad.models import LeNet


def lanczos(multiply, size, steps):
    """A symmetric matrix's eigenvalues within the span of its powers times a random vector, largest first."""
    start = minigrad.randn(size)
    basis, products = (start / start.norm())[None], []
    for _ in range(steps):
        products.append(rest := multiply(basis[-1]))
        for _ in range(2):  # rounding leaves a little of the basis after the first time
            rest = rest - (basis @ rest) @ basis
        basis = minigrad.cat([basis, (rest / rest.norm())[None]])
    return np.linalg.eigvalsh((basis[:-1] @ minigrad.stack(products, 1)).numpy())[::-1]


def main():
    minigrad.manual_seed(0)
    net, images, labels = LeNet(num_classes=10), minigrad.randn(32, 3, 32, 32), minigrad.randint(10, (32,))
    named = dict(net.named_parameters())
    point = minigrad.nn.utils.parameters_to_vector(named.values()).detach()

    def loss(vector):
        parts = vector.split([weight.numel() for weight in named.values()])
        weights = {name: part.view_as(named[name]) for name, part in zip(named, parts, strict=True)}
        return minigrad.nn.functional.cross_entropy(functional_call(net, weights, images), labels)

    estimates = []
    for steps in (40, 60):
        values = lanczos(lambda vector: jvp(grad(loss), (point,), (vector,))[1], len(point), steps)[:3]
        print(f"{steps} products:", ", ".join(f"{value:.3f}" for value in values))
        estimates.append(values)
    return estimates


if __name__ == "__main__":
    main()
