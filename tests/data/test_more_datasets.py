"""SVHN, EMNIST, KMNIST and `datasets.utils`, on small files in the published formats."""

import gzip
import io
import struct
import tarfile
import zipfile

import numpy as np
import pytest
import scipy.io
import torchvision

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
