"""The optimizer comparison: one model from the same weights and batches, once for each optimizer and seed."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

from minigrad.run import real_torch
from minigrad.training import folders
from minigrad.training.errors import DivergedError, SettingsError
from minigrad.training.experiment import Experiment
from minigrad.training.history import Epoch, History
from minigrad.training.recipes import OPTIMIZERS, recipe_of
from minigrad.training.reference import TorchExperiment
from minigrad.training.settings import Settings
from minigrad.training.sweeps import SharedData, run_jobs

COMPARED = "sgd", "momentum", "nesterov", "adagrad", "rmsprop", "adam"
# Nothing but the optimizer helps the model: no augmentation and no regularisation.
PLAIN: dict[str, Any] = {
    "epochs": 10,
    "schedule": "cosine",
    "weight_decay": 0.0,
    "label_smoothing": 0.0,
    "shift": 0,
    "flip": False,
}
BLOW_UP = 10  # times the loss of guessing


@dataclass(frozen=True)
class Outcome:
    """One run. If it diverged, `diverged` says how, and `history` ends before that epoch."""

    settings: Settings
    reference: bool
    history: History
    test_accuracy: float | None
    diverged: str | None


@dataclass(frozen=True)
class Series:
    """The runs of one optimizer in one library, a run for each seed."""

    runs: Sequence[Outcome]

    @property
    def finished(self) -> list[Outcome]:
        """The runs that did not diverge."""
        return [run for run in self.runs if not run.diverged]

    @property
    def failure(self) -> str | None:
        """A few words on the runs that diverged, if any did."""
        failed = [run for run in self.runs if run.diverged]
        if len(self.runs) > 1 and failed:
            return f"diverged on {len(failed)} of {len(self.runs)} seeds"
        return f"diverged in epoch {len(failed[0].history.epochs) + 1}" if failed else None

    def summary(self) -> dict[str, Any]:
        """Means over the runs that finished (None if none did), then every run in full."""
        finished = self.finished
        epochs = [_mean_epoch(same) for same in zip(*(run.history.epochs for run in finished), strict=True)]
        final = [run.history.epochs[-1].val_accuracy or 0.0 for run in finished]
        return {
            "lr": self.runs[0].settings.lr,
            "diverged": len(finished) < len(self.runs),
            **{name: epochs[-1][name] if epochs else None for name in ("train_loss", "val_loss", "val_accuracy")},
            "val_accuracy_error": statistics.stdev(final) / math.sqrt(len(final)) if len(final) > 1 else None,
            "test_accuracy": statistics.fmean(run.test_accuracy or 0.0 for run in finished) if finished else None,
            "seconds": statistics.fmean(run.history.seconds for run in finished) if finished else None,
            "settings": asdict(self.runs[0].settings),
            "epochs": epochs,
            "runs": [
                {"seed": run.settings.seed, "diverged": run.diverged, "test_accuracy": run.test_accuracy}
                | asdict(run.history)
                for run in self.runs
            ],
        }


def _mean_epoch(epochs: Sequence[Epoch]) -> dict[str, float]:
    return {field.name: statistics.mean(getattr(epoch, field.name) for epoch in epochs) for field in fields(Epoch)}


@dataclass(frozen=True)
class Comparison:
    """Each optimizer's runs in minigrad, and in PyTorch if a reference was asked for."""

    title: str
    ours: dict[str, Series]
    reference: dict[str, Series]

    def metrics(self) -> dict[str, Any]:
        """The contents of metrics.json, keyed by optimizer."""
        return {
            name: series.summary() | ({"reference": self.reference[name].summary()} if self.reference else {})
            for name, series in self.ours.items()
        }

    def save(self, folder: Path) -> None:
        """Writes optimizers.png and metrics.json into `folder`, in place of any earlier results."""
        folders.clear_results(folder)
        folders.write_json(folder / folders.METRICS, self.metrics())
        _plot(folder / folders.OPTIMIZERS_FIGURE, self)


def compare(
    optimizers: Sequence[str] = COMPARED,
    seeds: int = 1,
    *,
    reference: bool = False,
    executor: Executor | None = None,
    on_outcome: Callable[[Outcome], object] | None = None,
    **settings: Any,
) -> Comparison:
    """Trains with each optimizer on `seeds` consecutive seeds, and with `reference` in PyTorch too.

    `settings` are fields of `Settings`, such as data, epochs, lr and schedule. By default each optimizer has its own
    rate, which falls along a cosine over 10 epochs, without augmentation or weight decay. An optimizer that diverges
    is reported as such. The results are the same on any `executor` as without one.
    """
    if seeds < 1 or not optimizers:
        raise SettingsError(f"compare needs at least one seed and one optimizer, but got {seeds} and {len(optimizers)}")
    if settings.get("teacher") or settings.get("patience"):
        raise SettingsError("compare trains every run to the end without a teacher: it takes no teacher or patience")
    plans = {plan.optimizer: plan for plan in (_plan(name, settings) for name in optimizers)}
    if reference:
        real_torch()  # fails now, rather than after our own runs
    first = next(iter(plans.values()))
    data = SharedData(first)
    jobs = [
        (replace(plan, seed=plan.seed + offset), data, in_torch)
        for plan in plans.values()
        for offset in range(seeds)
        for in_torch in ((False, True) if reference else (False,))
    ]
    outcomes = []
    for outcome in run_jobs(_train, jobs, executor):
        outcomes.append(outcome)
        if on_outcome is not None:
            on_outcome(outcome)

    def series(in_torch: bool) -> dict[str, Series]:
        return {
            name: Series([run for run in outcomes if (run.settings.optimizer, run.reference) == (name, in_torch)])
            for name in plans
        }

    title = f"{recipe_of(first.model).class_name} on {data.get().title}"
    return Comparison(title, series(False), series(True) if reference else {})


def _plan(optimizer: str, given: dict[str, Any]) -> Settings:
    plan = Settings(optimizer=optimizer, **PLAIN | given)
    # The optimizer's own rate: the one of a model's recipe counts on its weight decay and warm-up.
    return plan if given.get("lr") else replace(plan, lr=OPTIMIZERS[plan.optimizer].default_lr(plan.batch_size))


def _train(settings: Settings, shared: SharedData, reference: bool) -> Outcome:
    data, epochs = shared.get(), list[Epoch]()
    experiment = (TorchExperiment if reference else Experiment)(settings, data)
    try:
        experiment.fit(on_epoch=epochs.append)
        diverged = None
    except DivergedError as error:
        diverged = str(error)
    # A blow-up can also kill every ReLU before anything overflows, and leave a model that only guesses.
    guessing = math.log(len(data.inputs.classes))
    blown = next((epoch for epoch in epochs if epoch.train_loss > BLOW_UP * guessing), None)
    if blown and (diverged or epochs[-1].train_loss > 0.95 * guessing):
        diverged = (
            f"training diverged: the loss rose to {blown.train_loss:.3g} in epoch {blown.epoch}, and never recovered."
        )
        epochs = epochs[: blown.epoch - 1]
    accuracy = None if diverged else experiment.score(data.test).accuracy
    return Outcome(settings, reference, History(epochs), accuracy, diverged)


def _plot(path: Path, comparison: Comparison) -> None:
    """Every optimizer in its own colour, with its rate in the legend. PyTorch's runs are dashed."""
    from minigrad.training.plots import COLOURS, DASHED, SOLID, curve, panels  # Matplotlib is slow to import.

    runs = next(iter(comparison.ours.values())).runs
    settings = runs[0].settings
    title = f"{comparison.title}: batch {settings.batch_size}, {settings.schedule} schedule"
    if len(runs) > 1:
        title += f", mean and range of {len(runs)} seeds"
    with panels(path, title, "Training cross-entropy", settings.epochs) as (figure, loss, accuracy):

        def draw(series: Series, **style: Any) -> None:
            # If every run diverged, the one that lasted longest shows how far they got.
            histories = [run.history for run in series.finished]
            histories = histories or [max((run.history for run in series.runs), key=lambda h: len(h.epochs))]
            curve(loss, histories, "train_loss", **style)
            curve(accuracy, histories, "val_accuracy", **style | {"label": None})

        for name, series in comparison.ours.items():
            colour = COLOURS[list(OPTIMIZERS).index(name) % len(COLOURS)]
            label = f"{OPTIMIZERS[name].label}, lr {series.runs[0].settings.lr:g}"
            draw(series, label=f"{label}\n({series.failure})" if series.failure else label, color=colour, **SOLID)
            if comparison.reference:
                draw(comparison.reference[name], color=colour, **DASHED)
        if comparison.reference:
            loss.plot([math.nan], label="The same in PyTorch", color="grey", **DASHED)
        figure.legend(loc="outside right center", frameon=False)
