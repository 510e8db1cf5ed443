"""The module in which torchvision defines the base class of its datasets."""

from minigrad.vision.datasets.base import VisionDataset

__all__ = ["VisionDataset"]
