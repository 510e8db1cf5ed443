"""A training run and its folder: starting it, resuming it, and using the model that it leaves."""

from __future__ import annotations

import os
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from filelock import BaseFileLock

import minigrad
from minigrad import models, nn
from minigrad._tensor import Tensor
from minigrad.training import folders, model_files
from minigrad.training.checkpoints import FORMAT, read_tensors, require_known_format
from minigrad.training.data import PUBLISHED, Data, Inputs, load_data
from minigrad.training.distillation import Distillation
from minigrad.training.errors import RunError, SettingsError
from minigrad.training.experiment import Experiment, build_model
from minigrad.training.history import Epoch, History, Step
from minigrad.training.recipes import recipe_of
from minigrad.training.settings import Settings, model_name, option
from minigrad.vision.datasets import DatasetError


@dataclass(frozen=True)
class TrainedModel:
    """The model of a finished run, in evaluation mode, with the meaning of its inputs and outputs."""

    model: nn.Module
    inputs: Inputs
    settings: Settings

    @classmethod
    def load(cls, folder: str | PathLike[str], model_file: str | None = None) -> TrainedModel:
        """Opens the folder of a finished run. It needs neither the dataset nor the checkpoint.

        Give `model_file`, as FILE.py:CLASS, if the run's own model has moved, or if you have not used it here before.
        """
        folder = Path(os.path.expanduser(folder))
        settings = read_settings(folder)
        settings = replace(settings, model=_model_to_use(settings.model, model_file, folder))
        if not (folder / folders.WEIGHTS).exists():
            raise RunError(f"{folder} has no {folders.WEIGHTS}: finish the run with `minigrad train --resume`")
        weights, description = read_tensors(folder / folders.WEIGHTS), folders.read_json(folder / folders.INPUTS)
        try:
            inputs = Inputs(**description)
        except (TypeError, ValueError) as error:
            raise RunError(f"{folder / folders.INPUTS} is damaged: {error}") from error
        try:
            model = build_model(settings, inputs)
            model.load_state_dict(weights)
        except (TypeError, RuntimeError) as error:
            raise RunError(f"the files in {folder} do not make a {settings.model}: {error}") from error
        return cls(model.eval(), inputs, settings)

    def logits(self, images: Tensor, inputs: Inputs) -> Tensor:
        """The model's outputs for images that were normalised as `inputs` says, which may not be its own way."""
        if inputs != self.inputs:
            mean, std, own_mean, own_std = (
                minigrad.tensor(values, device=images.device).view(-1, 1, 1)
                for values in (inputs.mean, inputs.std, self.inputs.mean, self.inputs.std)
            )
            images = (images * std + mean - own_mean) / own_std
        logits: Tensor = self.model(images)
        return logits


def _model_to_use(saved: str, given: str | None, folder: Path) -> str:
    if given is None:
        model_files.require_trust(saved, folder)
        return saved
    if _model_identity(given := model_name(given)) != _model_identity(saved):
        raise SettingsError(f"a run keeps its settings: its --model is {saved}, not {given}")
    model_files.trust(given)
    return given


def _model_identity(model: str) -> str:
    return f":{model_files.split(model)[1]}" if model_files.is_file(model) else model


def data_of(folder: Path, dataset: str | None = None, data: str | None = None) -> Data:
    """The dataset of a run, unless another is given."""
    saved = read_settings(folder)
    settings = Settings(dataset=dataset or saved.dataset, data=data or (None if dataset else saved.data))
    if (
        not dataset
        and settings.data is None
        and (place := folders.read_json(folder / folders.RUN).get("MINIGRAD_DATA"))
    ):
        with suppress(DatasetError):
            return load_data(settings.dataset, place)
    return load_data(settings.dataset, settings.data)


def write_settings(folder: Path, settings: Settings) -> None:
    """Writes all that resuming needs. That includes MINIGRAD_DATA, which another shell may not have."""
    place = os.environ.get("MINIGRAD_DATA") if settings.dataset in PUBLISHED and settings.data is None else None
    found_by = os.path.realpath(os.path.expanduser(place)) if place else None
    folders.write_json(
        folder / folders.RUN, {"format": FORMAT, "settings": asdict(settings), "MINIGRAD_DATA": found_by}
    )


def read_settings(folder: Path) -> Settings:
    """The settings that a run was started with."""
    path = folder / folders.RUN
    if not path.is_file():
        raise RunError(f"{folder} is not the folder of a training run: there is no {path}")
    saved = folders.read_json(path)
    try:
        require_known_format(saved["format"], path)
        return Settings(**{field.name: saved["settings"][field.name] for field in fields(Settings)})
    except (KeyError, TypeError, SettingsError) as error:
        raise RunError(f"{path} is damaged: {type(error).__name__}: {error}") from error


class Run:
    """A run that keeps its settings, checkpoint and results in a folder. Get one from `create` or `open`."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        self._start = time.perf_counter()
        self.settings, self.folder = settings, folder
        self._lock: BaseFileLock | None = None
        self.teacher = None if settings.teacher is None else TrainedModel.load(settings.teacher)
        self.experiment = Experiment(settings, load_data(settings.dataset, settings.data))
        if self.teacher is not None:
            _require_same_task(self.teacher.inputs, self.experiment.data.inputs)
            self.teacher.model.to(settings.device)

    @classmethod
    def create(cls, settings: Settings, out: str | PathLike[str] | None = None, overwrite: bool = False) -> Run:
        """Starts a run in `out`, or in a new folder under runs/. An earlier run in `out` needs `overwrite`.

        The folder is locked until `train` ends or the run is dropped.
        """
        model_files.trust(settings.model)
        with folders.claiming(out, recipe_of(settings.model).class_name.lower(), overwrite) as (folder, lock):
            if str(folder.resolve()) == settings.teacher:
                raise SettingsError(f"--out and --teacher must be different folders, but both are {folder}")
            describe = partial(write_settings, folder, settings)
            if folders.results_in(folder):
                run = cls(settings, folder)  # first, so that a mistake does not cost the earlier run
                folders.clear_results(folder)
                describe()
            else:
                describe()  # first, so that the run can be resumed even if it dies while it reads the data
                try:
                    run = cls(settings, folder)
                except Exception:
                    folders.clear_results(folder)
                    raise
        run._lock = lock
        return run

    @classmethod
    def open(cls, folder: str | PathLike[str], **given: Any) -> Run:
        """Reopens a run with all of its settings, so that `train` continues it.

        The paths of its data, model and teacher may be given again if they have moved, and so may the device. Any other
        setting must be what it was.
        """
        folder = Path(os.path.expanduser(folder))
        saved = read_settings(folder)
        settings = replace(saved, **given)
        if model_files.is_file(saved.model):
            settings.model = _model_to_use(saved.model, given.pop("model", None), folder)
        for name in sorted(given.keys() - {"data", "device"}):
            old, new = getattr(saved, name), getattr(settings, name)
            if old != new and not (name in ("dataset", "teacher") and os.path.isabs(old or "")):
                raise SettingsError(f"a resumed run keeps its settings: its {option(name)} is {old}, not {new}")
        if settings.data is None and (place := folders.read_json(folder / folders.RUN).get("MINIGRAD_DATA")):
            with suppress(DatasetError):  # as at the start, the cache comes next
                return cls(replace(settings, data=place), folder)
        return cls(settings, folder)

    def train(
        self, on_step: Callable[[Step], object] | None = None, on_epoch: Callable[[Epoch], object] | None = None
    ) -> dict[str, Any]:
        """Trains from the last checkpoint to the end, tests once, and writes the results. Returns the metrics."""
        if self._lock is None and os.access(self.folder, os.W_OK):
            self._lock = folders.lock(self.folder)
        try:
            if _fixed(read_settings(self.folder)) != _fixed(self.settings):
                raise RunError(f"another run has taken the place of this one in {self.folder}")
            return self._train(on_step, on_epoch)
        finally:
            if self._lock is not None:
                self._lock.release()
            self._lock = None

    def _train(
        self, on_step: Callable[[Step], object] | None, on_epoch: Callable[[Epoch], object] | None
    ) -> dict[str, Any]:
        settings, experiment, checkpoint = self.settings, self.experiment, self.folder / folders.CHECKPOINT
        if self.is_finished and not checkpoint.exists():
            return self._saved_metrics()
        options: dict[str, Any] = {}
        identity = _fixed(settings)
        identity["data checksum"] = experiment.data.fingerprint
        if self.teacher is not None and settings.teacher is not None:
            teacher = partial(self.teacher.logits, inputs=experiment.data.inputs)
            options["objective"] = Distillation(
                teacher, settings.temperature, settings.teacher_weight, experiment.criterion
            )
            identity["teacher checksum"] = f"{zlib.crc32(Path(settings.teacher, folders.WEIGHTS).read_bytes()):08x}"

        new_epochs: list[Epoch] = []

        def record(epoch: Epoch) -> None:
            if not new_epochs and settings != read_settings(self.folder):
                write_settings(self.folder, settings)  # its data has moved, and the checkpoint has accepted it
            new_epochs.append(epoch)
            if on_epoch is not None:
                on_epoch(epoch)

        history = experiment.fit(checkpoint=checkpoint, identity=identity, on_step=on_step, on_epoch=record, **options)
        if self.is_finished:
            return self._saved_metrics()
        return self._finish(history, earlier_seconds=history.seconds - History(new_epochs).seconds)

    @property
    def is_finished(self) -> bool:
        """Whether the folder has the run's results."""
        return all((self.folder / name).exists() for name in (folders.METRICS, folders.WEIGHTS))

    def _saved_metrics(self) -> dict[str, Any]:
        required = "test_accuracy", "seconds", "stopped_early", "weights_from_epoch"
        return folders.read_json(self.folder / folders.METRICS, *required)

    def _finish(self, history: History, earlier_seconds: float) -> dict[str, Any]:
        from minigrad.training.plots import plot_curves

        settings, model, data = self.settings, self.experiment.model, self.experiment.data
        test = self.experiment.score(data.test)
        metrics = {
            "format": FORMAT,
            "test_accuracy": test.accuracy,
            "test_loss": test.loss,
            "seconds": earlier_seconds + time.perf_counter() - self._start,
            "settings": asdict(settings),
            "images": {"train": len(data.train), "validation": len(data.validation), "test": len(data.test)},
            "weights_from_epoch": len(history.epochs) if settings.patience is None else history.best_epoch,
            "stopped_early": len(history.epochs) < settings.epochs,
            **({"expected_depth": model.expected_depth} if isinstance(model, models.ResNet) else {}),
            "epochs": [asdict(epoch) for epoch in history.epochs],
        }
        folders.write_json(self.folder / folders.INPUTS, asdict(data.inputs))
        weights = {name: value.cpu() for name, value in model.state_dict().items()}  # to open on any machine
        minigrad.save(weights, self.folder / folders.WEIGHTS)
        title = f"{type(model).__name__} on {data.title}: {test.accuracy:.1%} test accuracy"
        plot_curves(self.folder / folders.CURVES, title, history, settings)
        folders.write_json(self.folder / folders.METRICS, metrics)  # last: it marks the run as finished
        return metrics


def _fixed(settings: Settings) -> dict[str, Any]:
    """The settings that a run cannot change. Folders move, so the data and the teacher are known by their contents."""
    movable = "dataset", "data", "teacher", "device"
    fixed = {name: value for name, value in asdict(settings).items() if name not in movable}
    return fixed | {"model": _model_identity(settings.model)}


def _require_same_task(teacher: Inputs, student: Inputs) -> None:
    if (teacher.classes, teacher.channels) != (student.classes, student.channels):
        taught, asked = (
            f"{len(inputs.classes)} classes ({', '.join(inputs.classes[:3])}, …) of {inputs.channels}-channel images"
            for inputs in (teacher, student)
        )
        raise SettingsError(f"the --teacher knows {taught}, but this dataset has other ones: {asked}")
