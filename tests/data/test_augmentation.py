"""The stronger augmentations and `transforms.v2`, against torchvision's."""

import numpy as np
import pytest
import torch
import torchvision.transforms.v2
from PIL import Image

import minigrad
from minigrad.utils.data import DataLoader
from minigrad.vision import datasets, encoding, transforms
from minigrad.vision.transforms import autoaugment, batched, v2

PIXELS = np.random.default_rng(0).integers(20, 220, (24, 31, 3), np.uint8)
CORNERS = "[[0, 0], [30, 0], [30, 23], [0, 23]], [[3, 2], [27, 5], [29, 20], [1, 18]]"


def image(lib, kind):
    tensor = lib.from_numpy(PIXELS.transpose(2, 0, 1).copy())
    return {"pil": Image.fromarray(PIXELS), "bytes": tensor, "floats": tensor / 255}[kind]


@pytest.mark.parametrize("kind", ["pil", "bytes", "floats"])
@pytest.mark.parametrize(
    "call",
    ["invert(x)", "solarize(x, 0.5 if kind == 'floats' else 99)", "posterize(x, 3)", "autocontrast(x)", "equalize(x)",
     "adjust_gamma(x, 0.7, 1.1)", "adjust_sharpness(x, 1.8)", "gaussian_blur(x, (3, 7))", "gaussian_blur(x, 5, [1, 2])",
     f"perspective(x, {CORNERS}, fill=[0.0])", "ten_crop(x, (5, 8))", "resize(x, [9, 40], 3, antialias=kind == 'pil')"],
)  # fmt: skip
def test_functions(call, kind):
    is_newer = kind == "floats" and call.startswith(("posterize", "equalize"))  # only v2 takes floats there
    reference = torchvision.transforms.v2.functional if is_newer else torchvision.transforms.functional
    ours, theirs = (
        np.asarray(eval(call, {**vars(functions), "x": image(lib, kind), "kind": kind}), np.float64)
        for lib, functions in [(minigrad, transforms.functional), (torch, reference)]
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-5 if kind == "floats" else 1)  # a byte may round either way


@pytest.mark.parametrize("name", ["AugMix", "AutoAugment", "RandAugment", "TrivialAugmentWide"])
def test_each_change_at_each_strength_is_torchvisions(name, monkeypatch):
    ours, theirs, picture = getattr(transforms, name)(), getattr(torchvision.transforms, name)(), image(torch, "pil")
    monkeypatch.setattr(autoaugment, "uniform", lambda: 0)
    for change, (amounts, _) in theirs._augmentation_space(10, *[(24, 31)] * (name[0] != "T")).items():
        for level in (0, 2, 7, 9)[: 3 if name == "AugMix" else 4]:  # Pillow refuses to keep no bits
            amount = float(amounts[level]) if amounts.ndim else 0.0
            expected = torchvision.transforms.autoaugment._apply_op(picture, change, amount, theirs.interpolation, None)
            differs = abs(np.asarray(ours._change(picture, change, level / 9), int) - np.asarray(expected)) > 1
            assert differs.mean() < 0.01, (change, level)  # a position on a pixel's edge may round either way


def test_policies():
    for policy in torchvision.transforms.AutoAugmentPolicy:
        assert transforms.AutoAugment(policy.value).policies == torchvision.transforms.AutoAugment(policy).policies


@pytest.mark.parametrize(
    "step", ["AutoAugment()", "RandAugment()", "TrivialAugmentWide()", "GaussianBlur(3)", "RandomPerspective()",
             "AugMix()", "ElasticTransform(20.0, 2.0)",
             "RandomOrder([RandomSolarize(100), RandomInvert()])", "RandomApply([RandomCrop(24)])"],
)  # fmt: skip
def test_random_transforms_follow_the_seed_and_change_all_images_of_a_sample_alike(step):
    transform, picture = eval(step, vars(v2)), image(minigrad, "pil")
    assert not batched.is_fixed(v2.Compose([transform]))
    minigrad.manual_seed(0)
    plain = [np.asarray(eval(step, vars(transforms))(picture)).tobytes() for _ in range(8)]
    minigrad.manual_seed(0)
    assert [np.asarray(transform(picture)).tobytes() for _ in range(8)] == plain and len(set(plain)) > 1
    for _ in range(8):
        first, second, label = v2.Compose([v2.ToImage(), transform])(picture, picture.copy(), minigrad.tensor([3]))
        assert first.equal(second) and label.tolist() == [3]


def test_a_v2_pipeline():
    results = []
    for lib, T in [(minigrad, v2), (torch, torchvision.transforms.v2)]:
        steps = [T.Resize(16), T.ToImage(), T.RandomHorizontalFlip(1), T.ToDtype(lib.float32, scale=True)]
        pipeline = T.Compose([*steps, T.Normalize([0.5] * 3, [0.2] * 3)])
        results.append(pipeline({"image": image(lib, "pil"), "label": lib.tensor(2), "name": "x"}))
    assert (results[0]["label"].dtype, results[0]["name"]) == (minigrad.int64, "x")
    np.testing.assert_allclose(results[0]["image"], results[1]["image"].numpy(), atol=1e-6)


@pytest.mark.parametrize("mix", [v2.MixUp, v2.CutMix])
def test_labels_are_mixed_as_the_pixels_are(mix):
    labels = minigrad.arange(4)
    images = minigrad.eye(4).view(4, 4, 1, 1).expand(4, 4, 9, 12)
    mixed = [mix(num_classes=4)(images, labels) for _ in range(10)]
    for pixels, targets in mixed:
        np.testing.assert_allclose(pixels.mean((2, 3)), targets, atol=1e-6)
    assert any(targets[1, 0] > 0 for _, targets in mixed)


def test_fake_data_repeats_and_leaves_the_generator_alone():
    data, state = datasets.FakeData(6, (3, 4, 5), 3, transforms.ToTensor()), minigrad.get_rng_state()
    first = data[1]
    assert minigrad.get_rng_state().equal(state) and len(list(data)) == 6
    images, labels = next(iter(DataLoader(data, 4)))
    assert images[1].equal(first[0]) and labels[1] == first[1] and not images[0].equal(images[1])


@pytest.mark.parametrize("kind", ["pil", "bytes", "floats"])
@pytest.mark.parametrize("options", ["", "fill=[1.0]", "interpolation=T.InterpolationMode.NEAREST"])
def test_elastic_transform(kind, options):
    moves = np.random.default_rng(1).normal(0, 0.2, (1, 24, 31, 2)).astype(np.float32)
    ours, theirs = (
        eval(
            f"T.functional.elastic_transform(x, moves, {options})",
            {"T": T, "x": image(lib, kind), "moves": lib.tensor(moves)},
        )
        for lib, T in [(minigrad, transforms), (torch, torchvision.transforms)]
    )
    np.testing.assert_allclose(np.asarray(ours, float), np.asarray(theirs, float), atol=1e-4 if kind == "floats" else 1)


def test_the_noise_of_elastic_transform_is_as_strong_as_torchvisions():
    ours, theirs = (
        np.asarray(T.ElasticTransform.get_params([30.0, 50.0], [1.0, 1.0], [200, 300])).std((0, 1, 2))
        for T in (transforms, torchvision.transforms)
    )
    np.testing.assert_allclose(ours, theirs, rtol=0.05)


def test_augmix_changes_an_image_as_much_as_torchvisions():
    ours, theirs = (
        np.mean([abs(np.asarray(T.AugMix(5)(image(lib, "pil")), float) - PIXELS).mean() for _ in range(150)])
        for lib, T in [(minigrad, transforms), (torch, torchvision.transforms)]
    )
    assert ours == pytest.approx(theirs, rel=0.25)  # over three standard errors
    assert transforms.AugMix()(minigrad.zeros(2, 3, 8, 8, dtype=minigrad.uint8)).shape == (2, 3, 8, 8)


@pytest.mark.parametrize(
    ("name", "arguments", "drawn"),
    [("ColorJitter", [0.5, 0.5], "lib.tensor([1, 0, 3, 2]), 1.2, 0.7, None, 0.1"), ("GaussianBlur", [3], "0.8"),
     ("RandomAffine", [9], "20.0, (1, 2), 1.1, (3.0, 0.0)"), ("RandomErasing", [1], "2, 3, 4, 5, lib.ones(3, 1, 1)")],
)  # fmt: skip
def test_a_subclass_chooses_the_parameters(name, arguments, drawn):
    def result(lib, T):
        chosen = eval(drawn, {"lib": lib})
        kind = type("Chosen", (getattr(T, name),), {"get_params": staticmethod(lambda *args, **kwargs: chosen)})
        return np.asarray(kind(*arguments)(image(lib, "floats")))

    np.testing.assert_allclose(result(minigrad, transforms), result(torch, torchvision.transforms), atol=1e-5)


def test_a_v2_transform_of_your_own():
    def result(lib, T):
        class Scaled(T.Transform):
            def make_params(self, flat_inputs):
                return {"count": len(flat_inputs)}

            def transform(self, inpt, params):
                return inpt * (params["count"] + 1)

        picture, label = T.Compose([T.RGB(), Scaled()])(image(lib, "floats")[:1], lib.tensor(3))
        return picture.tolist(), label.item()

    assert result(minigrad, v2) == result(torch, torchvision.transforms.v2)


def test_writing_images(tmp_path):
    encoding.write_png(image(minigrad, "bytes"), tmp_path / "a.png")
    encoding.write_jpeg(image(minigrad, "bytes")[:1], tmp_path / "a.jpg", quality=100)
    with Image.open(tmp_path / "a.png") as exact, Image.open(tmp_path / "a.jpg") as near:
        np.testing.assert_array_equal(exact, PIXELS)
        np.testing.assert_allclose(np.asarray(near, int), PIXELS[..., 0], atol=2)
    with pytest.raises(RuntimeError, match="uint8"):
        encoding.encode_png(image(minigrad, "floats"))
