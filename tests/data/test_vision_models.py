"""`vision.models` and `vision.ops` against torchvision's, and the fine-tuning example. Nothing is downloaded."""

import runpy
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
import torchvision
from PIL import Image

import minigrad
from minigrad.vision import models, ops


def assert_same_function(ours, theirs, *shape):
    ours.load_state_dict(theirs.state_dict())
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    with torch.no_grad(), minigrad.no_grad():
        expected = theirs.eval()(torch.from_numpy(x)).numpy()
        np.testing.assert_allclose(ours.eval()(minigrad.from_numpy(x)), expected, 0, 1e-4 * abs(expected).max())


@pytest.mark.parametrize("name", models.list_models())
def test_layers_keys_and_published_weights_are_torchvisions(name):
    with minigrad.device("meta"), torch.device("meta"):
        ours, theirs = models.get_model(name), torchvision.models.get_model(name)
    assert repr(ours) == repr(theirs)
    assert [(k, v.shape) for k, v in ours.state_dict().items()] == [
        (k, v.shape) for k, v in theirs.state_dict().items()
    ]
    for member, published in torchvision.models.get_model_weights(name).__members__.items():
        if "FEATURES" not in member and "SWAG" not in member:
            weights = models.get_model_weights(name)[member]
            assert weights.url == published.url
            for option in ("resize_size", "crop_size", "interpolation"):
                assert str(getattr(weights.transforms(), option)) == str(getattr(published.transforms(), option))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("resnet18", {"num_classes": 7}),
        ("resnet50", {"replace_stride_with_dilation": [False, True, True], "width_per_group": 8, "groups": 2}),
        ("squeezenet1_1", {}),
        ("densenet121", {}),
        ("mobilenet_v2", {"width_mult": 0.35}),
    ],
)
def test_logits(name, options):
    assert_same_function(models.get_model(name, **options), torchvision.models.get_model(name, **options), 1, 3, 40, 40)


@pytest.mark.parametrize(
    "layer",
    [
        "SqueezeExcitation(4, 2)",
        "FrozenBatchNorm2d(4)",
        "MLP(5, [3, 2])",
        "Conv2dNormActivation(4, 2, (3, 5), dilation=2)",
    ],
)
def test_blocks(layer):
    assert_same_function(eval(layer, vars(ops)), eval(layer, vars(torchvision.ops)), 2, 4, 5, 5)


def test_wrong_weights_are_refused_before_any_download():
    for weights, error in [("IMAGENET2K", KeyError), (models.ResNet50_Weights.DEFAULT, TypeError)]:
        with pytest.raises(error, match="ResNet18_Weights"):
            models.resnet18(weights=weights)
    with pytest.raises(ValueError, match="replace the last layer"):
        models.resnet18(pretrained=True, num_classes=2)


def test_the_fine_tuning_example(tmp_path, monkeypatch, capsys):
    minigrad.manual_seed(0)
    start, rng = models.resnet18().state_dict(), np.random.default_rng(0)
    minigrad.save(start, tmp_path / "model.safetensors")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda repository, name: tmp_path / name)
    for number in range(40):
        (folder := tmp_path / "images" / ("red", "green")[number % 2]).mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(0, 100, (40, 50, 3), np.uint8) + np.eye(3, dtype=np.uint8)[number % 2] * 150
        Image.fromarray(pixels).save(folder / f"{number}.png")
    output = tmp_path / "finetuned.pt"
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "images"), "--size=32", "--epochs=4", f"--output={output}"])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "finetune.py"))
    assert "epoch 4: 8 of 8" in capsys.readouterr().out
    saved = minigrad.load(output)
    assert saved["classes"] == ["green", "red"]
    changed = {key.split(".")[0] for key, value in saved["model"].items() if not value.equal(start[key])}
    assert changed == {"layer4", "fc"}


def test_inception_in_training_and_in_evaluation():
    options = {"transform_input": True, "init_weights": False, "num_classes": 3}
    ours, theirs = models.inception_v3(**options), torchvision.models.inception_v3(**options)
    assert_same_function(ours, with_unit_scale(theirs, 75), 1, 3, 75, 75)
    assert_same_function(ours.AuxLogits, theirs.AuxLogits, 1, 768, 17, 17)
    ours.AuxLogits = minigrad.nn.Identity()
    assert [len(each) for each in ours.train()(minigrad.randn(2, 3, 75, 75))] == [2, 2]


@pytest.mark.parametrize("name", ["mobilenet_v3_small", "efficientnet_b0"])
def test_logits_of_nets_whose_fresh_signal_fades(name):
    assert_same_function(models.get_model(name), with_unit_scale(torchvision.models.get_model(name), 64), 1, 3, 64, 64)


def with_unit_scale(model, size):
    """Gives its batch norms the statistics of a batch, so that the input still matters at the last layer."""
    for layer in model.eval().modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.train().momentum = 1
    with torch.no_grad():
        model(torch.randn(8, 3, size, size))
    return model


def test_vision_transformer_also_takes_the_keys_of_the_published_files():
    ours, theirs = (each.VisionTransformer(8, 4, 2, 2, 4, 8) for each in (models, torchvision.models))
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter)
    assert_same_function(ours, theirs, 2, 3, 8, 8)
    state = {
        k.replace("mlp.0", "mlp.linear_1").replace("mlp.3", "mlp.linear_2"): v * 0 for k, v in ours.state_dict().items()
    }
    ours.load_state_dict(state)
    assert not any(parameter.any() for parameter in ours.parameters())
