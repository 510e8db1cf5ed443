"""Run folders: the same bits after any interruption, and nothing lost to a mistake."""

import json
import random
import shutil
import signal
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from op_checks import at_any_thread_count
from tiny_images import bits, contents, start, timeless, write_folder

from minigrad.training import Experiment, Run, RunError, Settings, SettingsError, TrainedModel, load_data, predict
from minigrad.training.checkpoints import FORMAT

pytestmark = pytest.mark.usefixtures("no_plot")
FIXTURES = Path(__file__).parents[1] / "fixtures"


def interrupt(run, epoch, number=2):
    def on_step(step):
        if (step.epoch, step.number) == (epoch, number):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run.train(on_step)
    return run.folder


@pytest.fixture
def unfinished(images, tmp_path):
    return interrupt(Run.create(Settings(dataset=images, epochs=3, batch_size=8), tmp_path / "run"), epoch=2)


def test_kill_and_resume(images, tmp_path):
    settings = Settings(dataset=images, epochs=60, batch_size=8, optimizer="adam", dropout=0.2, flip=True)
    Run.create(settings, tmp_path / "whole").train()
    folder, delays = tmp_path / "broken", random.Random(0)

    with start(*settings.command().split()[1:], "--out", folder) as process:
        while not (folder / "run.json").exists():  # the earliest moment at which there is a run
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.001)
        process.kill()
    assert not (folder / "metrics.json").exists()
    for stop in signal.SIGINT, signal.SIGKILL, signal.SIGKILL, signal.SIGKILL:
        # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
        with start("train", "--resume", folder, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)) as process:
            next((line for line in process.stdout if line.startswith("epoch")), None)
            time.sleep(delays.uniform(0, 0.02))
            process.send_signal(stop)
            error = process.communicate()[1]
        if stop == signal.SIGINT:
            assert process.returncode == 130 and f"--resume {folder}" in error and "Traceback" not in error
    with start("train", "--resume", folder, cwd="/") as process:
        assert process.communicate()[1] == "" and process.returncode == 0
    assert bits(folder) == bits(tmp_path / "whole")
    assert timeless(folder) == timeless(tmp_path / "whole")


@pytest.mark.parametrize(
    "options",
    [
        {"model": "resnet", "stochastic_depth": 0.5, "schedule": "step", "batch_size": 18},
        {"model": "mobilenet", "optimizer": "rmsprop", "schedule": "cosine", "batch_size": 18},
        {"optimizer": "adagrad", "teacher": True},
        {"optimizer": "adam", "lr": 0.03, "schedule": "constant", "patience": 2, "epochs": 200},
    ],
    ids=["resnet", "mobilenet", "teacher", "patience"],
)
def test_every_kind_of_run_resumes_to_the_same_bits(images, finished, tmp_path, options):
    teacher = finished if options.get("teacher") else None
    settings = Settings(**{"dataset": images, "epochs": 2, "batch_size": 8} | options | {"teacher": teacher})
    whole = Run.create(settings, tmp_path / "whole").train()
    assert whole["stopped_early"] == ("patience" in options)
    folder = interrupt(Run.create(settings, tmp_path / "broken"), epoch=len(whole["epochs"]))
    assert timeless(Run.open(folder).train()) == timeless(whole)
    assert bits(folder) == bits(tmp_path / "whole")


@pytest.mark.parametrize("model", ["lenet", "resnet", "mobilenet"])
def test_the_thread_count_changes_no_bit(images, model):
    settings = Settings(model, images, epochs=1, dropout=0.1)
    data = load_data(settings.dataset)

    def trained():
        experiment = Experiment(settings, data)
        experiment.fit()
        return bits(experiment.model)

    at_any_thread_count(trained)
    assert bits(Experiment(replace(settings, seed=1), data).model) != bits(Experiment(settings, data).model)


def test_the_test_set_is_scored_once(unfinished, monkeypatch):
    scored, score = [], Experiment.score
    monkeypatch.setattr(Experiment, "score", lambda self, split: scored.append(split) or score(self, split))
    run = Run.open(unfinished)
    metrics, files = run.train(), contents(unfinished)
    assert Run.open(unfinished).train() == metrics and contents(unfinished) == files
    assert len(scored) == 1 and scored[0] is run.experiment.data.test


def flip_a_bit(data):
    return data[:-999] + bytes([data[-999] ^ 1]) + data[-998:]


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("checkpoint.safetensors", lambda data: data[: len(data) // 2]),
        ("checkpoint.safetensors", lambda data: b""),
        ("checkpoint.safetensors", flip_a_bit),
        ("run.json", lambda data: data[:40]),
        ("run.json", lambda data: data.replace(b'"seed"', b'"sead"')),
    ],
)
def test_a_damaged_file_is_reported_and_left_as_it_is(unfinished, cli, name, damage):
    (unfinished / name).write_bytes(damage((unfinished / name).read_bytes()))
    before, result = contents(unfinished), cli("train", "--resume", unfinished)
    assert result.status == 1 and "damaged" in result.err and name in result.err
    assert contents(unfinished) == before


def test_a_checkpoint_of_something_else_is_left_as_it_is(images, unfinished, finished, tmp_path):
    other = interrupt(Run.create(Settings("mobilenet", images, epochs=2), tmp_path / "other"), epoch=2, number=1)
    for source, message in [
        (other / "checkpoint.safetensors", "its model is 'mobilenet', but this run's is 'lenet'"),
        (finished / "checkpoint.safetensors", "its epochs is 8"),
        (finished / "weights.safetensors", "not a training checkpoint"),
    ]:
        shutil.copy(source, unfinished / "checkpoint.safetensors")
        before = contents(unfinished)
        with pytest.raises(RunError, match=message):
            Run.open(unfinished).train()
        assert contents(unfinished) == before


def test_data_may_move_but_not_change(images, unfinished, tmp_path):
    with pytest.raises(RunError, match="data checksum"):
        Run.open(unfinished, dataset=write_folder(tmp_path / "different", seed=1)).train()
    with pytest.raises(SettingsError, match="its --epochs is 3, not 9"):
        Run.open(unfinished, epochs=9)
    assert (
        len(Run.open(unfinished, epochs=3, dataset=shutil.copytree(images, tmp_path / "moved")).train()["epochs"]) == 3
    )


@pytest.mark.parametrize("by_variable", [False, True])
def test_resuming_finds_the_data_from_another_shell(cifar, tmp_path, monkeypatch, by_variable):
    monkeypatch.setattr("minigrad.vision.datasets.cifar.fetch", lambda *args: pytest.fail("tried to download"))
    with monkeypatch.context() as shell:
        shell.chdir(cifar.parent)
        if by_variable:
            shell.setenv("MINIGRAD_DATA", cifar.name)
        interrupt(Run.create(Settings(data=None if by_variable else cifar.name, epochs=2), tmp_path / "run"), epoch=2)
    assert Run.open(tmp_path / "run").train()["settings"]["data"] == str(cifar)


def test_a_run_remembers_where_its_data_moved(images, unfinished, tmp_path):
    moved = shutil.copytree(images, tmp_path / "moved")
    interrupt(Run.open(unfinished, dataset=moved), epoch=3)
    assert Run.open(unfinished).settings.dataset == str(moved)


def test_a_finished_run_is_not_trained_again_without_its_checkpoint(finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "run")
    (folder / "checkpoint.safetensors").unlink()
    before = contents(folder)
    assert timeless(Run.open(folder).train()) == timeless(finished) and contents(folder) == before
    (folder / "metrics.json").write_text("{}")
    with pytest.raises(RunError, match=r"metrics\.json is damaged"):
        Run.open(folder).train()


@pytest.mark.parametrize("edit", [{"classes": [1, 2, 3]}, {"side": 0}, {"std": [1]}, {"std": [0] * 3}, {"mean": "abc"}])
def test_impossible_inputs_are_reported(finished, tmp_path, edit):
    path = shutil.copytree(finished, tmp_path / "run") / "inputs.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | edit))
    with pytest.raises(RunError, match=r"inputs\.json is damaged"):
        TrainedModel.load(path.parent)


def test_patience_cannot_start_in_the_middle_of_a_run(images, tmp_path):
    experiment = Experiment(Settings(dataset=images, epochs=3), load_data(str(images)))
    experiment.fit(epochs=1, checkpoint=tmp_path / "state", patience=5)
    experiment.fit(epochs=2, checkpoint=tmp_path / "state")
    with pytest.raises(SettingsError, match="written without it"):
        experiment.fit(checkpoint=tmp_path / "state", patience=5)


def test_a_student_learns_from_its_teacher_alone(images, finished, tmp_path):
    """The student's labels are wrong, so whatever it knows of the true ones came from the teacher."""
    swapped = shutil.copytree(images, tmp_path / "swapped")
    for old, new in ("red", "x"), ("blue", "red"), ("x", "blue"):
        (swapped / old).rename(swapped / new)
    for weight, expected in (1, "red"), (0, "blue"):
        settings = Settings(dataset=swapped, epochs=8, batch_size=8, optimizer="adam", lr=3e-3, teacher=finished)
        run = Run.create(replace(settings, teacher_weight=weight))
        run.train()
        assert predict(TrainedModel.load(run.folder), images / "red" / "0.png")[0].name == expected


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_run_of_every_format_still_opens(images, tmp_path, version):
    """Each archive has a LeNet run on `images`, finished and after its first epoch, and what the model predicted.

    Most of its hidden units are zero, so that it compresses well.
    """
    zipfile.ZipFile(FIXTURES / f"run-format-{version}.zip").extractall(tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    Run.open(tmp_path / "unfinished", dataset=images).train()
    for name in "finished", "unfinished":
        guesses = predict(TrainedModel.load(tmp_path / name), images / "red" / "0.png")
        assert dict(guesses) == pytest.approx(expected, rel=1e-4)


def test_a_later_format_asks_for_an_upgrade(unfinished):
    path = unfinished / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": FORMAT + 1}))
    with pytest.raises(RunError, match="upgrade"):
        Run.open(unfinished)


def test_a_folder_has_one_user_at_a_time(tmp_path):
    settings = Settings(dataset=str(write_folder(tmp_path / "images")), epochs=1)
    first = Run.create(settings, tmp_path / "run")
    reopened = Run.open(tmp_path / "run")
    for intrude in reopened.train, lambda: Run.create(settings, tmp_path / "run", overwrite=True):
        with pytest.raises(RunError, match="in use"):
            intrude()
    first.train()
    Run.create(Settings(dataset=settings.dataset, epochs=2), tmp_path / "run", overwrite=True).train()
    with pytest.raises(RunError, match="another run has taken the place"):
        reopened.train()
    data = first.experiment.data
    assert [len(split.images) for split in (data.train, data.test)] == [len(data.train), len(data.test)]
