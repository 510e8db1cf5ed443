"""Loads timm's ResNet-18 and ResNet-50 into `vision.models`, and compares them with torchvision's.

    python tests/resnet_check.py

It downloads the weights (150 MB) from huggingface.co, so it is not part of the offline test suite.
Exits with 1 if the logits, a gradient or a running statistic differ.
"""

import copy
import itertools
import sys

import numpy as np
import safetensors.torch
import torch
import torchvision
from huggingface_hub import hf_hub_download

import minigrad
from minigrad.vision import models

# The largest relative error, as a norm over each tensor. In float32 a few ReLUs near zero fall on the other side.
TOLERANCES = {"float64": {"logits": 1e-10, "gradients": 1e-10}, "float32": {"logits": 1e-4, "gradients": 2e-2}}


def observe(library, model, dtype, training):
    """The outputs and the gradients of one step on a fixed batch, as NumPy arrays by name."""
    model = copy.deepcopy(model).to(getattr(library, dtype)).train(training)
    images = library.tensor(np.random.default_rng(0).normal(size=(2, 3, 224, 224)).astype(dtype), requires_grad=True)
    logits = model(images)
    library.nn.functional.cross_entropy(logits, library.tensor([281, 7])).backward()
    gradients = {name: tensor.grad for name, tensor in [("input", images), *model.named_parameters()]}
    found = {"logits": {"output": logits, **dict(model.named_buffers())}, "gradients": gradients}
    return {kind: {name: x.detach().numpy() for name, x in tensors.items()} for kind, tensors in found.items()}


def main():
    agree = True
    for model in ("resnet18", "resnet50"):
        repository = f"timm/{model}.a1_in1k"
        our_model, their_model = models.get_model(model, weights=repository), torchvision.models.get_model(model)
        their_model.load_state_dict(safetensors.torch.load_file(hf_hub_download(repository, "model.safetensors")))
        for (dtype, tolerances), training in itertools.product(TOLERANCES.items(), (False, True)):
            ours, theirs = observe(minigrad, our_model, dtype, training), observe(torch, their_model, dtype, training)
            for kind, tolerance in tolerances.items():
                errors = {
                    name: np.linalg.norm(ours[kind][name] - expected) / max(np.linalg.norm(expected), 1e-30)
                    for name, expected in theirs[kind].items()
                }
                worst = list(errors)[np.argmax(list(errors.values()))]  # a NaN counts as the largest
                agree &= bool(errors[worst] <= tolerance)
                mode = "training" if training else "evaluation"
                print(f"{model} {dtype} {mode:10} {kind:9} {errors[worst]:.1e} of {tolerance:.0e} allowed, at {worst}")
    print("minigrad agrees with torchvision" if agree else "MISMATCH")
    return int(not agree)


if __name__ == "__main__":
    sys.exit(main())
