"""What the monitor and anomaly mode add to an eager LeNet run. Use an idle machine."""

import contextlib
import time

import minigrad
import minigrad.nn.functional as F
from minigrad import study
from minigrad.models import LeNet

STEPS, ROUNDS = 200, 2


def slowdowns(batch: int) -> dict[str, float]:
    model, images, labels = LeNet(), minigrad.randn(batch, 3, 32, 32), minigrad.arange(batch) % 100
    optimizer = minigrad.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    tools = {
        "plain": contextlib.nullcontext,
        "monitor": lambda: study.monitor(model, optimizer),
        "anomaly mode": minigrad.autograd.detect_anomaly,
    }
    best = dict.fromkeys(tools, float("inf"))
    for _ in range(ROUNDS):
        for name, tool in tools.items():
            start = time.perf_counter()
            with tool():
                for _ in range(STEPS):
                    optimizer.zero_grad()
                    F.cross_entropy(model(images), labels).backward()
                    optimizer.step()
            best[name] = min(best[name], time.perf_counter() - start)
    return {name: seconds / best["plain"] for name, seconds in best.items() if name != "plain"}


if __name__ == "__main__":
    for batch in 128, 32:
        print(f"batch {batch}:", ", ".join(f"{name} {ratio:.2f}x" for name, ratio in slowdowns(batch).items()))
