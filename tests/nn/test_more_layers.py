"""Volumes, resampling, padding and the rarer losses, against PyTorch to second order."""

import itertools
import math
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.utils.prune
from layer_checks import assert_matches_torch, normal
from nn_twins import agree, noise, seeded, twin_test, with_gradients

import minigrad
from minigrad import nn

VOLUME, IMAGE = normal(2, 4, 5, 6, 7), normal(2, 4, 6, 7)
SCORES, OTHER = normal(4, 5), normal(4, 5, seed=1)

CALLS = [
    ("F.max_pool3d(a, (2, 3, 2), (2, 1, 2), (1, 1, 0), (2, 1, 1), ceil_mode=True)", VOLUME),
    ("F.max_unpool3d(*F.max_pool3d(a, 2, return_indices=True), 2, output_size=a.shape)", VOLUME),
    ("F.max_unpool1d(*F.max_pool1d(a[0], 2, return_indices=True), 2)", IMAGE),
    ("F.avg_pool3d(a, 3, 2, 1, True, False) + F.avg_pool3d(a, 3, 2, 1, True, True, 5)", VOLUME),
    ("F.adaptive_avg_pool3d(a, (3, None, 4)) + F.adaptive_max_pool3d(a, (3, None, 4))", VOLUME),
    ("F.lp_pool2d(a, 2, 2) + F.lp_pool2d(a.abs(), 1.5, 2)", IMAGE),
    ("F.conv_transpose3d(a, b, c, (2, 1, 3), 1, (1, 0, 2), 2, (2, 1, 1))", VOLUME, normal(4, 3, 3, 2, 2), normal(6)),
    ("F.hardshrink(a) + F.softshrink(a, 0.3) + F.rrelu(a) + F.channel_shuffle(a, 2)", IMAGE),
    *((f"F.pad(a, (2, -1, 1, 3, 0, 2), {mode!r})", VOLUME) for mode in ("reflect", "replicate", "circular")),
    ("F.interpolate(a, (4, 9, 3), mode='trilinear') + F.interpolate(a, (4, 9, 3), mode='area')", VOLUME),
    *(
        (f"F.interpolate(a, (13, 3), mode={mode!r}, align_corners={corners}, antialias={smooth})", IMAGE)
        for mode, corners, smooth in itertools.product(("bilinear", "bicubic"), (False, True), (False, True))
    ),
    ("F.gaussian_nll_loss(a, b, a.exp()[:, 0], full=True) + F.poisson_nll_loss(a, b.exp(), full=True)", SCORES, OTHER),
    ("F.soft_margin_loss(a, a.flip(0).sign().detach()) + F.hinge_embedding_loss(a, a.flip(1).sign())", SCORES),
    ("F.multilabel_soft_margin_loss(a, b.sigmoid(), b[0], reduction='none')", SCORES, OTHER),
    ("F.triplet_margin_with_distance_loss(a, b, a * b, distance_function=F.cosine_similarity)", SCORES, OTHER),
]
FIRST_ORDER = [
    (
        "F.multilabel_margin_loss(a, lib.tensor([[3, 0, -1, 1, 2], [-1] * 5, [1, 1, 2, -1, 0], [0, 1, 2, 3, 4]]))",
        SCORES,
    ),
    ("F.grid_sample(a, F.affine_grid(b, (2, 4, 3, 3, 3), False), align_corners=False)", VOLUME, normal(2, 3, 4)),
    *(
        (f"F.grid_sample(a, 2 * b, {mode!r}, {outside!r}, {corners})", IMAGE, normal(2, 5, 3, 2))
        for mode in ("bilinear", "nearest", "bicubic")
        for outside, corners in [("zeros", False), ("border", True), ("reflection", False), ("reflection", True)]
    ),
    ("F.ctc_loss(a, lib.tensor([[1, 1, 2], [3, 0, 0], [2, 3, 2]]), (9, 4, 7), (3, 0, 2))", normal(9, 3, 4)),
    ("F.ctc_loss(a, lib.tensor([0, 0, 1, 2]), (2, 6), (2, 2), 3, 'none', True)", normal(6, 2, 4)),
]


@pytest.mark.parametrize("row", CALLS + FIRST_ORDER, ids=lambda row: row[0])
def test_function(row):
    def call(lib, *tensors):
        return eval(row[0], {"lib": lib, "F": lib.nn.functional, **dict(zip("abc", tensors, strict=False))})

    assert_matches_torch(call, *row[1:], order=2 if row[0] in [other[0] for other in CALLS] else 1)


def test_an_infinity_reaches_only_the_outputs_that_read_it():
    image = minigrad.zeros(1, 1, 16, 16)
    image[..., 0, 0] = math.inf
    for mode, antialias in itertools.product(("bilinear", "bicubic"), (False, True)):
        assert nn.functional.interpolate(image, 12, mode=mode, antialias=antialias)[..., 4:, :].isfinite().all()


@pytest.mark.parametrize("layer", ["AlphaDropout(0.3)", "FeatureAlphaDropout(0.3)", "Dropout3d(0.3)", "RReLU()"])
def test_random_layers_have_pytorchs_moments(layer):
    moments = []
    for lib in (minigrad, torch):
        lib.manual_seed(0)
        output = eval(f"lib.nn.{layer}")(noise(lib, 200, 200, 1, 1, 2)).numpy()
        moments.append([output.mean(), output.std(), (output[..., 0] == output[..., 1]).mean()])
    np.testing.assert_allclose(*moments, atol=0.02)


@twin_test
def test_adaptive_softmax(lib):
    layer, x = seeded(lib, lib.nn.AdaptiveLogSoftmaxWithLoss(16, 10, [3, 6], 2)), noise(lib, 5, 16)
    output, loss = layer(x, lib.tensor([0, 9, 4, 2, 6]))
    return output, with_gradients(lib, loss, *layer.parameters()), layer.log_prob(x), layer.predict(x), repr(layer)


@pytest.mark.parametrize(
    "layer",
    ["MaxPool3d(2)", "AvgPool3d(2)", "InstanceNorm3d(4, affine=True)", "ConvTranspose3d(4, 2, 2)", "LPPool3d(2, 2)",
     "CircularPad3d(1)", "ZeroPad3d(1)", "Softshrink()", "ChannelShuffle(2)", "AdaptiveMaxPool3d(2, True)",
     "SyncBatchNorm(4)"],
)  # fmt: skip
def test_layer(layer):
    def program(lib):
        module = seeded(lib, eval(f"lib.nn.{layer}"))
        return module(lib.tensor(VOLUME)), module.state_dict(), repr(module)

    agree(program)


@twin_test
def test_subclasses_of_private_bases(lib):
    class Standardized(lib.nn.modules.conv._ConvNd):
        def forward(self, x):
            return lib.nn.functional.conv2d(x, self.weight - self.weight.mean(), self.bias, self.stride, self.padding)

    class EveryOther(lib.nn.utils.prune.BasePruningMethod):
        PRUNING_TYPE = "unstructured"

        def compute_mask(self, t, default_mask):
            mask = default_mask.clone()
            mask.view(-1)[::2] = 0
            return mask

    layer = seeded(lib, Standardized(4, 2, (3, 3), (1, 1), (1, 1), (1, 1), False, (0, 0), 1, True, "zeros"))
    lib.nn.utils.prune.l1_unstructured(layer, "weight", 0.3, importance_scores=noise(lib, 2, 4, 3, 3))
    EveryOther.apply(layer, "weight")
    return layer(lib.tensor(IMAGE)), repr(layer), lib.nn.LSTM(2, 3, bidirectional=True)._all_weights


def test_importing_a_module_leaves_the_function_of_its_name(tmp_path):
    (tmp_path / "script.py").write_text(
        "from torch.nn.utils.weight_norm import WeightNorm\n"
        "from torchvision.ops.stochastic_depth import StochasticDepth\n"
        "import torch, torchvision\n"
        "assert callable(torch.nn.utils.weight_norm) and callable(torchvision.ops.stochastic_depth)\n"
    )
    subprocess.run([sys.executable, "-m", "minigrad", "run", tmp_path / "script.py"], check=True)


@pytest.mark.parametrize("call", ["F.softshrink(a)", "F.softshrink(a, 0)", "a.hardshrink()"])
def test_shrinking_has_no_gradient_at_its_bounds(call):
    points = np.array([-1, -0.5, 0, 0.25, 0.5, 1])
    assert_matches_torch(lambda lib, a: eval(call, {"F": lib.nn.functional, "a": a}), points)
