"""The rarer datasets, subclasses, and `datasets.utils`, on small files in the published formats."""

import bz2
import gzip
import io
import struct
import tarfile
import zipfile

import numpy as np
import pytest
import scipy.io
import torchvision
from dataset_files import write_cifar100
from PIL import Image

from minigrad.utils.data import DataLoader
from minigrad.vision import datasets, transforms
from minigrad.vision.datasets import mnist, utils

RNG = np.random.default_rng(0)


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.tobytes()


def test_svhn(tmp_path, monkeypatch):
    arrays = {"X": RNG.integers(0, 256, (32, 32, 3, 5), np.uint8), "y": np.array([[1], [10], [3], [9], [2]], np.uint8)}
    scipy.io.savemat(tmp_path / "test_32x32.mat", arrays)
    monkeypatch.setattr(torchvision.datasets.SVHN, "_check_integrity", lambda self: True)
    ours = datasets.SVHN(tmp_path, "test", transforms.ToTensor())
    theirs = torchvision.datasets.SVHN(tmp_path, "test", torchvision.transforms.ToTensor())
    np.testing.assert_array_equal(ours.data, theirs.data, strict=True)
    images, labels = next(iter(DataLoader(ours, 5)))
    np.testing.assert_allclose(images[1], theirs[1][0], atol=1e-7)
    assert labels.tolist() == theirs.labels.tolist() and ours[1][0].allclose(images[1])
    (tmp_path / "train_32x32.mat").write_bytes(b"not a matrix" * 20)
    scipy.io.savemat(tmp_path / "extra_32x32.mat", {"X": arrays["y"]})
    for split in ("train", "extra"):
        with pytest.raises(datasets.DatasetError, match=split):
            datasets.SVHN(tmp_path, split)


def test_emnist_unpacks_its_archive_and_kmnist_has_the_older_names(tmp_path, monkeypatch):
    images, labels = RNG.integers(0, 256, (3, 28, 28), np.uint8), np.array([1, 9, 5], np.uint8)
    with zipfile.ZipFile(tmp_path / "gzip.zip", "w") as archive:
        for name, array in [("images-idx3-ubyte", images), ("labels-idx1-ubyte", labels)]:
            archive.writestr(f"gzip/emnist-letters-test-{name}.gz", gzip.compress(idx(array)))
            (tmp_path / f"train-{name}").write_bytes(idx(array))
    monkeypatch.setattr(mnist, "fetch", lambda url, md5, folder: folder.mkdir(parents=True) or tmp_path / "gzip.zip")
    datasets.EMNIST(tmp_path, "letters", train=False, download=True)
    letters, kana = datasets.EMNIST(tmp_path, "letters", train=False), datasets.KMNIST(tmp_path)
    assert letters.data.tolist() == kana.train_data.tolist() == images.tolist()
    assert letters.targets.tolist() == kana.train_labels.tolist() == [1, 9, 5]
    assert datasets.EMNIST.classes_split_dict == torchvision.datasets.EMNIST.classes_split_dict
    assert kana.classes == torchvision.datasets.KMNIST.classes


def test_downloads_are_checked_and_archives_stay_in_their_folder(tmp_path):
    for name, member in [("good.tar.gz", "a/b.txt"), ("bad.tar.gz", "../escaped.txt")]:
        with tarfile.open(tmp_path / name, "w:gz") as archive:
            archive.addfile(tarfile.TarInfo(member), io.BytesIO())
    good, root = tmp_path / "good.tar.gz", tmp_path / "root"
    with pytest.raises(RuntimeError, match="MD5"):
        utils.download_url(good.as_uri(), root, md5="0" * 32)
    assert not list(root.iterdir())
    utils.download_and_extract_archive(good.as_uri(), root, md5=utils.calculate_md5(good))
    assert utils.list_dir(root) == ["a"] and utils.list_files(root / "a", ".txt") == ["b.txt"]
    with pytest.raises(datasets.DatasetError, match="outside"):
        utils.extract_archive(tmp_path / "bad.tar.gz", root)
    assert not (tmp_path / "escaped.txt").exists()


def assert_same_samples(name, monkeypatch, *args, **kwargs):
    monkeypatch.setattr(getattr(torchvision.datasets, name), "_check_integrity", lambda self: True, raising=False)
    ours, theirs = (getattr(each, name)(*args, **kwargs) for each in (datasets, torchvision.datasets))
    assert len(ours) == len(theirs) > 0
    for position in range(len(ours)):
        (image, target), (expected, wanted) = ours[position], theirs[position]
        np.testing.assert_array_equal(image, expected, strict=True)
        assert str(target) == str(wanted)


def save_noise(path, mode):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(RNG.integers(0, 256, (6, 5, 3), np.uint8)).convert(mode).save(path)


def test_stl10(tmp_path, monkeypatch):
    (folder := tmp_path / "stl10_binary").mkdir()
    for part in ("train", "test", "unlabeled"):
        RNG.integers(0, 256, 4 * 3 * 96 * 96, np.uint8).tofile(folder / f"{part}_X.bin")
        (folder / f"{part}_y.bin").write_bytes(bytes([1, 10, 3, 4]))
    (folder / "fold_indices.txt").write_text("0 1 \n3 1 2 \n")
    for split, folds in [("train", None), ("test", None), ("unlabeled", None), ("train+unlabeled", 1)]:
        assert_same_samples("STL10", monkeypatch, tmp_path, split, folds)
    data = datasets.STL10(tmp_path, transform=transforms.ToTensor())
    assert next(iter(DataLoader(data, 4)))[0][2].allclose(data[2][0])
    (folder / "test_y.bin").write_bytes(bytes([1, 2, 3]))
    with pytest.raises(datasets.DatasetError, match="test_"):
        datasets.STL10(tmp_path, "test")


def test_usps(tmp_path, monkeypatch):
    lines = [
        f"{label} " + " ".join(f"{i + 1}:{v:.6f}" for i, v in enumerate(RNG.uniform(-1, 1, 256))) for label in (1, 10)
    ]
    (tmp_path / "usps.bz2").write_bytes(bz2.compress(" \n".join(lines).encode()))
    assert_same_samples("USPS", monkeypatch, tmp_path)
    for damaged in (b"not compressed", bz2.compress(b"1 1:0.5"), bz2.compress(b"words")):
        (tmp_path / "usps.t.bz2").write_bytes(damaged)
        with pytest.raises(datasets.DatasetError, match=r"usps\.t\.bz2"):
            datasets.USPS(tmp_path, train=False)


def test_omniglot(tmp_path, monkeypatch):
    for name in ("Greek/one/1", "Greek/one/2", "Greek/two/1", "Latin/one/1"):
        save_noise(tmp_path / f"omniglot-py/images_background/{name}.png", "1")
    assert_same_samples("Omniglot", monkeypatch, tmp_path)
    with pytest.raises(datasets.DatasetError, match="images_evaluation"):
        datasets.Omniglot(tmp_path, background=False)


def test_unpacking_that_fails_leaves_no_smaller_dataset(tmp_path, monkeypatch):
    with zipfile.ZipFile(archive := tmp_path / "archive.zip", "w") as members:
        members.writestr("images_background/Greek/one/1.png", "first")
        members.writestr("images_background/Greek/two/1.png", "second")
    whole = archive.read_bytes()
    archive.write_bytes(whole.replace(b"second", b"broken"))
    (tmp_path / "omniglot-py").mkdir()
    monkeypatch.setattr("minigrad.vision.datasets.download.fetch", lambda *arguments: archive)
    with pytest.raises(datasets.DatasetError):
        datasets.Omniglot(tmp_path, download=True)
    archive.write_bytes(whole)
    assert len(datasets.Omniglot(tmp_path, download=True)) == 2


def test_celeba(tmp_path, monkeypatch):
    names, folder = [f"{number:06}.jpg" for number in range(6)], tmp_path / "celeba"
    for name in names:
        save_noise(folder / "img_align_celeba" / name, "RGB")
    tables = {
        "list_eval_partition": ("", [[0], [0], [1], [2], [2], [0]]),
        "identity_CelebA": ("", RNG.integers(9, size=(6, 1))),
        "list_bbox_celeba": ("6\nimage_id x y w h\n", RNG.integers(99, size=(6, 4))),
        "list_landmarks_align_celeba": ("6\nx y\n", RNG.integers(99, size=(6, 2))),
        "list_attr_celeba": ("6\nBald Young \n", RNG.choice([-1, 1], (6, 2))),
    }  # fmt: skip
    for file, (header, rows) in tables.items():
        lines = [" ".join([name, *(f"{v:2}" for v in row)]) for name, row in zip(names, rows, strict=True)]
        (folder / f"{file}.txt").write_text(header + "\n".join(lines) + "\n")
    for split, kinds in [("train", "attr"), ("test", ["identity", "bbox", "landmarks"]), ("all", [])]:
        assert_same_samples("CelebA", monkeypatch, tmp_path, split, kinds)
    assert datasets.CelebA(tmp_path).attr_names == ["Bald", "Young"]
    (folder / "identity_CelebA.txt").write_text("000000.jpg 1\n")
    with pytest.raises(datasets.DatasetError, match="other images"):
        datasets.CelebA(tmp_path)


def test_a_subclass_of_cifar10_that_describes_cifar100_reads_that(tmp_path):
    described = ("base_folder", "url", "filename", "tgz_md5", "train_list", "test_list", "meta")
    for name in set(described) - {"url"}:
        assert getattr(datasets.CIFAR10, name) == getattr(torchvision.datasets.CIFAR10, name)
    hundred = type("Hundred", (datasets.CIFAR10,), {k: getattr(torchvision.datasets.CIFAR100, k) for k in described})
    (tmp_path / "cifar-10-batches-bin").mkdir()
    (tmp_path / "cifar-10-batches-bin/test_batch.bin").write_bytes(bytes(3073))
    with pytest.raises(datasets.DatasetError, match="CIFAR-100"):
        hundred(tmp_path, train=False)
    write_cifar100(tmp_path)
    assert hundred(tmp_path, train=False).targets == datasets.CIFAR100(tmp_path, train=False).targets
    early = hundred.__new__(hundred)
    early.root = tmp_path
    assert early._check_integrity()


def test_a_subclass_of_mnist_with_other_files_never_reads_mnists(tmp_path):
    class Same(datasets.MNIST):
        def _load_data(self):
            data, targets = super()._load_data()
            return data[:2], targets[:2]

    class Other(datasets.MNIST):
        resources = (("train-images-idx3-ubyte.gz", "0" * 32),)

    for name, count in [("MNIST", 3), ("Other", 5)]:
        with pytest.raises(datasets.DatasetError):
            Other(tmp_path)
        (raw := tmp_path / name / "raw").mkdir(parents=True)
        (raw / "train-images-idx3-ubyte").write_bytes(idx(np.zeros((count, 28, 28), np.uint8)))
        (raw / "train-labels-idx1-ubyte").write_bytes(idx(np.zeros(count, np.uint8)))
    assert (len(Same(tmp_path)), len(Other(tmp_path))) == (2, 5)
    assert mnist.read_image_file(raw / "train-images-idx3-ubyte").shape == (5, 28, 28)
    assert mnist.read_label_file(raw / "train-labels-idx1-ubyte").tolist() == [0] * 5
    assert datasets.FashionMNIST.resources == torchvision.datasets.FashionMNIST.resources
