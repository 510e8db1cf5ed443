"""The commands on a model in the user's own file, and on the results of a run."""

import csv
import json
import shutil
import sys
from pathlib import Path

import pytest

from minigrad.training import Settings, TrainedModel, confusion, load_data

NET = """
import torch
import torch.nn.functional as F
from torch import nn
from blocks import Block

class Net(nn.Module):
    def __init__(self, num_classes=10, in_channels=3):
        super().__init__()
        self.first, self.second = Block(in_channels), Block(4)
        self.head = nn.Linear(4, num_classes)

    def forward(self, x):
        return self.head(torch.flatten(F.adaptive_avg_pool2d(self.second(self.first(x)), 1), 1))

class Fixed(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Flatten(), nn.Linear(784, 7))

if __name__ == "__main__":
    raise SystemExit("the script's own training")
"""
BLOCKS = """
import torch.nn as nn

class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv, self.slope = nn.Conv2d(width, 4, 3, stride=2), 0.1

    def forward(self, x):
        return nn.functional.leaky_relu(self.conv(x), self.slope)
"""


def write_model(library="torch", blocks=BLOCKS):
    Path("code").mkdir()
    Path("code/net.py").write_text(NET.replace("torch", library))
    Path("code/blocks.py").write_text(blocks.replace("torch", library))
    return "code/net.py:Net"


@pytest.mark.parametrize("library", ["torch", "minigrad"])
def test_every_command_takes_a_file_written_for_either_library(cli, images, library, no_plot):
    options = ["--model", write_model(library), "--dataset", images]
    trained = cli("train", *options, "--epochs", 2, "--monitor")
    assert (trained.status, "Net (" in trained.out, "monitor.html" in trained.out) == (0, True, True), trained
    assert "second.conv" in Path("runs/net-1/monitor.html").read_text()
    assert cli("predict", "runs/net-1", next(images.rglob("*.png"))).status == 0
    assert "Everything agrees with PyTorch" in cli("verify", *options).out
    assert cli("explain", *options[:2], "--unfused", "--quiz").status == 0
    assert "blocks.py:10" in Path("tape.html").read_text()
    assert "blocks" not in sys.modules
    if library == "torch":
        assert "Net on colours" in cli("compare", *options, "--epochs", 1, "--optimizers", "adam", "--reference").out
        assert "code/net.py:Net" in cli("tune", *options, "--max-epochs", 1).out.splitlines()[-1]


def test_verify_names_the_first_layer_that_differs(cli, images):
    model = write_model(blocks=BLOCKS.replace("0.1", "0.2 if width == 4 and 'mini' in nn.__name__ else 0.1"))
    result = cli("verify", "--model", model, "--dataset", images)
    assert (result.status, "first in the output of second (Block)" in result.err) == (1, True), result


@pytest.mark.parametrize(
    ("model", "text"),
    [
        ("code/net.py", "as in net.py:Net"),
        ("nowhere.py:Net", "there is no file"),
        ("code/net.py:Nett", "has no class Nett. It defines Net, Fixed"),
        ("code/net.py:Fixed", "Fixed failed on images of shape [2, 3, 32, 32]"),
        ("code/blocks.py:Block", "missing 1 required positional argument: 'width'"),
    ],
)
def test_a_model_that_will_not_do_gets_a_message(cli, images, model, text):
    write_model()
    result = cli("train", "--model", model, "--dataset", images)
    assert (result.status, text in result.err) == (1, True), result


def test_a_run_from_elsewhere_runs_no_code_until_its_model_is_named(cli, images, no_plot):
    assert cli("train", "--model", write_model(), "--dataset", images, "--epochs", 1, "--out", "run").status == 0
    shutil.move("code", "moved")
    shutil.rmtree("cache")
    image = next(images.rglob("*.png"))
    for command in ["predict", "run", image], ["train", "--resume", "run"]:
        assert "If you trust it, name it with --model" in cli(*command).err
        assert cli(*command, "--model", "moved/net.py:Net").status == 0


def test_evaluate_agrees_with_the_run(cli, finished, images):
    shutil.copytree(finished, "run")
    result, accuracy = cli("evaluate", "run"), json.loads(Path("run/metrics.json").read_text())["test_accuracy"]
    assert f"{accuracy:.2%}" in result.out
    assert Path("run/confusion.png").read_bytes()[1:4] == b"PNG"
    data = load_data(str(images))
    found = confusion(TrainedModel.load("run"), data)
    assert found.counts.sum(1).tolist() == [(data.test.labels == i).sum() for i in range(len(found.classes))]
    assert all(name in result.out for name in found.accuracy_by_class)
    assert "does not know" in cli("evaluate", "run", "--dataset", "synthetic").err


def test_predict_takes_folders_writes_text_cells_and_passes_a_bad_file(cli, finished, images):
    Path("=folder/deep").mkdir(parents=True)
    Path("=folder/a.png").write_text("not an image")
    shutil.copy(next(images.rglob("*.png")), "=folder/deep/b.png")
    result = cli("predict", finished, "=folder", "--top", 1, "--csv", "out.csv")
    assert (result.status, "a.png" in result.err, "b.png" in result.out) == (1, True, True)
    with open("out.csv", newline="") as file:
        bad, good = csv.DictReader(file)
    assert (bad["image"], bad["class"], bool(bad["error"])) == ("'=folder/a.png", "", True)
    assert (good["error"], 0 < float(good["probability"]) <= 1) == ("", True)


def test_a_small_folder_gets_enough_steps_and_data_suggests_dataset(cli, images):
    settings = Settings(dataset=images)
    assert (settings.batch_size, settings.epochs, Settings().batch_size, Settings().epochs) == (32, 200, 128, 40)
    assert f"--dataset {images}" in cli("train", "--data", images).err
