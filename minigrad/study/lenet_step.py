"""The page of `minigrad explain`: one step of a model, on images that are drawn here."""

from os import PathLike

import numpy as np

import minigrad
import minigrad.nn.functional as F
from minigrad.models import LeNet
from minigrad.nn import Module
from minigrad.study.tape import Tape, record


def explain(out_path: str | PathLike[str]) -> None:
    """Writes the page for one step of a new LeNet on a batch of generated images. It needs no data and no network."""
    random_state = minigrad.get_rng_state()
    minigrad.manual_seed(0)
    model = LeNet()
    minigrad.set_rng_state(random_state)
    tape, loss = one_step(model)
    tape.save_html(out_path, loss, title="One step of LeNet, backward")


def one_step(
    model: Module, shape: tuple[int, ...] = (3, 32, 32), unfused: bool = False
) -> tuple[Tape, minigrad.Tensor]:
    """The tape and the loss of a classifier on eight generated inputs."""
    images, labels = _rings(count=8)
    if shape != images.shape[1:]:
        images = minigrad.randn(8, *shape, generator=minigrad.Generator().manual_seed(0))
    with minigrad.enable_grad(), record(unfused=unfused) as tape:
        logits = model(images)
        loss = F.cross_entropy(logits, labels % logits.size(-1))
    return tape, loss


def _rings(count: int) -> tuple[minigrad.Tensor, minigrad.Tensor]:
    """Coloured rings, which the eye can follow through the layers. Each is a class of its own."""
    random = np.random.default_rng(0)
    rows, columns = np.mgrid[:32, :32]
    row, column, radius = random.uniform([13, 13, 6], [19, 19, 11], (count, 3)).T.reshape(3, count, 1, 1, 1)
    rings = np.exp(-np.square(np.hypot(rows - row, columns - column) - radius) / 6)
    pixels = rings * random.choice([-2, -1, 1, 2], (count, 3, 1, 1)) + random.normal(0, 0.05, (count, 3, 32, 32))
    return minigrad.tensor(pixels, dtype=minigrad.get_default_dtype()), minigrad.arange(count)
