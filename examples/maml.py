"""MAML learns a starting point from which one gradient step fits any sine wave from ten of its points.

The loss is the error after that step, so its gradient goes through a gradient. `vmap` adapts to all tasks at once.
"""

import minigrad
from minigrad import nn
from minigrad.func import functional_call, grad, vmap


def sine_waves(tasks):
    """Twenty points from each of some waves of random amplitude and phase."""
    x = 10 * minigrad.rand(tasks, 20, 1) - 5
    amplitude, phase = 0.1 + 4.9 * minigrad.rand(tasks, 1, 1), minigrad.pi * minigrad.rand(tasks, 1, 1)
    return x, amplitude * (x + phase).sin()


def main():
    minigrad.manual_seed(0)
    net = nn.Sequential(nn.Linear(1, 40), nn.ReLU(), nn.Linear(40, 40), nn.ReLU(), nn.Linear(40, 1))
    start = dict(net.named_parameters())

    def error(weights, x, y):
        return (functional_call(net, weights, x) - y).square().mean()

    def error_after_a_step(x, y):
        gradients = grad(error)(start, x[:10], y[:10])
        return error({name: start[name] - 0.01 * g for name, g in gradients.items()}, x[10:], y[10:])

    optimizer = minigrad.optim.Adam(net.parameters(), lr=5e-3)
    unseen = sine_waves(200)
    for step in range(1, 1001):
        optimizer.zero_grad()
        vmap(error_after_a_step)(*sine_waves(16)).mean().backward()
        optimizer.step()
        if step % 200 == 0:
            before, after = error(start, *unseen).item(), vmap(error_after_a_step)(*unseen).mean().item()
            print(f"step {step}: error on new waves {before:.2f}, and {after:.2f} after one step")
    return before, after


if __name__ == "__main__":
    main()
