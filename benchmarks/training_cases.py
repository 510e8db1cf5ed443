"""What a training program does: whole steps, inference, second derivatives, optimizers, loading data and saving."""

import functools
import importlib
import io
import tempfile
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from registry import CASES, Call, Case, Maker, floats, integers


def mlp(nn: ModuleType, widths: tuple[int, ...]) -> Any:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.Tanh())]
    return nn.Sequential(*layers[:-1])


def lenet(nn: ModuleType) -> Any:
    features = nn.Conv2d(3, 6, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(
        *features, nn.Flatten(), nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 100)
    )


def vgg(nn: ModuleType) -> Any:
    layers = []
    for fan_in, fan_out in pairwise([1, 24, 48, 96]):
        layers += [nn.Conv2d(fan_in, fan_out, 3, padding=1), nn.BatchNorm2d(fan_out), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.3), nn.Linear(96 * 9, 10))


def transformer(nn: ModuleType) -> Any:
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(96, 4, 192, batch_first=True), 2)
    return nn.Sequential(nn.Embedding(50, 96), encoder, nn.Flatten(), nn.Linear(96 * 40, 10))


def recurrent(nn: ModuleType, cell: str) -> Any:
    class LastState(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.cell, self.head = getattr(nn, cell)(28, 100, 2, batch_first=True), nn.Linear(100, 10)

        def forward(self, x: Any) -> Any:
            return self.head(self.cell(x)[0][:, -1])

    return LastState()


# Each builds a classifier of at least 10 classes from `nn`, and makes a batch for it.
MODELS: dict[str, tuple[Callable[[ModuleType], Any], Maker]] = {
    "small mlp": (functools.partial(mlp, widths=(8, 32, 10)), floats(16, 8)),
    "wide mlp": (functools.partial(mlp, widths=(784, 500, 500, 10)), floats(200, 784)),
    "lenet": (lenet, floats(100, 3, 32, 32)),
    "vgg": (vgg, floats(50, 1, 28, 28)),
    "transformer": (transformer, integers(50, 12, 40)),
    **{cell.lower(): (functools.partial(recurrent, cell=cell), floats(40, 28, 28)) for cell in ["RNN", "GRU", "LSTM"]},
}


def training_step(name: str, lib: ModuleType) -> Call:
    model, x = MODELS[name][0](lib.nn), MODELS[name][1](lib)
    optimizer, labels = lib.optim.AdamW(model.parameters(), lr=1e-5), integers(10, len(x))(lib)

    def step() -> None:
        optimizer.zero_grad()
        lib.nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()

    return step


def inference(name: str, lib: ModuleType) -> Call:
    return functools.partial(lib.no_grad()(MODELS[name][0](lib.nn).eval()), MODELS[name][1](lib))


def gradient_penalty(name: str, lib: ModuleType) -> Call:
    model, x = MODELS[name][0](lib.nn), MODELS[name][1](lib).requires_grad_()

    def step() -> None:
        (slope,) = lib.autograd.grad(model(x).sum(), x, create_graph=True)
        model.zero_grad()
        slope.square().sum().backward()

    return step


def optimizer_step(name: str, model: str, lib: ModuleType) -> Call:
    parameters = list(MODELS[model][0](lib.nn).parameters())
    for parameter in parameters:
        parameter.grad = lib.randn_like(parameter)
    return getattr(lib.optim, name)(parameters, lr=1e-3, **({"momentum": 0.9} if name == "SGD" else {})).step


def tensor_epoch(lib: ModuleType) -> Call:
    data = importlib.import_module(f"{lib.__name__}.utils.data")
    loader = data.DataLoader(data.TensorDataset(floats(2000, 100)(lib), integers(10, 2000)(lib)), 64, shuffle=True)
    return lambda: sum(1 for _ in loader)


def image_epoch(lib: ModuleType) -> Call:
    """Reads a thousand images in MNIST's files, with the usual augmentation."""
    vision = "torchvision" if lib.__name__ == "torch" else "minigrad.vision"
    datasets, t = (importlib.import_module(f"{vision}.{part}") for part in ("datasets", "transforms"))
    transform = t.Compose([t.RandomCrop(28, 2), t.RandomHorizontalFlip(), t.ToTensor(), t.Normalize([0.5], [0.3])])
    with tempfile.TemporaryDirectory() as folder:
        raw = Path(folder, "MNIST", "raw")
        raw.mkdir(parents=True)
        for split in ["train", "t10k"]:
            for kind, shape in [("images-idx3", (1000, 28, 28)), ("labels-idx1", (1000,))]:
                header = np.array([0x800 + len(shape), *shape], ">u4").tobytes()
                (raw / f"{split}-{kind}-ubyte").write_bytes(
                    header + np.random.randint(0, 10, shape, np.uint8).tobytes()
                )
        dataset = datasets.MNIST(folder, transform=transform)
    loader = importlib.import_module(f"{lib.__name__}.utils.data").DataLoader(dataset, 64, shuffle=True)
    return lambda: sum(1 for _ in loader)


def saving(action: str, model: str, lib: ModuleType) -> Call:
    state, folder = MODELS[model][0](lib.nn).state_dict(), tempfile.TemporaryDirectory()
    lib.save(state, f"{folder.name}/weights")
    if action == "save":
        return lambda: lib.save(state, f"{folder.name}/weights")
    if action == "save to memory":  # where neither library waits for the disk
        return lambda: lib.save(state, io.BytesIO())
    return lambda: lib.load(f"{folder.name}/weights")


for name in MODELS:
    CASES[f"training step, {name}"] = Case(functools.partial(training_step, name))
    CASES[f"inference, {name}"] = Case(functools.partial(inference, name))
for name in ["small mlp", "wide mlp", "lenet", "vgg"]:
    CASES[f"gradient penalty, {name}"] = Case(functools.partial(gradient_penalty, name))
for model in ["lenet", "wide mlp"]:
    for name in [
        "SGD",
        "Adagrad",
        "RMSprop",
        "Adadelta",
        "Adam",
        "AdamW",
        "Adamax",
        "NAdam",
        "ASGD",
        "Rprop",
        "Adafactor",
    ]:
        CASES[f"{name} step, {model}"] = Case(functools.partial(optimizer_step, name, model))
    for action in ["save", "save to memory", "load"]:
        CASES[f"{action}, {model}"] = Case(functools.partial(saving, action, model))
CASES["DataLoader epoch, tensors"] = Case(tensor_epoch)
CASES["DataLoader epoch, augmented images"] = Case(image_epoch)
