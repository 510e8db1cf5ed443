"""Training in which no sample can move the weights far: each one's gradient is clipped, and noise is added to the sum.

This is the step of DP-SGD. `vmap(grad(...))` finds all of the samples' gradients in one backward pass.
"""

import minigrad
from minigrad import nn
from minigrad.func import functional_call, grad, vmap

LIMIT, NOISE, RATE, BATCH = 1.0, 1.0, 1.0, 128


def rings(count):
    """Points in the plane, and whether each lies outside a circle that holds about half of them."""
    points = minigrad.randn(count, 2)
    return points, (points.norm(dim=1) > 1.18).long()


def main():
    minigrad.manual_seed(0)
    net = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 2))
    weights = {name: weight.detach() for name, weight in net.named_parameters()}

    def clipped_gradient(point, label):
        gradients = grad(lambda w: nn.functional.cross_entropy(functional_call(net, w, point), label))(weights)
        length = sum(g.square().sum() for g in gradients.values()).sqrt()
        return {name: g / (length / LIMIT).clamp(min=1) for name, g in gradients.items()}

    points, labels = rings(2000)
    for step in range(1, 301):
        for name, each in vmap(clipped_gradient)(*rings(BATCH)).items():
            weights[name] -= RATE * (each.sum(0) + NOISE * LIMIT * minigrad.randn_like(weights[name])) / BATCH
        if step % 100 == 0:
            accuracy = (net(points).argmax(1) == labels).float().mean().item()
            print(f"step {step}: accuracy {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
