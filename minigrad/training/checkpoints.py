"""Checkpoints: everything that the next epoch depends on, in one file that is replaced atomically."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import minigrad
from minigrad import nn, optim
from minigrad._tensor import Tensor
from minigrad.training.errors import RunError
from minigrad.training.history import Epoch, History
from minigrad.training.setup import describe_layers, describe_options

FORMAT = 1  # of checkpoints and run folders; tests/fixtures keeps a run of each version


@dataclass
class TrainingState:
    """The objects that training changes. `generator` is the data loader's own, if it has one."""

    model: nn.Module
    optimizer: optim.Optimizer
    scheduler: optim.lr_scheduler.LRScheduler | None
    generator: minigrad.Generator | None
    identity: Mapping[str, Any]
    history: History = field(default_factory=History)
    best_weights: Mapping[str, Tensor] | None = None
    setup: dict[str, Any] = field(default_factory=dict)  # the options and the data, as training began

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a checkpoint. Whenever the process dies, `path` holds either the old one or the new one."""
        contents = {
            "format": FORMAT,
            "identity": self._describe(),
            "setup": self.setup,
            "layers": describe_layers(self.model),
            "model": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "scheduler": None if self.scheduler is None else self.scheduler.state_dict(),
            "random": minigrad.get_rng_state(),
            "loader_random": None if self.generator is None else self.generator.get_state(),
            "epochs": [asdict(epoch) for epoch in self.history.epochs],
            "best_weights": self.best_weights,
        }
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        minigrad.save(contents, path)

    def restore(self, path: str | PathLike[str], strict: bool = True) -> None:
        """Continues from the checkpoint at `path`, if there is one. One that is refused changes nothing."""
        if not Path(path).exists():
            return
        saved = _read(path)
        ours, theirs = self._describe(), saved["identity"]
        for name in ours | theirs:
            if ours.get(name) != theirs.get(name):
                raise RunError(
                    f"the checkpoint {path} belongs to another model or run: its {name} is {theirs.get(name)!r}, but "
                    f"this run's is {ours.get(name)!r}"
                )
        if strict:
            self._require_same_setup(saved, path)
        self.setup = saved.get("setup", self.setup) if strict else self.setup
        self.model.load_state_dict(saved["model"])
        self.optimizer.load_state_dict(saved["optimizer"])
        if self.scheduler is not None:
            self.scheduler.load_state_dict(saved["scheduler"])
        minigrad.set_rng_state(saved["random"])
        if self.generator is not None:
            self.generator.set_state(saved["loader_random"])
        self.history = History([Epoch(**epoch) for epoch in saved["epochs"]])
        self.best_weights = saved["best_weights"]

    def _require_same_setup(self, saved: dict[str, Any], path: str | PathLike[str]) -> None:
        """An option may be as it began, or as the checkpoint left it: a callback may have changed it in between."""
        left = describe_options(saved["optimizer"]["param_groups"], saved["scheduler"]) | saved.get("layers", {})
        began = saved.get("setup", left)
        if "setup" not in saved and isinstance(self.scheduler, optim.lr_scheduler.ReduceLROnPlateau):
            return  # It has changed the rate, and nothing says from what.
        changes = [
            f"its {name} is {began[name]!r}, but this run's is {value!r}"
            for name, value in self.setup.items()
            if name in began and value not in (began[name], left.get(name, began[name]))
        ]
        if changes:
            raise RunError(
                f"the checkpoint {path} belongs to another setup: {'; '.join(changes)}. Use another file, or pass "
                "strict=False to go on with the checkpoint's optimizer and schedule."
            )

    def _describe(self) -> dict[str, Any]:
        """What must match for a checkpoint to fit, the most telling first."""
        return {
            **self.identity,
            "optimizer class": type(self.optimizer).__name__,
            "scheduler class": None if self.scheduler is None else type(self.scheduler).__name__,
            "use of a loader's generator": self.generator is not None,
            **{name: f"{value.dtype.name}{list(value.shape)}" for name, value in self.model.state_dict().items()},
            "parameter count by group": [len(group["params"]) for group in self.optimizer.param_groups],
        }


def _read(path: str | PathLike[str]) -> Any:
    saved = read_tensors(path)
    if not isinstance(saved, dict) or not {"format", "identity"} <= saved.keys():
        raise RunError(f"{path} is not a training checkpoint")
    require_known_format(saved["format"], path)
    return saved


def read_tensors(path: str | PathLike[str]) -> Any:
    """`minigrad.load`, with a RunError for a file that it cannot read."""
    try:
        return minigrad.load(path, "cpu")
    except RuntimeError as error:
        raise RunError(str(error)) from error


def require_known_format(version: object, path: str | PathLike[str]) -> None:
    """Refuses a file that a later release wrote."""
    if version != FORMAT:
        raise RunError(f"{path} has format {version!r}, but this release reads format {FORMAT}: upgrade minigrad")
