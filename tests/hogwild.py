"""The work of a child process. A spawned one can import this file, but not the test's own."""

import minigrad


def train(rank, model, steps, lock):
    optimizer = minigrad.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(100):
        optimizer.zero_grad()
        (model(minigrad.eye(2)[rank]) - (rank + 1)).square().sum().backward()
        with lock:  # A step writes every weight, and could put back an old value of the other's.
            optimizer.step()
        steps[rank] += 1
