"""Checkpoints: everything that the next epoch depends on, in one file that is replaced atomically."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping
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

    def restore(self, path: str | PathLike[str], strict: bool, validate: Callable[[], float] | None) -> None:
        """Continues from the checkpoint at `path`, if there is one. One that is refused changes nothing.

        `validate` gives the model's loss on the validation data, if there is any.
        """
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
            self._require_same_setup(saved, path, validate)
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

    def _require_same_setup(
        self, saved: dict[str, Any], path: str | PathLike[str], validate: Callable[[], float] | None
    ) -> None:
        """An option may be as it began, or as the checkpoint left it: a callback may have changed it in between."""
        left = describe_options(saved["optimizer"]["param_groups"], saved["scheduler"]) | saved.get("layers", {})
        began = saved["setup"] if "setup" in saved else self._infer_setup(saved, left)
        changes = [
            f"its {name} is {began[name]!r}, but this run's is {value!r}"
            for name, value in self.setup.items()
            if name in began and value not in (began[name], left.get(name, began[name]))
        ]
        if "setup" not in saved and not changes:
            changes = self._validation_changes(saved, validate)
        if changes:
            raise RunError(
                f"the checkpoint {path} belongs to another setup: {'; '.join(changes)}. Use another file, or pass "
                "strict=False to go on with the checkpoint's optimizer and schedule."
            )

    # A checkpoint of release 0.1 notes no setup, but its history and its counts of steps give a part away.

    def _infer_setup(self, saved: dict[str, Any], left: dict[str, Any]) -> dict[str, Any]:
        began, epochs = dict(left), saved["epochs"]
        if isinstance(self.scheduler, optim.lr_scheduler.ReduceLROnPlateau):  # It may have changed every rate.
            began = {name: value for name, value in left.items() if not name.startswith("lr of group")}
        began |= {name: epochs[0]["lr"] for name in ("lr", "lr of group 0") if name in left}
        steps = _steps_taken(saved["optimizer"]) - _steps_taken(self.optimizer.state_dict())
        if self.scheduler is not None and "last_epoch" in saved["scheduler"]:
            scheduled = saved["scheduler"]["last_epoch"] - self.scheduler.last_epoch
            if scheduled > len(epochs):
                steps, began["schedule_by"] = scheduled, "batch"
            elif self.setup.get("number of training batches") not in (1, None):
                began["schedule_by"] = "epoch"
        if steps > 0 and steps % len(epochs) == 0 and self.setup.get("number of training batches"):
            began["number of training batches"] = steps // len(epochs)
        return began

    def _validation_changes(self, saved: dict[str, Any], validate: Callable[[], float] | None) -> list[str]:
        """The saved weights must give the saved loss, unless the validation data is random."""
        if validate is None or (before := saved["epochs"][-1]["val_loss"]) is None:
            return []
        weights, random = copy.deepcopy(self.model.state_dict()), minigrad.get_rng_state()
        try:
            self.model.load_state_dict(saved["model"])
            now = validate()
            if math.isclose(now, before, rel_tol=1e-4, abs_tol=1e-6) or not math.isclose(now, validate(), rel_tol=1e-6):
                return []
        finally:
            self.model.load_state_dict(weights)
            minigrad.set_rng_state(random)
        return [f"its validation loss is {before:.6g}, but its weights give {now:.6g} with this data and criterion"]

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


def _steps_taken(optimizer_state: dict[str, Any]) -> int:
    """0 for an optimizer that does not count them."""
    return max((int(state.get("step", 0)) for state in optimizer_state["state"].values()), default=0)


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
