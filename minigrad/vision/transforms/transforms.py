"""The module in which torchvision defines its transforms, and from which some scripts import them."""

from minigrad.vision.transforms import *  # noqa: F403
