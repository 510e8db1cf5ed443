"""A physics-informed net solves u'' = -pi^2 sin(pi x), with u = 0 at both ends of [-1, 1], and sees no solution.

The loss is the equation itself at random points, so training differentiates the net's own second derivative.
"""

import minigrad
from minigrad import nn, pi
from minigrad.func import grad, vmap


def main():
    minigrad.manual_seed(0)
    net = nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))

    def u(x):  # of one point; the factor holds both ends at 0
        return (1 - x * x) * net(x.view(1))[0]

    optimizer = minigrad.optim.Adam(net.parameters(), lr=3e-3)
    grid = minigrad.linspace(-1, 1, 101)
    for step in range(1, 501):
        points = 2 * minigrad.rand(64) - 1
        loss = (vmap(grad(grad(u)))(points) + pi**2 * (pi * points).sin()).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 100 == 0:
            error = (vmap(u)(grid) - (pi * grid).sin()).abs().max().item()
            print(f"step {step}: largest distance from sin(pi x) {error:.4f}")
    return error


if __name__ == "__main__":
    main()
