"""Trains eight sigmoid layers with and without batch norm, and writes the monitor's page for both runs."""

import minigrad
import minigrad.nn.functional as F
from minigrad import nn, optim, study


def train(batch_norm: bool) -> study.Monitor:
    minigrad.manual_seed(0)
    teacher, model = minigrad.randn(32, 4), nn.Sequential()
    for depth in range(1, 9):
        model.add_module(f"linear{depth}", nn.Linear(32, 32))
        model.add_module(f"norm{depth}", nn.BatchNorm1d(32) if batch_norm else nn.Identity())
        model.add_module(f"sigmoid{depth}", nn.Sigmoid())
    model.add_module("head", nn.Linear(32, 4))
    optimizer = optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    with study.monitor(model, optimizer, every=10, name="batch norm" if batch_norm else "plain") as monitor:
        for _ in range(301):
            x = minigrad.randn(128, 32)
            optimizer.zero_grad()
            F.cross_entropy(model(x), (x @ teacher).argmax(1)).backward()
            optimizer.step()
    print(f"{monitor.name}: {monitor.findings()}")
    return monitor


if __name__ == "__main__":
    train(batch_norm=False).save_html("monitor.html", train(batch_norm=True))
