"""`minigrad compare` and `tune`."""

from __future__ import annotations

import itertools
import math
import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Annotated

import typer

import minigrad
from minigrad import training
from minigrad.cli import options
from minigrad.cli.options import described
from minigrad.cli.output import progress_bar, say, table
from minigrad.training import Settings, Trial, folders, tuning
from minigrad.training.comparison import COMPARED, Outcome, Series
from minigrad.training.recipes import OPTIMIZERS
from minigrad.utils.data.workers import follow_parent

Schedule = Annotated[str, described("NAME", options.SCHEDULE_NAMES)]


def compare(
    more: Annotated[list[str] | None, typer.Argument(metavar="NAME", help="Further names after --optimizers.")] = None,
    model: options.Model = None,
    dataset: options.Dataset = None,
    data: options.Data = None,
    epochs: Annotated[int | None, described("N", "Epochs of each run. Default: 10.")] = None,
    optimizers: Annotated[
        list[str] | None, described("NAME...", f"Any of {', '.join(OPTIMIZERS)}. Default: {', '.join(COMPARED)}.")
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", min=1, max=1000, help="Runs of each optimizer.")] = 1,
    reference: Annotated[bool, typer.Option("--reference", help="Repeat each run in PyTorch, drawn dashed.")] = False,
    lr: Annotated[float | None, described("X", "One starting rate for all. Default: each has its own.")] = None,
    schedule: Schedule = "cosine",
    batch_size: options.BatchSize = None,
    seed: Annotated[int | None, described("N", "The first seed. Default: 0.")] = None,
    workers: options.Workers = 1,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Compare optimizers on one model, from the same weights and batches.

    Prints a table, and writes optimizers.png and metrics.json.
    """
    given = options.given(locals())
    if more and not optimizers:
        raise typer.BadParameter(f"unexpected argument {more[0]!r}; optimizers follow --optimizers")
    names = " ".join([*optimizers, *(more or [])]).replace(",", " ").split() if optimizers else COMPARED
    done = itertools.count(1)
    with (
        folders.output_folder(out, "compare", overwrite) as folder,
        _pool(workers) as executor,
        progress_bar("Comparing", len(set(names)) * seeds * (1 + reference)) as advance_to,
    ):

        def report(run: Outcome) -> None:
            result = run.diverged or f"val accuracy {run.history.epochs[-1].val_accuracy:.1%}"
            say(f"{run.settings.optimizer}{' in PyTorch' if run.reference else ''}, seed {run.settings.seed}: {result}")
            advance_to(next(done))

        result = training.compare(names, seeds, reference=reference, executor=executor, on_outcome=report, **given)
        result.save(folder)

    rows = []
    for name, series in result.ours.items():
        rows.append(_row(OPTIMIZERS[name].label, series))
        if reference:
            rows.append(_row("  in PyTorch", result.reference[name]))
    say(f"\n{result.title}" + (f": means over {seeds} seeds, +/- their standard error" if seeds > 1 else ""))
    table(["optimizer", "lr", "train loss", "val loss", "val accuracy", "test accuracy", "seconds", ""], rows)
    say(f"Results: {folder / folders.OPTIMIZERS_FIGURE}, with {folders.METRICS} beside it")


def _row(label: str, series: Series) -> list[str]:
    summary = series.summary()

    def cell(name: str, form: str) -> str:
        return "-" if summary[name] is None else format(summary[name], form)

    error = summary["val_accuracy_error"]
    accuracy = cell("val_accuracy", ".1%") + ("" if error is None else f" +/- {100 * error:.1f}")
    losses = cell("train_loss", ".3f"), cell("val_loss", ".3f")
    rest = cell("test_accuracy", ".1%"), cell("seconds", ".1f"), series.failure or ""
    return [label, cell("lr", "g"), *losses, accuracy, *rest]


def tune(
    model: options.Model = None,
    dataset: options.Dataset = None,
    data: options.Data = None,
    epochs: Annotated[int, described("R", "The most epochs that one trial gets.", "--max-epochs", "--epochs")] = 27,
    eta: Annotated[int, described("N", "Each round keeps one trial in N, and trains it N times as long.")] = 3,
    method: Annotated[str, described("NAME", "hyperband, or halving for its widest bracket alone.")] = "hyperband",
    optimizer: options.Optimizer = None,
    schedule: Schedule = "cosine",
    batch_size: options.BatchSize = None,
    seed: options.Seed = None,
    workers: options.Workers = 1,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the brackets and train nothing.")] = False,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Search for a learning rate, momentum and weight decay.

    Runs Hyperband or successive halving on validation accuracy, and prints the best settings as a train command.
    """
    settings = Settings(**options.given(locals()))
    plan = tuning.plan(epochs, eta, method)
    say("Brackets, as (configurations, epochs):")
    for rungs in plan:
        say("  " + " -> ".join(str(tuple(rung)) for rung in rungs))
    if dry_run:
        return
    done = itertools.count(1)
    with (
        folders.output_folder(out, "tune", overwrite) as folder,
        _pool(workers) as executor,
        progress_bar("Tuning", sum(rung.configurations for rungs in plan for rung in rungs)) as advance_to,
    ):

        def report(trial: Trial) -> None:
            say("lr {}, momentum {}, weight decay {}, epoch {}: {}".format(*_describe(trial)))
            advance_to(next(done))

        result = training.tune(settings, eta, method, executor=executor, on_trial=report)
        result.save(folder)

    say()
    best = training.ranking(result.trials)[:5]
    table(["lr", "momentum", "weight decay", "epochs", "val accuracy"], map(_describe, best))
    say(f"Every trial is in {folder / folders.METRICS}. To train with the best settings:")
    say(result.best.command())


def _describe(trial: Trial) -> list[str]:
    values = (getattr(trial.configuration, name) for name in tuning.SEARCHED)
    accuracy = f"{1 - trial.loss:.1%}" if math.isfinite(trial.loss) else "diverged"
    return [*("-" if value is None else f"{value:g}" for value in values), str(trial.epochs), accuracy]


@contextmanager
def _pool(workers: int) -> Iterator[Executor | None]:
    """Processes that share this one's threads among them, or None for a single worker."""
    if workers == 1:
        yield None
        return
    threads = max(1, minigrad.get_num_threads() // workers)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker, (threads,)) as pool:
        try:
            yield pool
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            time.sleep(0.3)  # Python 3.11's pool prints a traceback if a worker ends before it has dropped those jobs
            for worker in multiprocessing.active_children():  # or exiting would wait for their runs
                worker.terminate()
            raise


def _start_worker(threads: int) -> None:
    follow_parent()
    minigrad.set_num_threads(threads)
