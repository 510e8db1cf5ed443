"""A short use of each package, as a script for PyTorch: python package_programs.py FOLDER PACKAGE..."""

import io
import json
import sys
import traceback
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import nn


def normal(*shape):
    return torch.tensor(np.random.default_rng(shape).normal(size=shape), dtype=torch.float32)


def with_fixed_weights(model):
    with torch.no_grad():
        for weight in model.parameters():
            weight.copy_(normal(*weight.shape) / max(weight[0].numel() if weight.ndim > 1 else 4, 1) ** 0.5)
    return model


def small_net():
    return with_fixed_weights(nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3)))


def tensorboard(folder):
    from PIL import Image
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.util.tensor_util import make_ndarray
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(folder / "log") as writer:
        for step in range(3):
            writer.add_scalar("loss", torch.tensor(step / 2, requires_grad=True), step)
        writer.add_scalars("a/b", {"train": 0.25}, 1)
        writer.add_histogram("weights", normal(100), 2)
        writer.add_image("one", normal(3, 4, 5).sigmoid())
        writer.add_images("many", normal(10, 1, 2, 3).sigmoid())
        writer.add_text("note", "*é*")
        writer.add_audio("sound", normal(50).tanh(), sample_rate=8000)
        writer.add_pr_curve("curve", normal(50) > 0, normal(50, 1)[:, 0].sigmoid(), num_thresholds=5)
        writer.add_hparams({"rate": 0.1, "name": "x", "is_on": True}, {"score": 0.5}, run_name="trial")
        writer.add_embedding(normal(2, 3), ["a", "b"], normal(2, 3, 2, 2).sigmoid())
        writer.add_graph(small_net(), normal(1, 4))
    log, curves, trial = (EventAccumulator(str(folder / "log" / run)).Reload() for run in ("", "a_b_train", "trial"))
    histogram, embedding = log.Histograms("weights")[0].histogram_value, folder / "log" / "00000" / "default"
    return {
        "scalars": [(event.step, event.value) for event in log.Scalars("loss") + curves.Scalars("a/b")],
        "histogram": {name: getattr(histogram, name) for name in ("min", "num", "sum", "bucket", "bucket_limit")},
        "images": {
            tag: np.asarray(Image.open(io.BytesIO(log.Images(tag)[0].encoded_image_string))).tolist()
            for tag in ("one", "many")
        },
        "text": log.Tensors("note/text_summary")[0].tensor_proto.string_val[0].decode(),
        "sound": log.Audio("sound")[0].length_frames,
        "curve": make_ndarray(log.Tensors("curve")[0].tensor_proto).tolist(),
        "trial": [*sorted(trial.PluginTagToContent("hparams")), str(trial.Scalars("score")[0].value)],
        "points": np.loadtxt(embedding / "tensors.tsv").tolist(),
        "labels": (embedding / "metadata.tsv").read_text(),
        "has a graph": len(log.Graph().node) > 5,
    }


def safetensors(folder):
    from safetensors import safe_open
    from safetensors.torch import load, load_file, load_model, save, save_file, save_model

    tensors = {name: normal(2, 3).abs().to(getattr(torch, name)) for name in ("float32", "bfloat16", "int64", "bool")}
    save_file(tensors, folder / "flat")
    models = [nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)) for _ in range(2)]
    for model in models:
        model[1].weight = model[0].weight
    save_model(with_fixed_weights(models[0]), str(folder / "tied"))
    load_model(models[1], folder / "tied")
    with safe_open(folder / "flat", "pt") as file:
        row = file.get_slice("float32")[1:]
    found = {"file": load_file(folder / "flat"), "bytes": load(save(tensors)), "tied": models[1].state_dict()}
    return {"row": row.tolist()} | {
        way: {f"{name} {x.dtype}": x.tolist() for name, x in loaded.items()} for way, loaded in found.items()
    }


def torchinfo(folder):
    from torchinfo import summary

    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(2), nn.LSTM(36, 5))
    return {"table": str(summary(model, (2, 3, 8, 8), verbose=0))}


def torchviz(folder):
    from torchviz import make_dot

    model = small_net()
    source = make_dot(model(normal(1, 4)).view(-1), dict(model.named_parameters()), True, True).source
    return {word: source.count(word) > 0 for word in ("0.weight", "2.bias", "(8, 4)", "TanhBackward")}


def torchmetrics(folder):
    import torchmetrics as tm

    options = {"task": "multiclass", "num_classes": 3}
    kinds = (
        tm.Accuracy,
        tm.F1Score,
        tm.AUROC,
        tm.AveragePrecision,
        tm.ConfusionMatrix,
        tm.CalibrationError,
        tm.CohenKappa,
    )
    classes = tm.MetricCollection([kind(**options) for kind in kinds])
    values = tm.MetricCollection([tm.MeanSquaredError(), tm.R2Score(), tm.PearsonCorrCoef(), tm.SpearmanCorrCoef()])
    for size in 20, 30:
        classes(normal(size, 3), torch.arange(size) % 3)
        values(normal(size), normal(size) + normal(size, 1)[:, 0])
    images = normal(2, 1, 16, 16).sigmoid()
    found = classes.compute() | values.compute()
    found["ssim"] = tm.image.StructuralSimilarityIndexMeasure(data_range=1.0)(images, images**2)
    return {name: value.tolist() for name, value in found.items()}


def torchdiffeq(folder):
    from torchdiffeq import odeint, odeint_adjoint

    class Field(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(2, 2)

        def forward(self, t, y):
            return self.layer(y).tanh()

    found = {}
    for solve, method in (odeint, "dopri5"), (odeint, "rk4"), (odeint_adjoint, "dopri5"):
        field = with_fixed_weights(Field()).double()
        path = solve(field, normal(3, 2).double(), torch.linspace(0, 1, 4).double(), method=method)
        path.square().sum().backward()
        found[f"{solve.__name__} {method}"] = {"path": path.tolist(), "gradient": field.layer.weight.grad.tolist()}
    return found


def skorch(folder):
    import pickle

    from skorch import NeuralNetClassifier
    from skorch.callbacks import Checkpoint, LRScheduler

    x, y = normal(60, 4).numpy(), np.arange(60) % 3
    callbacks = [LRScheduler("StepLR", step_size=1), Checkpoint(dirname=str(folder), load_best=True)]
    options = {"max_epochs": 3, "lr": 0.5, "batch_size": 16, "verbose": 0, "callbacks": callbacks}
    net = NeuralNetClassifier(small_net(), criterion=nn.CrossEntropyLoss, **options).fit(x, y)
    return {
        "losses": net.history[:, "train_loss"],
        "answers": pickle.loads(pickle.dumps(net)).predict_proba(x).tolist(),
    }


def einops(folder):
    from einops import einsum, pack, rearrange, reduce, repeat
    from einops.layers.torch import EinMix, Rearrange

    x = normal(2, 3, 4, 4).requires_grad_()
    mix = with_fixed_weights(EinMix("b n c -> b n d", weight_shape="c d", bias_shape="d", c=3, d=2))
    parts = [
        mix(Rearrange("b c h w -> b (h w) c")(x)),
        reduce(x, "b c (h 2) w -> b h", "max"),
        repeat(rearrange(x, "b c h w -> b (c h w)"), "b n -> b n 2"),
        einsum(x, x, "b c h w, b d h w -> b c d"),
    ]
    (y := pack(parts, "b *")[0]).square().sum().backward()
    return {"result": y.tolist(), "gradient": x.grad.tolist()}


def timm(folder):
    import timm

    found = {}
    for name in "test_resnet", "test_efficientnet", "test_convnext", "test_vit", "test_nfnet", "test_byobnet":
        model = timm.create_model(name, num_classes=3, **({"img_size": 32} if "vit" in name else {}))
        y = with_fixed_weights(model.eval()).double()(x := normal(2, 3, 32, 32).double().requires_grad_())
        y.square().sum().backward()
        found[name] = {"keys": list(model.state_dict()), "result": y.tolist(), "gradient": x.grad[0, 0].tolist()}
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder, results = Path(sys.argv[1]), {"library": torch.__name__}
    for package in sys.argv[2:]:
        try:
            results[package] = globals()[package](folder)
        except Exception:
            results[package] = traceback.format_exc()
    (folder / "results.json").write_text(json.dumps(results))
