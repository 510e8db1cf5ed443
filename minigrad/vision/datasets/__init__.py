"""Image datasets, read from their published files."""

from minigrad._missing import missing_name
from minigrad.vision.datasets.base import ArrayDataset, VisionDataset
from minigrad.vision.datasets.celeba import CelebA
from minigrad.vision.datasets.cifar import CIFAR10, CIFAR100
from minigrad.vision.datasets.fakedata import FakeData
from minigrad.vision.datasets.files import DatasetError
from minigrad.vision.datasets.folder import DatasetFolder, ImageFolder, default_loader, load_as_shown
from minigrad.vision.datasets.mnist import EMNIST, KMNIST, MNIST, FashionMNIST
from minigrad.vision.datasets.omniglot import Omniglot
from minigrad.vision.datasets.stl10 import STL10
from minigrad.vision.datasets.svhn import SVHN
from minigrad.vision.datasets.usps import USPS

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "EMNIST",
    "KMNIST",
    "MNIST",
    "STL10",
    "SVHN",
    "USPS",
    "ArrayDataset",
    "CelebA",
    "DatasetError",
    "DatasetFolder",
    "FakeData",
    "FashionMNIST",
    "ImageFolder",
    "Omniglot",
    "VisionDataset",
    "default_loader",
    "load_as_shown",
]


__getattr__ = missing_name(__name__, lazy=["vision"])
